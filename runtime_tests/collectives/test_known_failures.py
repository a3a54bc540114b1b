"""Inputs that broke other libraries. Each test names the public report."""

import numpy as np
import pytest

import gpucoop as gp
from gpucoop import coop

pytestmark = pytest.mark.usefixtures("device")


def test_a_block_with_half_a_last_warp():
    """NVlabs/cuda-oxide 1310"""

    @gp.kernel
    def ones(out):
        out[gp.thread_idx.x] = coop.sum(coop.this_block(), 1)

    ones[1, 48](out := np.zeros(48))
    assert set(out) == {48}


def test_logical_warps_of_seven():
    """NVIDIA/cccl 858"""

    @gp.kernel
    def ones(out, exhaustive: gp.Const):
        group = coop.this_warp().group_by(7, exhaustive=exhaustive)
        total = coop.sum(group, 1)
        out[gp.thread_idx.x] = total if group.is_member() else -1

    ones[1, 64](out := np.zeros(64), False)
    assert out.tolist() == ([7] * 28 + [-1] * 4) * 2
    with pytest.raises(ValueError, match="groups of 7 lanes do not divide their parent of 32"):
        ones[1, 64](out, True)


def test_a_sum_in_a_loop(each_order):
    """NVIDIA/cudf 13485"""

    @gp.kernel
    def repeat(out):
        for i in range(100):
            out[gp.thread_idx.x, i] = coop.sum(coop.this_block(), i)

    for _ in each_order():
        repeat[1, 256](out := np.zeros((256, 100)))
        assert (out == 256 * np.arange(100)).all()


def test_two_groups_of_warps_sum_twice(each_order):
    """NVIDIA/cccl 11209"""

    @gp.kernel
    def twice(out):
        block = coop.this_block()
        out[0, block.rank()] = coop.sum(block.group_by(2), block.rank())
        out[1, block.rank()] = coop.sum(block.group_by(2), block.rank())

    for _ in each_order():
        twice[1, 128](out := np.zeros((2, 128)))
        assert out.tolist() == [[2016] * 64 + [6112] * 64] * 2


def test_a_callback_never_sees_what_lies_past_the_prefix():
    """NVIDIA/cub 74"""

    def add(a, b):
        assert a > 0 and b > 0
        return a + b

    @gp.kernel
    def five(out):
        block = coop.this_block()
        out[block.rank()] = coop.reduce(block, 1 if block.rank() < 5 else -1000, add, valid_items=5)

    five[1, 128](out := np.zeros(128))
    assert set(out) == {5}
