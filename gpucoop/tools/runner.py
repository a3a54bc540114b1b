"""The work of `gpucoop-run`."""

import argparse

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, BoolAttr, MemRefType, ModuleOp
from xdsl.ir import Attribute

from gpucoop.backend.interface import Options
from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.dialects import host, types
from gpucoop.dialects.facts import Facts, set_argument_facts
from gpucoop.dialects.flow import terminator
from gpucoop.dialects.locations import location_of
from gpucoop.errors import Error, InvalidTypeError, InvalidValueError
from gpucoop.jit.compiler import compile_module
from gpucoop.runtime.files import replacing
from gpucoop.runtime.host_library import facts_of
from gpucoop.runtime.interop import view_of
from gpucoop.runtime.selection import device_for
from gpucoop.runtime.views import ArrayView
from gpucoop.target import WIDEST_ACCESS_BYTES
from gpucoop.tools import text
from gpucoop.tools.files import read_text
from gpucoop.tools.inputs import Input, read_inputs
from gpucoop.tools.signs import Signs


def run(options: argparse.Namespace) -> None:
    module = text.parse(*read_text(options.program))
    main = text.host_function(module, options.function)
    parameters, wanted = main.body.block.args, main.body.block.arg_types
    inputs = read_inputs(options.inputs, [each.name_hint for each in parameters])
    if len(inputs) != len(parameters):
        raise InvalidValueError(
            f"@{options.function} takes {len(parameters)} inputs; got {len(inputs)}",
            location_of(main),
        )
    arguments = list(map(_argument, inputs, wanted))
    set_argument_facts(main, list(map(_facts, arguments, wanted)))
    result_dtypes = _result_dtypes(module, main, inputs)
    arrays = [each for each in arguments if isinstance(each, ArrayView)]
    device = device_for(arrays)
    settings = Options(device.target, device.is_simulated, block=options.block)
    executable = device.load(compile_module(module, main, settings))
    try:
        with np.errstate(all="ignore"), device.call(arrays, None) as call:
            returned = call.run(executable, arguments)
            results = [
                call.read(each) if isinstance(each, ArrayView) else each for each in returned
            ]
    except Error:
        raise
    except (ArithmeticError, MemoryError, ValueError) as error:  # The last is NumPy's for a shape.
        raise InvalidValueError(f"@{options.function} failed: {error}", location_of(main)) from None
    device.synchronize()
    _write(list(map(_result, results, result_dtypes)), options.output)


def _argument(given: Input, type_: Attribute) -> ArrayView | float:
    (name, array), wanted = given, dtypes.from_ir(types.element_of(type_))
    # The IR's integers have no sign, and .npy has no name for bfloat16 or float8.
    nameless = {dtypes.bfloat16: "V", **dict.fromkeys(dtypes.FLOAT8S, "Vf")}
    kinds = nameless.get(wanted, "iu" if wanted.is_signed else wanted.dtype.kind)
    shape = types.shape_of(type_) if isinstance(type_, MemRefType) else ()
    fits = array.ndim == len(shape) and all(
        a in (None, b) for a, b in zip(shape, array.shape, strict=True)
    )
    if not fits or array.dtype.kind not in kinds or array.itemsize != wanted.itemsize:
        raise InvalidTypeError(
            f"{name} must hold a {type_}; got {array.dtype} of shape {array.shape}"
        )
    array = np.array(array, order="C")
    if array.dtype.kind == "b" and (array.view(np.uint8) > 1).any():
        raise InvalidValueError(f"{name} is damaged: a bool is neither 0 nor 1")
    array = (array if array.dtype.isnative else array.byteswap()).view(wanted.dtype)
    if not isinstance(type_, MemRefType):
        return (
            float(array) if wanted.is_float else int(array) * (-1 if wanted is dtypes.bool else 1)
        )
    for view in map(view_of, (array, np.array(array, order="F"))):
        axes = zip(types.strides_of(type_), view.strides, view.shape, strict=True)
        if all(
            stride in (None, actual) or extent == 1 or not array.size
            for stride, actual, extent in axes
        ):
            return view
    raise InvalidTypeError(f"{name} is packed, so it cannot have the strides of {type_}")


def _facts(argument: ArrayView | float, type_: Attribute) -> Facts:
    if not isinstance(argument, ArrayView) or not isinstance(type_, MemRefType):
        return Facts()
    alignment, is_small = facts_of(argument, types.strides_of(type_))
    return Facts(alignment if alignment == WIDEST_ACCESS_BYTES else 1, is_small, disjoint=True)


def _result_dtypes(module: ModuleOp, main: func.FuncOp, inputs: list[Input]) -> list[DType]:
    results = terminator(main.body).operands
    if (stated := main.attributes.get(host.UNSIGNED_RESULTS)) is None:
        arrays = (each.array for each in inputs)
        signs = Signs(module, dict(zip(main.body.block.args, arrays, strict=True)))
        flags = list(map(signs.is_unsigned, results))
    elif isinstance(stated, ArrayAttr) and len(stated) == len(results):
        flags = [each == BoolAttr.from_bool(True) for each in stated]
    else:
        raise InvalidValueError(
            f"{host.UNSIGNED_RESULTS} has a flag for each result; got {stated}", location_of(main)
        )
    signed = (dtypes.from_ir(types.element_of(each.type)) for each in results)
    return [
        dtypes.integer(dtype.bits, signed=False) if dtype.is_signed and is_unsigned else dtype
        for dtype, is_unsigned in zip(signed, flags, strict=True)
    ]


def _result(result: np.ndarray | float, dtype: DType) -> np.ndarray:
    """Views a result as its dtype, since the program gives all integers as signed."""
    return np.asarray(result, dtypes.from_ir(dtype.ir_type).dtype).view(dtype.dtype)


def _write(results: list[np.ndarray], path: str | None) -> None:
    if path is None:
        for result in results:
            print(result)
        return
    with replacing(path) as file:
        np.savez(file, *results)
