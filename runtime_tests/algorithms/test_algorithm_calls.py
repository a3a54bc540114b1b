"""What all algorithms share: programs, `out`, users' functions, and refusals."""

from functools import partial

import numpy as np
import pytest
from samples import integers, nullable_column

import gpucoop as gp
from gpucoop import algorithms
from gpucoop.backend.simulator.machine import Machine

pytestmark = pytest.mark.usefixtures("device")


def test_in_a_program_a_count_stays_on_the_device():
    @gp.program
    def positive(x):
        kept, count = algorithms.select(x, lambda v: v > 0)
        return kept, count, algorithms.reduce(x, "max")

    x = integers(12)
    assert gp.explain(positive, x).is_complete
    assert not gp.explain(algorithms.select, x, x > 0).is_complete
    kept, count, most = positive(x)
    assert kept[:count].tolist() == x[x > 0].tolist() and most == x.max()


@pytest.mark.exhaustive
def test_a_length_that_only_the_device_knows():
    @gp.program
    def best_of_the_positive(x):
        kept, count = algorithms.select(x, lambda v: v > 0)
        kept = kept[: count[()]]
        return algorithms.topk(kept, 2)[0], algorithms.reduce(kept), algorithms.sort(kept)

    x = integers(50)
    assert "a general and slower kernel" in str(gp.explain(best_of_the_positive, x))
    best, total, ordered = best_of_the_positive(x)
    assert ordered.tolist() == sorted(x[x > 0]) and total == x[x > 0].sum()
    assert best.tolist() == sorted(x)[:-3:-1]


def test_a_lambda_compiles_once_for_what_it_captures(traces):
    def count_above(bound):
        return algorithms.reduce(np.arange(5), map=lambda v: v > bound)

    assert [count_above(bound) for bound in (1, 2, 1, 2, 1)] == [3, 2, 3, 2, 3]
    assert [count_above(np.int64(3)) for _ in range(2)] == [1, 1]
    assert len(traces) == 3
    bounds = [0]
    for bounds[0] in 0, 3:
        assert algorithms.reduce(np.arange(5), map=lambda v: v > bounds[0]) == 4 - bounds[0]


def test_a_partial_compiles_once_for_what_it_holds(traces):
    def count_above(bound):
        return algorithms.reduce(np.arange(5), map=partial(lambda v, bound: v > bound, bound=bound))

    assert [count_above(bound) for bound in (1, 2, 1, 2, 1, 1, 1, 2)] == [3, 2, 3, 2, 3, 3, 3, 2]
    assert len(traces) == 2


def test_out_may_overlap_or_have_gaps():
    x = np.arange(12).reshape(2, 6)
    expected = x[:, :5].cumsum(-1)
    out = x[:, 1:]
    assert algorithms.scan(x[:, :5], out=out) is out
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("offsets", [[1, 4], [0, 3], [0, 9, 4], [0, -1, 4]])
def test_bad_offsets_leave_out_as_it_was(offsets, device, monkeypatch):
    scan = partial(
        algorithms.scan, np.arange(4), offsets=np.array(offsets), out=(out := np.full(4, 7))
    )
    with pytest.raises(gp.DeviceError, match="offsets ascend from 0 to the length, 4; got"):
        scan()
    if device == "sim":  # Go on past the failed assertion, as a GPU does.
        monkeypatch.setattr(Machine, "_show", lambda *_: None)
        scan()
    assert (out == 7).all()


@gp.program
def above(x, least):
    return algorithms.select(x, lambda v: v > least)


