"""What all Scan providers share: membership, the prefix, and each thread's own items."""

from abc import abstractmethod
from itertools import accumulate

from xdsl.dialects.builtin import VectorType
from xdsl.ir import SSAValue

from gpucoop.builder import control
from gpucoop.builder.values import Value, cast
from gpucoop.builder.vectors import to_vector
from gpucoop.dialects.coop.folds import ScanOp
from gpucoop.providers.algebra import Payload
from gpucoop.providers.provider import Needs, Provider
from gpucoop.providers.scan.scanning import Scan
from gpucoop.target import Target, padded


class ScanProvider(Provider[ScanOp]):
    @abstractmethod
    def scan(self, scan: Scan, own: Payload) -> tuple[Payload, Payload]:
        """Gives the fold of the earlier members' payloads, and of all if wanted."""

    @abstractmethod
    def slot_count(self, scan: Scan) -> int:
        """How many payloads one group keeps in shared memory."""

    def needs(self, op: ScanOp) -> Needs:
        scan = Scan(op)
        size = sum(padded(self.slot_count(scan) * dtype.itemsize) for dtype in scan.fields)
        return Needs(op.group_type.count_in_block(scan.algebra.block_threads) * size, op.group_type)

    def emit(self, op: ScanOp, target: Target) -> list[SSAValue]:
        scan = Scan(op)
        nothing = [scan.nothing()] * op.items_per_thread, scan.nothing()
        folds, total = control.cond(
            scan.group.is_member(), lambda: self._folds(op, scan), lambda: nothing
        )
        results = []
        for n, (operand, dtype) in enumerate(zip(op.values, scan.algebra.stored, strict=True)):
            items = [cast(fold[n], dtype) for fold in folds]
            results.append(
                to_vector(items) if isinstance(operand.type, VectorType) else items[0].ssa
            )
        return results + [cast(*pair).ssa for pair in zip(total, scan.algebra.stored, strict=False)]

    def _folds(self, op: ScanOp, scan: Scan) -> tuple[list[Payload], Payload]:
        order = -1 if scan.is_reverse else 1
        items = _own_items(scan)[::order]
        within = list(accumulate(items, scan.combine))
        before, total = self.scan(scan, within[-1])
        if op.initial:
            given = map(Value, op.initial, scan.algebra.stored)
            before = scan.combine(scan.something(tuple(map(cast, given, scan.fields))), before)
        taken = within if op.exclusive is None else within[:-1]
        folds = [before, *(scan.combine(before, each) for each in taken)]
        return folds[-len(items) :][::order], total


def _own_items(scan: Scan) -> list[Payload]:
    items, valid = list(map(scan.something, scan.algebra.items())), scan.algebra.valid_items()
    if valid is None:
        return items
    own_valid = valid - scan.group.rank() * len(items)
    return [scan.only_if(slot < own_valid, item) for slot, item in enumerate(items)]
