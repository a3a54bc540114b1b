"""What the front end refuses. Each error must point at the line marked `# here`."""

import linecache
import math
import pickle
import random
import time
from datetime import datetime

import numpy as np
import pytest

import gpucoop as gp
from gpucoop import coop

CASES = []
LOG = []
SEEDS = []
TABLE = np.zeros(3)
ROWS = np.zeros((32, 2))


def refused(message):
    def register(function):
        CASES.append(pytest.param(function, message, id=function.__name__))

    return register


@refused("`try` is not supported")
def try_statement(x):
    try:  # here
        x[0] = 1
    finally:
        pass


@refused("`else` on a loop is not supported")
def loop_else(x):
    for _ in range(3):  # here
        pass
    else:
        x[0] = 1


@refused("`:=` is not supported")
def walrus(x):
    x[0] = (y := 1) + y  # here


@refused("'missing' is not defined")
def undefined_name(x):
    x[0] = missing  # here  # noqa: F821


@refused("'y' is assigned on only some of the paths")
def assigned_in_one_branch(x):
    if x[0] > 0:
        y = 1
    x[0] = y  # here


@refused("'y' is assigned only inside a loop")
def assigned_in_a_loop(x):
    for i in range(len(x)):
        y = i
    x[0] = y  # here


@refused("'y' is 1 on one path and None on another")
def branches_disagree(x):
    y = None
    if x[0] > 0:
        y = 1
    x[0] = y  # here


@refused("list was made outside")
def list_changed_in_a_loop(x):
    totals = [0, 0]
    for i in range(len(x)):
        totals[0] += x[i]  # here


@refused("list was made outside")
def global_list_changed(x):
    LOG.append(x[0])  # here


@refused("write only to arrays that are passed")
def captured_array_written(x):
    TABLE[0] = 1  # here


@refused("gp.unroll")
def tuple_with_a_run_time_index(x):
    for i in range(2):
        x[i] = (1, 2)[i]  # here


@refused("negative index is out of bounds; got -1")
def negative_index(x):
    x[0] = x[-1]  # here


@refused("index 4 is out of bounds for axis 0 with size 4")
def constant_index_too_large(x):
    gp.shared_array(4, gp.float32)[4] = 1  # here


@refused("an index must be an integer; got <run-time float32>")
def float_index(x):
    x[x[0]] = 1  # here


@refused("2 indices for an array of rank 1")
def too_many_indices(x):
    x[0, 0] = 1  # here


@refused("must be known when compiling")
def run_time_shared_size(x):
    gp.shared_array(len(x), gp.float32)  # here


@refused("at most 232448 bytes of shared memory; this brings the kernel to 240000")
def too_much_shared_memory(x):
    tile = gp.shared_array(60000, gp.float32)  # here
    x[0] = tile[0]


@refused("& needs integers; got float32")
def bitwise_on_floats(x):
    x[0] = x[1] & 1  # here


@refused("has been sliced, and cannot widen")
def thread_data_would_truncate(x):
    items = coop.ThreadData(2)
    items[0] = gp.int32(0)
    first = items[:1]
    items[1] = x[0]  # here
    x[1] = first[0]


@refused("atan does not work on run-time values")
def missing_math(x):
    x[0] = math.atan(x[0])  # here


def plain(value):
    return 1 if value > 0 else 2


@refused("decorate this function with @gp.func")
def branch_in_a_plain_helper(x):
    x[0] = plain(x[0])  # here


@gp.func
def countdown(n):
    return 0 if n == 0 else countdown(n - 1)  # here


@refused("recursion must end on a condition known when compiling")
def run_time_recursion(x):
    x[0] = countdown(x[0])


@gp.func
def sometimes(value):  # here
    if value > 0:
        return value


@refused("what sometimes returns is <run-time float32> on one path and None on another")
def missing_return(x):
    x[0] = sometimes(x[0])


@refused("a kernel returns nothing")
def returns_a_value(x):  # here
    return x[0]


@refused("assertion failed: x.ndim == 2")
def constant_assertion(x):
    assert x.ndim == 2  # here


@refused("AttributeError: .*'shap'")
def misspelled_attribute(x):
    x[0] = x.shap[0]  # here


