"""Lists the ops under an op, in the order of the text. A pass may rewrite them as it goes."""

from typing import TypeVar, cast

from xdsl.ir import Operation

OpType = TypeVar("OpType", bound=Operation)


def ops_in(root: Operation) -> list[Operation]:
    """The op and all under it. xDSL's `walk` is slower, with three generators for each level."""
    ops: list[Operation] = []
    _collect(root, ops)
    return ops


def _collect(around: Operation, ops: list[Operation]) -> None:
    ops.append(around)
    for region in around.regions:
        for block in region.blocks:
            op = block.first_op
            while op is not None:
                if op.regions:
                    _collect(op, ops)
                else:
                    ops.append(op)
                op = op.next_op


def find_ops(root: Operation, *kinds: type[OpType]) -> list[OpType]:
    """The ops of these classes. Each class is asked once, since `isinstance` is slow for ops."""
    ops = ops_in(root)
    wanted = {each for each in set(map(type, ops)) if issubclass(each, kinds)}
    return cast(list[OpType], [op for op in ops if type(op) in wanted])
