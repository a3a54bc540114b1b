"""`gp.rms_norm`."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, StringAttr, UnitAttr, f64
from xdsl.ir import SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.tracer import emit
from gpucoop.builder.values import is_number
from gpucoop.dialects import norm
from gpucoop.dialects.facts import Facts, set_argument_facts
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe
from gpucoop.jit.explain import Explanation, Rehearsal, explains
from gpucoop.jit.library import Runner, compiled, host_function, require_provider
from gpucoop.ops.arguments import array_argument, new_array_like, note_change, result_argument
from gpucoop.ops.copy import copy_views
from gpucoop.ops.shortcuts import Shortcuts
from gpucoop.runtime.selection import device_for
from gpucoop.runtime.views import ArrayKind, ArrayView, Layout, layout_of
from gpucoop.strided.layout import Axis, normalize, packed_strides
from gpucoop.target import WIDEST_ACCESS_BYTES

_LONGEST_CLASS = 2**16
_LARGEST_EPS = float(np.finfo(np.float32).max)

_shortcuts = Shortcuts()


def rms_norm(
    x: Any,
    weight: Any,
    eps: float = 1e-6,
    *,
    out: Any = None,
    stream: Any = None,
    provider: str | None = None,
) -> Any:
    """`x * rsqrt(mean(x * x) + eps) * weight` over the last axis, for numbers of any size.

    Args:
        x: an array of float16, bfloat16 or float32, with at least one axis.
        weight: a 1-d array of any of those types, as long as that axis; or None.
        out: the array to write to, which may be `x`. By default a new one, of `x`'s library.
        stream: the stream to run on, in place of the arrays' current one.
        provider: "tma" or "plain", to force one.
    """
    if out is None and _shortcuts.knows(x):
        out = new_array_like(x, stream)
    is_plain = provider is None and type(eps) is float and 0 <= eps <= _LARGEST_EPS
    arrays = (out, x) if weight is None else (out, x, weight)
    if not (is_plain and _shortcuts.run(arrays, None, stream, eps)):
        views = _checked(x, weight, eps, out, provider)
        if out is None:
            out = new_array_like(x, stream)
            views = {"out": array_argument(out, "out", "rms_norm")} | views
        _run(views, float(eps), provider, stream)
    note_change(out)
    return out


def _run(views: dict[str, ArrayView], eps: float, provider: str | None, stream: Any) -> None:
    device = device_for(arrays := list(views.values()))
    with device.call(arrays, stream) as call:
        whole = _normalize(Runner(device, call), views, eps, provider)
    if whole and provider is None:
        kind, operands = whole
        direct = device.direct_call(device.load(compiled(kind, device)), arrays)
        _shortcuts.remember(arrays, None, operands, direct)


@explains(rms_norm)
def _explain(
    x: Any,
    weight: Any,
    eps: float = 1e-6,
    *,
    out: Any = None,
    stream: Any = None,
    provider: str | None = None,
) -> Explanation:
    views = _checked(x, weight, eps, out, provider)
    rehearsal, given = Rehearsal(device_for(list(views.values()))), views["x"]
    views = {"out": given.at(0, layout_of(given.layout.element, given.shape))} | views
    _normalize(rehearsal, views, float(eps), provider)
    return rehearsal.explanation(norm.RmsOp.name)


def _checked(x: Any, weight: Any, eps: Any, out: Any, provider: Any) -> dict[str, ArrayView]:
    require_provider(provider, norm.RmsOp.name)
    given = array_argument(x, "x", "rms_norm")
    views = ({} if out is None else {"out": result_argument(out, "out", "rms_norm")}) | {"x": given}
    if not (shape := given.shape):
        raise InvalidValueError("x needs a last axis to normalize over; got a 0-d array")
    if weight is not None:
        views["weight"] = array_argument(weight, "weight", "rms_norm")
    for name, view in sorted(views.items(), reverse=True):
        if not dtypes.is_float_type(element := view.layout.element) or element.itemsize > 4:
            raise InvalidTypeError(f"{name} is float16, bfloat16 or float32; got {element}")
        if view.shape != (wanted := shape[-1:] if name == "weight" else shape):
            raise InvalidValueError(
                f"for x of {shape}, {name} has the shape {wanted}; got {view.shape}"
            )
    if not is_number(eps) or isinstance(eps, bool):
        raise InvalidTypeError(f"eps is a number; got {describe(eps)}")
    if not 0 <= eps <= _LARGEST_EPS:
        raise InvalidValueError(f"eps is a finite float32, and not negative; got {eps}")
    return views


def _normalize(
    runner: Runner, views: dict[str, ArrayView], eps: float, provider: Any
) -> tuple["_Kind", list[ArrayView]] | None:
    """If no copies were needed, it gives the one program that it ran, and that one's arrays."""
    out = views["out"]
    if 0 in out.shape:
        return None
    usable = {name: _usable(runner, name, view, out) for name, view in views.items()}
    operands = {name: _as_rows(view) or view for name, view in usable.items()}
    if "weight" in operands:
        operands["weight"] = _first_row(operands["weight"])
    runner.run(kind := _Kind.of(operands, provider), [eps, *operands.values()])
    if usable["out"] is not out:
        copy_views(runner, out, usable["out"])
    is_direct = all(usable[name] is view for name, view in views.items())
    return (kind, list(operands.values())) if is_direct else None


