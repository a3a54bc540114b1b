"""Checks the arguments of an algorithm, and brings each into one form."""

from collections.abc import Callable, Sequence
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

import gpucoop as gp
from gpucoop.algorithms.folds import Operator
from gpucoop.algorithms.sources import Form, Source
from gpucoop.builder import dtypes, host, nested
from gpucoop.builder.columns import ColumnArgument
from gpucoop.builder.coop.operators import as_payload, builtin_operator, ir_operator, stateless
from gpucoop.builder.dtypes import DType
from gpucoop.builder.syntax.functions import Closure, Function
from gpucoop.builder.tracer import current_tracer, unrecorded
from gpucoop.builder.values import Integer, dtype_of, is_number, is_weak
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe
from gpucoop.ops.arguments import require, require_apart, same_shape, shown
from gpucoop.providers.algebra import COMBINE
from gpucoop.providers.algebra import identity as identity_of


def source_of(x: Any, name: str, map: Any = None, *, takes_columns: bool = False) -> Source:
    """Check the arrays of an argument, and give them one axis before their last."""
    parts = x if isinstance(x, tuple) and x else (x,)
    for part in parts:
        _check_part(part, name, takes_columns)
        rule = f"the arrays of {name} have one shape; got ", parts[0].shape, " and ", part.shape
        require(part is parts[0] or same_shape(parts[0].shape, part.shape), *rule)
    given = Form(type(x) if isinstance(x, tuple) else None, tuple(each.dtype for each in parts))
    arrays = tuple(host.as_rows(each) if isinstance(each, gp.Array) else each for each in parts)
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
        if part.dtype in dtypes.FLOAT8S:
            raise InvalidTypeError(f"{name} is of {part.dtype}; copy it to float16 first")
    elif not takes_columns:
        raise InvalidTypeError(
            f"{name} cannot be a compressed column here; pass its decoded values"
        )
    elif part.type.is_text:
        raise InvalidTypeError(f"{name} has strings; pass the codes of its dictionary()")
    elif part.word_count > 1:
        raise InvalidTypeError("a decimal of over 18 digits is no one number; decode it first")


def shape_of(x: Any) -> tuple[Integer, ...]:
    shape: tuple[Integer, ...] = (x[0] if isinstance(x, tuple) else x).shape
    return shape


def require_like(name: str, x: Any, shape: tuple[Integer, ...]) -> None:
    own = shape_of(x)
    require(same_shape(own, shape), f"{name} must have the shape ", shape, "; got ", own)


def _dtype_for(number: Any) -> DType:
    return gp.int64 if is_weak(number) and dtype_of(number) is gp.int32 else dtype_of(number)


def values_of(values: Any, map: Any, shape: tuple[Integer, ...]) -> Source:
    """Arrays of this shape, or the same number for every item."""
    if is_number(values):
        dtype = _dtype_for(values)
        return _mapped((dtype(values),), Form(None, (dtype,)), map)
    source = source_of(values, "values", map)
    require_like("values", values, shape)
    return source


def criterion_of(keep: Any, shape: tuple[Integer, ...]) -> Any:
    """The source of a mask, or a function."""
    if not isinstance(keep, gp.Array | ColumnArgument):
        return function_of(keep, "keep, unless it is a mask,")
    if keep.dtype is not gp.bool:
        raise InvalidTypeError(f"a mask is of bools; got {keep.dtype}")
    require_like("the mask", keep, shape)
    return source_of(keep, "keep", takes_columns=True)


def typed_ends(ends: Any) -> list[DType]:
    """The types of those ends of a range that are no Python numbers."""
    if not isinstance(ends, tuple | list) or len(ends) != 2 or not all(is_number(x) for x in ends):
        raise InvalidTypeError(f"range is a pair of numbers; got {shown(ends)}")
    return [dtype_of(each) for each in ends if not is_weak(each)]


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
    if isinstance(given, FunctionType):
        return gp.func(given)
    if isinstance(given, Function | BuiltinFunctionType | np.ufunc | type | DType):
        return given
    return _walked(given, role)


def _walked(given: Any, role: str) -> Callable[..., Any]:
    """A kernel takes only functions as constants, and no `partial`."""
    function = stateless(given, role)
    if isinstance(function, Function | Closure):
        return function
    return gp.func(lambda *items: function(*items))


@gp.func
def _call(function: Callable[..., Any], arguments: list[Any]) -> Any:
    return function(*arguments)


def _traced_aside(function: Callable[..., Any], *forms: Form) -> Any:
    """What a function gives for items of these forms. Only the types of that are of any use."""
    with unrecorded():
        block = current_tracer().block
        unknown = [[gp.Value(block.insert_arg(x.ir_type, 0), x) for x in f.dtypes] for f in forms]
        return _call(function, list(map(Form.pack, forms, unknown)))


def _form_after(function: Callable[..., Any], given: Form) -> Form:
    result = _traced_aside(function, given)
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
        function = _walked(op, "binary_op")
        as_payload(_traced_aside(function, form, form), form.dtypes)
        fold = Operator(
            function, None, form, None if identity is None else _identity(identity, form)
        )
        if source.has_nulls:
            require_identity(fold, "a column with nulls")
    elif identity is not None:
        raise InvalidValueError(f"identity= is for a function; {name} has its own")
    else:
        unsigned = ir_operator(name, wide)
        ignored = tuple(x(0) if name == "sum" else identity_of(unsigned, x) for x in wide)
        fold = Operator(COMBINE[name], name, form, ignored)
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


def checked_out(out: Any, form: Form, shape: Sequence[Integer]) -> list[gp.Array]:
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
