"""Exports `scf` ops as basic blocks."""

from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.ir import Attribute

from gpucoop.backend.export.exporter import LLVM, Exported, Exporter, Rules

rules = Rules()


class _MergeBlock:
    """A basic block at which paths meet, each bringing values of the given types."""

    def __init__(self, exporter: Exporter, name: str, value_types: Sequence[Attribute]) -> None:
        self._exporter, self._types = exporter, value_types
        builder = exporter.builder
        self._block = builder.append_basic_block(name)
        with builder.goto_block(self._block):
            flat_types = (flat for type_ in value_types for flat in exporter.flat_types(type_))
            self._phis = [builder.phi(type_) for type_ in flat_types]

    def jump(self, values: Sequence[Exported]) -> None:
        builder = self._exporter.builder
        for phi, value in zip(self._phis, self._exporter.flatten(values, self._types), strict=True):
            phi.add_incoming(value, builder.block)
        builder.branch(self._block)

    def enter(self) -> list[Exported]:
        self._exporter.builder.position_at_end(self._block)
        return self._exporter.unflatten(self._phis, self._types)


def _fork(exporter: Exporter, condition: LLVM, *names: str) -> LLVM:
    """Branch, go on in the block for true, and give the block for false."""
    if_true, if_false = map(exporter.builder.append_basic_block, names)
    exporter.builder.cbranch(condition, if_true, if_false)
    exporter.builder.position_at_end(if_true)
    return if_false


@rules(scf.IfOp)
def _if(exporter: Exporter, op: scf.IfOp) -> list[Exported]:
    otherwise = _fork(exporter, exporter[op.cond], "then", "else")
    end = _MergeBlock(exporter, "endif", op.result_types)
    end.jump(exporter.export_block(op.true_region.block))
    exporter.builder.position_at_end(otherwise)
    end.jump(exporter.export_block(op.false_region.block) if op.false_region.blocks else [])
    return end.enter()


@rules(scf.ForOp)
def _for(exporter: Exporter, op: scf.ForOp) -> list[Exported]:
    builder = exporter.builder
    start, stop, step, *initial = exporter.operands(op)
    head = _MergeBlock(exporter, "for", op.body.block.arg_types)
    head.jump([start, *initial])
    counter, *carried = head.enter()
    done = _fork(exporter, builder.icmp_signed("<", counter, stop), "body", "endfor")
    yielded = exporter.export_block(op.body.block, [counter, *carried])
    exporter.at_back_edge(op)
    head.jump([builder.add(counter, step, flags=["nsw"]), *yielded])
    builder.position_at_end(done)
    return carried


@rules(scf.WhileOp)
def _while(exporter: Exporter, op: scf.WhileOp) -> list[Exported]:
    head = _MergeBlock(exporter, "while", op.operand_types)
    head.jump(exporter.operands(op))
    condition, *carried = exporter.export_block(op.before_region.block, head.enter())
    done = _fork(exporter, condition, "body", "endwhile")
    yielded = exporter.export_block(op.after_region.block, carried)
    exporter.at_back_edge(op)
    head.jump(yielded)
    exporter.builder.position_at_end(done)
    return carried
