"""`gp.rms_norm`, against NumPy in float64."""

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from support import FLOATS, ROOT

import gpucoop as gp

pytestmark = pytest.mark.usefixtures("device")

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


def random(shape, dtype=np.float32, seed=0):
    generator = np.random.default_rng(seed)
    scales = 2.0 ** generator.integers(-4, 5, (*shape[:-1], 1))  # No row can pass for another.
    return (generator.normal(size=shape) * scales).astype(dtype)


def assert_normalized(out, x, weight, eps=1e-6):
    wide = x.astype(np.float64)
    wanted = wide / np.sqrt(np.mean(wide * wide, -1, keepdims=True) + eps)
    wanted *= 1 if weight is None else weight.astype(np.float64)
    info = ml_dtypes.finfo(out.dtype)
    rounding = float(info.eps) / 2 + 1e-6
    tiny = float(info.smallest_subnormal)
    np.testing.assert_allclose(out.astype(np.float64), wanted, rtol=rounding, atol=tiny)


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
@pytest.mark.parametrize("provider", ["tma", "plain"])
@pytest.mark.parametrize("length", [8, 136, 1000, 4096, 5120, 16384])
@pytest.mark.sampled(24)
def test_aligned_rows(length, provider, dtype, each_order):
    x, weight = random((53 if length < 5000 else 11, length), dtype), random((length,), dtype, 1)
    for _ in each_order():
        out = gp.rms_norm(x, weight, provider=provider)
        assert out.dtype == dtype
        assert_normalized(out, x, weight)


@pytest.mark.parametrize("length", [1, 3, 33, 511, 4099, 32768, 32776, 70001])
@pytest.mark.sampled(8)
def test_any_length(length):
    x, weight = random((5, length), BFLOAT16), random((length,), np.float32, 1)
    assert_normalized(gp.rms_norm(x, weight, 0.25), x, weight, 0.25)


@pytest.mark.parametrize("length", [385, 4099, 40001, 2**18 + 3])
@pytest.mark.parametrize("dtype", FLOATS[1:3], ids=str)
@pytest.mark.sampled(8)
def test_odd_rows_at_every_alignment(length, dtype, each_order):
    """In place, in an array with a row that overflows, and into rows that are otherwise aligned."""
    memory, weight = random((8 * length + 2,), dtype), random((length,), dtype, 1)
    rows = memory[1:-1].reshape(8, length)
    rows[3] *= dtype.type(2.0**70)
    for _ in each_order():
        assert_normalized(gp.rms_norm(rows, weight), rows, weight)
        x = (copy := memory.copy())[1:-1].reshape(8, length)
        assert "vector" in gp.explain(gp.rms_norm, x, weight, out=x).remarks[0].config
        assert_normalized(gp.rms_norm(x, weight, out=x), rows, weight)
        assert (copy[[0, -1]] == memory[[0, -1]]).all()


@pytest.mark.parametrize("provider", ["tma", "plain"])
def test_more_rows_than_a_device_has_stages(provider):
    x = random((20000, 64), np.float16)
    assert_normalized(gp.rms_norm(x, None, provider=provider), x, None)


VIEWS = {
    "one row": (lambda a: a[0, 0], False),
    "leading axes that merge": (lambda a: a, False),
    "padded rows": (lambda a: a[..., :40], False),
    "misaligned rows": (lambda a: a[..., 1:41], False),
    "reversed rows": (lambda a: a[0, ::-1], False),
    "a repeated row": (lambda a: np.broadcast_to(a[0, 0], (4, 64)), False),
    "leading axes with gaps": (lambda a: a[:, :3], True),
    "leading axes in another order": (lambda a: a.swapaxes(0, 1), True),
    "a strided last axis": (lambda a: a.T, True),
}


@pytest.mark.parametrize("name", VIEWS)
@pytest.mark.sampled(4)
def test_views(name):
    view, is_packed_first = VIEWS[name]
    x = view(random((6, 5, 64)))
    weight = random(x.shape[-1:], seed=1)
    assert_normalized(gp.rms_norm(x, weight), x, weight)
    explanation = gp.explain(gp.rms_norm, x, weight)
    assert bool(explanation.copies) == is_packed_first
    assert (
        explanation.workspace_bytes >= x.nbytes
        if is_packed_first
        else not explanation.workspace_bytes
    )


