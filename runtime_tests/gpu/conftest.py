import fcntl
import os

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
