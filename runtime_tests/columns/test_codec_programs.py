"""The codec ops in IR that is written by hand."""

import numpy as np
import pytest
from encoders import narrow, packed, run_ends, some_rows
from support import ROOT, random_bits

ROWS = 1500

LOAD = """
kernel.func @load(%words: memref<?xi16>, %rows: memref<?xi32>, %fixes: memref<?xi16>,
    %ends: memref<?xi32>, %flags: memref<?xi1>, %first: index,
    %values: memref<?x{items}xi16>, %valid: memref<?x{items}xi1>) block [{threads}, 1, 1] {{
  %zero = arith.constant 0 : index
  %width = arith.constant 5 : index
  %length = arith.constant 1500 : index
  %0 = codec.plain %rows : !codec.column<i32>
  %1 = codec.plain %fixes : !codec.column<i16>
  %2 = codec.patches %0, values %1, offset %zero : !codec.patches<i16>
  %3 = codec.unpack %words, width %width, length %length, patches %2 : !codec.column<i16>
  %4 = codec.plain %ends : !codec.column<i32>
  %5 = codec.plain %flags : !codec.column<i1>
  %6 = codec.run_end %4, values %5, length %length : !codec.column<i1>
  %column = codec.validity %3, valid %6 : !codec.column<i16>
  %block = coop.this_block : !coop.group<block>
  %a, %b = codec.load %block, %column at %first {{vector = {vector}, provider = "{provider}"}}
    : !coop.group<block>, !codec.column<i16> -> vector<{items}xi16>, vector<{items}xi1>
  %rank = coop.rank %block : !coop.group<block>
  vector.store %a, %values[%rank, %zero] : memref<?x{items}xi16>, vector<{items}xi16>
  vector.store %b, %valid[%rank, %zero] : memref<?x{items}xi1>, vector<{items}xi1>
  kernel.return
}}
func.func @main(%words: memref<?xi16>, %rows: memref<?xi32>, %fixes: memref<?xi16>,
    %ends: memref<?xi32>, %flags: memref<?xi1>, %first: index
) -> (memref<?x{items}xi16>, memref<?x{items}xi1>) {{
  %threads = arith.constant {threads} : index
  %values = host.alloc(%threads) : memref<?x{items}xi16>
  %valid = host.alloc(%threads) : memref<?x{items}xi1>
  host.launch @load grid [1, 1, 1] (%words, %rows, %fixes, %ends, %flags, %first, %values, %valid)
    : memref<?xi16>, memref<?xi32>, memref<?xi16>, memref<?xi32>, memref<?xi1>, index,
      memref<?x{items}xi16>, memref<?x{items}xi1>
  func.return %values, %valid : memref<?x{items}xi16>, memref<?x{items}xi1>
}}"""


@pytest.mark.parametrize(
    ("provider", "threads", "items", "vector"),
    [
        ("cooperative", 96, 8, 4),
        ("cooperative", 32, 3, 1),
        ("by_rows", 64, 3, 3),
        ("by_rows", 7, 4, 2),
    ],
)
def test_a_tile_has_the_stated_order(provider, threads, items, vector, run_on):
    values, rows, ends = narrow("i2", 5, ROWS), some_rows(ROWS, 0.3), run_ends(ROWS, 4)
    words, flags = packed(values, 5), random_bits("u1", len(ends)) > 80
    values[rows] = random_bits("i2", len(rows))
    valid = np.repeat(flags, np.diff(ends, prepend=0))
    team = 32 if threads % 32 == 0 else threads
    rank, item = np.ogrid[:threads, :items]
    places = (
        rank // team * team * items + (item // vector * team + rank % team) * vector + item % vector
    )
    program = LOAD.format(provider=provider, threads=threads, items=items, vector=vector)
    for first in (-5, 1000, 1491, 5000):
        found, is_valid = run_on(program, words, rows, values[rows], ends, flags, np.int64(first))
        row = (first + places).clip(0, ROWS - 1)
        np.testing.assert_array_equal(is_valid, valid[row] & (row == first + places))
        np.testing.assert_array_equal(found[is_valid], values[row][is_valid])


def test_an_index_must_cover_its_column(run_on):
    program = """func.func @main(%x: memref<?xi32>, %n: index) -> memref<?xi32> {
      %ints = codec.plain %x : !codec.column<i32>
      %runs = codec.run_end %ints, values %ints, length %n, index %x : !codec.column<i32>
      %out = host.alloc(%n) : memref<?xi32>
      codec.decode %runs to %out : !codec.column<i32> to memref<?xi32>
      func.return %out : memref<?xi32>
    }"""
    with pytest.raises(SystemExit, match="its rows take 3 entries of an index; got 2"):
        run_on(program, np.int32([0, 257]), np.int64(257))


def test_the_example_with_a_dictionary_of_unknown_size(run_on):
    codes, values = narrow("i2", 10, 3000), narrow("i4", 20, 1024)
    inputs = packed(codes, 10), packed(values, 20), *np.int64([3000, 1024])
    example = ROOT / "examples" / "decode.mlir"
    (found,) = run_on(example, *inputs, np.int64(1500))
    np.testing.assert_array_equal(found, values[codes[1500:]] + 1000)


@pytest.mark.parametrize(
    ("numbers", "message"),
    [
        ((3000, 1024, -1), "3001 rows from row -1 on lie outside a column of 3000"),
        ((3073, 1024, 0), "codec.unpack: its rows take 2560 words; got 1920"),
    ],
)
def test_a_tree_is_checked_when_it_is_decoded(numbers, message, run_on):
    inputs = np.zeros(1920, "i2"), np.zeros(640, "i4"), *np.int64(numbers)
    with pytest.raises(SystemExit, match=message):
        run_on(ROOT / "examples" / "decode.mlir", *inputs)


def test_the_example_of_a_decode_that_feeds_a_reduction(run_on):
    values, example = narrow("i4", 32, ROWS), ROOT / "examples" / "column_sum.mlir"
    assert run_on(example, packed(values, 32), *np.int64([32, ROWS])) == [values.view("u4").sum()]
    with pytest.raises(SystemExit, match=r"the width lies in 0\.\.32; got 33"):
        run_on(example, packed(values, 32), *np.int64([33, ROWS]))


def test_a_reduction_of_patches_without_an_index_and_of_nothing(run_on):
    program = """func.func @main(%x: memref<?xi8>, %rows: memref<?xi32>, %fixes: memref<?xi8>,
        %start: index, %length: index) -> (memref<i8>, memref<i64>) {
      %zero = arith.constant 0 : index
      %0 = codec.plain %rows : !codec.column<i32>
      %1 = codec.plain %fixes : !codec.column<i8>
      %2 = codec.patches %0, values %1, offset %zero : !codec.patches<i8>
      %3 = codec.plain %x : !codec.column<i8>
      %4 = codec.zigzag %3, patches %2 : !codec.column<i8>
      %5 = codec.slice %4, start %start, length %length : !codec.column<i8>
      %least = host.alloc : memref<i8>
      %count = host.alloc : memref<i64>
      codec.reduce "min" %5 to %least count(%count : memref<i64>) : !codec.column<i8> to memref<i8>
      func.return %least, %count : memref<i8>, memref<i64>
    }"""
    x, rows = np.full(ROWS, 8, "i1"), np.int32([2, 3, 1100])
    x[3] = 99
    for start, length, least in ((3, 1097, 4), (3, 1098, -6), (0, 3, -9), (9, 0, 127)):
        found = run_on(program, x, rows, np.int8([-9, 7, -6]), *np.int64([start, length]))
        assert found == [least, length]
