"""How a function becomes an algorithm, and how it checks its arguments and makes its results."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import gpucoop as gp
from gpucoop import coop
from gpucoop.algorithms.folds import Operator
from gpucoop.algorithms.sources import Form, Source
from gpucoop.algorithms.tiles import THREADS
from gpucoop.builder import dtypes, host, nested
from gpucoop.builder.columns import ColumnArgument
from gpucoop.builder.coop.operators import builtin_operator, ir_operator, stateless
from gpucoop.builder.dtypes import DType
from gpucoop.builder.tracer import current_tracer, unrecorded
from gpucoop.builder.values import Integer, dtype_of, is_number, is_weak
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe
from gpucoop.jit import inlining
from gpucoop.jit.functions import canonical
from gpucoop.ops.arguments import require, require_apart, same_shape, shown
from gpucoop.ops.batches import as_input
from gpucoop.ops.routines import LibraryRoutine
from gpucoop.providers.algebra import identity as identity_of
from gpucoop.rounding import ceil_divide


class Algorithm(LibraryRoutine):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.subject = f"algorithms.{function.__name__} "

    def _prepared(self, given: Sequence[Any]) -> Sequence[Any]:
        return [canonical(each) if isinstance(each, FunctionType) else each for each in given]


class CountingAlgorithm(Algorithm):
    """One whose function gives padded arrays and then their count.

    Called from Python on one row and without `out`, it waits for the count, and cuts them to that.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._padded, self._traced = self._traced, self._cut
        self._out = [each.name for each in self._signature.parameters].index("out")

    def inline(self, *arguments: Any) -> Any:
        return self._padded(*inlining.checked(self._signature, arguments))

    def _cut(self, *arguments: Any) -> Any:
        *results, count = self._padded(*arguments)
        if count.ndim or arguments[self._out] is not None:
            return *results, count
        length = count[()]
        results = nested.map_leaves(lambda each: each[:length], results)
        return tuple(results) if len(results) > 1 else results[0]


def source_of(x: Any, name: str, map: Any = None, *, takes_columns: bool = False) -> Source:
    """Check the arrays of an argument, and give them one axis before their last."""
    parts = x if isinstance(x, tuple) and x else (x,)
    for part in parts:
        _check_part(part, name, takes_columns)
        rule = f"the arrays of {name} have one shape; got ", parts[0].shape, " and ", part.shape
        require(part is parts[0] or same_shape(parts[0].shape, part.shape), *rule)
    given = Form(type(x) if isinstance(x, tuple) else None, tuple(each.dtype for each in parts))
    arrays = tuple(as_input(each, 1) if isinstance(each, gp.Array) else each for each in parts)
    return _mapped(arrays, given, map)


def _mapped(arrays: tuple[Any, ...], given: Form, map: Any) -> Source:
    if map is None:
        return Source(arrays, given, None, given)
    function = function_of(map, "map")
    return Source(arrays, given, function, _form_after(function, given))


def _check_part(part: Any, name: str, takes_columns: bool) -> None:
    if not isinstance(part, ColumnArgument):
        if not isinstance(part, gp.Array):
            raise InvalidTypeError(f"{name} is an array or a tuple of them; got {shown(part)}")
        if not part.ndim:
            raise InvalidValueError(f"{name} needs a last axis to work along; got a 0-d array")
    elif not takes_columns:
        raise InvalidTypeError(
            f"{name} cannot be a compressed column here; pass its decoded values"
        )
    elif part.word_count > 1:
        raise InvalidTypeError("a decimal of over 18 digits is no one number; decode it first")


def shape_of(x: Any) -> tuple[Integer, ...]:
    shape: tuple[Integer, ...] = (x[0] if isinstance(x, tuple) else x).shape
    return shape


def require_like(name: str, x: Any, shape: tuple[Integer, ...]) -> None:
    own = shape_of(x)
    require(same_shape(own, shape), f"{name} must have the shape ", shape, "; got ", own)


