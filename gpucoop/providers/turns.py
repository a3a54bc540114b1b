"""Turns, written with an mbarrier for each group, at which the warps of the one before arrive."""

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import ThreadData
from gpucoop.builder.coop.groups import Group, index_in_block, this_block
from gpucoop.builder.instructions import word
from gpucoop.builder.reporting import check
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tracer import emit_plain
from gpucoop.builder.values import Number
from gpucoop.dialects import nvvm
from gpucoop.dialects.coop.group_types import GroupType
from gpucoop.target import WARP_SIZE


class Turns:
    """The turns of one type of group. Making this, at the start, initializes the barriers."""

    def __init__(self, group: GroupType, barriers: SSAValue) -> None:
        self._group, self._barriers = group, barriers
        self._state = ThreadData(2, dtypes.uint32)
        """The parity to wait for, and whether the group has the turn."""
        self._initialize()

    @func
    def _initialize(self) -> None:
        # A new barrier counts as being past a phase of parity 1, so the first group starts.
        self._state[0], self._state[1] = index_in_block(Group(self._group)) == 0, 0
        if this_block().rank() < self._group.siblings:
            warps = word(self._group.size // WARP_SIZE)
            self._at(nvvm.MbarrierInitOp, this_block().rank(), warps.ssa)

    def _at(self, op_type: type[Operation], barrier: Number, *operands: SSAValue) -> None:
        emit_plain(op_type, [self._barriers, word(barrier).ssa, *operands])

    @func
    def take(self) -> None:
        parity, has_turn = self._state
        check(has_turn == 0, "the group already has the turn; pass it first")
        if has_turn == 0:
            self._at(nvvm.MbarrierWaitOp, index_in_block(Group(self._group)), word(parity).ssa)
            self._state[0], self._state[1] = parity ^ 1, 1

    @func
    def pass_on(self) -> None:
        has_turn, following = self._state[1], index_in_block(Group(self._group)) + 1
        check(has_turn == 1, "the group does not have the turn; take it first")
        self._state[1] = 0
        if has_turn == 1:
            operands = self._barriers, word(following % self._group.siblings).ssa
            emit_plain(nvvm.MbarrierArriveOp, operands, by_warp=UnitAttr())
