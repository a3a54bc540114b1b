"""The work of `gpucoop-run`."""

import argparse
import warnings
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Attribute

from gpucoop.builder import dtypes
from gpucoop.dialects import text, types
from gpucoop.dialects.facts import Facts, set_argument_facts
from gpucoop.dialects.locations import location_of
from gpucoop.errors import Error, InvalidTypeError, InvalidValueError
from gpucoop.runtime.artifact import Options, compile_module
from gpucoop.runtime.interop import view_of
from gpucoop.runtime.selection import device_for
from gpucoop.runtime.views import ArrayView
from gpucoop.tools.files import read_text


def run(options: argparse.Namespace) -> None:
    module = text.parse(*read_text(options.program))
    main = _host_function(module, options.function)
    inputs = main.body.block.arg_types
    if len(inputs) != len(options.inputs):
        raise InvalidValueError(
            f"@{options.function} takes {len(inputs)} inputs; got {len(options.inputs)}",
            location_of(main),
        )
    arguments = [_argument(path, type_) for path, type_ in zip(options.inputs, inputs, strict=True)]
    set_argument_facts(main, list(map(_facts, arguments, inputs)))
    arrays = [each for each in arguments if isinstance(each, ArrayView)]
    device, outputs = device_for(arrays), main.function_type.outputs.data
    program = device.load(
        compile_module(
            module, main, Options(device.target, device.is_simulated, block=options.block)
        )
    )
    try:
        with np.errstate(all="ignore"):
            results = device.run(program, arguments, None)
    except Error:
        raise
    except (ArithmeticError, MemoryError, ValueError) as error:  # The last is NumPy's for a shape.
        raise InvalidValueError(f"@{options.function} failed: {error}", location_of(main)) from None
    device.synchronize()
    _write(list(map(_result, results, outputs)), options.output)


def _host_function(module: ModuleOp, name: str) -> func.FuncOp:
    for op in module.ops:
        if isinstance(op, func.FuncOp) and op.sym_name.data == name and op.body.blocks:
            return op
    raise InvalidValueError(f"the file defines no func.func @{name}")


def _load(path: str) -> np.ndarray[Any, Any]:
    try:
        # Mapping checks the header against the file's size, and takes no memory.
        with warnings.catch_warnings(action="ignore"):
            return np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        if error.filename is not None:
            raise
        raise InvalidValueError(f"{path} must be a file on disk: {error.strerror}") from None
    except Exception as error:  # A damaged header fails in many ways.
        raise InvalidValueError(f"{path} is no valid .npy file: {error}") from None


def _argument(path: str, type_: Attribute) -> Any:
    array, wanted = _load(path), dtypes.from_ir(types.element_of(type_))
    # The IR's integers have no sign, and .npy has no name for bfloat16.
    kinds = "V" if wanted is dtypes.bfloat16 else "iu" if wanted.is_signed else wanted.dtype.kind
    shape = types.shape_of(type_) if isinstance(type_, MemRefType) else ()
    fits = array.ndim == len(shape) and all(
        a in (None, b) for a, b in zip(shape, array.shape, strict=True)
    )
    if not fits or array.dtype.kind not in kinds or array.itemsize != wanted.itemsize:
        raise InvalidTypeError(
            f"{path} must hold a {type_}; got {array.dtype} of shape {array.shape}"
        )
    array = np.array(array, order="C")
    if array.dtype.kind == "b" and (array.view(np.uint8) > 1).any():
        raise InvalidValueError(f"{path} is no valid .npy file: a bool is neither 0 nor 1")
    array = (array if array.dtype.isnative else array.byteswap()).view(wanted.dtype)
    if not isinstance(type_, MemRefType):
        return float(array) if wanted.is_float else int(array)
    for view in map(view_of, (array, np.array(array, order="F"))):
        axes = zip(types.strides_of(type_), view.strides, view.shape, strict=True)
        if all(
            stride in (None, actual) or extent == 1 or not array.size
            for stride, actual, extent in axes
        ):
            return view
    raise InvalidTypeError(f"{path} is packed, so it cannot have the strides of {type_}")


def _facts(argument: Any, type_: Attribute) -> Facts:
    if not isinstance(argument, ArrayView) or not isinstance(type_, MemRefType):
        return Facts()
    if 0 in argument.shape:  # The copy engine takes no empty array, however well aligned.
        return Facts(disjoint=True)
    kind = argument.kind
    unit_stride_is_open = (
        kind.unit_axis is not None and types.strides_of(type_)[kind.unit_axis] is None
    )
    return kind._replace(is_aligned=kind.is_aligned and not unit_stride_is_open).facts(
        disjoint=True
    )


def _result(result: Any, type_: Attribute) -> np.ndarray[Any, Any]:
    return np.asarray(result, dtypes.from_ir(types.element_of(type_)).dtype)


def _write(results: list[np.ndarray[Any, Any]], path: str | None) -> None:
    if path is None:
        for result in results:
            print(result)
        return
    with open(path, "wb") as file:
        np.savez(file, *results)
