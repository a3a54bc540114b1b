"""Calls on JAX arrays, eager and under `jax.jit`: on the simulator with XLA's CPU, and on a GPU."""

import numpy as np
import pytest

import gpucoop as gp
from gpucoop.runtime.calls import Call

jax = pytest.importorskip("jax")
jnp = jax.numpy


@pytest.fixture
def randn(device):
    place, random = jax.devices("gpu" if device == "cuda" else "cpu")[0], np.random.default_rng(0)
    return lambda *shape: jax.device_put(random.standard_normal(shape, np.float32), place)


@pytest.fixture(params=["eager", "jit"])
def maybe_jit(request):
    return jax.jit if request.param == "jit" else lambda function: function


@gp.kernel
def scale(x, factor, out):
    for i in range(gp.thread_idx.x, len(x), gp.block_dim.x):
        out[i] = x[i] * factor


@gp.program
def multiples(x, factor):
    twice, scaled = gp.empty_like(x), gp.empty_like(x)
    scale[1, 32](x, factor, scaled)
    scale[1, 32](x, 2, twice)
    return {"scaled": scaled, "twice": twice, "same": x, "length": len(x)}


def test_results_are_made_in_xlas_buffers(randn, maybe_jit, monkeypatch):
    launched, launch = [], Call.launch
    monkeypatch.setattr(Call, "launch", lambda *given: launched.append(given[-1]) or launch(*given))
    monkeypatch.setattr(Call, "memcpy", None)
    found = maybe_jit(lambda x: multiples(x + 1, 3))(x := randn(50))
    for name, factor in ("scaled", 3), ("twice", 2), ("same", 1):
        assert isinstance(found[name], jax.Array) and found[name].devices() == x.devices()
        np.testing.assert_array_equal(found[name], (np.asarray(x) + 1) * factor)
    assert (found["length"], len(launched)) == (50, 2)


@gp.program
def views(x):
    copy = gp.empty_like(x)
    copy[()] = x
    return copy.T, copy, x[1:], copy.reshape(-1)


def test_views(randn, maybe_jit):
    x = np.asarray(given := randn(4, 4))
    for found, wanted in zip(maybe_jit(views)(given), (x.T, x, x[1:], x.ravel()), strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_the_library_and_a_numpy_argument(randn, maybe_jit):
    x, centroids = randn(30, 3), np.asarray(randn(4, 3))
    labels = maybe_jit(lambda x: gp.nearest(x, centroids).labels)(x)
    np.testing.assert_array_equal(
        labels, ((np.asarray(x)[:, None] - centroids) ** 2).sum(2).argmin(1)
    )


def test_a_tuned_program_under_vmap(randn):
    @gp.autotune(threads=[32, 64])
    @gp.program
    def tripled(x, threads: gp.Const):
        out = gp.empty_like(x)
        scale[1, threads](x, 3, out)
        return out

    np.testing.assert_array_equal(jax.vmap(tripled)(x := randn(3, 70)), np.asarray(x) * 3)


def test_the_gradient_of_rms_norm(randn, maybe_jit):
    def plain(x, weight, eps):
        return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + eps) * weight

    def gradients(norm):
        return maybe_jit(jax.grad(lambda *given: jnp.sin(norm(*given, 0.1)).sum(), (0, 1)))(*given)

    given = randn(6, 40), randn(40)
    for found, wanted in zip(gradients(gp.rms_norm), gradients(plain), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)


def test_what_xla_cannot_hold_works_only_eagerly(randn):
    def positive(x):
        return gp.algorithms.select(x, x > 0)

    def running_counts(x):
        return gp.algorithms.scan((x > 0).astype(jnp.int32))

    x = np.asarray(given := randn(20))
    cases = (positive, x[x > 0], "what an array holds"), (running_counts, np.cumsum(x > 0), "x64")
    for function, wanted, message in cases:
        found = function(given)
        assert isinstance(found, jax.Array)
        np.testing.assert_array_equal(found, wanted, strict=True)
        with pytest.raises(gp.Error, match=message):
            jax.jit(function)(given)


def test_a_write_is_refused(randn, maybe_jit):
    with pytest.raises(gp.Error, match="writes to 'out'"):
        maybe_jit(lambda x: scale[1, 32](x, 2, x))(randn(4))


def test_an_error_at_run_time_keeps_its_message(randn):
    @gp.program
    def picky(x):
        assert x[0] > 9, "the first is too small"
        return gp.zeros(1, x.dtype)

    with pytest.raises(Exception, match="the first is too small"):
        jax.jit(picky)(randn(4)).block_until_ready()


def test_a_captured_value_is_read_when_the_call_is_made(randn):
    settings = {}
    program = gp.program(lambda x: (multiples(x, settings["factor"])["scaled"], settings["factor"]))
    x, traced, found = randn(4), jax.jit(lambda x: program(x)[0]), []
    for settings["factor"] in 1.0, 2.0, 3.0:
        found.append((program(x), traced.lower(x).compile()))
    for factor, ((result, constant), compiled) in enumerate(found, 1):
        assert constant == factor
        np.testing.assert_array_equal([result, compiled(x)], [np.asarray(x) * factor, x])


def test_gradients_go_by_key_and_past_a_returned_argument(randn):
    def loss(given):
        return sum(program(given)).sum()

    program = gp.program(lambda given: (multiples(given["w"], 3)["scaled"], given["w"]))
    given = {"w": randn(2), "b": randn(2)}
    with pytest.raises(gp.Error, match="has no gradient"):
        jax.grad(loss)(given)
    program.backward(
        gp.program(
            lambda gradient: {"given": {"w": multiples(gradient[0], 3)["scaled"], "b": None}}
        )
    )
    assert {name: each.tolist() for name, each in jax.grad(loss)(given).items()} == {
        "w": [4, 4],
        "b": [0, 0],
    }
