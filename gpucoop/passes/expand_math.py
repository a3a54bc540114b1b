"""The `expand-math` pass."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import f64
from xdsl.ir import Operation, SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.values import Value, cast
from gpucoop.dialects import kernel
from gpucoop.dialects.walks import ops_in
from gpucoop.passes.rewriting import KernelPass, replace


@dataclass(frozen=True)
class ExpandMath(KernelPass):
    """Expands `exp`, `log`, `sin` and the like into arithmetic, in place of libdevice.

    In a kernel with `fast_math`, those of up to 32 bits, and divisions, become `nvvm.approximate`.
    """

    name = "expand-math"

    def apply_to(self, function: kernel.FuncOp) -> None:
        ops, is_fast = ops_in(function), "fast_math" in function.attributes
        has_math = any(op.dialect_name() == "math" or op.name == "kernel.fmod" for op in ops)
        if not has_math and not is_fast:
            return
        from gpucoop.providers.math import EXPANSIONS, FAST  # Many kernels are spared the import.

        for op in ops:
            is_quick = is_fast and op.name in FAST and op.results[0].type != f64
            if expansion := (FAST if is_quick else EXPANSIONS).get(op.name):
                replace(op, partial(_expand, op, expansion))


def _expand(op: Operation, expansion: Callable[..., Value]) -> list[SSAValue]:
    dtype = dtypes.from_ir(op.results[0].type)
    working = dtypes.promote(dtype, dtypes.float32) if dtype.is_float else dtype
    operands = [cast(Value(operand, dtype), working) for operand in op.operands]
    return [cast(expansion(*operands), dtype).ssa]
