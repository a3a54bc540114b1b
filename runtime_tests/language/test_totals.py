"""A total that starts at a literal is wide enough for all that is put into it."""

import functools
import math
import operator

import ml_dtypes
import numpy as np
import pytest
from evaluating import evaluated

import gpucoop as gp
from gpucoop import coop

HALVES = [np.float16, ml_dtypes.bfloat16]


def in_a_loop(x, _):
    total = 0
    for item in x:
        total += item
    return total


def from_a_float(x, _):
    total = 0.0
    for i in range(len(x)):
        total = total + x[i]
    return total


def written_out(x, _):
    total = 0
    for item in x.load(0, 300):
        later = total + item
        total = later
    return total


def in_a_list(x, _):
    totals = [0, 0]
    for i in gp.unroll(300):
        totals[i % 2] += x[i]
    return totals[0] + totals[1]


def in_thread_data(x, _):
    totals = coop.ThreadData.of([0, 0])
    for i in range(len(x)):
        if i >= 0:
            totals[i % 2] += x[i]
    return totals[0] + totals[1]


def in_thread_data_without_a_type(x, _):
    totals = coop.ThreadData(300)
    for i in range(300):
        totals[i] = 0
    for item in x:
        totals[299] += item
    return totals[0] + totals[299]


def by_the_builder(x, _):
    return gp.for_loop(0, len(x), 1, lambda i, total: total + x[i], 0)


def by_sum(x, _):
    return sum(x.load(0, 300))


def after_a_branch(x, n):
    total = 0
    if n == 0:
        total = x[0]
    for i in range(1, len(x)):
        total += x[i]
    return total


def through_max(x, _):
    total = 0
    for item in x.load(0, 300):
        total = max(total + item, 0)
    return total


def by_reduce(x, _):
    return functools.reduce(operator.add, x.load(0, 300), 0)


def by_reduce_with_a_lambda(x, _):
    return functools.reduce(lambda total, item: total + item, x.load(0, 300), 0)


@pytest.mark.parametrize("function", [in_a_loop, from_a_float, in_thread_data, by_the_builder])
@pytest.mark.parametrize("half", HALVES)
def test_a_running_sum_of_half_floats(function, half, device):
    assert evaluated(function, np.ones(4096, half)) == 4096


@pytest.mark.parametrize(
    "function",
    [
        *(in_a_loop, written_out, in_a_list, in_thread_data, in_thread_data_without_a_type),
        *(by_the_builder, by_sum, after_a_branch, through_max, by_reduce, by_reduce_with_a_lambda),
    ],
)
@pytest.mark.parametrize("item", [np.uint8(200), np.int32(2**31 - 1), np.uint32(2**31)], ids=repr)
@pytest.mark.sampled(2)
def test_a_running_sum_of_integers(function, item, device):
    assert evaluated(function, np.full(300, item), dtype=np.int64) == 300 * int(item)


def plain_sum_in_place(items):
    total = 0
    for item in items:
        total += item
    return total


def plain_sum_from_seven(items):
    total = 7
    for item in items:
        total = item + total
    return total


def plain_product(items):
    product = 1
    for item in items[:2]:
        product *= item
    return product


def plain_built_ins(items):
    return sum(items) + math.prod(items[:2])


def plain_digits(items):
    number = 3
    for item in items:
        number = number * 10 + item
    return number


def plain_two_totals(items):
    totals = [0, 1]
    for item in items:
        totals = [total + item for total in totals]
    return totals[0] + totals[1]


@pytest.mark.parametrize(
    "helper",
    [
        *(plain_sum_in_place, plain_sum_from_seven, plain_two_totals),
        *(plain_product, plain_built_ins, plain_digits),
    ],
)
@pytest.mark.parametrize("item", [np.uint8(200), np.int32(2**31 - 1), np.uint32(2**31)], ids=repr)
def test_a_running_result_in_an_undecorated_helper(helper, item, device):
    found = evaluated(lambda x, _: helper([*x.load(0, 5)]), np.full(5, item), dtype=np.int64)
    assert found == helper([int(item)] * 5)


def test_a_hash_in_an_undecorated_helper_wraps_whatever_its_seed(device):
    def mixed(seed, word):
        state = (seed + word) * 0x9E3779B9
        state = 31 * state + 7
        state ^= state >> 16
        return state

    def hashes(x, _):
        return mixed(0, x[0]), mixed(1, x[0]), mixed(2, x[0])

    word = np.array([2**31 + 5], np.uint32)
    assert evaluated(hashes, word, results=3) == [mixed(seed, word)[0] for seed in range(3)]


def test_a_running_sum_of_a_captured_array(device):
    sizes, halves = np.full(300, 200, np.uint8), np.ones(3000, np.float16)

    def totals(*_):
        whole, real = 0, 0.0
        for size in sizes:
            whole += size
        for half in halves:
            real += half
        return whole, real, sizes[0] * 1000

    assert evaluated(totals, [0], results=3) == [60_000, 3000, 200_000]
