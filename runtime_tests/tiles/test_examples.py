"""The GEMM and the attention of examples/, in every tiling and at awkward sizes."""

import runpy

import ml_dtypes
import numpy as np
import pytest
from support import ROOT, aligned_copy, whole_numbers

GEMM, ATTENTION = (
    runpy.run_path(str(ROOT / "examples" / f"{n}.py")) for n in ("gemm", "attention")
)
pytestmark = pytest.mark.exhaustive


@pytest.mark.parametrize("tiling", GEMM["TILINGS"], ids=str)
def test_gemm_in_every_tiling(device, tiling):
    a, b = (aligned_copy(whole_numbers(each, np.float16, 2)) for each in ((2200, 200), (200, 264)))
    found = GEMM["gemm"](a, b, bias := whole_numbers(264, np.float16), abs, tiling=tiling)
    np.testing.assert_array_equal(found, abs(a.astype(float) @ b + bias))


@pytest.mark.parametrize("dtype", [np.float16, np.int8, ml_dtypes.float8_e4m3fn])
@pytest.mark.parametrize("shape", [(1, 1, 1), (77, 301, 259), (5, 0, 9), (0, 16, 16)])
def test_gemm_of_any_size(device, dtype, shape):
    a, b = whole_numbers(shape[:2], dtype, 2), whole_numbers(shape[:0:-1], dtype, 2).T
    found = GEMM["gemm"](a, b, tiling=GEMM["TILINGS"][4])
    np.testing.assert_array_equal(found, a.astype(float) @ b.astype(float))


def check_attention(rows, length, features, causal, **options):
    random = np.random.default_rng(0)
    q, k, v = (
        random.normal(size=(2, 2, n, features)).astype(np.float16) for n in (rows, length, length)
    )
    weights = np.exp(q.astype(float) @ k.mT / np.sqrt(features))
    weights = np.tril(weights) if causal else weights
    found = ATTENTION["attention"](q, k, v, causal, **options)
    np.testing.assert_allclose(found, weights @ v / weights.sum(-1, keepdims=True), atol=3e-3)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("tiling", ATTENTION["TILINGS"], ids=str)
def test_attention_in_every_tiling(device, tiling, causal):
    check_attention(390, 450, 64, causal, tiling=tiling)


@pytest.mark.parametrize("sizes", [(1, 1, 1), (300, 70, 128), (70, 300, 99), (130, 130, 256)])
def test_attention_of_any_size(simulator, sizes):
    check_attention(*sizes, True)


@pytest.mark.parametrize("arch", ["sm_80", "sm_86"])
def test_both_on_older_gpus(monkeypatch, arch):
    monkeypatch.setenv("GPUCOOP_DEVICE", f"sim:{arch}")
    check_attention(100, 150, 64, True)
    a, b = whole_numbers((70, 96), np.float16, 2), whole_numbers((96, 40), np.float16, 2)
    np.testing.assert_array_equal(GEMM["gemm"](a, b), a.astype(float) @ b)


@pytest.mark.parametrize("name", ["gemm", "attention"])
def test_an_example_is_short(name):
    assert len((ROOT / "examples" / f"{name}.py").read_text().splitlines()) <= 150
