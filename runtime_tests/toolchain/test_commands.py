"""gpucoop-run and gpucoop-opt, and the host functions that the first one runs."""

import numpy as np
import pytest
from support import ROOT

from gpucoop.tools import opt

EXAMPLE = ROOT / "examples" / "reduce.mlir"

HOST_PROGRAM = """
kernel.func @add(%row: memref<?xi32, strided<[1], offset: ?>>, %total: memref<i32>, %weight: i32) block [32, 1, 1] {
  %c0 = arith.constant 0 : index
  %threads = arith.constant 32 : index
  %first = kernel.thread_idx x
  %length = memref.dim %row, %c0 : memref<?xi32, strided<[1], offset: ?>>
  scf.for %i = %first to %length step %threads {
    %value = memref.load %row[%i] : memref<?xi32, strided<[1], offset: ?>>
    %weighted = arith.muli %value, %weight : i32
    %old = kernel.atomic add %total[], %weighted : memref<i32>
  }
  kernel.return
}
kernel.func @clear(%total: memref<i32>) block [1, 1, 1] {
  %zero = arith.constant 0 : i32
  memref.store %zero, %total[] : memref<i32>
  kernel.return
}
func.func @main(%x: memref<?x?xi32>, %rows: index) -> (memref<i32>, i32, i8) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1 : i32
  %two = arith.constant 2 : i32
  %has_rows = arith.cmpi sgt, %rows, %c0 : index
  host.assert %has_rows, "expected some rows; got %d" (%rows : index)
  %columns = memref.dim %x, %c1 : memref<?x?xi32>
  %total = host.alloc : memref<i32>
  host.launch @clear grid [1, 1, 1] (%total) : memref<i32>
  %last = scf.for %r = %c0 to %rows step %c1 iter_args(%weight = %one) -> (i32) {
    %row = memref.subview %x[%r, 0] [1, %columns] [1, 1] : memref<?x?xi32> to memref<?xi32, strided<[1], offset: ?>>
    %is_odd = arith.index_cast %r : index to i1
    scf.if %is_odd {
      host.launch @add grid [1, 1, 1] (%row, %total, %weight) : memref<?xi32, strided<[1], offset: ?>>, memref<i32>, i32
    }
    %next = arith.muli %weight, %two : i32
    scf.yield %next : i32
  }
  %limit = arith.constant 200 : i32
  %grown = scf.while (%n = %last) : (i32) -> i32 {
    %is_small = arith.cmpi ult, %n, %limit : i32
    scf.condition(%is_small) %n : i32
  } do {
  ^bb0(%m: i32):
    %more = arith.addi %m, %last : i32
    scf.yield %more : i32
  }
  %byte = arith.trunci %grown : i32 to i8
  func.return %total, %grown, %byte : memref<i32>, i32, i8
}
"""  # noqa: E501


def test_the_example_on_real_data(run_on):
    images = np.load(ROOT / "examples" / "data" / "digits.npy")
    (ink,) = run_on(EXAMPLE, images)
    np.testing.assert_array_equal(ink, images.sum(axis=1).astype(np.float32), strict=True)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (5, 1000)])
def test_the_example_on_other_shapes_and_orders(run_on, shape):
    x = np.asfortranarray(np.random.default_rng(0).integers(0, 256, shape, np.uint8))
    np.testing.assert_array_equal(run_on(EXAMPLE, x)[0], x.sum(axis=1))


def test_loops_views_and_scalars_on_the_host(run_on):
    x = np.arange(250, dtype=">i4").reshape(5, 50)
    total, grown, byte = run_on(HOST_PROGRAM, x, np.array(4))
    assert (total, grown, byte) == (2 * x[1].sum() + 8 * x[3].sum(), 208, 208 - 256)


@pytest.mark.parametrize(
    ("program", "inputs", "message"),
    [
        (EXAMPLE, [], "@main takes 1 inputs; got 0"),
        (
            EXAMPLE,
            [np.zeros((2, 2))],
            r"must hold a memref<\?x\?xi8>; got float64 of shape \(2, 2\)",
        ),
        (EXAMPLE, [np.zeros(2, np.uint8)], r"got uint8 of shape \(2,\)"),
        (EXAMPLE, [b"not an array"], "input0.npy is no valid .npy file"),
        (ROOT / "missing.mlir", [], "No such file.*missing.mlir"),
        ("builtin.module {}", [], "defines no func.func @main"),
        ("func.func @main() {\n  host.lunch\n}", [], r"program.mlir:2:\d+: .*host.lunch"),
        (HOST_PROGRAM, [np.zeros((2, 2), "i4"), np.array(-3)], "expected some rows; got -3"),
        (HOST_PROGRAM, [np.zeros((2, 2), "i4"), np.array(4)], "from 3 on do not fit axis 0"),
    ],
    ids=lambda value: "" if len(str(value)) > 60 else None,
)
def test_a_mistake_is_one_message_and_no_output(run_on, program, inputs, message, tmp_path):
    with pytest.raises(SystemExit, match=f"^gpucoop-run: error: .*{message}"):
        run_on(program, *inputs)
    assert not (tmp_path / "out.npz").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-p", "optimize"], "The passes are compile, simplify"),
        (["-p", "compile{arch=sm_60}"], "sm_75 or later"),
        (["-p", "compile{speed=9}"], "speed"),
        (["-t", "ptx"], "needs the `compile` pass first"),
    ],
)
def test_opt_leaves_its_output_file_alone_on_an_error(options, message, tmp_path):
    (output := tmp_path / "out.txt").write_text("precious")
    with pytest.raises(SystemExit, match=message):
        opt.main([str(EXAMPLE), "-o", str(output), *options])
    assert output.read_text() == "precious"
