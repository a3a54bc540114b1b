"""Random functions give in a kernel what they give in plain Python."""

import runpy

import numpy as np
import pytest
from random_python import COUNT, STEP, THREADS, arrays_of, source_of

import gpucoop as gp


@gp.kernel
def apply(function, n, step, i8, u8, i16, i32, u32, i64, f32, f64, integers, floats):
    rank = gp.thread_idx.x
    rows = [each[rank] for each in (i8, u8, i16, i32, u32, i64, f32, f64)]
    for out, results in zip((integers, floats), function(rank, n, step, *rows), strict=True):
        for place, result in enumerate(results):
            out[rank, place] = result


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.sampled(10)
def test_a_random_function_gives_what_python_gives(seed, device, tmp_path):
    (path := tmp_path / "function.py").write_text(source := source_of(seed))
    function, arrays = runpy.run_path(str(path))["function"], arrays_of(seed)
    expected = [
        function(rank, COUNT, STEP, *(each[rank].tolist() for each in arrays))
        for rank in range(THREADS)
    ]
    integers = np.zeros((THREADS, len(expected[0][0])), np.int64)
    floats = np.zeros((THREADS, len(expected[0][1])))
    apply[1, THREADS](gp.func(function), COUNT, STEP, *arrays, integers, floats)
    for rank, wanted in enumerate(expected):
        assert (integers[rank].tolist(), floats[rank].tolist()) == wanted, f"{rank} of\n{source}"