@pytest.mark.parametrize("name", [name for name in VIEWS if name != "a repeated row"])
@pytest.mark.sampled(4)
def test_out_may_be_any_view_of_another_dtype(name):
    memory = np.full((6, 5, 64), 7, np.float16)
    out = VIEWS[name][0](memory)
    x, weight = random(out.shape), random((2 * out.shape[-1],), seed=1)[::-2]
    assert gp.rms_norm(x, weight, out=out) is out
    assert_normalized(out, x, weight)
    out[...] = 7
    assert (memory == 7).all()


@pytest.mark.parametrize("provider", ["tma", "plain"])
@pytest.mark.sampled(4)
def test_overlap(provider):
    memory = random((41, 256))
    for x, weight, out in [
        (memory, random((256,)), memory),
        (memory[:-1], random((256,)), memory[1:]),
        (random((41, 256)), memory[3], memory),
    ]:
        before = x.copy(), weight.copy()
        assert_normalized(gp.rms_norm(x, weight, out=out, provider=provider), *before)
    assert gp.explain(gp.rms_norm, memory, None, out=memory).workspace_bytes == 0


@pytest.mark.parametrize("provider", ["tma", "plain"])
def test_special_values_stay_in_their_rows(provider):
    x = random((5, 24), np.float16)
    x[0], x[1, 23], x[2, 0], x[3] = 0, np.nan, np.inf, 60000
    with np.errstate(invalid="ignore"):
        assert_normalized(gp.rms_norm(x, None, provider=provider), x, None)


def of_every_size(length, dtype):
    """Rows from the least number to the greatest. In every third, one item dwarfs the others."""
    info = ml_dtypes.finfo(dtype)
    ends = np.log2([float(info.smallest_subnormal), float(info.max)])
    sizes = 2 ** np.linspace(*ends, 40 if length < 5000 else 8)
    x = np.random.default_rng(0).uniform(-1, 1, (len(sizes), length)) * sizes[:, None]
    x[1::3] *= 1e-25
    x[:, -1] = np.minimum(sizes, float(info.max))
    return x.astype(dtype)


@pytest.mark.parametrize(
    ("provider", "length", "dtype"),
    [
        ("plain", 3, np.float32),
        ("tma", 4096, BFLOAT16),
        ("plain", 4096, BFLOAT16),
        ("plain", 70001, BFLOAT16),
        ("tma", 136, np.float32),
        ("plain", 136, np.float16),
        ("tma", 136, np.float16),
    ],
)
@pytest.mark.sampled(4)
def test_the_whole_range_of_the_type(provider, length, dtype):
    x, weight = of_every_size(length, dtype), np.linspace(-1, 1, length, dtype=np.float32)
    for eps in (1e-6, 0.0, 1e-60, 3e38):
        out = x.copy()
        assert_normalized(gp.rms_norm(out, weight, eps, out=out, provider=provider), x, weight, eps)


def test_a_square_that_overflows_and_an_eps_that_underflows():
    out = gp.rms_norm(np.float32([[1e20, 1, 1], [0, 0, 0]]), None, 1e-300)
    np.testing.assert_allclose(out, np.array([[1, 1e-20, 1e-20], [0, 0, 0]]) * 3**0.5, rtol=1e-6)


@pytest.mark.parametrize("shape", [(0, 8), (3, 0), (2, 0, 8)])
def test_empty_arrays(shape):
    x = np.zeros(shape, np.float32)
    assert gp.rms_norm(x, np.ones(shape[-1], np.float32)).shape == shape
    assert gp.explain(gp.rms_norm, x, None).provider is None


def test_a_new_row_count_compiles_nothing(traces):
    gp.rms_norm(random((1, 768)), None)
    traces.clear()
    for rows, length in [(2, 768), (300, 768), (7, 640)]:
        gp.rms_norm(random((rows, length)), None)
    assert not traces


