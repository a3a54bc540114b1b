"""Copies between strided arrays. They stand in host functions."""

from xdsl.ir import Dialect

from gpucoop.dialects.copy.ops import CheckOp, StridedOp, stated_shape

__all__ = ["CheckOp", "Copy", "StridedOp", "stated_shape"]

Copy = Dialect("copy", [StridedOp, CheckOp])
