"""The reference is current, and each of its examples is valid IR."""

import re
import sys

from support import ROOT, output_of

from gpucoop.dialects.traits import OnHost
from gpucoop.tools import text

# The values that the examples of the IR reference use.
KERNEL_AROUND = """kernel.func @k(%counts: memref<?xi32>, %bin: index, %row: index, %mean: f32,
    %fits: i1, %one: i32, %n: i32, %mask: i32, %value: i32, %lane: i32, %id: i32, %threads: i32,
    %line: memref<?xf32>, %matrix: memref<?x?xi32>, %map: !nvvm.tensor_map,
    %product: memref<?x?xf32>, %queues: memref<?x?xi32>
) block [64, 1, 1] {{
  %group = coop.this_block : !coop.group<block>
  %warp = coop.this_warp : !coop.group<warp>
  %grid = coop.this_grid : !coop.group<grid>
  %ring = coop.ring 2 of [memref<4xf32, "shared">, memref<8x16xi32, "shared">]
  %slots = kernel.shared : memref<4xf32, "shared">
  %barriers = kernel.shared : memref<16xi64, "shared">
  %halves = kernel.shared : memref<16x16xf16, #tile.swizzle<32>, "shared">
  %tile = tile.full %mean : f32 -> !tile.registers<16x16xf32, warps 1, run 2>
  %bounds = tile.full %mean : f32 -> !tile.registers<16x1xf32, warps 1, run 1>
  %minima = tile.start : !tile.minima<16xf32, warps 1, keep 4>
  %ints = codec.plain %counts : !codec.column<i32>
  {}
  kernel.return
}}"""
HOST_AROUND = """kernel.func @name(%x: memref<?xf32>, %n: i32) block [1, 1, 1] {{ kernel.return }}
func.func @main(%x: memref<?xf32>, %n: i32, %rows: index, %has_rows: i1,
    %matrix: memref<?x?xf16>, %eps: f32, %scores: memref<?x?xf32>, %labels: memref<?xi32>,
    %row: memref<?xf32, "host">, %buffer: memref<?xf32, "host">, %table: memref<?x4xf32, "host">,
    %stack: memref<?x?x?xf16>, %neighbors: memref<?x?x?xi64>, %lengths: memref<?x?x?xf32>
) {{
  {}
  func.return
}}"""
TREE_AROUND = """func.func @main(%x: memref<?xf32>, %words: memref<?xi32>, %bytes: memref<?xi8>,
    %mask: memref<?xi1>, %table: memref<?x3xi64>, %row: index, %rows: index, %n: i32, %one: i32,
    %long: i64, %mean: f32, %eps: f32, %tally: memref<?xi64>
) {{
  %ints = codec.plain %words : !codec.column<i32>
  %codes = codec.plain %bytes : !codec.column<i8>
  %reals = codec.plain %x : !codec.column<f32>
  %flags = codec.plain %mask : !codec.column<i1>
  %longs = codec.constant %long, length %rows : !codec.column<i64>
  %patches = codec.patches %codes, values %ints, offset %row : !codec.patches<i32>
  {}
  func.return
}}"""
KMEANS_AROUND = """func.func @main(%stack: memref<?x?x?xf16>, %scores: memref<?x?xf32>,
    %clusters: memref<?x?xi32>, %sums: memref<?x?x?xf64>, %moves: memref<?x?xf64>,
    %places: memref<?x?xi64>, %tally: memref<?xi64>, %row: index, %rows: index, %bound: f64
) {{
  {}
  func.return
}}"""


def surroundings_of(op):
    if op.name.startswith("kmeans"):
        return KMEANS_AROUND
    if op.name.startswith("codec") and op.name != "codec.load":
        return TREE_AROUND
    is_for_the_host = op.has_trait(OnHost)
    return "{}" if op.name == "kernel.func" else HOST_AROUND if is_for_the_host else KERNEL_AROUND


def test_the_ir_reference_is_current():
    fresh = output_of(sys.executable, ROOT / "docs" / "ir_reference.py").stdout
    assert (ROOT / "docs" / "ir-reference.md").read_text() == fresh, "run `make reference`"


def test_the_example_of_every_op_verifies():
    needs_a_region = (
        "kernel.return",
        "coop.yield",
        "tile.yield",
        "codec.field",
        "codec.yield",
        "kernel.yield",
    )
    for op in (op for dialect in text.OWN_DIALECTS for op in dialect.operations):
        (example,) = re.findall(r"```mlir\n(.*?)```", op.__doc__, re.DOTALL)
        assert op.name in example
        if op.name not in needs_a_region:
            text.parse(surroundings_of(op).format(example))