def test_short_rows_of_halves_fill_a_multiprocessor(ptxas):
    x = random((3, 4096), BFLOAT16)
    (kernel,) = gp.rms_norm.compile(x, x[0]).resources
    assert (kernel.occupancy, kernel.spilled_bytes) == (1, 0)


def test_older_targets_fall_back_and_say_so(monkeypatch):
    monkeypatch.setenv("GPUCOOP_DEVICE", "sim:sm_75")
    x = random((9, 4096), BFLOAT16)
    assert_normalized(gp.rms_norm(x, x[0]), x, x[0])
    assert gp.explain(gp.rms_norm, x, None).refused == {"tma": "sm_75 has no TMA"}


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        (
            lambda x: {"x": x.astype(float)},
            TypeError,
            "x is float16, bfloat16 or float32; got float64",
        ),
        (lambda x: {"x": x[0, 0, ...]}, ValueError, "got a 0-d array"),
        (lambda x: {"x": [1.0]}, TypeError, "'x' of rms_norm: expected an array"),
        (lambda x: {"weight": x[:, 0]}, ValueError, r"weight has the shape \(12,\); got \(3,\)"),
        (lambda x: {"out": x[:2]}, ValueError, r"out has the shape \(3, 12\); got \(2, 12\)"),
        (
            lambda x: {"out": np.broadcast_to(x, x.shape)},
            ValueError,
            "writes to 'out', and that array is read-only",
        ),
        (lambda x: {"out": as_strided(x, x.shape, (4, 4))}, ValueError, "overlaps itself"),
        (lambda x: {"eps": -1}, ValueError, "not negative; got -1"),
        (lambda x: {"eps": float("nan")}, ValueError, "finite float32.*got nan"),
        (lambda x: {"eps": None}, TypeError, "eps is a number; got None"),
        (lambda x: {"provider": "fast"}, ValueError, "one of .*tma.*; got 'fast'"),
        (lambda x: {"x": x[:, 1:], "out": None, "provider": "tma"}, gp.CompileError, "16 bytes"),
    ],
)
def test_bad_arguments_change_nothing(arguments, kind, message):
    x = np.full((3, 12), 5, np.float32)
    with pytest.raises(kind, match=message) as caught:
        gp.rms_norm(**{"x": x, "weight": None, "out": x} | arguments(x))
    assert isinstance(caught.value, gp.Error)
    assert (x == 5).all()


@pytest.mark.parametrize("length", [4096, 3200])
def test_the_example_in_ir(run_on, length):
    x, weight = of_every_size(length, BFLOAT16)[3::4], random((length,), BFLOAT16, 1)
    (out,) = run_on(ROOT / "examples" / "rms_norm.mlir", x, weight, options=["--block", "128,2"])
    assert_normalized(out.view(BFLOAT16), x, weight)


@pytest.mark.hopper
def test_the_example_checks_its_replaced_extent(run_on):
    x = random((2, 2048), BFLOAT16)
    with pytest.raises(SystemExit, match=r"thread_idx.x expect .*\*32 = 64; found 128"):
        run_on(ROOT / "examples" / "rms_norm.mlir", x, x[0], options=["--block", "128,2"])


def test_the_op_in_ir_checks_its_promises(run_on):
    program = """func.func @main(%x: memref<?x?xf32>, %w: memref<?xf32>) -> memref<?x?xf32> {
      %eps = arith.constant 1.0e-6 : f32
      norm.rms %x, %eps weight(%w : memref<?xf32>) to %x {longest = 64, whole_vectors}
        : memref<?x?xf32> to memref<?x?xf32>
      func.return %x : memref<?x?xf32>
    }"""
    x = random((7, 68))
    assert_normalized(run_on(program, x[:, :60], x[0, :60])[0], x[:, :60], x[0, :60])
    for length, weights, message in [
        (68, 68, "longest is 64; got rows of 68"),
        (61, 61, "rows of 61 are no whole vectors"),
        (60, 8, "the weight has a row's length, 60; got 8"),
    ]:
        with pytest.raises(SystemExit, match=message):
            run_on(program, x[:, :length], x[0, :weights])
