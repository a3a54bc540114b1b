"""Keeps tasks on the workers that hold their blocks."""

import uuid
from collections.abc import Hashable
from typing import Any

from dask.base import get_scheduler, tokenize

_PREFIX = "gpucoop"
"""Dask names a fused task after its parts, so they all have this one prefix."""


def layer_name(*identity: Any) -> str:
    """The same for the same identity. Without one, it is new."""
    return f"{_PREFIX}-{tokenize(*identity) if identity else uuid.uuid4().hex}"


def current_client() -> Any:
    """The client that `compute` would use; None for a local scheduler."""
    try:
        owner = getattr(get_scheduler(), "__self__", None)
    except RuntimeError:  # An asynchronous client, for which a graph can still be built.
        return None
    return owner if hasattr(owner, "run_on_scheduler") else None


def forbid_stealing(client: Any) -> None:
    """A worker that is compiling looks slow, and an idle one would take its tasks and their blocks.

    Strict worker restrictions would prevent that too, but would wait for ever for a dead worker.
    """
    if client is not None:
        client.run_on_scheduler(_exempt_from_stealing)


def _exempt_from_stealing() -> None:
    from distributed import stealing

    stealing.fast_tasks.add(_PREFIX)


def placement(client: Any, x: Any, blocks: dict[Hashable, Hashable]) -> dict[str, Any] | None:
    """Annotations that send each task to its block of `x`, and not to another of its inputs."""
    if client is None:
        return None
    holders = client.who_has(client.futures_of(x))
    workers = {task: list(holders.get(block, ())) for task, block in blocks.items()}
    return {"workers": workers.get, "allow_other_workers": True}
