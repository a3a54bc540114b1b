"""The disk cache. It is keyed by everything that a result depends on, so it cannot go stale."""

import hashlib
import os
import pickle
import sysconfig
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

from gpucoop.errors import InvalidValueError
from gpucoop.runtime.cache_folder import CacheFolder

Entry = TypeVar("Entry")

_DIGEST_BYTES = hashlib.sha256().digest_size
_DEFAULT_MEGABYTES = 512


def _digest_of_sources() -> bytes:
    around = version("llvmlite"), version("xdsl"), sysconfig.get_platform()
    digest = hashlib.sha256(repr(around).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*")):
        if path.suffix in (".py", ".ll"):
            digest.update(path.read_bytes())
    return digest.digest()


# Read now: by the first compile, an upgrade may have replaced the files but not the running code.
_COMPILER = _digest_of_sources()


def key_for(*parts: object) -> str:
    return hashlib.sha256(_COMPILER + repr(parts).encode()).hexdigest()


def read(key: str) -> Any:
    """The stored entry; None if there is none, or it is damaged."""
    stored = _folder().read(key)
    content = stored[_DIGEST_BYTES:]
    return pickle.loads(content) if stored[:_DIGEST_BYTES] == _seal(key, content) else None


def write(key: str, entry: object) -> None:
    content = pickle.dumps(entry)
    _folder().write(key, _seal(key, content) + content)


def cached(key: str, build: Callable[[], Entry]) -> Entry:
    entry: Entry | None = read(key)
    if entry is None:
        write(key, entry := build())
    return entry


def is_on() -> bool:
    return _most_bytes() > 0


def _folder() -> CacheFolder:
    path = os.environ.get("GPUCOOP_CACHE_DIR") or platformdirs.user_cache_dir("gpucoop")
    return CacheFolder(Path(os.path.expanduser(path)), _most_bytes())


def _most_bytes() -> int:

    megabytes = os.environ.get("GPUCOOP_CACHE_MEGABYTES") or str(_DEFAULT_MEGABYTES)
    if not megabytes.isdecimal():
        raise InvalidValueError(
            f"GPUCOOP_CACHE_MEGABYTES is a whole number, or 0 for no cache; got {megabytes!r}"
        )
    return int(megabytes) * 10**6


def _seal(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()
