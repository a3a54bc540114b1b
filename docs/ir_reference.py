"""Prints docs/ir-reference.md, from the docstrings of the dialects and the passes."""

import dataclasses
import inspect
import sys

from gpucoop.passes.pipeline import ALL_PASSES
from gpucoop.tools.text import OWN_DIALECTS

INTRODUCTION = """\
# IR reference

<!-- `make reference` writes this page from the docstrings. -->

A module holds kernels (`kernel.func`) and host functions (`func.func`). Besides the ops below, both
can use `arith` on scalars, `scf.if`, `for` and `while`, and `memref.dim`, `subview` and `cast`.
Kernels can also use `memref.load`, `store` and `alloca`; `vector.load`, `store`, `broadcast`,
`insert`, `extract` and `bitcast`; and those `math` ops that `gp.math` has.

Scalars are `i1` to `i64`, `index`, `f16`, `bf16`, `f32` and `f64`. An array is a `memref`, packed
or `strided`, in global memory or in a space: `"shared"`, `"cluster"` or `"local"` in a kernel, and
`"host"` in a host function. There, a view that does not fit is an error once it is used.
An array carries its own start, so the `offset` of a strided type is not read. `memref.cast` can
only forget extents and strides, and xDSL has only its generic syntax."""


def sections():
    yield INTRODUCTION
    for dialect in OWN_DIALECTS:
        operations = list(dialect.operations)
        package = sys.modules[f"gpucoop.dialects.{dialect.name}"]
        yield f"## The {dialect.name} dialect\n\n{inspect.getdoc(package)}"
        for type_ in dialect.attributes:
            yield f"### `!{type_.name}`\n\n{inspect.getdoc(type_)}"
        for op in operations:
            yield f"### `{op.name}`\n\n{inspect.getdoc(op)}"
    yield "## Passes"
    for each in ALL_PASSES:
        options = " ".join(f"{field.name}={field.default}" for field in dataclasses.fields(each))
        yield f"### `{each.name}{f'{{{options}}}' if options else ''}`\n\n{inspect.getdoc(each)}"


if __name__ == "__main__":
    print("\n\n".join(sections()))
