"""Verifies a module, and names the source line of what is wrong with it.

xDSL's own verifier accepts a use before its definition and trusts `scf` ops to be well typed, so
the checks that the back ends rely on are made here too.
"""

from collections.abc import Sequence
from functools import cache

from xdsl.dialects import arith, func, memref, scf, vector
from xdsl.dialects.builtin import MemRefType, ModuleOp, VectorType, i1
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.traits import IsolatedFromAbove
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import host, kernel, types, views
from gpucoop.dialects.locations import error_at
from gpucoop.dialects.swizzles import SwizzleAttr, layout_problem
from gpucoop.dialects.tensor_maps import TensorMapType
from gpucoop.dialects.tile.layouts import DistributedType
from gpucoop.dialects.traits import DialectType, OnDevice, OnHost
from gpucoop.target import MAX_LOCAL_BYTES

_SPACES = {
    True: (types.GLOBAL, types.SHARED, types.CLUSTER, types.LOCAL),
    False: (types.GLOBAL, types.HOST),
}


def verify(module: ModuleOp) -> None:
    names: set[str] = set()
    for op in module.ops:
        if not isinstance(op, kernel.FuncOp | func.FuncOp):
            raise error_at(op, f"a module holds kernel.func and func.func; got {op.name}")
        _verify_tree(op, set(), on_device=isinstance(op, kernel.FuncOp))
        if (name := op.sym_name.data) in names:
            raise error_at(op, f"@{name} is defined twice")
        names.add(name)
    verify_op(module)


def verify_op(op: Operation) -> None:
    """Verify one op, leaving out those in its regions."""
    try:
        op.verify_()
        _verify_standard_op(op)
        op.verify(verify_nested_ops=False)
    except Exception as error:  # Some of xDSL's verifiers raise bare exceptions.
        raise error_at(op, " ".join(str(error).split())) from None


def _verify_tree(op: Operation, visible: set[SSAValue], on_device: bool) -> None:
    if not visible.issuperset(op.operands):
        raise error_at(op, f"an operand of {op.name} is not defined at this point")
    if _is_out_of_place(type(op), on_device):
        raise error_at(op, f"{op.name} cannot run on the {'device' if on_device else 'host'}")
    _verify_types(op, op.result_types, on_device)
    for region in op.regions:
        if len(region.blocks) > 1:
            raise error_at(op, "control flow is written with scf, so a region has one block")
        for block in region.blocks:
            _verify_types(op, block.arg_types, on_device)
            _verify_block(block, set() if op.has_trait(IsolatedFromAbove) else visible, on_device)
    verify_op(op)


def _verify_block(block: Block, visible: set[SSAValue], on_device: bool) -> None:
    """Verify a block, and restore the visible set, whose copies would take quadratic time."""
    visible.update(block.args)
    for op in block.ops:
        _verify_tree(op, visible, on_device)
        visible.update(op.results)
    visible.difference_update(block.args, *(op.results for op in block.ops))


@cache
def _is_out_of_place(op_type: type[Operation], on_device: bool) -> bool:
    if on_device:
        return op_type.has_trait(OnHost) or op_type.dialect_name() == "func"
    return op_type.has_trait(OnDevice) or op_type.dialect_name() == "vector"


def _verify_types(op: Operation, value_types: Sequence[Attribute], on_device: bool) -> None:
    for type_ in value_types:
        if isinstance(type_, DialectType):
            dialect, thing = type_.name.split(".")
            if op.dialect_name() != dialect:
                raise error_at(op, f"a {thing} cannot pass through {op.name}")
        elif isinstance(type_, TensorMapType):
            if not isinstance(op, kernel.FuncOp | host.TensorMapOp):
                raise error_at(op, f"a tensor map cannot pass through {op.name}")
        elif isinstance(type_, MemRefType) and len(types.strides_of(type_)) != len(type_.shape):
            raise error_at(op, f"{type_} needs one stride for each axis")
        elif isinstance(type_, DistributedType):
            if not on_device or isinstance(op, kernel.FuncOp):
                raise error_at(op, "a tile lives in registers, within a kernel")
        elif isinstance(type_, MemRefType) and (problem := _swizzle_problem(type_)):
            raise error_at(op, problem)
        elif not types.is_supported(type_):
            raise error_at(op, f"the type {type_} is not supported")
        elif isinstance(type_, MemRefType | VectorType) and (problem := _size_problem(type_)):
            raise error_at(op, f"{problem}; got {type_}")
        elif isinstance(type_, MemRefType) and types.space_of(type_) not in _SPACES[on_device]:
            raise error_at(op, f"the {'device' if on_device else 'host'} cannot reach {type_}")
        elif isinstance(type_, VectorType) and op.dialect_name() in ("arith", "math"):
            raise error_at(op, f"{op.name} works on scalars here; take the vector apart first")


