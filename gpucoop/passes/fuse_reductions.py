"""The `fuse-reductions` pass."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.traits import is_side_effect_free

from gpucoop.builder.arrays import array_of
from gpucoop.builder.host import require
from gpucoop.builder.values import Integer
from gpucoop.dialects import host
from gpucoop.dialects.arrays import may_overlap
from gpucoop.dialects.codec.base import TreeOp
from gpucoop.dialects.codec.decoding import DecodeOp, ReduceOp
from gpucoop.dialects.remarks import add_remark
from gpucoop.dialects.walks import find_ops
from gpucoop.passes.rewriting import before


@dataclass(frozen=True)
class FuseReductions(ModulePass):
    """Has each `codec.reduce` of a decoded array reduce the encoded column, and drops the decode.

    The reductions take the `codec.plain` of the values, under the `codec.validity` of the flags if
    the column has nulls. Both must be allocations that nothing else uses, which then go away, and
    nothing may write to the column before the last reduction. Where that is not so, or a provider
    of the decode is forced, a remark says why the ops stay. A sum of floats then adds in the order
    that suits the encoding, and so may round differently.
    """

    name = "fuse-reductions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for decode in find_ops(op, DecodeOp):
            readers = _readers(decode)
            reductions = [each for each in readers if isinstance(each, ReduceOp)]
            if not reductions:
                continue
            from gpucoop.encodings.ir import tree_of  # Most modules have no column.

            with before(decode):
                column = tree_of(decode.column)
                if not (reason := _why_not_fused(decode, readers, column.has_nulls)):
                    _check_lengths(decode, column.num_rows)
            if reason:
                add_remark(decode, f"{decode.name} and {ReduceOp.name}", "apart", {"fused": reason})
            else:
                _fuse(decode, readers)


def _readers(decode: DecodeOp) -> list[Operation]:
    """The other ops that use the decoded arrays, directly or through trees."""
    found: dict[Operation, None] = {}
    pending = list(decode.operands[1:])
    while pending:
        for user in (use.operation for use in pending.pop().uses):
            if user is not decode and user not in found:
                found[user] = None
                pending += user.results if isinstance(user, TreeOp) else ()
    return list(found)


def _why_not_fused(decode: DecodeOp, readers: list[Operation], has_nulls: bool) -> str | None:
    reductions = [each for each in readers if isinstance(each, ReduceOp)]
    are_own = all(isinstance(array.owner, host.AllocOp) for array in decode.operands[1:])
    if not are_own or not all(isinstance(each, TreeOp | ReduceOp) for each in readers):
        return "the decoded arrays are not allocations that only reductions read"
    if decode.provider is not None:
        return "a provider is forced"
    if not all(_is_the_column(each.column, decode, has_nulls) for each in reductions):
        return "a reduction is not of the plain values, under their validity if they have nulls"
    return _disturbance(decode, set(reductions))


def _is_the_column(column: SSAValue, decode: DecodeOp, has_nulls: bool) -> bool:
    def is_plain(tree: SSAValue, array: SSAValue | None) -> bool:
        return _operands(tree, "codec.plain") == [array]

    match _operands(column, "codec.validity"):
        case data, valid:
            return is_plain(data, decode.values) and is_plain(valid, decode.valid)
    return not has_nulls and is_plain(column, decode.values)


def _operands(tree: SSAValue, name: str) -> list[SSAValue]:
    """The operands of a tree's root, if that is an op of this name."""
    root = tree.owner
    return list(root.operands) if isinstance(root, Operation) and root.name == name else []


def _disturbance(decode: DecodeOp, waiting: set[ReduceOp]) -> str | None:
    read, op = _arrays_of(decode.column), decode.next_op
    while waiting and op is not None:
        if isinstance(op, ReduceOp):
            waiting.discard(op)
            if waiting and any(may_overlap(a, b) for a in op.operands[1:] for b in read):
                return "a total may overlap the column"
        elif not (isinstance(op, host.AllocOp | TreeOp) or is_side_effect_free(op)):
            break
        op = op.next_op
    return (
        "the reductions do not follow the decode with only arithmetic between" if waiting else None
    )


def _arrays_of(column: SSAValue) -> list[SSAValue]:
    arrays, seen, pending = [], set(), [column]
    while pending:
        if (value := pending.pop()) not in seen and isinstance(value.owner, TreeOp):
            pending += (operand for op in value.owner.walk() for operand in op.operands)
        elif value not in seen and isinstance(value.type, MemRefType):
            arrays.append(value)
        seen.add(value)
    return arrays


def _check_lengths(decode: DecodeOp, length: Integer) -> None:
    """A program whose arrays have the wrong length is wrong when fused too."""
    for array in decode.operands[1:]:
        assert isinstance(array.owner, host.AllocOp)
        (given,) = array_of(array).shape
        require(
            length == given, "a column of ", length, " rows needs as many to decode to; got ", given
        )


def _fuse(decode: DecodeOp, readers: list[Operation]) -> None:
    dead = [decode, *(array.owner for array in decode.operands[1:])]
    for reader in readers:
        if isinstance(reader, ReduceOp):
            reader.operands[0] = decode.column
        else:
            dead.append(reader)
    for op in dead:
        assert isinstance(op, Operation)
        Rewriter.erase_op(op, safe_erase=False)