X, INTEGERS = np.ones(4, np.float32), np.ones(4, np.int32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: algorithms.reduce([1, 2]), "x is an array or a tuple of them"),
        (lambda: algorithms.reduce(np.ones(())), "needs a last axis"),
        (lambda: algorithms.reduce((X, X[:3])), r"have one shape; got \(4,\) and \(3,\)"),
        (lambda: algorithms.reduce(X, "mean"), "the operator is one of"),
        (lambda: algorithms.reduce(X, "|"), "needs integers"),
        (lambda: algorithms.reduce((X, X), max), "the max of tuples could be one of them"),
        (lambda: algorithms.reduce(X, offsets=[0, 4]), "array of integers; got a list of 2"),
        (lambda: algorithms.histogram(X, 4, (-1e39, 1e39)), "finite and ascends, as float32"),
        (lambda: above(X, 1.0), "cannot capture a run-time value of a program"),
        (lambda: algorithms.reduce(X, identity=1), "identity= is for a function"),
        (lambda: algorithms.reduce(X[:0], lambda a, b: a), "for empty rows, give identity="),
        (lambda: algorithms.reduce(INTEGERS, lambda a, b: a, identity=0.5), "identity is a int32"),
        (lambda: algorithms.reduce(INTEGERS, lambda a, b: a / b), "returns the type that it takes"),
        (lambda: algorithms.reduce(X, map=lambda v: None), "map gives a number"),
        (lambda: algorithms.reduce(X, map=3), "map is a function"),
        (lambda: algorithms.reduce(X, offsets=X), "offsets is a 1-d array of integers"),
        (lambda: algorithms.scan(X, lambda a, b: a, True), "for an exclusive scan, give identity="),
        (lambda: algorithms.scan(INTEGERS, out=INTEGERS), "result's type, int64; got int32"),
        (lambda: algorithms.scan(X, out=X[:3]), r"out has the shape \(4,\); got \(3,\)"),
        (lambda: algorithms.select(X, X), "a mask is of bools"),
        (lambda: algorithms.select(X, X[:3] > 0), "the mask must have the shape"),
        (lambda: algorithms.sort(X, X[:3]), "values must have the shape"),
        (lambda: algorithms.sort(X, X, out=(X, X)), "must not overlap"),
        (lambda: algorithms.sort(nullable_column(X)[0]), "cannot be a compressed column"),
        (lambda: algorithms.reduce(nullable_column(X)[0].decode()), "Pass a column as it is"),
        (lambda: algorithms.topk(X, 5), "k is at most the length of a row, 4; got 5"),
        (lambda: algorithms.topk(X, 1, out=X), "out is a pair"),
        (lambda: algorithms.histogram(X, 3), "without range="),
        (lambda: algorithms.histogram(X, 0, (0, 1)), "bins is from 1"),
        (lambda: algorithms.histogram(X, 3, (1, 1)), "range is finite and ascends"),
        (lambda: algorithms.searchsorted(X, X, "middle"), "the side is one of left, right"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(gp.Error, match=message):
        call()
    assert (X == 1).all() and (INTEGERS == 1).all()


@pytest.mark.parametrize(
    ("call", "arguments", "providers"),
    [
        (algorithms.reduce, (), ["one_tile", "pieces"]),
        (algorithms.histogram, (5,), ["global", "shared"]),
        (algorithms.scan, (), ["one_tile", "look_back"]),
        (algorithms.unique, (), ["one_tile", "look_back"]),
        (algorithms.argsort, (), ["one_tile", "onesweep"]),
        (algorithms.topk, (0,), ["sort", "tournament", "radix_select"]),
        (algorithms.topk, (7,), ["sort", "tournament", "radix_select"]),
    ],
)
@pytest.mark.sampled(24)
def test_a_provider_can_be_forced(call, arguments, providers):
    x = integers(40, np.int8, 6)
    assert gp.explain(call, x, *arguments).provider == providers[0]
    for name in providers[1:]:
        assert gp.explain(call, x, *arguments, provider=name).provider == name
        np.testing.assert_array_equal(call(x, *arguments, provider=name), call(x, *arguments))
    with pytest.raises(gp.Error, match="the provider is one of"):
        call(x, *arguments, provider="none")


def test_a_provider_says_why_it_cannot_serve():
    with pytest.raises(gp.Error, match="one_tile cannot serve here: a row may have more than 4096"):
        algorithms.scan(np.ones(5000, np.float32), provider="one_tile")
