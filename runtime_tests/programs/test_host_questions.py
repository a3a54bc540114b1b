"""`gp.host`: what a program asks in order to choose its kernels."""

import importlib
import math
import shutil

import numpy as np
import pytest
from support import ROOT

import gpucoop as gp
from gpucoop import host

pytestmark = pytest.mark.usefixtures("device")


def test_a_size_class_compiles_once(traces):
    classify = gp.program(lambda x: host.size_class(len(x), [8, 2]))
    lengths = 0, 2, 3, 8, 9, 100, 1, 5
    assert [classify(np.ones(n)) for n in lengths] == [2, 2, 8, 8, None, None, 2, 8]
    assert len(traces) == 3


def test_nothing_is_known_of_a_size_that_an_array_holds():
    @gp.program
    def ask(x):
        return host.guard(x[0] < 5), host.size_class(x[0], [5]), host.guard(len(x) < 5)

    assert ask(np.array([1])) == (False, None, True)
    assert ask(np.ones(5, int)) == (False, None, False)


def test_a_condition_may_use_and_or_and_chains():
    @gp.program
    def ask(x):
        n = len(x)
        return host.guard(2 < n < 9 or n == 20), host.size_class(n if n > 3 else 9, [4, 16])

    answers = [ask(np.ones(n)) for n in (4, 1, 9, 20, 4)]
    assert answers == [(True, 4), (False, 16), (False, 16), (True, None), (True, 4)]


def test_ceil_divide_neither_wraps_nor_minds_signs():
    divide = gp.program(lambda a, b: (gp.ceil_divide(a, b), gp.ceil_divide(a, 8)))
    for a, b in (np.uint8(254), np.uint8(8)), (np.int32(2**31 - 1), 8), (4, -3), (7, -2), (-9, 2):
        assert divide(a, b) == (math.ceil(int(a) / int(b)), math.ceil(int(a) / 8))
        assert gp.ceil_divide(a, b) == math.ceil(int(a) / int(b))


def test_printed_ir_refuses_a_size_outside_its_class(run_on):
    text = gp.algorithms.scan.compile(np.ones(9, np.float32)).ir
    assert run_on(text, np.ones(12, np.float32))[0].tolist() == list(range(1, 13))
    with pytest.raises(SystemExit, match="traced for arrays of another layout or size"):
        run_on(text, np.ones(100, np.float32))


def test_rows_are_a_view_where_the_strides_allow_it():
    rows = gp.program(lambda x: (host.as_rows(x), host.as_rows(x, copy=False) is None))
    x = np.arange(48).reshape(2, 4, 6)
    for view, is_copied in (x[..., ::2], False), (x[:, :3], True), (x[0, 0, 5, ...], False):
        found, has_no_view = rows(view)
        assert found.tolist() == view.reshape(-1, (1, *view.shape)[-1]).tolist()
        assert has_no_view == is_copied != np.shares_memory(found, x)


def test_overlap_and_processors():
    ask = gp.program(lambda x, y: (host.overlap(x, y), host.processors()))
    x = np.arange(8)
    assert [ask(x[:5], x[n:])[0] for n in (4, 5)] == [True, False]
    assert 3 <= ask(x, x)[1] <= 256


def test_explain_tells_a_programs_own_choice():
    @gp.program
    def choose(x, provider: gp.Const = None):
        is_short = host.guard(len(x) < 4)
        refusals = {"short": None if is_short else "too long", "long": "too short" * is_short}
        return host.choose_provider("job", provider, refusals)

    plan = gp.explain(choose, np.ones(9))
    assert (plan.provider, plan.refused) == ("long", {"short": "too long"})
    assert choose(np.ones(2)) == "short"
    with pytest.raises(gp.Error, match="short cannot serve here: too long"):
        choose(np.ones(9), "short")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: host.processors(), "only inside a @gp.program"),
        (lambda x: gp.kernel(lambda x: host.guard(len(x) > 1))[1, 1](x), "is for a program"),
        (gp.program(lambda x: host.size_class(0.5, [1])), "integer"),
        (gp.program(lambda x: host.size_class(len(x), 8)), "a list of constant integers"),
        (gp.program(lambda x: host.guard("a")), "takes a condition"),
        (gp.program(lambda x: host.overlap(x, 3)), "takes arrays of the program"),
        (gp.program(lambda x: host.choose_provider("job", None, {"a": "no"})), "not a: no"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(gp.Error, match=message):
        call(np.ones(2))


@pytest.mark.exhaustive
def test_a_users_copy_of_the_algorithms_works_as_programs(tmp_path, monkeypatch):
    """The library's own code is trusted in some ways, and the algorithms must need none of them."""
    shutil.copytree(ROOT / "gpucoop" / "algorithms", folder := tmp_path / "copied")
    for path in folder.glob("*.py"):
        path.write_text(path.read_text().replace("gpucoop.algorithms", "copied"))
    (folder / "calls.py").write_text("Algorithm = CountingAlgorithm = lambda function: function")
    monkeypatch.syspath_prepend(tmp_path)
    copied = importlib.import_module("copied")

    @gp.program
    def each(x):
        return (
            copied.reduce(x),
            copied.scan(x),
            copied.argsort(x),
            copied.topk(x, 3)[0],
            copied.histogram(x, 100),
            copied.select(x, lambda v: v > 50),
            copied.reduce_by_key(x, 1)[2],
        )

    x = np.random.default_rng(0).integers(0, 100, 10_000, np.int16)
    total, sums, order, best, counts, (kept, count), runs = each(x)
    assert total == x.sum() and (sums == x.cumsum()).all() and best.tolist() == [99] * 3
    assert (order == x.argsort(stable=True)).all() and (counts == np.bincount(x)).all()
    assert (kept[:count] == x[x > 50]).all() and runs == 1 + np.count_nonzero(np.diff(x))
