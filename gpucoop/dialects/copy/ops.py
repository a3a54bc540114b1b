"""The ops of the `copy` dialect."""

from typing import Any

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import DictionaryAttr, MemRefType, StringAttr, UnitAttr
from xdsl.ir import BlockArgument, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_attr_def, traits_def
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import host, types
from gpucoop.dialects.attributes import record_from_attribute, record_to_attribute
from gpucoop.dialects.flow import array_roots
from gpucoop.dialects.traits import LibraryOp, MayFail, Reads, Writes
from gpucoop.dialects.views import Index, slices_of
from gpucoop.strided import rules
from gpucoop.strided.traits import DESTINATION, SOURCE, Traits

READ_ONLY = "copy.read_only"
_FORMAT = "$source `to` $destination attr-dict `:` type($source) `to` type($destination)"


@irdl_op_definition
class StridedOp(LibraryOp):
    """Copies an array, or a scalar, into an array of any layout, on the device or the host.

    The source is broadcast along axes that it lacks or whose extent is the constant 1; other
    extents must be equal, unless both arrays are empty. Elements are cast as in a kernel, with
    integers signed unless `unsigned_source` or `unsigned_destination` is given. If the two overlap,
    the source is read first. The destination must not overlap itself, nor be a view of an argument
    marked `copy.read_only`. What the types leave open is checked when the copy executes.

    `normalize-copies` adds `traits`, which are promises about the operands as that pass leaves
    them. `provider` forces a provider.

    ```mlir
    copy.strided %x to %table : memref<?xf32> to memref<?x4xf32, "host">
    ```
    """

    name = "copy.strided"

    source = operand_def()
    destination = operand_def(MemRefType)
    unsigned_source = opt_attr_def(UnitAttr)
    unsigned_destination = opt_attr_def(UnitAttr)
    provider = opt_attr_def(StringAttr)
    promises = opt_attr_def(DictionaryAttr, attr_name="traits")

    traits = traits_def(Reads("source"), Writes("destination"))
    assembly_format = _FORMAT

    def __init__(self, source: SSAValue, destination: SSAValue, traits: Traits | None) -> None:
        attributes = {"traits": None if traits is None else record_to_attribute(traits)}
        super().__init__(operands=[source, destination], attributes=attributes)

    @property
    def source_shape(self) -> types.Extents:
        return stated_shape(self.source)

    def verify_(self) -> None:
        if not isinstance(self.source.type, MemRefType) and not types.is_element(self.source.type):
            raise VerifyException(f"a source is an array or an element; got {self.source.type}")
        is_unconditional = isinstance(self.parent_op(), func.FuncOp)
        for operand in self.operands:
            _verify_subsets(operand, is_unconditional)
        shape = types.shape_of(types.type_of_array(self.destination))
        are_empty = 0 in shape and 0 in self.source_shape
        if not are_empty and (problem := rules.shape_problem(shape, self.source_shape)):
            raise VerifyException(problem)
        _verify_destination(self.destination)
        if self.promises is not None:
            self._verify_normal_form(record_from_attribute(Traits, self.promises, "trait"), shape)

    def _verify_normal_form(self, traits: Traits, shape: types.Extents) -> None:
        is_array = isinstance(self.source.type, MemRefType)
        if not shape or (is_array and len(self.source_shape) != len(shape)):
            raise VerifyException("with traits, both sides have the same axes, and at least one")
        named = [*traits.destination_run, *traits.source_run]
        are_axes = len(set(named) & set(range(len(shape) - (traits.cell > 1)))) == len(named)
        if not are_axes or bool(traits.destination_run) != bool(traits.source_run):
            raise VerifyException(f"each run has axes of its own; got {named}")
        if traits.short not in ("", DESTINATION, SOURCE) or traits.cell not in range(1, 5):
            raise VerifyException("a short run is of a side, and a cell has 1 to 4 elements")


def stated_shape(operand: SSAValue) -> types.Extents:
    is_array = isinstance(operand.type, MemRefType)
    return types.shape_of(types.type_of_array(operand)) if is_array else ()


def _verify_subsets(array: SSAValue, is_unconditional: bool) -> None:
    """Verify that slices fit their arrays. A constant counts only if the copy is sure to run."""

    def known(index: Index) -> int | None:
        if isinstance(index, int):
            return index
        return types.constant_integer(index) if is_unconditional else None

    while isinstance(view := array.owner, memref.SubviewOp | host.ViewOp):
        array = view.operands[0]
        if isinstance(view, host.ViewOp):
            inner, whole = _footprint(view.result, known(view.offset or 0)), _footprint(array, 0)
            problems = [inner and whole and rules.view_problem(inner, whole)]
        else:
            axes = enumerate(zip(slices_of(view), stated_shape(array), strict=True))
            problems = [
                rules.subset_problem(
                    axis, known(each.offset), known(each.size), known(each.step), n
                )
                for axis, (each, n) in axes
            ]
        if problem := next(filter(None, problems), None):
            raise VerifyException(problem)


def _footprint(array: SSAValue, offset: int | None) -> rules.Footprint | None:
    shape: Any = stated_shape(array)
    strides: Any = types.strides_of(types.type_of_array(array))
    return (
        None
        if offset is None or None in shape + strides
        else rules.Footprint(offset, shape, strides)
    )


def _verify_destination(array: SSAValue) -> None:
    type_ = types.type_of_array(array)
    # An axis of which something is unknown is taken for one that cannot collide.
    known = [
        (1, stride or 0) if extent is None or stride is None else (extent, stride)
        for extent, stride in zip(types.shape_of(type_), types.strides_of(type_), strict=True)
    ]
    if problem := rules.self_overlap_problem([n for n, _ in known], [s for _, s in known]):
        raise VerifyException(problem)
    for root in array_roots(array):
        if isinstance(root, BlockArgument) and _is_read_only(root):
            raise VerifyException(f"the destination, argument {root.index}, is read-only")


def _is_read_only(argument: BlockArgument) -> bool:
    main = argument.block.parent_op()
    attributes = main.arg_attrs if isinstance(main, func.FuncOp) else None
    return attributes is not None and READ_ONLY in attributes.data[argument.index].data


@irdl_op_definition
class CheckOp(LibraryOp):
    """Raises an error if a `copy.strided` between these operands would be invalid.

    `normalize-copies` leaves it in the place of a copy whose types do not tell.

    ```mlir
    copy.check %x to %table : memref<?xf32> to memref<?x4xf32, "host">
    ```
    """

    name = "copy.check"

    source = operand_def()
    destination = operand_def(MemRefType)

    traits = traits_def(MayFail())
    assembly_format = _FORMAT
