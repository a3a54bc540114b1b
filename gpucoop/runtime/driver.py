"""The CUDA driver, with every result checked."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from cuda.bindings import driver as cuda

from gpucoop.errors import DriverError, UnavailableError

__all__ = [
    "call",
    "cuda",
    "current_device",
    "device_of",
    "failure",
    "has_happened",
    "is_capturing",
    "order",
    "outside_capture",
    "record_event",
]

# Invalid PTX is not among these: that would be a bug of ours, which no fallback may hide.
_INCOMPATIBLE = (
    "NO_BINARY_FOR_GPU",
    "UNSUPPORTED_PTX_VERSION",
    "JIT_COMPILER_NOT_FOUND",
    "JIT_COMPILATION_DISABLED",
)


def failure(function: Callable[..., Any], status: Any, detail: str = "") -> DriverError:
    explanation = (cuda.cuGetErrorString(status)[1] or b"unknown error").decode()
    kind = (
        UnavailableError
        if status.name.removeprefix("CUDA_ERROR_") in _INCOMPATIBLE
        else DriverError
    )
    return kind(f"{function.__name__} failed with {status.name}: {explanation}{detail}")


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a driver function, and give its one result, if it has one."""
    status, *results = function(*arguments)
    if status:
        raise failure(function, status)
    return results[0] if results else None


@contextmanager
def outside_capture() -> Iterator[None]:
    """Allow set-up calls that no stream sees, even while a CUDA graph is being captured."""
    relaxed = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    previous = call(cuda.cuThreadExchangeStreamCaptureMode, relaxed)
    try:
        yield
    finally:
        call(cuda.cuThreadExchangeStreamCaptureMode, previous)


def current_device() -> int:
    return int(call(cuda.cuCtxGetDevice)) if int(call(cuda.cuCtxGetCurrent)) else 0


def device_of(pointer: int) -> int:
    """The GPU that holds an address. An empty array may have none, and is on the current one."""
    call(cuda.cuInit, 0)
    if not pointer:
        return current_device()
    ordinal = cuda.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return int(call(cuda.cuPointerGetAttribute, ordinal, pointer))


def is_capturing(stream: int) -> bool:
    return bool(call(cuda.cuStreamIsCapturing, stream))


def record_event(stream: int) -> Any:
    event = call(cuda.cuEventCreate, cuda.CUevent_flags.CU_EVENT_DISABLE_TIMING)
    call(cuda.cuEventRecord, event, stream)
    return event


def has_happened(event: Any) -> bool:
    (status,) = cuda.cuEventQuery(event)
    if status not in (cuda.CUresult.CUDA_SUCCESS, cuda.CUresult.CUDA_ERROR_NOT_READY):
        raise failure(cuda.cuEventQuery, status)
    return not status


def order(first: int, then: int) -> None:
    """Make the stream `then` wait for what is now in the stream `first`."""
    event = record_event(first)
    call(cuda.cuStreamWaitEvent, then, event, 0)
    call(cuda.cuEventDestroy, event)
