"""Each shape that the fused kernel takes: it is exact, and ptxas finds nothing to complain of."""

import re
from typing import NamedTuple

import numpy as np
import pytest
from searching import check, check_exactly, normal, shifted, whole_numbers, with_gaps
from support import assemble

import gpucoop as gp
from gpucoop.backend.interface import Options
from gpucoop.jit.compiler import compile_module
from gpucoop.target import target_named
from gpucoop.tools import text

F16, F32, F64 = np.float16, np.float32, np.float64


def as_it_is(array):
    return array


def gaps_of(gap):
    return lambda array: with_gaps(array, gap)


def backwards(array):
    return array[..., ::-1, ::-1].copy()[..., ::-1, ::-1]


class Case(NamedTuple):
    dtype: type
    rows: int
    count: int
    features: int
    layout: object = as_it_is
    precision: str | None = None

    def arrays(self, batch=()):
        shapes = ((*batch, n, self.features) for n in (self.rows, self.count))
        return [self.layout(whole_numbers(shape, self.dtype)) for shape in shapes]


# These also run on the simulator.
WGMMA = {
    "three m-tiles": Case(F16, 400, 300, 128),
    "one tile of centroids": Case(F16, 1100, 50, 32),
    "dense rows": Case(F16, 400, 200, 101, shifted),
    "rows with gaps": Case(F16, 300, 140, 100, gaps_of(2)),
    "long rows": Case(F16, 130, 300, 320),
    "rows in several runs": Case(F16, 20, 40, 1600),
    "long odd rows": Case(F16, 130, 140, 301),
    "tf32": Case(F32, 200, 140, 128, precision="tf32"),
    "two parts, long rows": Case(F32, 130, 260, 136),
    "many centroids": Case(F16, 70, 4100, 128),
    "many centroids, centred": Case(F32, 9, 4100, 40),
}
MMA = {
    "short rows": Case(F16, 300, 140, 64),
    "transposed": Case(F16, 70, 70, 136, np.asfortranarray),
    "backwards": Case(F64, 140, 40, 9, backwards),
    "many centroids": Case(F16, 3, 4100, 16),
}
COMMON = [("wgmma", name, each) for name, each in WGMMA.items()]
COMMON += [("mma", name, each) for name, each in MMA.items()]

ALL = [
    Case(dtype, rows, count, features, layout, precision)
    for dtype, precision, lengths in [
        (F16, None, (3, 16, 32, 63, 112, 127, 200, 256, 520, 1601)),
        (F32, None, (2, 8, 31, 64, 127, 130, 1100)),
        (F32, "tf32", (8, 64, 127, 200)),
        (F64, None, (3, 16, 70)),
    ]
    for features in lengths
    for rows, count, layout in [(1001, 300, as_it_is), (1099, 33, shifted), (9, 4200, gaps_of(1))]
]


@pytest.mark.parametrize(
    ("provider", "name", "case"), COMMON, ids=[f"{a} {b}" for a, b, _ in COMMON]
)
@pytest.mark.sampled(20)
def test_exact_results(each_order, provider, name, case):
    for _ in each_order():
        check_exactly(*case.arrays(), precision=case.precision, provider=provider)


@pytest.mark.parametrize("provider", ["wgmma", "mma"])
@pytest.mark.parametrize(
    "case", ALL, ids=lambda case: f"{np.dtype(case.dtype)} {case[1:4]} {case.precision}"
)
def test_every_class_of_row_in_batches(gpu, ptxas, tmp_path, provider, case):
    if (provider, case.dtype) != ("wgmma", F64):
        arrays, options = (
            case.arrays(batch=(2,)),
            {"precision": case.precision, "provider": provider},
        )
        check_exactly(*arrays, **options)
        assemble_cleanly(ptxas, tmp_path, "sm_90a", *arrays, **options)


@pytest.mark.parametrize("name", ["dense rows", "many centroids", "long odd rows"])
@pytest.mark.exhaustive
def test_batches(device, name):
    check_exactly(*WGMMA[name]._replace(rows=32).arrays(batch=(2,)), provider="wgmma")


@pytest.mark.parametrize("batches", [((3,), ()), ((), (2,)), ((2,), (2,))])
@pytest.mark.exhaustive
def test_long_odd_rows_are_packed_in_pieces(device, batches):
    x, centroids = normal((*batches[0], 300, 301)), normal((*batches[1], 140, 301))
    plan = gp.explain(gp.nearest, x, centroids, workspace_limit=300_000, provider="wgmma")
    assert plan.copies and plan.launches["nearest"] >= 2 and plan.workspace_bytes <= 300_000
    check(x, centroids, workspace_limit=300_000, provider="wgmma")


def assemble_cleanly(ptxas, folder, arch, x, centroids, **options):
    """Gives the PTX of the main kernel that the call would run."""
    programs = gp.explain(gp.nearest, x, centroids, **options).ir.split("// -----")
    module = text.parse(next(each for each in programs if "tile.nearest" in each))
    artifact = compile_module(module, module.body.block.last_op, Options(target_named(arch)))
    (ptx,) = (each.code.decode() for each in artifact.kernels if each.name == "nearest")
    report = assemble(ptxas, ptx, arch, folder)
    # A work tile may put addresses and counters aside. A scan short of registers spills far more.
    spilled = int(re.search(r"(\d+) bytes spill stores", report)[1])
    assert spilled <= 40 and not re.search(r"C75\d\d", report), report
    return ptx


@pytest.mark.parametrize("name", ["three m-tiles", "dense rows", "long rows", "tf32", "short rows"])
@pytest.mark.sampled(10)
def test_nothing_spills_or_is_serialized(simulator, ptxas, tmp_path, name):
    case, provider, arch = (
        (WGMMA[name], "wgmma", "sm_90a") if name in WGMMA else (MMA[name], "mma", "sm_86")
    )
    options = {"precision": case.precision, "provider": provider}
    ptx = assemble_cleanly(ptxas, tmp_path, arch, *case.arrays(), **options)
    if provider == "wgmma":
        assert "wgmma.mma_async" in ptx and "cp.async.bulk.tensor" in ptx
    else:
        assert "mma.sync" in ptx and re.search(r"cp\.async\.c[ag]", ptx)
