"""What collectives refuse, with the rule and the value."""

import numpy as np
import pytest

import gpucoop as gp
from gpucoop import coop

SEEN = []


class Counter:
    calls = 0

    def __call__(self, a, b):
        self.calls += 1
        return a + b


def logging_add(a, b):
    SEEN.append(a)
    return a + b


def counting_add():
    calls = 0

    def add(a, b):
        nonlocal calls
        calls += 1
        return a + b

    return add


def on_block(value, binary_op=None, **options):
    return coop.reduce(coop.this_block(), value, binary_op, **options)


def compile_body(body, block=64, arch="sm_90a", cluster=1):
    function = gp.func(body)

    @gp.kernel(cluster=cluster)
    def kernel(x):
        function(x)

    return kernel.compile(np.zeros(4, np.float32), block=block, arch=arch)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: on_block(x[0], Counter()), "stateless.*a Counter"),
        (lambda x: on_block(x[0], logging_add), "stateless"),
        (lambda x: on_block(x[0], counting_add()), "`nonlocal`, which keeps state"),
        (lambda x: on_block(x[0], lambda a, b: a + b + x[1]), "stateless.*from outside"),
        (lambda x: on_block(x[0], lambda a, b: a + gp.thread_idx.x), "stateless.*thread_idx"),
        (lambda x: on_block(x[0], lambda a, b: (a, b)), r"returns what it takes, \(float32\)"),
        (lambda x: on_block(1, lambda a, b: (a + b) / 2), "takes, int32; got float32"),
        (lambda x: on_block(x[0], algorithm="nondeterministic"), "same bits.*'nondeterministic'"),
        (lambda x: on_block(x[0], algorithm="fastest"), "one of warp_reductions.*'fastest'"),
        (lambda x: on_block(x[0], algorithm=1), "a string; got 1"),
        (
            lambda x: on_block(x[0], lambda a, b: a, algorithm="raking_commutative_only"),
            "raking_commutative_only reorders operands",
        ),
        (lambda x: on_block(x[0], "^"), "bit_xor needs integers; got float32"),
        (lambda x: on_block(x[0], "mean"), "the operator is one of sum.*got 'mean'"),
        (lambda x: on_block(x[0], np.subtract), "an operator's name.*subtract"),
        (lambda x: on_block(x[0], valid_items=0), "valid_items must lie in 1..64; got 0"),
        (lambda x: on_block(x.load(0, 2), valid_items=129), "must lie in 1..128; got 129"),
        (lambda x: on_block(x[0], valid_items=x[1]), "valid_items must be an integer"),
        (lambda x: on_block(x), "takes a number.*got <1-d float32 array>"),
        (lambda x: on_block((x[0], x.load(0, 2))), r"same number of items; got \[1, 2\]"),
        (lambda x: on_block(x[0], provider="magic"), "the provider is one of.*got 'magic'"),
        (
            lambda x: on_block(x[0], provider="shuffle"),
            "shuffle cannot serve here: the group is wider",
        ),
        (lambda x: coop.sum(x[0], x[0]), "expected a group"),
        (lambda x: coop.inclusive_sum(coop.this_grid(), x[0]), "up to a block; got the grid"),
        (lambda x: coop.load(coop.this_grid(), x, 2), "up to a block; got the grid"),
        (lambda x: coop.shuffle(coop.this_grid(), x[0]), "up to a block; got the grid"),
        (lambda x: coop.sum(coop.this_grid(), 1, provider="raking"), "the group is a grid"),
        (lambda x: coop.this_warp().group_by(33), "32 lanes; got groups of 33"),
        (lambda x: coop.this_block().group_by(3, False), "3 warps does not fit in its parent of 2"),
        (lambda x: coop.this_warp().group_by(8).group_by(2), r"got this_warp\(\).group_by\(8\)"),
        (lambda x: coop.this_warp().group_by(gp.thread_idx.x), "known when compiling"),
        (lambda x: coop.this_warp().group_by(8).rank("block"), "no place above its warp"),
    ],
)
def test_refused(body, message):
    with pytest.raises(gp.Error, match=message) as caught:
        compile_body(body)
    assert caught.value.location.file == __file__


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        (lambda x: coop.this_warp(), {"block": 48}, "whole warps; this one has 48 threads"),
        (lambda x: coop.this_cluster().sync(), {"arch": "sm_89"}, "need sm_90.*target is sm_89"),
        (lambda x: None, {"arch": "sm_80", "cluster": 2}, "need sm_90.*target is sm_80"),
        (
            lambda x: coop.sum(coop.this_warp(), 1, provider="redux"),
            {"arch": "sm_75"},
            "sm_75 has no redux",
        ),
        (
            lambda x: coop.this_block().group_by(2).sync(),
            {"arch": "sm_75", "block": 1024},
            "need 16 named barriers, and 15 are free; sm_75 has no mbarrier",
        ),
    ],
)
def test_refused_for_a_shape_or_a_target(body, options, message):
    with pytest.raises(gp.Error, match=message):
        compile_body(body, **options)


def test_a_fallback_leaves_a_remark():
    def choice(arch):
        (remark,) = compile_body(lambda x: coop.sum(coop.this_warp(), 1), arch=arch).remarks
        return remark.choice, remark.refused.get("redux")

    assert choice("sm_80") == ("redux", None)
    assert choice("sm_75") == ("shuffle", "sm_75 has no redux.sync")
