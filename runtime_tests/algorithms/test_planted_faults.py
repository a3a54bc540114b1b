"""The simulator catches each of these faults, planted in the library's own scan and sort."""

import inspect

import numpy as np
import pytest
from samples import integers

import gpucoop as gp
from gpucoop import algorithms
from gpucoop.algorithms import lookback, onesweep

pytestmark = pytest.mark.usefixtures("simulator", "nothing_compiled")

RACE, DEADLOCK = "data race on", "deadlock: this loop waits"
UNWRITTEN = "nothing has written|data race"


@pytest.fixture
def plant(monkeypatch, tmp_path):
    def plant(module, name, right, wrong):
        source = inspect.getsource(getattr(module, name).__wrapped__)
        assert right in source
        (path := tmp_path / f"{name}.py").write_text(source.replace(right, wrong))
        monkeypatch.setattr(module, name, getattr(module, name))
        exec(compile(path.read_text(), str(path), "exec"), vars(module))

    return plant


def scan(tiles=12):
    x = integers(tiles * 36 * 256)
    np.testing.assert_array_equal(algorithms.scan(x, dtype=gp.int32), x.cumsum())


def long_scan():
    """Its last tiles wait for a node above the tiles."""
    scan(130)


def sort():
    x = integers(8 * 4096, np.uint8)
    np.testing.assert_array_equal(algorithms.argsort(x), np.argsort(x, kind="stable"))


@pytest.mark.parametrize(
    ("call", "module", "name", "right", "wrong", "report"),
    [
        (scan, lookback, "_publish", "atomic.store(node, n, ", "node[n] = (", RACE),
        (sort, onesweep, "sort_tiles", "mark(_SUM)", "mark(0)", DEADLOCK),
        (
            long_scan,
            lookback,
            "_publish_upwards",
            "nodes[first + number]",
            "nodes[first - 1]",
            DEADLOCK,
        ),
        (scan, lookback, "_publish", "_IS_READY)", "_IS_READY, scope='block')", RACE),
        (scan, lookback, "draw", "block.sync()", "pass", UNWRITTEN),
        (sort, onesweep, "_count_before", "atomic.load(statuses, each)", "statuses[each]", RACE),
        (sort, onesweep, "_count_before", "is_taken & ~goes_on", "is_taken", RACE),
        (sort, onesweep, "sort_tiles", "first[0])\n    block.sync()", "first[0])", UNWRITTEN),
    ],
)
@pytest.mark.sampled(16)
def test_a_fault_is_reported(plant, call, module, name, right, wrong, report):
    plant(module, name, right, wrong)
    with pytest.raises(gp.DeviceError, match=report):
        call()


@pytest.mark.exhaustive
def test_a_tile_that_does_not_wait_gives_wrong_sums(plant):
    plant(lookback, "_wait_for", "word >= _IS_READY", "word >= 0")
    with pytest.raises(AssertionError, match="Mismatched elements"):
        scan()


@pytest.mark.parametrize("call", [scan, sort])
@pytest.mark.exhaustive
def test_only_the_counter_makes_them_safe_in_any_order_of_blocks(plant, monkeypatch, call):
    monkeypatch.setenv("GPUCOOP_BLOCK_ORDER", "descending")
    monkeypatch.setattr("gpucoop.runtime.simulated._RESIDENT_THREADS", 4 * 256)
    call()
    monkeypatch.setattr("gpucoop.runtime.selection._devices", {})
    monkeypatch.setattr(
        "gpucoop.runtime.cache._COMPILER", b"by block index" + call.__name__.encode()
    )
    plant(lookback, "draw", "atomic.add(counter, 0, 1)", "gp.block_idx.x")
    monkeypatch.setattr(onesweep, "draw", lookback.draw)
    with pytest.raises(gp.DeviceError, match=r"(?s)deadlock.*other blocks cannot start"):
        call()
