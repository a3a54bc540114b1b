"""Whether code is being traced. A call asks that first, so the answer needs no compiler."""

from contextvars import ContextVar
from typing import Any

active_tracer: ContextVar[Any] = ContextVar("tracer", default=None)


def is_tracing() -> bool:
    return active_tracer.get() is not None
