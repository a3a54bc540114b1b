"""The `infer-alignment` pass."""

import math
from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation

from gpucoop.dialects import kernel, types
from gpucoop.dialects.divisors import Divisors
from gpucoop.dialects.remarks import add_remark
from gpucoop.dialects.views import Access, access_of
from gpucoop.dialects.walks import ops_in
from gpucoop.passes.rewriting import KernelPass
from gpucoop.target import WIDEST_ACCESS_BYTES as WIDEST


@dataclass(frozen=True)
class InferAlignment(KernelPass):
    """Writes on each vector access the `alignment` of its address that can be proved.

    The back end moves that many bytes at a time. A remark tells of each access that is split.
    """

    name = "infer-alignment"

    def apply_to(self, function: kernel.FuncOp) -> None:
        accesses = {
            op: each for op in ops_in(function) if (each := access_of(op)) and each.length > 1
        }
        if accesses:
            divisors = Divisors(function)
            for op, access in accesses.items():
                _annotate(op, access, divisors)


def _annotate(op: Operation, access: Access, divisors: Divisors) -> None:
    type_ = types.type_of_array(access.array)
    element = types.bytes_of(type_.element_type)
    alignment = divisors.of_address(access.array, list(access.indices))
    op.attributes["alignment"] = IntegerAttr(alignment, 64)
    ideal = math.gcd(element * access.length, WIDEST)
    if types.strides_of(type_)[-1] != 1:
        alignment, reason = element, "the last axis is not known to be contiguous"
    else:
        reason = f"the address is known only to be a multiple of {alignment}"
    if alignment < ideal:
        add_remark(op, op.name, f"{alignment} bytes at a time", {f"{ideal} bytes": reason})
