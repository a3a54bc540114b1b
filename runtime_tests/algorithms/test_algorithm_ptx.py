"""The algorithms' kernels assemble for old and new GPUs, and keep their items in registers."""

import re

import numpy as np
import pytest
from support import assemble

from gpucoop import algorithms

KEYS, FLOATS = np.zeros(2**24, np.int32), np.zeros(2**24, np.float32)
CALLS = {
    "scan": (FLOATS,),
    "sort": (KEYS, FLOATS),
    "argsort": (FLOATS.reshape(-1, 512),),
    "topk": (FLOATS, 1024),
    "reduce": (FLOATS,),
    "select": (KEYS, KEYS > 0),
    "histogram": (KEYS, 256),
    "reduce_by_key": (KEYS, FLOATS),
    "unique": (KEYS,),
    "searchsorted": (KEYS, KEYS),
}


@pytest.mark.exhaustive
def test_wide_indices_fit_the_smallest_shared_memory():
    row = np.broadcast_to(np.float32(0), 2**31 + 5)
    assert algorithms.topk.compile(row, 1000, arch="sm_75").shared_bytes <= 64 * 1024


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("arch", ["sm_90a", "sm_75"])
@pytest.mark.sampled(60)
def test_every_kernel_assembles(ptxas, name, arch, tmp_path):
    ptx = getattr(algorithms, name).compile(*CALLS[name], arch=arch).ptx
    kernels = re.split(r"(?=//\n// Generated)", ptx)[1:]
    reports = [assemble(ptxas, each, arch, tmp_path) for each in kernels]
    # The limits on occupancy cost a few spills. Items in local memory would take far more.
    assert max(map(int, re.findall(r"(\d+) bytes stack frame", "".join(reports)))) <= 64
