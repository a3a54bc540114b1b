"""A folder of entries that any number of processes share, and that stays within a size.

The folder may hold the user's files too, so all of ours have names that no one else would choose.
A tally spares each write a listing: it grows by a byte for each block written, and the folder is
listed only when that passes the limit.
"""

import os
import re
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_BLOCK_BYTES = 4096
_OWN_NAME = re.compile(r"[0-9a-f]{64}\.gpucoop(?P<draft>-[0-9a-f]{32})?")
_TALLY = "tally.gpucoop"
_SHARE_KEPT = 0.8  # The room that a trim makes lasts for many writes.
_DRAFT_SECONDS = 3600  # The writer of an older draft has died.


class _File(NamedTuple):
    last_used: float
    blocks: int
    path: Path
    is_draft: bool


class CacheFolder:
    """The cache's files. Nothing here raises for the disk: a cache that fails only costs time."""

    def __init__(self, path: Path, most_bytes: int) -> None:
        self._path, self._most_blocks = path, most_bytes // _BLOCK_BYTES

    def read(self, key: str) -> bytes:
        """The entry, which counts as used now; or no bytes."""
        entry, content = self._entry(key), b""
        with suppress(OSError):
            if entry.is_file() and _blocks(entry.stat().st_size) <= self._most_blocks:
                content = entry.read_bytes()
                os.utime(entry)  # Few file systems keep the time of access.
        return content

    def write(self, key: str, content: bytes) -> None:
        if (blocks := _blocks(len(content))) > self._most_blocks * _SHARE_KEPT:
            return
        with suppress(OSError):
            self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
            tally = self._add_to_tally(blocks)
            _write_atomically(self._entry(key), content)
            # A tally that starts now says nothing of what is there already.
            if tally == blocks or tally > self._most_blocks:
                self._trim()

    def _entry(self, key: str) -> Path:
        return self._path / f"{key}.gpucoop"

    def _add_to_tally(self, blocks: int) -> int:
        # Appending is atomic, so no lock is needed, and none can be left behind.
        with open(self._path / _TALLY, "ab", buffering=0) as tally:
            tally.write(bytes(blocks))
            return tally.tell()

    def _trim(self) -> None:
        """Delete what was used longest ago. What others write meanwhile may be counted twice."""
        (self._path / _TALLY).unlink(missing_ok=True)
        files = sorted(self._own_files())
        total = sum(file.blocks for file in files)
        goal = self._most_blocks * _SHARE_KEPT
        for file in files:
            is_abandoned = time.time() - file.last_used > _DRAFT_SECONDS
            if is_abandoned if file.is_draft else total > goal:
                with suppress(OSError):
                    file.path.unlink(missing_ok=True)
                    total -= file.blocks
        self._add_to_tally(min(total, self._most_blocks))

    def _own_files(self) -> list[_File]:
        files = []
        for each in list(os.scandir(self._path)):
            with suppress(OSError):  # Another process may be trimming too.
                name = _OWN_NAME.fullmatch(each.name)
                if name and each.is_file(follow_symlinks=False):
                    status, is_draft = each.stat(), bool(name["draft"])
                    files.append(
                        _File(status.st_mtime, _blocks(status.st_size), Path(each), is_draft)
                    )
        return files


def _blocks(size: int) -> int:
    return max(-(-size // _BLOCK_BYTES), 1)


def _write_atomically(path: Path, content: bytes) -> None:
    draft = path.with_name(f"{path.name}-{uuid.uuid4().hex}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
