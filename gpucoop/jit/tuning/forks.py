"""Runs jobs side by side in forks of this process, since one interpreter compiles one at a time."""

import gc
import os
import signal
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

_MOST_AT_ONCE, _MOST_SECONDS = 16, 300


def run_all(jobs: Sequence[Callable[[], object]]) -> None:
    """Only what they leave on disk comes back. One that fails is passed over."""
    running: deque[int] = deque()
    try:
        for job in jobs:
            if len(running) == min(os.cpu_count() or 1, _MOST_AT_ONCE):
                _wait_for(running.popleft())
            with suppress(OSError):  # There may be no memory for a fork.
                running.append(_start(job))
        while running:
            _wait_for(running.popleft())
    finally:
        for each in running:
            os.kill(each, signal.SIGKILL)
            _wait_for(each)


def _start(job: Callable[[], object]) -> int:
    with warnings.catch_warnings(action="ignore"):  # Python and JAX warn of any fork with threads.
        process = os.fork()
    if process:
        return process
    try:
        gc.disable()  # The finalizers of the parent's garbage may call the driver.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_MOST_SECONDS)
        job()
    finally:
        os._exit(0)


def _wait_for(process: int) -> None:
    with suppress(ChildProcessError):  # A program may have its children reaped for it.
        os.waitpid(process, 0)
