"""XLA's foreign function interface, `xla/ffi/api/c_api.h`, as far as a handler needs it."""

import ctypes
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any, NamedTuple

_METADATA, _INVALID_ARGUMENT = 1, 3
_Function = CFUNCTYPE(c_void_p, c_void_p)
"""A handler, or a function of XLA. It takes a structure, and gives an error or null."""


def _sized(**fields: Any) -> Any:
    """A structure that starts with its size, and with a list of extensions."""
    members = [("size", c_size_t), ("extensions", c_void_p), *fields.items()]
    return type("Sized", (Structure,), {"_fields_": members})


_Version = _sized(major=c_int, minor=c_int)
_Api = _sized(
    version=_Version,
    internal=c_void_p,
    make_error=_Function,
    between=c_void_p * 3,
    get_stream=_Function,
)
_Buffer = _sized(dtype=c_int, data=c_void_p)
_Buffers = _sized(count=c_int64, types=c_void_p, items=POINTER(POINTER(_Buffer)))
_Error = _sized(message=c_char_p, code=c_int)
_Stream = _sized(context=c_void_p, stream=c_void_p)


class _Scalar(Structure):
    _fields_ = (("dtype", c_int), ("value", POINTER(c_int64)))


class _Metadata(Structure):
    _fields_ = (("size", c_size_t), ("version", _Version))


class _Extension(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("type", c_int),
        ("next", c_void_p),
        ("metadata", POINTER(_Metadata)),
    )


_Attributes = _sized(count=c_int64, types=c_void_p, names=c_void_p, items=POINTER(POINTER(_Scalar)))
_Frame = _sized(
    api=POINTER(_Api),
    context=c_void_p,
    stage=c_int,
    arguments=_Buffers,
    results=_Buffers,
    attributes=_Attributes,
)


class Request(NamedTuple):
    number: int
    """The call's one attribute."""
    arguments: list[int]
    results: list[int]
    """The address of each buffer."""
    stream: int | None


def handler(serve: Callable[[Request], None], *, on_gpu: bool) -> Any:
    """A C function for XLA to call. It must be kept alive."""

    def handle(address: int) -> int | None:
        frame = _Frame.from_address(address)
        api = frame.api.contents
        if (
            frame.extensions
            and (asked := _Extension.from_address(frame.extensions)).type == _METADATA
        ):
            version = asked.metadata.contents.version
            version.major, version.minor = 0, 1
            return None
        try:
            serve(_request(frame, on_gpu))
        except BaseException as error:  # ctypes would only print it.
            text = f"{type(error).__name__}: {error}".encode()
            return _call(api.make_error, _Error(message=text, code=_INVALID_ARGUMENT))
        return None

    return _Function(handle)


def _request(frame: Any, on_gpu: bool) -> Request:
    stream = _Stream(context=frame.context)
    if on_gpu and _call(frame.api.contents.get_stream, stream):
        raise RuntimeError("XLA has no stream for this call")
    arguments, results = (
        [each.contents.data or 0 for each in buffers.items[: buffers.count]]
        for buffers in (frame.arguments, frame.results)
    )
    number = frame.attributes.items[0].contents.value[0]
    return Request(number, arguments, results, (stream.stream or 0) if on_gpu else None)


def _call(function: Any, structure: Any) -> int | None:
    structure.size = ctypes.sizeof(structure)
    error: int | None = function(ctypes.addressof(structure))
    return error
