"""Products in flight, late releases, and groups that take turns."""

import re

import numpy as np
import pytest
from support import aligned_copy, assemble, whole_numbers

import gpucoop as gp
from gpucoop import coop, tile
from gpucoop.passes import overlap_products


@gp.kernel
def summed(a, b, out, count, stages: gp.Const, lead: gp.Const):
    """The loader runs so many fills ahead with the left operands."""
    lefts, rights = (coop.Ring(stages, ((n, 16), a.dtype), swizzled=True) for n in (64, 16))

    def load(loaders):
        for n in gp.unroll(lead):
            lefts.fill(a.tile(0, 16 * n))
        for n in range(count):
            if lead == 0 or n + lead < count:
                lefts.fill(a.tile(0, 16 * (n + lead)))
            rights.fill(b.tile(0, 16 * n))

    def compute(role):
        sums = tile.full(role, (64, 16), 0.0)
        for _ in range(count):
            sums = tile.matmul(role, lefts.take(role), rights.take(role), sums)
            lefts.release(role)
            rights.release(role)
        tile.store(out, sums)

    gp.roles(load, compute)


A, B = (aligned_copy(whole_numbers((n, 112), np.float16)) for n in (64, 16))


def check_sums(count, stages, lead):
    summed[1, 128](A, B, out := np.ones((64, 16), np.float32), count, stages, lead)
    np.testing.assert_array_equal(
        out, A[:, : 16 * count].astype(int) @ B[:, : 16 * count].T.astype(int)
    )


def test_a_loop_keeps_a_product_in_flight(each_order, ptxas, tmp_path):
    for _ in each_order():
        for count in 0, 1, 7:
            check_sums(count, 2, 0)
    ptx = summed.compile(A, B, np.ones((64, 16), np.float32), 7, 2, 0, block=128).ptx
    assert set(re.findall(r"wait_group.sync.aligned (\d)", ptx)) == {"0", "1"}
    assert "serialized" not in assemble(ptxas, ptx, "sm_90a", tmp_path)


@pytest.mark.parametrize(("stages", "lead"), [(2, 1), (1, 0)])
@pytest.mark.sampled(2)
def test_a_release_is_not_late_where_that_would_hang(each_order, stages, lead):
    for _ in each_order():
        check_sums(7, stages, lead)
    remarks = summed.compile(A, B, np.ones((64, 16), "f4"), 7, stages, lead, block=128).remarks
    assert "two stages or more" in str([each.refused for each in remarks])


def test_a_round_does_not_start_by_waiting_for_the_last():
    """Within another loop, ptxas 13.0 would then serialize the products."""
    ptx = summed.compile(A, B, np.ones((64, 16), "f4"), 7, 1, 0, block=128).ptx
    assert ptx.index("wgmma.mma_async") < ptx.index("wgmma.wait_group")
    assert ptx.count("wgmma.mma_async") == ptx.count("wgmma.wait_group")


@pytest.mark.parametrize(
    ("name", "planted", "stages", "lead"),
    [
        ("may_take_before_release", lambda *_: True, 2, 1),
        ("_released", lambda _, queue: queue, 2, 0),
    ],
)
@pytest.mark.exhaustive
def test_the_simulator_finds_planted_faults(
    unchecked, nothing_compiled, monkeypatch, name, planted, stages, lead
):
    monkeypatch.setattr(overlap_products, name, planted)
    with pytest.raises(gp.DeviceError if lead else AssertionError):
        check_sums(7, stages, lead)


@gp.kernel
def in_turn(log, rounds, slip: gp.Const):
    group = coop.this_block().group_by(2)
    for _ in range(rounds):
        group.take_turn()
        if slip == "takes twice":
            group.take_turn()
        if group.rank() == 0:
            log[0] += 1
            log[log[0]] = group.rank("block")
        group.pass_turn()
    if slip == "passes twice":
        group.pass_turn()


def test_groups_take_turns(each_order):
    for _ in each_order():
        in_turn[1, 192](log := np.zeros(16, np.int32), 5, None)
        assert log.tolist() == [15, *[0, 1, 2] * 5]


@pytest.mark.parametrize(
    ("slip", "message"),
    [("takes twice", "already has the turn"), ("passes twice", "does not have")],
)
@pytest.mark.sampled(2)
def test_a_slip_in_turns_is_an_error_and_no_hang(device, slip, message):
    with pytest.raises(gp.DeviceError, match=message):
        in_turn[1, 128](np.zeros(16, np.int32), 2, slip)


@pytest.mark.exhaustive
def test_a_left_operand_in_registers_is_not_made_anew_in_flight(simulator):
    """Its product is the addend of another, which reads only shared memory."""

    @gp.kernel
    def chained(a, out, count):
        block, right = coop.this_block(), gp.shared_array((64, 16), a.dtype, swizzled=True)
        sums = tile.full(block, (64, 64), 0.0)
        for n in range(count):
            sums = tile.matmul(
                block, tile.load(block, a.tile(0, 32 * n), (64, 32))[:, 16:], right, sums
            )
            sums = tile.matmul(block, right, right, sums)
        tile.store(out, sums)

    ptx = chained.compile(A, np.ones((64, 64), "f4"), 3, block=128).ptx
    assert "wait_group.sync.aligned 0" in ptx[ptx.rindex("wgmma.mma_async") :].split("bra")[0]
