import fcntl
import os
import sys
from functools import partialmethod

import pytest

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def plenty_of_memory(torch, private_cache):
    """The workers of a run take turns at the tests that fill much of the GPU."""
    with open(f"{os.environ['GPUCOOP_CACHE_DIR']}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        torch.cuda.empty_cache()
        if torch.cuda.mem_get_info()[0] < 2**35:
            pytest.skip("this needs 32 GiB of free memory")
        yield
        torch.cuda.empty_cache()


@pytest.fixture(autouse=True)
def captures_mind_their_own_thread(monkeypatch):
    """Once JAX has run, its own threads now and then make a call that ruins a global capture."""
    if "jax" in sys.modules:
        graph = pytest.importorskip("torch").cuda.graph
        own_thread = partialmethod(graph.__init__, capture_error_mode="thread_local")
        monkeypatch.setattr(graph, "__init__", own_thread)
