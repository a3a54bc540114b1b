"""The disk cache. It is keyed by everything that a result depends on, so it cannot go stale."""

import contextlib
import hashlib
import os
import pickle
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import llvmlite
import platformdirs
import xdsl

Entry = TypeVar("Entry")

_DIGEST_BYTES = hashlib.sha256().digest_size


def _digest_of_sources() -> bytes:
    digest = hashlib.sha256(f"{llvmlite.__version__} {xdsl.__version__}".encode())
    for path in sorted(Path(__file__).parents[1].rglob("*")):
        if path.suffix in (".py", ".ll"):
            digest.update(path.read_bytes())
    return digest.digest()


# Read now: by the first compile, an upgrade may have replaced the files but not the running code.
_COMPILER = _digest_of_sources()


def key_for(*parts: object) -> str:
    return hashlib.sha256(_COMPILER + repr(parts).encode()).hexdigest()


def cached(key: str, build: Callable[[], Entry]) -> Entry:
    """The stored entry; or, if there is none or it is damaged, a new one."""
    folder = Path(os.environ.get("GPUCOOP_CACHE_DIR") or platformdirs.user_cache_dir("gpucoop"))
    with contextlib.suppress(OSError):
        stored = (folder / key).read_bytes()
        if stored[:_DIGEST_BYTES] == _seal(key, stored[_DIGEST_BYTES:]):
            found: Entry = pickle.loads(stored[_DIGEST_BYTES:])
            return found
    entry = build()
    with contextlib.suppress(OSError):  # A cache that cannot be written only costs time.
        content = pickle.dumps(entry)
        _write_atomically(folder / key, _seal(key, content) + content)
    return entry


def _seal(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(content)
        draft.replace(path)
