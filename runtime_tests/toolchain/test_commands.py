"""gpucoop-run and gpucoop-opt, and the host functions that the first one runs."""

import io
import os
import re
import resource
import stat
from contextlib import contextmanager

import numpy as np
import pytest
from support import ROOT, assemble

from gpucoop.tools import opt, run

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
        (EXAMPLE, [b"not an array"], "input0.npy is no valid .npy or .npz file$"),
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


@contextmanager
def a_full_disk():
    """Python ignores the signal for a file that grows too large, so the write fails."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_leaves_the_old_output(simulator, tmp_path):
    (program := tmp_path / "p.mlir").write_text(EXAMPLE.read_text())
    results, digits = tmp_path / "old.npz", ROOT / "examples" / "data" / "digits.npy"
    run.main(running := [str(program), str(digits), "-o", str(results)])
    before = {path: path.read_bytes() for path in (program, results)}
    for main, arguments in ((opt.main, [str(program), "-o", str(program)]), (run.main, running)):
        message = f"cannot write {arguments[-1]}: File too large"
        with pytest.raises(SystemExit, match=re.escape(message)), a_full_disk():
            main(arguments)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_output_keeps_its_link_and_its_mode_and_may_be_a_pipe(tmp_path):
    (real := tmp_path / "real").touch(0o600)
    (link := tmp_path / "link").symlink_to(real)
    opt.main([str(EXAMPLE), "-o", str(link)])
    assert link.is_symlink() and stat.S_IMODE(real.stat().st_mode) == 0o600
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        opt.main([str(EXAMPLE), "-o", str(pipe)])
        assert "kernel.func" in real.read_text() == reader.read()


def test_an_output_may_be_a_descriptor_that_is_open_on_a_file(tmp_path):
    with open(log := tmp_path / "log", "ab", buffering=0) as file:
        file.write(b"first\n")
        opt.main([str(EXAMPLE), "-o", f"/dev/fd/{file.fileno()}"])
        file.write(b"last")
    assert re.fullmatch("first\n.*kernel.func.*last", log.read_text(), re.DOTALL)


PRINTS = 'kernel.func @%s() block [1, 1, 1] {\nkernel.print "here"\nkernel.return\n}\n'
ALIKE = PRINTS % "a.b" + PRINTS % "a_b"


@pytest.mark.sampled(4)
@pytest.mark.parametrize("name", ["alike", "nearest", "column_sum", "decode"])
def test_the_kernels_of_a_file_are_one_module(name, ptxas, tmp_path):
    source, compiled, ptx = ROOT / "examples" / f"{name}.mlir", tmp_path / "ir", tmp_path / "ptx"
    if name == "alike":
        (source := tmp_path / "alike.mlir").write_text(ALIKE)
    opt.main([str(source), "-p", "compile", "-o", str(compiled)])
    form = "ptx{line_info=true}" if name == "alike" else "ptx"
    opt.main([str(compiled), "-t", form, "-o", str(ptx)])
    report = assemble(ptxas, ptx.read_text(), "sm_90a", tmp_path)
    assert report.count("entry function") == compiled.read_text().count("kernel.func") > 1


def archive(*numbered, **named):
    np.savez_compressed(file := io.BytesIO(), *numbered, **named)
    return file.getvalue()


SUBTRACTION = """
func.func @main(%a: i32, %b: i32) -> (i32, i32) {
  %gap = arith.subi %a, %b : i32
  func.return %gap, %b : i32, i32
}
"""


def test_archives_are_inputs(run_on, tmp_path):
    nine, two = np.int32(9), np.int32(2)
    assert run_on(SUBTRACTION, archive(b=two, a=nine)) == [7, 2]
    assert run_on(SUBTRACTION, (tmp_path / "out.npz").read_bytes()) == [5, 2]
    assert run_on(SUBTRACTION, archive(arr_1=two, arr_0=nine)) == [7, 2]
    assert run_on(SUBTRACTION, nine, archive(any_name=two)) == [7, 2]
    with pytest.raises(SystemExit, match=r"after the next arguments \(a, b\); got b, c"):
        run_on(SUBTRACTION, archive(b=two, c=nine))
    with pytest.raises(SystemExit, match=r"after the next arguments \(a\); got b"):
        run_on(SUBTRACTION, archive(b=two), archive(a=nine))
    with pytest.raises(SystemExit, match=r"arr_1 of .*input0.npy must hold a i32; got float64"):
        run_on(SUBTRACTION, archive(nine, 2.0))
    with pytest.raises(SystemExit, match="takes 2 inputs; got 3"):
        run_on(SUBTRACTION, archive(nine, two, two))


FIND = """
kernel.func @find(%x: memref<2xi32>, %out: memref<i32>, %place: memref<i32>) block [1, 1, 1] {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0 : i32
  %none = arith.constant -1 : i32
  %most, %found = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %zero, %b = %none) -> (i32, i32) {
    %item = memref.load %x[%i] : memref<2xi32>
    %larger = arith.maxui %a, %item : i32
    %is_zero = arith.cmpi eq, %item, %zero : i32
    %here = arith.index_cast %i : index to i32
    %where = arith.select %is_zero, %here, %b : i32
    scf.yield %larger, %where : i32, i32
  }
  memref.store %most, %out[] : memref<i32>
  memref.store %found, %place[] : memref<i32>
  kernel.return
}
func.func @main(%x: memref<2xi32>) -> (memref<2xi32>, memref<i32>, memref<i32>) {
  %most = host.alloc : memref<i32>
  %place = host.alloc : memref<i32>
  host.launch @find grid [1, 1, 1] (%x, %most, %place) : memref<2xi32>, memref<i32>, memref<i32>
  func.return %x, %most, %place : memref<2xi32>, memref<i32>, memref<i32>
}
"""

LESS_TEN = """
func.func @main(%a: i32) -> i32 {
  %change = arith.constant -10 : i32
  %less = arith.addi %a, %change : i32
  func.return %less : i32
}
"""

COLUMNS = """
func.func @main(%x: memref<?xi64>) -> (memref<i64>, memref<i64>) {
  %plain = codec.plain %x : !codec.column<i64>
  %signed = codec.zigzag %plain : !codec.column<i64>
  %most = host.alloc : memref<i64>
  %least = host.alloc : memref<i64>
  codec.reduce "max" %plain to %most {unsigned} : !codec.column<i64> to memref<i64>
  codec.reduce "min" %signed to %least : !codec.column<i64> to memref<i64>
  func.return %most, %least : memref<i64>, memref<i64>
}
"""


@pytest.mark.parametrize(
    ("program", "inputs", "wanted"),
    [
        (FIND, [np.uint32([5, 3 * 10**9])], [[5, 3 * 10**9], 3 * 10**9, -1]),
        (SUBTRACTION, [np.uint32(3 * 10**9), np.int32(1)], [3 * 10**9 - 1, 1]),
        (SUBTRACTION, [np.int32(-4), np.uint32(1)], [-5, 1]),
        (SUBTRACTION, [np.int32(1), np.int32(4)], [-3, 4]),
        (LESS_TEN, [np.uint32(3)], [-7]),
        (LESS_TEN, [np.uint32(3 * 10**9)], [3 * 10**9 - 10]),
        (COLUMNS, [np.uint64([2**64 - 2, 5])], [2**64 - 2, -3]),
        (COLUMNS, [np.int64([-2, 5])], [2**64 - 2, -3]),
    ],
    ids=[
        "kernel",
        "with a positive",
        "with a negative",
        "signed",
        "small",
        "large",
        "columns",
        "stated",
    ],
)
def test_results_have_the_sign_of_what_they_are_made_of(run_on, program, inputs, wanted):
    assert [each.tolist() for each in run_on(program, *inputs)] == wanted