def constant_source(number: Any, map: Any) -> Source:
    """The same number for every item."""
    dtype = _dtype_for(number)
    return _mapped((dtype(number),), Form(None, (dtype,)), map)


def _dtype_for(number: Any) -> DType:
    return gp.int64 if is_weak(number) and dtype_of(number) is gp.int32 else dtype_of(number)


def pair_of(out: Any) -> tuple[Any, Any]:
    if out is None:
        return None, None
    if not isinstance(out, tuple) or len(out) != 2 or any(each is None for each in out):
        raise InvalidTypeError(f"out is a pair, as the result is; got {shown(out)}")
    for array in nested.flatten(out[0])[0]:
        for other in nested.flatten(out[1])[0] if isinstance(array, gp.Array) else ():
            require_apart("an array of out", array, {"another": other})
    return out[0], out[1]


def function_of(given: Any, role: str) -> Callable[..., Any]:
    if not callable(given):
        raise InvalidTypeError(f"{role} is a function; got {shown(given)}")
    return gp.func(given) if isinstance(given, FunctionType) else given


@gp.func
def _call(function: Callable[..., Any], argument: Any) -> Any:
    return function(argument)


def _form_after(function: Callable[..., Any], given: Form) -> Form:
    """The form of what a function gives, which is found by tracing it aside."""
    with unrecorded():
        block = current_tracer().block
        unknown = [gp.Value(block.insert_arg(each.ir_type, 0), each) for each in given.dtypes]
        result = _call(function, given.pack(unknown))
    parts = result if isinstance(result, tuple) else (result,)
    if not parts or not all(map(is_number, parts)):
        raise InvalidTypeError(
            f"map gives a number or a flat tuple of them; got {describe(result)}"
        )
    return Form(type(result) if isinstance(result, tuple) else None, tuple(map(_dtype_for, parts)))


def operator_of(
    source: Source, op: Any, identity: Any, dtype: Any
) -> tuple[Source, Operator, Form]:
    """The source with the types that it is folded in, the operator, and the form of the results."""
    name = builtin_operator(op)
    if name in ("min", "max", "fmin", "fmax") and len(source.form.dtypes) > 1:
        raise InvalidTypeError(
            f"the {name} of tuples could be one of them, or that of each field; give a function"
        )

    results = source.form._replace(dtypes=_result_dtypes(source.form.dtypes, name, dtype))
    wide = [gp.float32 if name and x.is_float and x.bits < 32 else x for x in results.dtypes]
    form = results._replace(dtypes=tuple(wide))
    if name is None:
        function = stateless(op, "binary_op")
        fold = Operator(function, form, None if identity is None else _identity(identity, form))
        if source.has_nulls:
            require_identity(fold, "a column with nulls")
    elif identity is not None:
        raise InvalidValueError(f"identity= is for a function; {name} has its own")
    else:
        unsigned = ir_operator(name, wide)
        fold = Operator(
            name, form, tuple(x(0) if name == "sum" else identity_of(unsigned, x) for x in wide)
        )
    return source._replace(form=form), fold, results


def _result_dtypes(items: tuple[DType, ...], name: str | None, given: Any) -> tuple[DType, ...]:
    """As in NumPy, a sum or a product of integers has 64 bits unless a type is named."""
    if given is None:
        counts = name in ("sum", "product")
        return tuple(
            dtypes.integer(64, signed=not each.is_unsigned)
            if counts and not each.is_float
            else each
            for each in items
        )
    named = given if isinstance(given, tuple) else (given,) * len(items)
    if len(named) != len(items):
        raise InvalidValueError(f"{len(named)} dtypes for items of {len(items)} fields")
    if name in ("sum", "product") and gp.bool in map(dtypes.as_dtype, named):
        raise InvalidTypeError(f"a {name} is no bool; for any and all, take the operators | and &")
    return tuple(map(dtypes.as_dtype, named))


