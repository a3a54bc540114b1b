"""The providers of `coop.ballot` and `coop.match`."""

import operator
from abc import abstractmethod
from functools import reduce
from typing import Any

from xdsl.ir import SSAValue

from gpucoop.builder import control, instructions
from gpucoop.builder.coop.geometry import first_lane, lane_mask
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.dtypes import uint32
from gpucoop.builder.values import Value, number_of
from gpucoop.dialects.coop.votes import BallotOp, MatchOp, VoteOp
from gpucoop.providers.provider import Provider
from gpucoop.target import Target

_MOST_BALLOTS = 8
"""`match.any` takes a step for each distinct value, so a few ballots are quicker."""


def by_preference(op: VoteOp) -> list["VoteProvider"]:
    if not isinstance(op, MatchOp):
        return [Vote()]
    return [Ballots(), MatchAny()][:: 1 if op.compared_bits <= _MOST_BALLOTS else -1]


class VoteProvider(Provider[Any]):
    @abstractmethod
    def lanes(self, op: Any, mask: Value) -> Value:
        """The result, with a bit for each lane of the warp."""

    def why_unsupported(self, op: VoteOp, target: Target) -> str | None:
        return None

    def emit(self, op: VoteOp, target: Target) -> list[SSAValue]:
        group = Group(op.group_type)

        def ranks() -> Value:
            mask = lane_mask(group)
            return (self.lanes(op, mask) & mask) >> first_lane(group)

        return [control.cond(group.is_member(), ranks, lambda: uint32(0)).ssa]


class Vote(VoteProvider):
    name = "vote"

    def lanes(self, op: BallotOp, mask: Value) -> Value:
        return instructions.ballot(mask, number_of(op.predicate))


class Ballots(VoteProvider):
    name = "ballots"

    def lanes(self, op: MatchOp, mask: Value) -> Value:
        return reduce(operator.and_, (instructions.match(mask, *each) for each in _words(op)))


class MatchAny(VoteProvider):
    name = "match_any"

    def lanes(self, op: MatchOp, mask: Value) -> Value:
        kept = (word & (1 << bits) - 1 for word, bits in _words(op))
        return reduce(operator.and_, (instructions.match(mask, each) for each in kept))


def _words(op: MatchOp) -> list[tuple[Value, int]]:
    """The words that are compared, and how many bits of each."""
    words = instructions.split_words(number_of(op.value))
    counts = [min(bits, 32) for bits in range(op.compared_bits, 0, -32)]
    return list(zip(words, counts, strict=False))
