"""A test that takes `device` runs on the simulator and, where there is one, on the GPU."""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from gpucoop.runtime.selection import why_no_gpu
from gpucoop.tools import run

# The same examples on every run and on every device. A compile makes any deadline meaningless.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

needs_gpu = pytest.mark.skipif(why_no_gpu() is not None, reason="there is no GPU")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["GPUCOOP_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(params=["sim", pytest.param("cuda", marks=needs_gpu)])
def device(request, monkeypatch):
    monkeypatch.setenv("GPUCOOP_DEVICE", request.param)
    return request.param


@pytest.fixture
def simulator(monkeypatch):
    monkeypatch.setenv("GPUCOOP_DEVICE", "sim")


@pytest.fixture(params=[pytest.param("cuda", marks=needs_gpu)])
def gpu(monkeypatch):
    monkeypatch.setenv("GPUCOOP_DEVICE", "cuda")


@pytest.fixture
def each_order(device, monkeypatch):
    """Iterate over this to repeat a launch in both of the simulator's thread orders."""

    def orders():
        for order in ("ascending", "descending"):
            monkeypatch.setenv("GPUCOOP_THREAD_ORDER", order)
            yield order

    return orders


@pytest.fixture
def run_on(tmp_path, device):
    """Gives the results of gpucoop-run on a file, or on the text of one."""

    def run_on(program, *inputs, options=()):
        if isinstance(program, str):
            (tmp_path / "program.mlir").write_text(program)
            program = tmp_path / "program.mlir"
        paths = [tmp_path / f"input{n}.npy" for n in range(len(inputs))]
        for path, array in zip(paths, inputs, strict=True):
            path.write_bytes(array) if isinstance(array, bytes) else np.save(path, array)
        run.main([*map(str, (program, *paths)), *options, "-o", str(tmp_path / "out.npz")])
        with np.load(tmp_path / "out.npz") as results:
            return list(results.values())

    return run_on
