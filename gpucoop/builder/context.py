"""The active tracer. Every call first asks if there is one, so this imports no compiler."""

from contextvars import ContextVar
from typing import Any

active_tracer: ContextVar[Any] = ContextVar("tracer", default=None)


def is_tracing() -> bool:
    return active_tracer.get() is not None
