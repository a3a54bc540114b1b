"""Ops declare what they do to memory, and one that does not is taken to write."""

from xdsl.dialects.builtin import MemRefType
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, traits_def
from xdsl.traits import MemoryEffect

from gpucoop.dialects.flow import written_arguments
from gpucoop.dialects.traits import Reads
from gpucoop.tools import text

KERNEL = """kernel.func @k(%a: memref<?xf32>, %b: memref<?xf32>) block [32, 1, 1] {
  kernel.return
}"""


@irdl_op_definition
class SilentOp(IRDLOperation):
    name = "test.silent"
    array = operand_def(MemRefType)


@irdl_op_definition
class ReadingOp(IRDLOperation):
    name = "test.reading"
    array = operand_def(MemRefType)
    traits = traits_def(Reads("array"))


def test_a_new_op_counts_as_writing_until_it_says_otherwise():
    block = (function := text.parse(KERNEL).body.block.first_op).body.block
    ops = [
        kind.build(operands=[each])
        for kind, each in zip((ReadingOp, SilentOp), block.args, strict=True)
    ]
    block.insert_ops_before(ops, block.last_op)
    assert written_arguments(function) == [1]


def test_every_op_of_ours_that_takes_an_array_declares_its_effects():
    def takes_array(op):
        return "MemRefType" in repr([each.constr for _, each in op.get_irdl_definition().operands])

    ops = [op for dialect in text.OWN_DIALECTS for op in dialect.operations if takes_array(op)]
    assert len(ops) > 40
    assert [op.name for op in ops if not op.has_trait(MemoryEffect)] == []
