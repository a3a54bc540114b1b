"""Reads parts of a file as it was when it was opened, from any thread and any forked process."""

import os
import stat
import time
import weakref
from contextlib import AbstractContextManager, nullcontext
from io import FileIO
from typing import NamedTuple

from gpucoop.errors import FileError

_TICK_SECONDS, _COARSE_TICK_SECONDS = 0.02, 2
"""The most by which a file's times lag: on Linux, and where they are stored as whole seconds."""


class _State(NamedTuple):
    contents: tuple[int, int, int]
    """The size, the time of the last write, and the inode."""
    changed: int
    """The time of any last change. Unlike that of a write, no program can set it back."""
    entry: tuple[int, ...]
    """What else moves that time on: links, permissions, and whether the file keeps its name."""

    def follows_from(self, earlier: "_State") -> bool:
        is_explained = self.changed == earlier.changed or self.entry != earlier.entry
        return self.contents == earlier.contents and is_explained


class Reader:
    """One that does not stay open opens the path for each read, so there can be any number."""

    def __init__(self, path: str | bytes, *, stays_open: bool = True) -> None:
        self._path = os.fsdecode(os.path.abspath(path))
        self._file: FileIO | None = None
        if stays_open:
            self._file = FileIO(path)
            weakref.finalize(self, self._file.close)
        with self._opened() as file:
            self._state, status = self._present_state(file.fileno()), os.fstat(file.fileno())
        _wait_for_the_next_tick(self._state.changed)
        self.size = self._state.contents[0] if stat.S_ISREG(status.st_mode) else 0

    def _opened(self) -> AbstractContextManager[FileIO]:
        return nullcontext(self._file) if self._file else FileIO(self._path)

    def read_into(self, memory: memoryview, offset: int) -> None:
        """Fill the memory from a part of the file as it was opened. `check` tells if it is that."""
        try:
            with self._opened() as file:
                # Forked processes share a file's position, so this must not use it.
                while memory and (count := os.preadv(file.fileno(), [memory], offset)):
                    memory, offset = memory[count:], offset + count
        except OSError as error:
            raise FileError(f"{self._path}: {error.strerror}") from None
        if memory:
            raise self._changed()

    def check(self) -> None:
        """A writer sets the times first, so they are read after the bytes."""
        try:
            with self._opened() as file:
                state = self._present_state(file.fileno())
        except OSError as error:
            raise FileError(f"{self._path}: {error.strerror}") from None
        if not state.follows_from(self._state):
            raise self._changed()
        self._state = state

    def _changed(self) -> FileError:
        return FileError(f"{self._path} has changed since it was opened; open it again")

    def _present_state(self, file: int) -> _State:
        status = os.fstat(file)
        try:
            has_its_name = os.path.samestat(status, os.stat(self._path))
        except OSError:
            has_its_name = False
        entry = status.st_nlink, status.st_mode, status.st_uid, status.st_gid, has_its_name
        contents = status.st_size, status.st_mtime_ns, status.st_ino
        return _State(contents, status.st_ctime_ns, entry)


def _wait_for_the_next_tick(changed: int) -> None:
    """A write within the same tick of the file system's clock would leave the times as they are."""
    tick = _TICK_SECONDS if changed % 10**9 else _COARSE_TICK_SECONDS
    if abs(age := (time.time_ns() - changed) / 10**9) < tick:
        time.sleep(tick - max(age, 0))