@refused("ThreadData is read-only once")
def merged_thread_data_changed(x):
    first, second = x.load(0, 2), x.load(2, 2)
    chosen = first if x[0] > 0 else second
    first[0] = 5  # here
    x[0] = chosen[0]


@refused("no elementwise operators; index it")
def a_number_times_an_array(x):
    x[0] = x[1] * x  # here


@refused("no elementwise operators")
def arrays_compared(x):
    x[0] = x == x  # here


@refused("only a `for` statement can go through an array")
def run_time_array_summed(x):
    x[0] = sum(x)  # here


@refused("only a `for` statement can go through a range")
def run_time_range_in_a_comprehension(x):
    x[0] = sum([x[i] for i in range(len(x))])  # here


@refused("'y' is assigned")
def assigned_after_a_break(x):
    for i in gp.unroll(2):
        if x[i] > 0:
            break
        y = x[i]
    x[0] = y  # here


@refused("'y' is assigned only inside a loop")
def read_in_the_first_round(x):
    while True:
        x[0] = y  # here  # noqa: F821
        y = x[1]  # noqa: F841
        if x[2] > 0:
            break


@refused("negative on one path and a uint64 on another")
def sentinel_beside_uint64(x):
    y = -1
    if x[0] > 0:
        y = gp.uint64(x[1])
    x[0] = y  # here


@refused("never `True`, `False` or any number itself")
def identity_of_a_run_time_bool(x):
    x[0] = (x[0] > 0) is True  # here


@refused("to show a run-time value")
def run_time_value_as_a_string(x):
    print(str(x[0]))  # here


@refused("a table is read-only")
def table_written_through_a_view(x):
    ROWS[gp.thread_idx.x][0] = 1  # here


def push(items, item):
    items.append(item)


@refused("list was made outside")
def list_changed_by_a_helper(x):
    items = []
    for i in range(len(x)):
        push(items, x[i])  # here


@refused("iterator was made outside")
def iterator_advanced_in_a_loop(x):
    numbers = iter([1, 2, 3, 4])
    for i in range(len(x)):
        x[i] = next(numbers)  # here


@refused("list was made outside")
def list_changed_after_a_branch_has_copied_it(x):
    first = [1]
    chosen = first if x[0] > 0 else [2]
    first[0] = 5  # here
    x[0] = chosen[0]


class Counter:
    def __init__(self):
        self.i = 0

    def step(self):
        self.i += 1
        return self.i

    @property
    def next(self):
        return self.step()


COUNTER, GENERATOR, CALLS, LARGE = Counter(), np.random.default_rng(0), 0, np.zeros(10**6)


@refused("Counter was made outside")
def object_changed_in_a_loop(x):
    counter = Counter()
    for i in range(len(x)):
        x[i] = counter.step()  # here


@refused("Counter was made outside")
def object_changed_by_a_property_in_a_branch(x):
    counter = Counter()
    if x[0] > 0:
        x[0] = counter.next  # here


@refused("Counter was made outside")
def captured_object_changed(x):
    x[0] = COUNTER.step()  # here


def count_calls(*_):
    global CALLS
    CALLS += 1
    return CALLS


@refused("'CALLS' was made outside")
def global_changed_in_a_loop(x):
    for i in range(len(x)):
        x[i] = count_calls()  # here


@refused("'CALLS' was made outside")
def global_changed_in_a_builders_loop(x):
    x[0] = gp.for_loop(0, len(x), 1, count_calls, 0)  # here


@refused("ndarray was made outside")
def captured_array_changed_by_a_method(x):
    ROWS.fill(CALLS + 1)  # here


@refused("would draw a random number")
def random_in_a_loop(x):
    for i in range(len(x)):
        x[i] = np.random.rand()  # here


@refused("would draw a random number")
def random_for_each_thread(x):
    x[0] = GENERATOR.normal()  # here


@refused("would draw a random number")
def random_without_a_seed(x):
    x[0] = np.random.default_rng(None).random()  # here


@refused("read a clock")
def the_time(x):
    x[0] = time.time()  # here


@refused("index a NumPy array")
def a_list_at_a_run_time_index(x):
    x[0] = [1, 2][len(x)]  # here