def _identity(given: Any, form: Form) -> tuple[gp.Value, ...]:
    parts = given if isinstance(given, tuple) else (given,)
    if len(parts) != len(form.dtypes) or not all(map(is_number, parts)):
        raise InvalidTypeError(f"identity has a number for each field; got {shown(given)}")
    item = form.unpack(parts)
    for part, field in zip(parts, item, strict=True):
        fits = field.dtype.is_float or part == field
        require(fits, f"the identity is a {field.dtype}, as the items are; got ", part)
    return item


def require_identity(fold: Operator, reason: str) -> None:
    if fold.identity is None:
        raise InvalidValueError(f"for {reason}, give identity=: a value that the function ignores")


@contextmanager
def results(
    out: Any, form: Form, shape: Sequence[Integer], *read: Any, is_bad: gp.Array | None = None
) -> Iterator[tuple[Any, tuple[gp.Array, ...]]]:
    """Gives the user's results, and 2-d arrays whose contents are in those afterwards.

    `read` has the arguments, which `out` may overlap. If the device sets `is_bad`, `out` stays.
    """
    if out is None:
        arrays = [gp.empty(shape, dtype) for dtype in form.dtypes]
        yield form.pack(arrays), tuple(map(_new_rows, arrays))
        return
    arrays = _checked_out(out, form, shape)
    others = [each for each in nested.flatten(read)[0] if isinstance(each, gp.Array)]
    rows, buffered = [], []
    for array in arrays:
        if is_bad is not None or not _is_apart(array, others) or (view := _rows(array)) is None:
            view = _new_rows(buffer := gp.empty_like(array))
            buffered.append((array, buffer))
        rows.append(view)
    yield out, tuple(rows)
    for array, buffer in buffered:
        _deliver(array, buffer, is_bad)


def _checked_out(out: Any, form: Form, shape: Sequence[Integer]) -> list[gp.Array]:
    arrays = list(out) if isinstance(out, tuple) else [out]
    if len(arrays) != len(form.dtypes) or not all(isinstance(each, gp.Array) for each in arrays):
        wanted = "an array" if len(form.dtypes) == 1 else f"a tuple of {len(form.dtypes)} arrays"
        raise InvalidTypeError(f"out is {wanted}; got {shown(out)}")
    for n, (array, dtype) in enumerate(zip(arrays, form.dtypes, strict=True)):
        if array.dtype is not dtype:
            raise InvalidTypeError(f"out has the result's type, {dtype}; got {array.dtype}")
        rule = "out has the shape ", tuple(shape), "; got ", array.shape
        require(same_shape(array.shape, tuple(shape)), *rule)
        for other in arrays[:n]:
            require_apart("an array of out", array, {"another": other})
    return arrays


def _is_apart(array: gp.Array, others: Sequence[gp.Array]) -> bool:
    meetings = (host.overlap(array, other) for other in others)
    return all(meets is False or host.assume(~meets) for meets in meetings)


def _with_an_axis(array: gp.Array) -> gp.Array:
    return array if array.ndim else host.view(array, [1], [1])


def _rows(array: gp.Array) -> gp.Array | None:
    return host.merged(_with_an_axis(array), 1)


def _new_rows(array: gp.Array) -> gp.Array:
    return host.flattened(_with_an_axis(array), 1)


def _deliver(array: gp.Array, buffer: gp.Array, is_bad: gp.Array | None) -> None:
    if is_bad is not None:
        rows = _new_rows(buffer)
        restore[ceil_divide(rows.size, THREADS), THREADS](
            rows, as_input(_with_an_axis(array), 1), is_bad
        )
    array.assign(buffer)


@gp.kernel
def restore(buffer: gp.Array, old: gp.Array, is_bad: gp.Array) -> None:
    place = coop.this_grid().rank()
    if is_bad[0] and place < buffer.size:
        buffer[divmod(place, buffer.shape[1])] = old[divmod(place, buffer.shape[1])]