def _usable(runner: Runner, name: str, view: ArrayView, out: ArrayView) -> ArrayView:
    """The array itself, if the op can take it; else a packed one in its place."""
    is_out = name != "weight" and (view.footprint, view.layout.element) == (
        out.footprint,
        out.layout.element,
    )
    if _as_rows(view) and (is_out or not view.meets(out)):
        return view
    packed = runner.allocate(view.shape, view.layout.element)
    if name != "out":
        copy_views(runner, packed, view)
    return packed


def _as_rows(view: ArrayView) -> ArrayView | None:
    """The array as a matrix with contiguous rows, if it is one."""
    layout = _layout_as_rows(view.layout)
    is_aligned = view.pointer % view.layout.element.itemsize == 0
    return view.at(view.pointer, layout) if layout and is_aligned else None


@lru_cache(maxsize=4096)
def _layout_as_rows(layout: Layout) -> Layout | None:
    *leading, length = layout.shape
    if any(stride % layout.element.itemsize for stride in layout.byte_strides):
        return None
    # Paired with the rows' own numbers, the axes merge only if they keep their order.
    normal: Any = normalize(map(Axis, leading, packed_strides(leading), layout.strides))
    if len(normal.axes) > 1 or normal.reversed_axes or (length > 1 and layout.strides[-1] != 1):
        return None
    rows, _, pitch = normal.axes[0]
    return layout_of(layout.element, (rows, length), (pitch if rows > 1 else length, 1))


def _first_row(matrix: ArrayView) -> ArrayView:
    return matrix.at(matrix.pointer, layout_of(matrix.layout.element, matrix.shape[1:]))


class _Kind(NamedTuple):
    arrays: tuple[tuple[str, ArrayKind], ...]
    longest: int | None
    has_whole_vectors: bool
    is_in_place: bool
    provider: str | None

    @classmethod
    def of(cls, operands: dict[str, ArrayView], provider: str | None) -> "_Kind":
        """Row lengths are sorted into classes that end at 2^n and at 1.5 * 2^n."""
        x = operands["x"]
        length = x.shape[-1]
        power = 1 << (length - 1).bit_length()
        longest = power * 3 // 4 if power >= 256 and length <= power * 3 // 4 else power
        return cls(
            arrays=tuple((name, view.kind) for name, view in operands.items()),
            longest=longest if longest <= _LONGEST_CLASS else None,
            has_whole_vectors=length * x.layout.element.itemsize % WIDEST_ACCESS_BYTES == 0,
            is_in_place=x.pointer == operands["out"].pointer,
            provider=provider,
        )

    def build(self) -> func.FuncOp:
        names = [name for name, _ in self.arrays]

        def body(eps: SSAValue, *arrays: SSAValue) -> None:
            named = dict(zip(names, arrays, strict=True))
            operands = [named["x"], named["out"], eps, named.get("weight")]
            op = emit(norm.RmsOp.build(operands=operands))
            op.longest = None if self.longest is None else IntegerAttr(self.longest, 64)
            op.whole_vectors = UnitAttr() if self.has_whole_vectors else None
            op.provider = None if self.provider is None else StringAttr(self.provider)

        main = host_function({"eps": f64} | {n: kind.ir_type() for n, kind in self.arrays}, body)
        apart = {"out": not self.is_in_place}
        facts = (kind.facts(disjoint=apart.get(name, False)) for name, kind in self.arrays)
        set_argument_facts(main, [Facts(), *facts])
        return main