def noise():
    return random.random()


@refused("would draw a random number")
def random_in_a_plain_helper(x):
    x[0] = noise()  # here


def next_seed():
    SEEDS.append(None)
    return len(SEEDS)


def new_seed():
    return np.random.default_rng().integers(2**62)


def second():
    return int(time.time()) % 1000


@refused("gives something else each time")
def counter_in_a_plain_helper(x):
    x[0] = next_seed()  # here


@refused("gives something else each time")
def new_seed_from_a_plain_helper(x):
    x[0] = new_seed()  # here


@refused("gives something else each time")
def time_from_a_plain_helper(x):
    x[0] = second()  # here


@refused("read a clock")
def the_date(x):
    x[0] = datetime.now().hour  # here


@refused("read a clock")
def clock_in_a_loop(x):
    for i in range(len(x)):
        x[i] = time.time()  # here


@refused(r"gp.thread_idx \(without .x")
def coordinate_without_an_axis(x):
    if gp.thread_idx == 0:  # here
        x[0] = 1


@refused(r"rank is a method; call it, as in rank\(\)")
def method_compared(x):
    if coop.this_block().rank == 0:  # here
        x[0] = 1


@refused("is_member is a method")
def method_as_a_condition(x):
    x[0] = coop.this_block().is_member and x[1] > 0  # here


@refused(r"a number never equals this_warp\(\)")
def group_compared(x):
    x[0] = coop.this_warp() != 0  # here


@refused("every array is a gp.Array")
def library_of_an_array(x):
    x[0] = isinstance(x, np.ndarray)  # here


@refused("'total' is declared int32; got <run-time float32>")
def float_for_a_declared_integer(x):
    total: gp.int32 = 0
    total += x[0]  # here


@refused("a Python integer has no width")
def leading_zeros_of_an_index(x):
    x[0] = gp.math.clz(len(x))  # here


@refused("read with gp.atomic.load")
def waiting_with_a_plain_load(x):
    rounds = 0
    while x[0] == 0:  # here
        rounds += 1
    x[1] = rounds


@refused("read with gp.atomic.load")
def waiting_until_a_break(x):
    while True:  # here
        seen = x[0]
        if seen > 0:
            break
    x[1] = seen


@refused("the limit is 16384 rounds .* got 1000000")
def long_unrolled_loop(x):
    for i in gp.unroll(10**6):  # here
        x[i] = 0


@refused("the limit is 16384 rounds .* got 40000")
def nested_unrolled_loops(x):
    for i in gp.unroll(200):
        for j in gp.unroll(200):  # here
            x[i] = j


@refused("the limit is 16384 rounds .* got 1000000")
def loop_over_a_large_captured_array(x):
    for item in LARGE:  # here
        x[0] += item


@refused("the limit is 16384 rounds .* got 1000000")
def long_comprehension(x):
    x[0] = sum(x[i] for i in range(10**6))  # here


@refused("the limit is 1048576 bytes for a captured array")
def large_table(x):
    x[0] = LARGE[len(x)]  # here


@refused("the limit is 1024 items for each thread at a time; got 1000000")
def long_collective_load(x):
    coop.load(coop.this_block(), x, 10**6)  # here


@refused("the limit is 1024 items for each thread at a time; got 20000")
def long_payload(x):
    coop.sum(coop.this_block(), coop.ThreadData(20000, gp.float32))  # here


@pytest.mark.parametrize(("function", "message"), CASES)
def test_the_error_points_at_the_line(function, message):
    with pytest.raises(gp.Error, match=message) as caught:
        gp.kernel(function).compile(np.zeros(4, np.float32), block=32)
    file, line, _ = caught.value.location
    assert "# here" in linecache.getline(file, line)


def test_the_caret_is_under_the_culprit_and_survives_pickling():
    @gp.kernel
    def accented(x):
        x[0] = len("é") + x[-2]

    with pytest.raises(ValueError, match="negative") as caught:
        accented.compile(np.zeros(4), block=1)
    _, source, caret = str(pickle.loads(pickle.dumps(caught.value))).splitlines()
    assert source[caret.index("^") :] == "x[-2]"
