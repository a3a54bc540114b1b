import itertools

import numpy as np
import pytest
from arenas import Arena, OnHost

from gpucoop.runtime.simulated import Simulator


@pytest.fixture
def arena(device, monkeypatch):
    """Makes an arena of so many bytes, on the "device" or the "host"."""
    monkeypatch.setattr(Simulator, "holds", lambda _, view: not isinstance(view.owner, OnHost))
    seeds = itertools.count()
    return lambda size, place="device": Arena(size, place, device, next(seeds))


@pytest.fixture
def operand(arena):
    """Makes an arena that holds one packed array, and gives it with a view of that."""

    def make(shape, dtype, cut=lambda array: array, place="device", offset=0):
        memory = arena(int(np.prod(shape)) * np.dtype(dtype).itemsize + offset, place)
        return memory, cut(memory.array(shape, dtype, offset))

    return make
