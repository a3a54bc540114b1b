"""Writes a file whole, or not at all."""

import errno
import io
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from gpucoop.errors import FileError

_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
"""The paths of open descriptors, to whose files the shell may go on writing."""


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A file to write to, which takes the place of the one at the path once it is complete."""
    target = Path(os.path.realpath(path))  # A link stays one.
    is_stream = os.path.exists(path) and not target.is_file()  # As a pipe or a device is.
    is_stream |= path.startswith(_DESCRIPTORS) or path.endswith(os.sep)
    try:
        with _appending_to(path) if is_stream else _draft_of(target) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from None


@contextmanager
def _appending_to(path: str) -> Iterator[BinaryIO]:
    """A buffer that is appended to a stream at the end, as an archive is written out of order."""
    yield (content := io.BytesIO())
    with open(path, "ab") as stream:
        stream.write(content.getbuffer())


@contextmanager
def _draft_of(target: Path) -> Iterator[BinaryIO]:
    if target.exists() and not os.access(target, os.W_OK):  # Renaming would not heed that.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    draft = target.with_name(f".gpucoop-{uuid.uuid4().hex}")
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())  # Some file systems report a full disk only now.
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
