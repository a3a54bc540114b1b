"""Captured objects are watched, and records and tables work at run time."""

import contextvars
import dataclasses
import functools
import logging
import os
import sys
import tempfile
import threading
import time
import types
import weakref
from collections import deque
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
from support import on_device

import gpucoop as gp
from gpucoop import coop

pytestmark = pytest.mark.usefixtures("device")


class Settings:
    shared = 1

    def __init__(self):
        self.scale, self.inner, self.launches = 1, types.SimpleNamespace(sizes=[[1]]), 0

    @property
    def doubled(self):
        return 2 * self.scale - 1

    def plain(self, x):
        return x * self.inner.sizes[0][0]

    @gp.func
    def walked(self, x):
        return x * self.scale if x > 0 else 0

    def __getitem__(self, key):
        return self.scale


@dataclasses.dataclass(slots=True)
class Slotted:
    scale: int = 1

    def get(self):
        return self.scale


def _of_a_list():
    held = [1, 0]
    return lambda x: x * held[0], lambda n: held.__setitem__(0, n)


def _of_a_whole_list():
    held = [1]
    return lambda x: sum(x * each for each in held), lambda n: held.append(n - sum(held))


def _of_a_dict():
    table = {"a": 1}
    return lambda x: x * table["a"], lambda n: table.update(a=n)


def _of_a_missing_key():
    table = {}
    return lambda x: x * table.get("a", 1), lambda n: table.update(a=n)


def _of_a_deque_in_a_tuple():
    pair = (deque([1]), None)
    return lambda x: x * max(pair[0]), pair[0].append


def _of_an_array():
    array = np.ones((2, 2), int)
    return lambda x: x * array[1][0], array.fill


def _of_a_table():
    array = np.ones(3, int)
    return lambda x: array[x], array.fill


def _of_a_default():
    held = [1]
    helper = gp.func(lambda x, factors=held: x * factors[0])
    return lambda x: helper(x), lambda n: held.__setitem__(0, n)


def _of_a_plain_helper():
    held = {"a": [1]}
    helper = lambda x: x * held["a"][0]  # noqa: E731
    return lambda x: helper(x), lambda n: held["a"].__setitem__(0, n)


def _of_a_module():
    module = types.ModuleType("settings")
    module.SCALE = 1
    return lambda x: x * module.SCALE, lambda n: setattr(module, "SCALE", n)


def _of_a_cached_object():
    settings = functools.cache(lambda: Settings())
    return lambda x: x * settings().scale, lambda n: setattr(settings(), "scale", n)


def _of_a_cached_object_through_a_helper(most=None):
    def scale():
        return settings("any")["scale"]

    settings = functools.lru_cache(most)(lambda name: {"scale": 1})
    return lambda x: x * scale(), lambda n: settings("any").update(scale=n)


def _of_a_bounded_cache():
    return _of_a_cached_object_through_a_helper(8)


def _of_a_cache_that_is_cleared():
    def change(n):
        path.write_text(str(n))
        load.cache_clear()

    folder = tempfile.TemporaryDirectory()
    (path := Path(folder.name, "scale")).write_text("1")
    load = functools.cache(lambda: folder and int(path.read_text()))
    return lambda x: x * load(), change


def _of_a_librarys_method():
    logger = logging.Logger("own", 1)
    return lambda x: x * logger.getEffectiveLevel(), logger.setLevel


def _of_a_librarys_function_object():
    line = np.poly1d([1])
    return lambda x: x * int(line(0)), lambda n: line.__setitem__(0, n)


def _of_a_context_variable():
    scale = contextvars.ContextVar("scale", default=1)
    return lambda x: x * scale.get(), scale.set


def _of_a_weak_reference():
    link = weakref.ref(settings := Settings())
    return lambda x: x * link().scale, lambda n: setattr(settings, "scale", n)


def _of_a_threads_own():
    def scale():
        return own.scale

    own = threading.local()
    own.scale = 1
    return lambda x: x * scale(), lambda n: setattr(own, "scale", n)


def _of_a_row_of_a_structured_array():
    rows = np.ones(1, [("scale", int)])
    row = rows[0]
    return lambda x: x * row["scale"], rows["scale"].fill


