"""The disk cache saves work, and nothing that happens to it changes a result."""

import numpy as np
import pytest

import gpucoop as gp
from gpucoop.runtime import artifact


def increment(x):
    x[0] += 1


@pytest.fixture
def builds(monkeypatch, tmp_path):
    """Grows by one for each module that is really compiled."""
    built, build = [], artifact._build
    monkeypatch.setattr(artifact, "_build", lambda *a: (built.append(1), build(*a))[1])
    monkeypatch.setenv("GPUCOOP_CACHE_DIR", str(tmp_path / "cache"))
    return built


def ptx(arch="sm_80"):
    return gp.kernel(increment).compile(np.zeros(1), block=1, arch=arch).ptx


def test_the_key_is_the_program_the_target_and_the_compiler(builds, monkeypatch):
    assert (ptx() == ptx(), len(builds)) == (True, 1)
    assert (ptx("sm_89") == ptx(), len(builds)) == (False, 2)
    monkeypatch.setattr("gpucoop.runtime.cache._COMPILER", b"a newer compiler")
    assert (ptx() == ptx(), len(builds)) == (True, 3)


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda b: b[:-9], lambda b: b.replace(b"add", b"sub")]
)
def test_a_damaged_entry_is_rebuilt(builds, tmp_path, damage):
    good = ptx()
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert (ptx(), ptx(), len(builds)) == (good, good, 2)


def test_an_unusable_folder_only_costs_time(builds, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert (ptx() == ptx(), len(builds)) == (True, 2)


def test_a_stored_kernel_runs(builds, device, monkeypatch):
    gp.kernel(increment)[1, 1](x := np.zeros(1))
    monkeypatch.setattr("gpucoop.runtime.selection._devices", {})
    gp.kernel(increment)[1, 1](x)
    assert (x[0], len(builds)) == (2, 1)
