"""The orders and scopes of atomics and fences, and prefetches."""

import re

import numpy as np
import pytest
from support import assemble

import gpucoop as gp
from gpucoop import atomic


@gp.kernel
def act(x, action: gp.Const):
    action(x)


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        (lambda x: atomic.store(x, 0, atomic.load(x, 1)), "ld.relaxed.gpu st.relaxed.gpu"),
        (
            lambda x: atomic.store(
                x, 0, atomic.load(x, 1, order="acquire"), order="release", scope="system"
            ),
            "ld.acquire.gpu st.release.sys",
        ),
        (
            lambda x: atomic.compare_exchange(x, 0, 1, 2, order="acq_rel", scope="block"),
            "atom.acq_rel.cta",
        ),
        (
            lambda x: atomic.add(x, 0, 1, order="acq_rel"),
            "fence.acq_rel.gpu atom.global.add fence.acq_rel.gpu",
        ),
        (lambda x: atomic.max(x, 0, 1, scope="system"), "ld.relaxed.sys atom.relaxed.sys"),
        (
            lambda x: (atomic.fence(), gp.sleep(9), atomic.fence(order="release", scope="cluster")),
            "fence.sc.gpu nanosleep.u32 fence.acq_rel.cta",
        ),
    ],
)
@pytest.mark.sampled(2)
def test_the_instructions(action, expected, ptxas, tmp_path):
    ptx = act.compile(np.zeros(2, np.int32), action, block=1, arch="sm_75").ptx
    assert (
        re.findall(r"(?:(?:atom|fence|ld|st)\.(?!param)\w+|nanosleep)\.\w+", ptx)
        == expected.split()
    )
    assemble(ptxas, ptx, "sm_75", tmp_path)


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.float64, np.uint64])
@pytest.mark.parametrize("scope", ["system", "device"])
@pytest.mark.sampled(8)
def test_updates_with_an_order(device, scope, dtype):
    @gp.kernel
    def update(x):
        atomic.add(x, 0, 1, order="seq_cst", scope=scope)
        atomic.max(x, 1, gp.thread_idx.x, order="release", scope=scope)
        atomic.store(x, 2, 7, order="seq_cst", scope=scope)

    update[3, 40](x := np.zeros(3, dtype))
    assert x.tolist() == [120, 39, 7]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda x: atomic.load(x, 0, order="release"), "relaxed, acquire, seq_cst; got 'release'"),
        (lambda x: atomic.store(x, 0, 1, order="acq_rel"), "relaxed, release, seq_cst; got"),
        (lambda x: atomic.fence(order="relaxed"), "the order here is one of seq_cst"),
        (lambda x: atomic.add(x, 0, 1, scope="warp"), "block, cluster, device, system; got 'warp'"),
        (lambda x: gp.sleep(0.5), "nanoseconds must be an integer"),
        (lambda x: gp.shared_array(4, gp.int32).prefetch(0), "a prefetch takes a global array"),
    ],
)
def test_refusals(action, message):
    with pytest.raises(gp.Error, match=message):
        act.compile(np.zeros(1), action, block=1)


def test_a_prefetch_is_kept_and_its_index_is_checked(simulator):
    @gp.kernel
    def fetch(x):
        x.prefetch(gp.thread_idx.x)

    x = np.zeros(4)
    assert "prefetch.global.L2" in fetch.compile(x, block=4).ptx
    fetch[1, 4](x)
    with pytest.raises(gp.DeviceError, match="index 4 is out of bounds"):
        fetch[1, 5](x)
