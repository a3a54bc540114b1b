"""Python's control flow on run-time values. The oracle is Python running the same function."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from support import all_pairs, on_device

import gpucoop as gp
from gpucoop import coop

pytestmark = pytest.mark.usefixtures("device")

CASES = []


def case(function):
    CASES.append(pytest.param(gp.func(function), id=function.__name__))
    return gp.func(function)


@case
def branches(a, b):
    if a > b:
        result = a - b
    elif a == b:
        result = 100
    else:
        result = 0
        if a < 0:
            result = -b
    return result


@case
def short_circuits(a, b):
    guarded = b != 0 and a // b > 1
    return guarded + 2 * (b == 0 or a % b == 0) + 4 * (not a) + 8 * (a and b) + 64 * (a or b)


@case
def conditional_expressions(a, b):
    return (
        (a // b if b else -1) + (10 if -2 < a <= b < 5 else 20) + (a in (1, b, 3)) + (a not in [0])
    )


@case
def ranges(a, b):
    total = 0
    for i in range(a):
        total += i
    for i in range(a, b, 3):
        total += i * 7
    for i in range(b, a, -2):
        total = total * 3 + i
    if a != 0:
        for i in range(b, 5, a):
            total = total * 2 - i
    return total


@case
def break_and_continue(a, b):
    total, last = 0, -1
    for last in range(10):
        if last == a:
            continue
        if last > b:
            if a > 2:
                break
            total += 1000
        total += last
    return total * 10 + last


@case
def nested_loops_with_return(a, b):
    count = 0
    for i in range(6):
        for j in range(i):
            if i * j == a * 2:
                return count
            if j == b:
                break
            count += 1
        if i == b + 2:
            continue
        count += 100
    return -count


@case
def collatz(a, b):
    n, steps = abs(a * 7 + b) + 1, 0
    while n != 1:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    return steps


@case
def endless_loop_with_break(a, b):
    while True:
        candidate = a * a + b
        if candidate > 20:
            break
        a += 1
    return candidate


@case
def endless_loop_with_return(a, b):
    while True:
        if a > b:
            return a - b
        a += 3


@case
def early_returns_of_constants(a, b):
    if a > 0:
        if b > 0:
            return 1
        if b < -2:
            return 2
    doubled = a * 2
    for _ in range(b):
        return 3
    return doubled


@case
def unrolled_loop_with_jumps(a, b):
    total = 0
    for weight, shift in ((1, 0), (10, 1), (100, 2), (1000, 3)):
        if shift == a:
            continue
        if shift == b:
            break
        if shift + 4 == a:
            return -total
        total += weight
    return total


@case
def swaps_and_tuples(a, b):
    pair = (0, 1)
    for _ in range(a):
        pair = pair[1], pair[0] + pair[1]
    if b > a:
        a, b = b, a
    first, *rest = a, b, pair[0]
    return first * 1000 + rest[0] * 50 + rest[1]


class Interval(NamedTuple):
    low: int
    high: int


@case
def named_tuples_and_closures(a, b):
    interval = Interval(a, b) if a < b else Interval(b, a)

    def clamp(x, margin=0):
        if x < interval.low - margin:
            return interval.low
        return min(x, interval.high)

    return sum(clamp(x, margin=1) for x in (-4, 0, 4)) + (lambda *xs: max(xs))(a, b)


@case
def lists_made_in_place(a, b):
    terms = [a * k for k in range(4) if k != 2]
    terms.append(b)
    terms[0] += 5
    named = {"total": sum(terms)}
    return named["total"] + any(term > 9 for term in terms) + 2 * all(terms)


@case
def an_integer_total_becomes_a_float(a, b):
    total = 0
    for i in range(a):
        total += (i + b) / 4
    return total


@case
def a_name_reused_for_another_kind(a, b):
    thing = (a, b)
    total = thing[0]
    for i in range(b):
        thing = i * 2
        total += thing
    return total


@gp.func
def power(x, n):
    return 1 if n == 0 else x * power(x, n - 1)


@case
def recursion_on_a_constant(a, b):
    return power(a, 3) + branches(b, a)


@case
def return_that_is_never_reached(a, b):
    i = 0
    while i < 4:
        i += 1
        if i < 1:
            return 3
        return a
    return b


@case
def reversed_ranges(a, b):
    total = 0
    for i in reversed(range(a, b, 3)):
        total = total * 5 + i
    for i in reversed(range(a, b, -2)):
        total = total * 3 - i
    return total


@case
def generators_short_circuit(a, b):
    return all(each != 0 and 12 // each for each in (a, b)) + 2 * any(
        True if each == 0 else a // b > 1 for each in (b, a)
    )


@case
def containers_change_in_place(a, b):
    items = alias = [a]
    items *= 2
    items += [b]
    return len(alias) + alias[2]


@case
def branches_that_differ_only_in_types(a, b):
    large = gp.int64(a * 1000)
    narrow = gp.int64(gp.int8(large)) if a > b else large
    wide = gp.int64(gp.int16(large)) if a > b else large
    return narrow + wide


@pytest.mark.parametrize("function", CASES)
def test_as_python(function):
    a, b = all_pairs(np.arange(-4, 9), np.arange(-4, 9))
    expected = [function(x, y) for x, y in zip(a.tolist(), b.tolist(), strict=True)]
    assert on_device(function, np.float64, a, b).tolist() == expected


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_literal_carried_round_a_loop_takes_the_datas_type(dtype):
    @gp.kernel
    def largest(x, out):
        most = -math.inf
        for value in x:
            most = max(most, value)
        assert most.dtype is (gp.float32 if x.dtype is gp.float16 else x.dtype)
        out[0] = most

    x, out = np.random.default_rng(0).normal(size=50).astype(dtype), np.zeros(1, dtype)
    largest[1, 1](x, out)
    assert out[0] == x.max()


def test_a_choice_between_literals_loses_no_precision():
    x = np.array([1.0, -1.0])
    scaled = on_device(gp.func(lambda x: x * (0.1 if x > 0 else 0.3)), np.float64, x)
    assert scaled.tolist() == [0.1, -0.3]


def test_a_range_near_the_end_of_int32_ends():
    @gp.func
    def rounds(stop):
        count = 0
        for _ in range(stop - 10, stop, 1024):
            count += 1
        return count

    assert on_device(rounds, int, np.array([2**31 - 1], np.int32)).tolist() == [1]


def test_arrays_swap_in_a_loop():
    @gp.kernel
    def prefix_sums(x):
        i, block = gp.thread_idx.x, coop.this_block()
        old, new = gp.shared_array(64, x.dtype), gp.shared_array(64, x.dtype)
        old[i], distance = x[i], 1
        while distance < 64:
            block.sync()
            new[i] = old[i] + (old[i - distance] if i >= distance else 0)
            old, new, distance = new, old, distance * 2
        x[i] = old[i]

    x = np.random.default_rng(0).integers(0, 100, 64)
    expected = x.cumsum()
    prefix_sums[1, 64](x)
    np.testing.assert_array_equal(x, expected)


def test_thread_data_is_carried_by_value():
    @gp.kernel
    def differences(x, out):
        previous = x.load(0, 2)
        for i in range(2, len(x), 2):
            current = x.load(i, 2)
            out.store(i - 2, [now - then for now, then in zip(current, previous, strict=True)])
            previous = current

    x, out = np.arange(10) ** 2, np.zeros(8, int)
    differences[1, 1](x, out)
    np.testing.assert_array_equal(out, x[2:] - x[:-2])


def test_the_explicit_forms_need_no_source():
    scope = {"gp": gp}
    exec(
        "def generated(x, out):\n"
        "    total = gp.for_loop(0, x.shape[0], 1, lambda i, total: total + x[i], 0)\n"
        "    halve = lambda state: (state[0] // 2, state[1] + 1)\n"
        "    halvings = gp.while_loop(lambda state: state[0] > 1, halve, (total, 0))\n"
        "    out[0] = gp.cond(total > 5, lambda: halvings[1], lambda: -1)\n"
        "    out[1] = gp.select(total > 5, total, 0)\n",
        scope,
    )
    gp.kernel(scope["generated"])[1, 1](np.arange(10), out := np.zeros(2, int))
    assert out.tolist() == [5, 45]
