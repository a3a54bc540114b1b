"""A kernel of very many loops is kept from LLVM's loop passes."""

import numpy as np
import pytest
from support import ROOT, assemble

import gpucoop as gp
from gpucoop import coop
from gpucoop.backend import many_loops
from gpucoop.tools import opt


def repeated(x, out, pairs: gp.Const):
    i = gp.thread_idx.x
    items = x.load(4 * i, 4)
    for n in gp.unroll(pairs):
        for j in range(1, 4, 2):
            if n != j:
                items[j] += items[j - 1] + n
        for j in range(i % 3):
            items[0] ^= x[j]
    out.store(4 * i, items)


def nested(x, out):
    items = x.load(0, 4)
    for j in range(1, 4):
        other = coop.ThreadData(4)
        for k in range(4):
            other[k] = items[3 - k] * j
        items[j] += coop.sum(coop.this_block(), other[j])
    out.store(0, items)


def long(x, out):
    items = x.load(0, 4)
    for j in range(2**40):
        items[j % 4] += x[j]
    out.store(0, items)


def compiled(function, *constants):
    x, out = np.zeros((2, 128), np.int32)
    return gp.kernel(function).compile(x, out, *constants, block=32)


def reasons(kernel):
    return [each.refused for each in kernel.remarks if each.subject == "optimization of loops"]


@pytest.fixture
def most_loops(monkeypatch):
    monkeypatch.setenv("GPUCOOP_CACHE_MEGABYTES", "0")
    return lambda count: monkeypatch.setattr(many_loops, "_MOST_LOOPS", count)


def test_its_results(device):
    x, out = np.arange(128, dtype=np.int32), np.zeros(128, np.int32)
    gp.kernel(repeated)[1, 32](x, out, 65)
    wanted = x.reshape(32, 4).copy()
    for n in range(65):
        for j in {1, 3} - {n}:
            wanted[:, j] += wanted[:, j - 1] + n
        wanted[2::3, 0] ^= x[0] ^ x[1]
    np.testing.assert_array_equal(out, wanted.ravel())


def test_it_is_remarked_on_and_keeps_its_items_in_registers(ptxas, tmp_path):
    kernel = compiled(repeated, 65)
    assert reasons(kernel) == [{"by LLVM": "it gets kernels of at most 128 loops; this has 130"}]
    assert ".local" not in kernel.ptx and "ld.global.nc.v4" in kernel.ptx
    assemble(ptxas, kernel.ptx, "sm_90a", tmp_path)


def test_other_kernels_are_compiled_as_before_it(most_loops):
    most_loops(2)
    before, many, after = (compiled(repeated, pairs) for pairs in (1, 2, 1))
    assert reasons(many) and not reasons(before)
    assert before.ptx == after.ptx
    most_loops(1)
    assert compiled(repeated, 1).ptx != before.ptx


def test_only_short_loops_are_written_out(most_loops):
    most_loops(0)
    short, endless = compiled(nested).ptx, compiled(long).ptx
    assert ".local" not in short and short.count("redux.sync") == 3
    assert ".local" in endless


@pytest.mark.parametrize("example", ["copy", "nearest"])
@pytest.mark.sampled(2)
def test_the_kernels_of_the_library_assemble_this_way(example, most_loops, ptxas, tmp_path):
    most_loops(-1)
    source, output = ROOT / "examples" / f"{example}.mlir", tmp_path / "all.ptx"
    opt.main([str(source), "-p", "compile", "-t", "ptx", "-o", str(output)])
    _, *kernels = output.read_text().split(".version")
    assert kernels
    for kernel in kernels:
        assemble(ptxas, f".version{kernel}", "sm_90a", tmp_path)
