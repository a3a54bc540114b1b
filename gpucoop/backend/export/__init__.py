"""Lowered IR to LLVM IR: the part that the GPU and the simulator share."""

from gpucoop.backend.export import arithmetic, control, memory

COMMON_RULES = arithmetic.rules | control.rules | memory.rules
