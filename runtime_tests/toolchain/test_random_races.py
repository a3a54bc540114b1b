"""Random accesses between random barriers, against the exact order of what happens before what."""

from contextlib import nullcontext

import numpy as np
import pytest

import gpucoop as gp
from gpucoop import coop

THREADS, STEPS, CELLS = 128, 8, 3
READ, WRITE = 1, 2
NEAR_EDGES = [0, 1, 3, 4, 5, 15, 16, 17, 31, 32, 33, 63, 64]


@gp.kernel
def play(actions, places, barriers, out, has_pairs: gp.Const):
    block, warp = coop.this_block(), coop.this_warp()
    cells, i = gp.shared_array(THREADS, gp.int32), block.rank()
    cells[i] = 0
    block.sync()
    for step in range(STEPS):
        if actions[step, i] == READ:
            out[i] += cells[places[step, i]]
        if actions[step, i] == WRITE:
            cells[places[step, i]] = i
        pairs = [block.group_by(2)] if has_pairs else []
        for group in [warp.group_by(4), warp.group_by(16), warp, *pairs, block]:
            if barriers[step, i] == group.count():
                group.sync()


def random_script(random, sizes, may_race):
    """It has at most one race, and that with a write, since not every read is remembered."""
    actions, places, barriers = np.zeros((3, STEPS, THREADS), np.int32)
    known = np.full((THREADS, THREADS), -1)  # Up to which step each has heard of each other.
    earlier, races = [], False
    active = set(random.choice(NEAR_EDGES, 6))
    for step in range(STEPS):
        for thread in sorted(active):
            action, place = random.choice([READ, WRITE]), random.integers(CELLS)
            rivals = {
                kind
                for other, when, where, kind in earlier
                if where == place and other != thread and known[thread, other] < when
                if WRITE in (action, kind)
            }
            if not rivals or (rivals == {WRITE} and may_race and not races and step >= STEPS // 2):
                races |= bool(rivals)
                actions[step, thread], places[step, thread] = action, place
                earlier.append((thread, step, place, action))
        np.fill_diagonal(known, step)
        size = random.choice(sizes)
        for members in np.arange(THREADS).reshape(-1, size):
            if random.random() < 0.7:
                barriers[step, members], known[members] = size, known[members].max(axis=0)
    return (actions, places, barriers), races


@pytest.mark.parametrize("order", ["ascending", "descending"])
@pytest.mark.parametrize("sizes", [(4, 32), (4, 16, 32, 128), (4, 16, 32, 64, 128)], ids=str)
def test_a_report_comes_exactly_where_there_is_a_race(sizes, order, simulator, monkeypatch):
    monkeypatch.setenv("GPUCOOP_THREAD_ORDER", order)
    random, outcomes = np.random.default_rng(0), set()
    for number in range(80):
        script, races = random_script(random, sizes, may_race=number % 2)
        outcomes.add(races)
        with pytest.raises(gp.DeviceError, match="data race") if races else nullcontext():
            play[1, THREADS](*script, np.zeros(THREADS, np.int32), 64 in sizes)
    assert outcomes == {False, True}
