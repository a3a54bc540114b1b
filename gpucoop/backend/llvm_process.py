"""Starts the process that runs LLVM, talks to it, and outlives it."""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

from gpucoop.errors import BackendError
from gpucoop.locks import fork_safe_lock, holding_off_forks


class _Worker:
    def __init__(self) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", str(Path(__file__).with_name("llvm_worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            start_new_session=True,  # Ctrl-C at the terminal is for the user's process.
        )
        self._send(sys.path)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def _send(self, message: object) -> None:
        assert self._process.stdin is not None
        pickle.dump(message, self._process.stdin)
        self._process.stdin.flush()

    def ask(self, request: tuple[object, ...]) -> bytes | str:
        assert self._process.stdout is not None
        try:
            self._send(request)
            answer: bytes | str = pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._process.wait()
            self._errors.seek(0)
            return self._errors.read(4000).decode(errors="replace") or "its process was killed"
        except BaseException:
            self.stop()  # Its answer would otherwise be taken for that of the next request.
            raise
        return answer

    def stop(self) -> None:
        """Kill the process, unless it has been stopped before."""
        self._process.kill()
        self._errors.close()
        with contextlib.suppress(OSError), self._process:
            pass


_lock = fork_safe_lock()
_workers: dict[int, _Worker] = {}
"""The workers by process id: a forked child must not talk to its parent's."""


def _worker() -> _Worker:
    worker = _workers.get(os.getpid())
    if worker is None or not worker.is_alive:
        _stop()
        worker = _workers[os.getpid()] = _Worker()
    return worker


@atexit.register
def _stop() -> None:
    if worker := _workers.pop(os.getpid(), None):
        worker.stop()


def start() -> None:
    """Let the worker load LLVM while the caller does something else."""
    with holding_off_forks(), _lock:
        _worker()


def generate_code(
    text: str,
    cpu: str,
    features: str,
    level: int,
    loop_passes: bool = True,
    *,
    is_for_a_linker: bool = False,
) -> bytes:
    """Optimize a module of LLVM IR, and give its PTX or its object file."""
    with holding_off_forks(), _lock:
        answer = _worker().ask((text, cpu, features, level, loop_passes, is_for_a_linker))
    if isinstance(answer, str):
        raise BackendError(f"LLVM failed, which is a bug in gpucoop: {answer.strip()}")
    return answer
