"""Reads parts of a file as it was when it was opened, from any thread and any forked process."""

import os
import stat
import time
import weakref
from typing import NamedTuple

from gpucoop.errors import FileError

_TICK_SECONDS, _COARSE_TICK_SECONDS = 0.02, 2
"""The most by which a file's times lag: on Linux, and where they are stored as whole seconds."""


class _State(NamedTuple):
    contents: tuple[int, int]
    """The size, and the time of the last write."""
    changed: int
    """The time of any last change. Unlike that of a write, no program can set it back."""
    entry: tuple[int, ...]
    """What else moves that time on: links, permissions, and whether the file keeps its name."""

    def follows_from(self, earlier: "_State") -> bool:
        is_explained = self.changed == earlier.changed or self.entry != earlier.entry
        return self.contents == earlier.contents and is_explained


class Reader:
    def __init__(self, path: str | bytes) -> None:
        self._file = open(path, "rb", buffering=0)  # noqa: SIM115 - It is open while this lives.
        weakref.finalize(self, self._file.close)
        self._path = os.fsdecode(os.path.abspath(path))
        self._state = self._present_state()
        _wait_for_the_next_tick(self._state.changed)
        is_regular = stat.S_ISREG(os.fstat(self._file.fileno()).st_mode)
        self.size = self._state.contents[0] if is_regular else 0

    def read(self, offset: int, size: int) -> bytes:
        """Fewer bytes, if the file ends before them."""
        data = b""
        try:
            # Forked processes share a file's position, so this must not use it.
            while part := os.pread(self._file.fileno(), size - len(data), offset + len(data)):
                data += part
            state = self._present_state()  # A writer sets the times first, so they are read last.
        except OSError as error:
            raise FileError(f"{self._path}: {error.strerror}") from None
        if not state.follows_from(self._state):
            raise FileError(f"{self._path} has changed since it was opened; open it again")
        self._state = state
        return data

    def _present_state(self) -> _State:
        status = os.fstat(self._file.fileno())
        try:
            has_its_name = os.path.samestat(status, os.stat(self._path))
        except OSError:
            has_its_name = False
        entry = status.st_nlink, status.st_mode, status.st_uid, status.st_gid, has_its_name
        return _State((status.st_size, status.st_mtime_ns), status.st_ctime_ns, entry)


def _wait_for_the_next_tick(changed: int) -> None:
    """A write within the same tick of the file system's clock would leave the times as they are."""
    tick = _TICK_SECONDS if changed % 10**9 else _COARSE_TICK_SECONDS
    if abs(age := (time.time_ns() - changed) / 10**9) < tick:
        time.sleep(tick - max(age, 0))
