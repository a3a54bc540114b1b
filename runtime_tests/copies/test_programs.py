"""Copies in hand-written IR, whose extents and strides are known only when they run."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from support import ROOT

# Copies x[first:][:count] into the same place of a new array of -1s, so many times.
WINDOW = """
!part = memref<?x?xf32, strided<[?, 1], offset: ?>>
!hosted = memref<?x?xi32, strided<[?, 1], offset: ?>, "host">
func.func @main(%x: memref<?x?xi32, "host">, %first: index, %count: index, %times: index)
    -> memref<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %blank = arith.constant -1 : i8
  %rows = memref.dim %x, %c0 : memref<?x?xi32, "host">
  %columns = memref.dim %x, %c1 : memref<?x?xi32, "host">
  %out = host.alloc(%rows, %columns) : memref<?x?xf32>
  copy.strided %blank to %out : i8 to memref<?x?xf32>
  %from = memref.subview %x[0, %first] [%rows, %count] [1, 1] : memref<?x?xi32, "host"> to !hosted
  %to = memref.subview %out[0, %first] [%rows, %count] [1, 1] : memref<?x?xf32> to !part
  scf.for %i = %c0 to %times step %c1 {
    copy.strided %from to %to : !hosted to !part
  }
  func.return %out : memref<?x?xf32>
}
"""

# Gives x with y copied into a view of it.
THROUGH_A_VIEW = """
!view = memref<?x?xi16, strided<[?, ?]>>
func.func @main(%x: memref<?xi16>, %y: memref<?x?xi16>, %at: index, %rows: index, %columns: index,
    %down: index, %across: index) -> memref<?xi16> {
  %view = host.view %x at %at shape(%rows, %columns) strides(%down, %across) : memref<?xi16> to !view
  copy.strided %y to %view : memref<?x?xi16> to !view
  func.return %x : memref<?xi16>
}
"""  # noqa: E501

X = np.arange(600, dtype=np.int32).reshape(6, 100)


def numbers(*values):
    return map(np.array, values)


def test_the_example_on_real_data(run_on):
    images = np.load(ROOT / "examples" / "data" / "digits.npy")
    (out,) = run_on(ROOT / "examples" / "copy.mlir", images)
    wanted = images.reshape(-1, 8, 8).transpose(1, 2, 0)[1:7].astype(np.float32)
    np.testing.assert_array_equal(out, wanted, strict=True)


@pytest.mark.parametrize(("first", "count"), [(0, 100), (13, 50), (99, 1), (7, 0)])
def test_a_window_of_run_time_size(run_on, first, count):
    wanted = np.full(X.shape, -1)
    wanted[:, first : first + count] = X[:, first : first + count]
    np.testing.assert_array_equal(run_on(WINDOW, X, *numbers(first, count, 2))[0], wanted)


@pytest.mark.parametrize(
    ("first", "count", "message"),
    [
        (13, -11, "negative; got -11 on axis 1"),
        (95, 6, "from 95 on do not fit axis 1 with size 100"),
    ],
)
def test_an_extent_is_checked_when_the_copy_executes(run_on, first, count, message):
    assert (run_on(WINDOW, X, *numbers(first, count, 0))[0] == -1).all()
    with pytest.raises(SystemExit, match=rf"program.mlir:\d+:\d+: .*{message}"):
        run_on(WINDOW, X, *numbers(first, count, 1))


@pytest.mark.parametrize(
    ("at", "strides"), [(0, (5, 1)), (3, (1, 4)), (39, (-10, -2)), (0, (5, 3))]
)
def test_strides_of_which_nothing_is_known(run_on, at, strides):
    x, y = np.zeros(40, np.int16), np.arange(1, 13, dtype=np.int16).reshape(3, 4)
    (out,) = run_on(THROUGH_A_VIEW, x, y, *numbers(at, 3, 4, *strides))
    for (row, column), value in np.ndenumerate(y):
        x[at + row * strides[0] + column * strides[1]] = value
    np.testing.assert_array_equal(out, x)


@pytest.mark.parametrize(
    ("view", "message"),
    [
        ((0, 1, 5, 5, 1), "axis 1 has the extent 5 in the destination, and 4 in the source"),
        ((0, 3, 4, 4, 1), "axis 0 has the extent 3 in the destination, and 1 in the source"),
        ((0, 1, 4, 4, 0), "overlaps itself along axis 1"),
        ((38, 1, 4, 4, 1), r"at 38 does not fit an array of the shape \(40,\)"),
        ((0, 1, -4, 4, 1), "negative; got -4 on axis 1"),
    ],
)
def test_what_the_types_leave_open_is_checked(run_on, view, message):
    with pytest.raises(SystemExit, match=message):
        run_on(THROUGH_A_VIEW, np.zeros(40, np.int16), np.ones((1, 4), np.int16), *numbers(*view))


def test_a_memcpy_keeps_to_the_drivers_rules(run_on):
    program = """
    !rows = memref<2x4xi8, strided<[-4, 1]>>
    func.func @main(%x: memref<8xi8>, %y: memref<2x4xi8>) {
      %last = arith.constant 4 : index
      %rows = host.view %x at %last : memref<8xi8> to !rows
      host.memcpy %rows to %y : !rows to memref<2x4xi8>
      func.return
    }"""
    with pytest.raises(SystemExit, match=r"a pitch lies between the width, 4, and .*; got -4"):
        run_on(program, np.zeros(8, np.int8), np.zeros((2, 4), np.int8))


def test_a_buffer_does_not_inherit_a_run_that_it_lacks(run_on):
    program = """
    !written = memref<?x4x?xi32, strided<[?, 1000, 1]>>
    !read = memref<?x4x?xi32, strided<[4, 1, 100]>>
    func.func @main(%x: memref<?xi32>, %m: index, %n: index) -> memref<?xi32> {
      %to = host.view %x shape(%m, %n) strides(%n) : memref<?xi32> to !written
      %from = host.view %x shape(%m, %n) : memref<?xi32> to !read
      copy.strided %from to %to : !read to !written
      func.return %x : memref<?xi32>
    }"""
    x = np.arange(4000, dtype=np.int32)
    (out,) = run_on(program, x, *numbers(6, 10))
    written, read = (as_strided(x, (6, 4, 10), each) for each in [(40, 4000, 4), (16, 4, 400)])
    written[...] = read.copy()
    np.testing.assert_array_equal(out, x)


def test_a_zero_that_only_one_side_states(run_on):
    program = """
    !none = memref<0x?xi32, strided<[?, ?]>, "host">
    !any = memref<?x3xi32, strided<[?, ?]>>
    func.func @main(%x: !none, %y: !any) -> !any {
      copy.strided %x to %y : !none to !any
      func.return %y : !any
    }"""
    empty = np.zeros((0, 3), np.int32)
    assert run_on(program, empty, empty)[0].shape == (0, 3)
    with pytest.raises(SystemExit, match="axis 0 has the extent 2 in the destination, and 0"):
        run_on(program, empty, np.zeros((2, 3), np.int32))


def test_a_negative_allocation_names_its_line(run_on):
    program = """func.func @main(%n: index) -> memref<2x?xi8> {
      %x = host.alloc(%n) : memref<2x?xi8>
      func.return %x : memref<2x?xi8>
    }"""
    with pytest.raises(
        SystemExit, match=r"mlir:2:7: an extent cannot be negative; got -3 on axis 1"
    ):
        run_on(program, *numbers(-3))
