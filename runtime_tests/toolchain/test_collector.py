"""Python's garbage collector rests during a compile, and is left as it was found."""

import gc
import sys
import threading
import time

import numpy as np
import pytest
from children import in_a_child

import gpucoop as gp
from gpucoop.backend import llvm_process
from gpucoop.runtime.collector import collector_paused


@pytest.fixture
def compile_with(monkeypatch):
    """Compiles a kernel, and calls the given function before LLVM's turn."""
    monkeypatch.setenv("GPUCOOP_CACHE_MEGABYTES", "0")
    generate = llvm_process.generate_code

    @gp.kernel
    def clear(x):
        x[0] = 0

    def compile_with(step):
        def generate_later(*request):
            step()
            return generate(*request)

        monkeypatch.setattr(llvm_process, "generate_code", generate_later)
        clear.compile(np.zeros(1), block=1)

    yield compile_with
    gc.enable()


@pytest.mark.parametrize("was_enabled", [True, False])
def test_it_rests_during_a_compile(compile_with, was_enabled):
    gc.enable() if was_enabled else gc.disable()
    seen = []
    compile_with(lambda: seen.append(gc.isenabled()))
    assert (seen, gc.isenabled()) == ([False], was_enabled)


def test_it_runs_again_after_ctrl_c(compile_with):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compile_with(interrupt)
    assert gc.isenabled()


def test_it_runs_again_after_compiles_that_overlap():
    first, second = collector_paused(), collector_paused()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert gc.isenabled()


def test_it_runs_in_a_child_that_was_forked_while_a_thread_compiled(compile_with):
    meeting = threading.Barrier(2, timeout=60)
    thread = threading.Thread(target=compile_with, args=[lambda: (meeting.wait(), time.sleep(0.2))])
    thread.start()
    meeting.wait()
    wait = in_a_child(lambda: sys.exit(0 if gc.isenabled() else 1))
    thread.join()
    assert wait() == 0