def _of_slots():
    slotted = Slotted()
    return lambda x: x * slotted.get(), lambda n: setattr(slotted, "scale", n)


def _of_a_class():
    class Own(Settings):
        pass

    own = Own()
    return lambda x: x * own.shared, lambda n: setattr(Own, "shared", n)


def _of_rows_that_are_unpacked():
    rows = [[0, 1], np.zeros(2, int)]
    return lambda x: sum([x * (a + b) for a, b in rows]), lambda n: rows[0].__setitem__(1, n)


def _of_a_dataclass_that_a_branch_picks():
    first, second = Slotted(), Slotted(0)
    return lambda x: (first if x > 0 else second).scale, lambda n: setattr(first, "scale", n)


def _of_a_dataclass_that_a_loop_starts_from():
    def repeated(x):
        state = first
        for _ in range(x):
            state = Slotted(state.scale * x)
        return state.scale

    first = Slotted()
    return repeated, lambda n: setattr(first, "scale", n)


def _of_dataclasses_that_are_compared():
    first, second = Slotted(), Slotted()
    return lambda x: 1 if first == second else 5, lambda n: setattr(first, "scale", n)


def _of_a_module_that_a_helper_imports():
    def scale():
        from some_settings import SCALE

        return SCALE

    module = sys.modules["some_settings"] = types.ModuleType("some_settings")
    module.SCALE = 1
    return lambda x: x * scale(), lambda n: setattr(module, "SCALE", n)


def _of_the_environment():
    os.environ.pop("SOME_SCALE", None)
    return lambda x: int(os.getenv("SOME_SCALE", "1")), lambda n: os.environ.update(
        SOME_SCALE=str(n)
    )


def _of_a_librarys_object():
    def constant():
        return int(polynomial.coef[0])

    polynomial = np.polynomial.Polynomial([1, 2])
    return lambda x: x * constant(), lambda n: polynomial.coef.fill(n)


def _of_a_dict_behind_attributes():
    class View:
        def __init__(self, entries):
            self.entries = entries

        def __getattr__(self, name):
            found = self.entries[name]
            return View(found) if isinstance(found, dict) else found

    view = View({"model": {"scale": 1}})
    return lambda x: x * view.model.scale, lambda n: view.entries.update(model={"scale": n})


def _of_settings(read):
    def change(n):
        settings.scale = settings.inner.sizes[0][0] = n

    settings, read = Settings(), gp.func(read)
    return lambda x: read(settings, x), change


READERS = [
    lambda settings, x: x * settings.scale,
    lambda settings, x: x * (settings.doubled + 1) // 2,
    lambda settings, x: x * settings.inner.sizes[0][0],
    lambda settings, x: settings.plain(x),
    lambda settings, x: settings.walked(x),
    lambda settings, x: x * settings["any"],
    lambda settings, x: x * getattr(settings, "scale"),  # noqa: B009
    lambda settings, x: x * vars(settings)["scale"],
]
CAPTURES = [
    *(
        each
        for name, each in list(globals().items())
        if name.startswith("_of_") and each is not _of_settings
    ),
    *(functools.partial(_of_settings, each) for each in READERS),
]


@pytest.mark.parametrize("capture", CAPTURES)
def test_a_change_in_place_is_seen(capture):
    function, change = capture()
    function, x = gp.func(function), np.ones(1, int)
    found = []
    for factor in (1, 5):
        found += on_device(function, int, x).tolist()
        change(factor + 4)
    assert found == [1, 5]


@pytest.mark.parametrize("changed", ["code", "default", "keyword", "partial", "walked partial"])
def test_a_change_to_a_function_itself_is_seen(changed):
    def joined(a, b, by=1, *, times=1):
        return a + b + by * times

    given = functools.partial(gp.func(joined) if "walked" in changed else joined)
    function = given if "partial" in changed else joined

    @gp.kernel
    def calls(x):
        x[0] = function(x[0], x[0])

    @gp.kernel
    def folds(x):
        total = coop.reduce(coop.this_block(), x[0], binary_op=function)
        if gp.thread_idx.x == 0:
            x[1] = total

    def check():
        calls[1, 1](x := np.int32([5])), folds[1, 2](y := np.int32([5, 0]))
        assert x[0] == y[1] == function(5, 5)

    check()
    if changed == "code":
        joined.__code__ = (lambda a, b, by, *, times: a * b).__code__
    elif changed == "default":
        joined.__defaults__ = (3,)
    else:
        (joined.__kwdefaults__ if changed == "keyword" else given.keywords)["times"] = 3
    assert function(5, 5) != 11
    check()


