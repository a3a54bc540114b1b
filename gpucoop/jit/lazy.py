"""The compiler's modules, imported at first use: a cached call needs neither xDSL nor LLVM."""

from typing import TYPE_CHECKING

from gpucoop.builder.lazy import LazyModule

# Its key must be of the sources that run, so it reads them now, before an upgrade can replace them.
from gpucoop.runtime import cache  # noqa: F401

__all__ = ["codec_ir", "compiler", "exporting", "inlining", "tracing"]

if TYPE_CHECKING:
    from gpucoop.encodings import ir as codec_ir
    from gpucoop.jit import compiler, exporting, inlining, tracing
else:
    compiler, tracing = LazyModule("gpucoop.jit.compiler"), LazyModule("gpucoop.jit.tracing")
    inlining, codec_ir = LazyModule("gpucoop.jit.inlining"), LazyModule("gpucoop.encodings.ir")
    exporting = LazyModule("gpucoop.jit.exporting")
