"""Threads, forks and Ctrl-C leave the compiler and the simulator in working order."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from children import in_a_child

import gpucoop as gp
from gpucoop import coop
from gpucoop.backend import llvm_process
from gpucoop.runtime import device as devices

ENDLESS = """
kernel.func @spin(%x: memref<i1>) block [1, 1, 1] {
  %true = arith.constant true
  kernel.print "started"
  scf.while () : () -> () { scf.condition(%true) } do {
    memref.store %true, %x[] : memref<i1>
    scf.yield
  }
  kernel.return
}
func.func @main() {
  %x = host.alloc : memref<i1>
  host.launch @spin grid [1, 1, 1] (%x) : memref<i1>
  func.return
}
"""


@gp.kernel
def adds(x, amount: gp.Const):
    x[gp.thread_idx.x] += amount


def check(amount):
    adds[1, 4](x := np.zeros(4, np.int32), amount)
    assert (x == amount).all()


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    monkeypatch.setenv("GPUCOOP_CACHE_MEGABYTES", "0")


@pytest.fixture
def ctrl_c():
    """A job in the background ignores it, and so would the processes that it starts."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, previous)


@pytest.mark.threads
def test_threads_compile_and_launch_at_once(device):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, [1, 1, 2, 3] * 10))


@pytest.mark.parametrize(("module", "name"), [(llvm_process, "_lock"), (devices, "_loading")])
def test_a_fork_while_another_thread_compiles(simulator, module, name):
    def compiles():
        with getattr(module, name):
            has_started.set()
            time.sleep(0.1)

    check(amount := 10 * len(name))
    has_started = threading.Event()
    threading.Thread(target=compiles).start()
    has_started.wait()
    wait = in_a_child(lambda: (check(amount), check(amount + 1)))
    check(amount + 2)
    assert wait() == 0


def test_ctrl_c_while_llvm_works(simulator, monkeypatch, ctrl_c):
    with monkeypatch.context() as patch:
        patch.setattr(pickle, "load", lambda answers: (ctrl_c(), time.sleep(60)))
        with pytest.raises(KeyboardInterrupt):
            check(200)
    check(201)  # It must not get the answer that was meant for the other.
    check(200)


def test_ctrl_c_while_tracing(simulator, ctrl_c):
    @gp.kernel
    def interrupted(x):
        if x[0] == 0:
            ctrl_c()

    with pytest.raises(KeyboardInterrupt):
        interrupted[1, 1](np.zeros(1))
    check(300)


@pytest.mark.parametrize("with_barriers", [False, True])
def test_ctrl_c_stops_an_endless_loop(simulator, ctrl_c, with_barriers):
    @gp.kernel
    def spins(goes_on):
        while goes_on[0]:
            goes_on[1] += 1
            if with_barriers:
                coop.this_block().sync()

    spins[2, 64](np.zeros(2))
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, ctrl_c).start()
        spins[2, 64](np.ones(2))
    check(400)


def test_ctrl_c_ends_the_command_quietly(simulator, ctrl_c, tmp_path, monkeypatch):
    monkeypatch.delenv("GPUCOOP_CACHE_MEGABYTES")
    (program := tmp_path / "endless.mlir").write_text(ENDLESS)
    command = [sys.executable, "-u", "-m", "gpucoop.tools.run", program, "-o", tmp_path / "out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as running:
        try:
            assert running.stdout.readline() == b"started\n"
            os.kill(running.pid, signal.SIGINT)
            assert (running.communicate(timeout=60)[1], running.returncode) == (b"", 130)
        finally:
            running.kill()
    assert not (tmp_path / "out").exists()


def test_the_commands_are_ready_for_ctrl_c_before_their_slow_imports():
    script = "import sys, gpucoop.tools.opt, gpucoop.tools.run; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"xdsl", "numpy", "llvmlite"} & set(imported)