def test_only_what_was_read_of_a_constant_is_watched(traces):
    @gp.kernel
    def scale(x, settings: gp.Const):
        x[0] = settings.plain(x[0]) * settings.scale

    settings, x = Settings(), np.ones(1)
    for settings.launches, settings.scale in enumerate((2, 2, 3, 3.0, 3.0)):
        scale[1, 1](x, settings)
    assert (x[0], len(traces)) == (108, 3)


def test_the_rest_of_a_dict_may_hold_anything_and_change(traces):
    @gp.func
    def bias(settings):
        return settings["bias"] + len(settings)

    def plain_one(settings):
        return settings["one"]

    @gp.kernel
    def scale(x):
        if x[0] > 0:
            x[0] = x[0] * settings.get("scale", 1) + bias(settings) + plain_one(fixed)

    fixed = {"one": 1, "generator": np.random.default_rng(0), "batches": iter([1])}
    settings, x = {"scale": 2, "bias": -4, "step": 0}, np.ones(1)
    for settings["step"] in range(3):
        scale[1, 1](x)
    assert (x[0], len(traces)) == (8, 1)


def test_settings_are_watched_though_a_helper_fills_in_defaults():
    def option(name, default):
        return table.setdefault(name, default)

    @gp.kernel
    def scale(x):
        x[0] = x[0] * option("scale", 1) + option("bias", 0)

    table, x = {}, np.ones(1)
    for table["scale"] in (2, 5):
        scale[1, 1](x)
    assert x[0] == 10


def test_a_setting_that_goes_back_and_forth_compiles_once_for_each_value(traces):
    @gp.kernel
    def add(x):
        x[0] += 10 if mode.is_training else 1

    mode, x = types.SimpleNamespace(), np.zeros(1)
    for mode.is_training in (True, False) * 3:
        add[1, 1](x)
    assert (x[0], len(traces)) == (33, 2)


def test_an_object_may_fill_a_cached_property_in_a_branch():
    class Filter:
        @functools.cached_property
        def gain(self):
            return 3

        def apply(self, x):
            return x * self.gain

    held = Filter()
    assert on_device(
        gp.func(lambda x: held.apply(x) if x > 0 else 0), int, np.arange(2)
    ).tolist() == [0, 3]


def test_shapes_can_be_compared():
    @gp.kernel
    def compare(x, y):
        x[0, 0], x[0, 1] = x.shape == y.shape, x.shape != (2, 3)

    compare[1, 1](x := np.ones((2, 3)), np.ones((2, 4)))
    compare[1, 1](y := np.zeros((2, 4)), np.ones((2, 4)))
    assert (x[0, :2].tolist(), y[0, :2].tolist()) == ([0, 0], [1, 1])


def test_a_field_that_equality_leaves_out_is_seen():
    @dataclasses.dataclass(frozen=True)
    class Step:
        size: int = dataclasses.field(compare=False)

    @gp.kernel
    def add(x, step: gp.Const):
        x[0] += step.size

    x = np.zeros(1)
    add[1, 1](x, Step(1))
    add[1, 1](x, Step(10))
    assert x[0] == 11


def test_a_kernel_that_captures_nothing_has_nothing_to_check(traces):
    @gp.kernel
    def total(x, sizes: gp.Const):
        parts = [x[i] * sizes[i] for i in (0, 1)]
        x[0] = coop.sum(coop.this_block(), parts[0] + parts[1])

    total[1, 1](np.ones(2), (1, 2))
    assert not traces[0].captures


