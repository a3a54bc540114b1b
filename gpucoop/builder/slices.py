"""Constant slices, which tiles and swizzled arrays take."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from xdsl.ir import SSAValue
from xdsl.utils.exceptions import VerifyException

from gpucoop.builder.tracer import emit_plain
from gpucoop.builder.values import Integer, to_index
from gpucoop.dialects import types
from gpucoop.dialects.tile.views import ViewOp, view_type
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe


def constant_box(key: Sequence[Any], shape: Sequence[Any]) -> tuple[list[int], list[int]]:
    """The origin and the shape that some slices take from a matrix."""
    parts = [*key, slice(None), slice(None)][: max(len(key), 2)]
    if len(parts) > 2 or not all(map(_is_constant_slice, parts)):
        raise InvalidTypeError(
            "a part of a tile or of a swizzled array is given by constant slices without a step, "
            f"such as [:, 32:64]; got {describe(tuple(key))}"
        )
    axes = [range(extent)[part] for extent, part in zip(shape, parts, strict=True)]
    if not all(axes):
        raise InvalidValueError(f"this slice of {tuple(shape)} is empty")
    return [each.start for each in axes], list(map(len, axes))


def _is_constant_slice(part: Any) -> bool:
    if not isinstance(part, slice) or part.step is not None:
        return False
    return all(isinstance(each, int | None) for each in (part.start, part.stop))


def swizzled_view(array: SSAValue, origin: Sequence[Integer], shape: Sequence[int]) -> SSAValue:
    known = [each if isinstance(each, int) else None for each in origin]
    with as_users_error():
        type_ = view_type(types.type_of_array(array), known, shape)
    return emit_plain(ViewOp, [array, *map(to_index, origin)], [type_]).results[0]


@contextmanager
def as_users_error() -> Iterator[None]:
    """Reports a type's failure to verify itself as an error in the user's code."""
    try:
        yield
    except VerifyException as error:
        raise InvalidValueError(str(error)) from None