def _size_problem(type_: types.ArrayType | VectorType) -> str | None:
    if isinstance(type_, VectorType):
        most = MAX_LOCAL_BYTES // types.bytes_of(type_.element_type)
        return None if 0 < types.length_of(type_) <= most else f"a vector has 1 to {most} elements"
    numbers = (*types.shape_of(type_), *types.strides_of(type_))
    fits = all(-(2**63) <= (number or 0) < 2**63 for number in numbers)
    return None if fits else "extents and strides must fit 64 bits"


def _swizzle_problem(type_: types.ArrayType) -> str | None:
    if not isinstance(type_.layout, SwizzleAttr):
        return None
    if types.space_of(type_) != types.SHARED or not types.is_element(type_.element_type):
        return f'a swizzled array holds numbers in "shared" memory; got {type_}'
    return layout_problem(type_.layout, type_.get_shape(), types.bytes_of(type_.element_type))


def _verify_standard_op(op: Operation) -> None:
    match op:
        case scf.IfOp():
            for region in op.regions:
                if region.blocks or op.results:
                    _verify_passes(region, op.result_types)
        case scf.ForOp():
            _verify_passes(op.body, op.result_types)
            if (step := types.constant_integer(op.step)) is not None and step < 1:
                raise VerifyException(f"the step of scf.for must be positive; got {step}")
        case scf.WhileOp():
            _verify_passes(op.before_region, op.result_types, scf.ConditionOp)
            _verify_passes(op.after_region, op.operand_types)
        case memref.SubviewOp() | memref.CastOp() if _has_swizzled_side(op):
            raise VerifyException(
                "the views of a swizzled array are tile.view and kernel.transpose"
            )
        case memref.SubviewOp():
            views.verify_subview(op)
        case memref.CastOp():
            views.verify_cast(op)
        case arith.ConstantOp() if not types.is_scalar(op.result.type):
            raise VerifyException(f"a constant is a scalar; got {op.result.type}")
        case arith.CmpiOp() | arith.CmpfOp():
            is_integer = isinstance(op, arith.CmpiOp)
            known = (
                arith.CMPI_COMPARISON_OPERATIONS if is_integer else arith.CMPF_COMPARISON_OPERATIONS
            )
            if op.predicate.value.data not in range(len(known)):
                raise VerifyException(f"there is no predicate {op.predicate.value.data}")
        case arith.ExtFOp() | arith.TruncFOp():
            growth = types.bits_of(op.result.type) - types.bits_of(op.input.type)
            if (growth if isinstance(op, arith.ExtFOp) else -growth) <= 0:
                raise VerifyException(
                    f"{op.name} cannot turn {op.input.type} into {op.result.type}"
                )
        case memref.DimOp():
            _verify_dim(op)
        case memref.AllocaOp() if not types.is_fixed(op.memref.type, types.LOCAL):
            raise VerifyException('expected a packed array of constant shape in the "local" space')
        case vector.LoadOp() | vector.StoreOp() if not op.indices:
            raise VerifyException("a vector access needs an array with at least one axis")
        case vector.BitcastOp() if i1 in map(types.element_of, (op.source.type, op.result.type)):
            raise VerifyException("a vector of i1 has no bits to cast")
        case vector.ExtractOp() | vector.InsertOp():
            _verify_position(op)


def _has_swizzled_side(op: Operation) -> bool:
    sides = op.operands[0].type, op.results[0].type
    return any(isinstance(each, MemRefType) and types.swizzle_of(each) for each in sides)


def _verify_passes(
    region: Region, expected: Sequence[Attribute], ending: type[Operation] = scf.YieldOp
) -> None:
    last = region.block.last_op if region.blocks else None
    skipped = 1 if ending is scf.ConditionOp else 0
    if not isinstance(last, ending) or tuple(last.operand_types[skipped:]) != tuple(expected):
        written = ", ".join(map(str, expected))
        raise VerifyException(f"a region must end by passing ({written}) to {ending.name}")


def _verify_dim(op: memref.DimOp) -> None:
    rank = op.source.type.get_num_dims() if isinstance(op.source.type, MemRefType) else 0
    if types.constant_integer(op.index) not in range(rank):
        raise VerifyException(f"the axis must be a constant below the rank, {rank}")


def _verify_position(op: vector.ExtractOp | vector.InsertOp) -> None:
    length = types.length_of((op.vector if isinstance(op, vector.ExtractOp) else op.dest).type)
    positions = op.static_position.get_values()
    if len(positions) != 1 or positions[0] not in range(length):
        raise VerifyException(f"the position must be a constant below the length, {length}")