def test_settings_that_are_made_at_first_use_are_watched():
    def factor():
        nonlocal settings
        settings = settings or Settings()
        return settings.scale

    @gp.kernel
    def scale(x):
        x[0] *= factor()

    settings, x = None, np.ones(1)
    scale[1, 1](x)
    settings.scale = 3
    scale[1, 1](x)
    assert x[0] == 3


def test_a_helper_may_count_time_and_log_its_calls(traces):
    seconds = []

    def factor():
        start = time.time()
        logging.getLogger(__name__).debug("working out the factor")
        seconds.append(time.time() - start)
        return np.random.default_rng(0).integers(3, 4)

    @gp.kernel
    def scale(x):
        x[0] *= factor()

    for _ in range(3):
        scale[1, 1](x := np.ones(1))
    assert (x[0], len(traces)) == (3, 1)


def test_a_helper_may_keep_a_cache_where_it_runs_once(traces):
    known = {}

    def factor(n):
        return known.setdefault(n, n * n)

    @gp.kernel
    def scale(x, n: gp.Const):
        x[0] *= factor(n)

    x = np.ones(1)
    for n in (2, 3, 2, 3):
        scale[1, 1](x, n)
    assert (x[0], len(traces)) == (36**2, 2)


@pytest.mark.parametrize("dtype", [bool, np.uint8, ">i4", ml_dtypes.bfloat16, np.float64], ids=str)
def test_a_captured_array_is_a_table(dtype):
    table = np.random.default_rng(0).integers(0, 3, (7, 5)).astype(dtype).T

    @gp.func
    def look_up(i):
        return table[i % 5, i // 5] + 10 * table[i % 5][2] + 100 * table[1][i // 5]

    i, whole = np.arange(35), table.astype(int)
    wanted = whole[i % 5, i // 5] + 10 * whole[i % 5, 2] + 100 * whole[1, i // 5]
    assert (on_device(look_up, int, i) == wanted).all()


def test_an_index_beyond_a_table_is_found(simulator):
    table = np.arange(3)
    with pytest.raises(gp.DeviceError, match="index 3 is out of bounds"):
        on_device(gp.func(lambda i: table[i]), int, np.array([3]))


@dataclasses.dataclass(frozen=True)
class Moments:
    count: int
    total: float

    def add(self, item):
        return dataclasses.replace(self, count=self.count + 1, total=self.total + item)


class Extremes(NamedTuple):
    least: float
    moments: Moments


def test_records_are_carried_round_loops():
    def statistics(n):
        state, named = Extremes(sys.maxsize, Moments(0, 0.0)), {"odd": 0, "slots": Slotted(1)}
        for i in range(n):
            if i % 3:
                state = Extremes(min(state.least, 7 - i), state.moments.add(i / 4))
            named = {"odd": named["odd"] + i % 2, "slots": Slotted(named["slots"].scale * 2)}
        return (
            state.least % 99,
            state.moments.count,
            state.moments.total,
            named["odd"],
            named["slots"].get(),
        )

    found = on_device(gp.func(statistics), float, np.arange(9), results=5)
    assert found.T.tolist() == [list(statistics(n)) for n in range(9)]


def test_questions_about_a_value_get_pythons_answers():
    def questions(x):
        n = int(x)
        kinds = isinstance(n, int), isinstance(n / 2, float), isinstance(n, float), type(n) is int
        return *kinds, isinstance(x, np.integer), 1 if range(n) else 0, not range(3, n, -1)

    x = np.array([0, 2, 5])
    assert on_device(gp.func(questions), int, x, results=7).T.tolist() == [
        list(questions(n)) for n in x
    ]


def test_an_object_can_change_where_it_was_made():
    class Counter:
        def __init__(self):
            self.seen = []

        def step(self):
            self.seen = [*self.seen, 1]
            self.seen.append(1)
            return len(self.seen)

    def counted(n):
        total, draws = 0, np.random.default_rng(0).integers(0, 9, 2)
        for _ in range(n):
            counter = Counter()
            for draw in draws:
                total += counter.step() * int(draw)
        return total

    assert on_device(gp.func(counted), int, np.arange(3)).tolist() == list(map(counted, range(3)))
