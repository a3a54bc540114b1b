"""`gp.autotune`. Without a GPU, a simulator with a clock of the test's own stands in for one."""

import pickle

import numpy as np
import pytest

import gpucoop as gp
from gpucoop.jit.tuning import search, timing
from gpucoop.runtime.simulated import Simulator

TOO_MANY = 10**6


def tuned_kernel():
    @gp.autotune(items=[TOO_MANY, 1, 2], threads=[32, 64])
    @gp.kernel
    def double(x, same, items: gp.Const):
        """It checks that it has fresh data, and that its arguments still overlap."""
        for n in gp.unroll(items):
            i = (gp.block_idx.x * items + n) * gp.block_dim.x + gp.thread_idx.x
            if i < len(x):
                assert x[i] == i
                x[i] *= 2
                assert same[i] == 2 * i

    return double


def launch_of(kernel, x):
    return kernel[
        lambda items, threads: gp.ceil_divide(len(x), items * threads), lambda threads: threads
    ]


def doubled(kernel, length, **keywords):
    x = np.arange(length)
    launch_of(kernel, x)(x, x, **keywords)
    assert (x == 2 * np.arange(length)).all()
    return gp.explain(launch_of(kernel, x), x, x, **keywords)


@pytest.fixture
def clock(simulator, nothing_compiled, monkeypatch):
    """The runs that are timed. One is the quicker, the fewer threads it launches or takes."""
    runs, seconds_on_copies = [], timing.seconds_on_copies

    def seconds(call, executable, values):
        seconds_on_copies(call, executable, values)
        runs.append(executable.artifact.kernels[0].block[0])
        return abs(runs[-1] - 64) + (values[0] if isinstance(values[0], int) else 0) / 1000

    monkeypatch.setattr(search, "_can_time", lambda call: True)
    monkeypatch.setattr(timing, "seconds_on_copies", seconds)
    monkeypatch.setattr(timing, "_FLUSHED_BYTES", 16)
    monkeypatch.setattr(Simulator, "seconds_of", lambda self, stream, work: (work(), 1)[1])
    return runs


def test_the_fastest_is_kept_for_its_size_class(clock):
    told = doubled(tuned_kernel(), 300)
    assert told.choice == {"items": 2, "threads": 64} and len(clock) == 4 * 4
    assert "written out" in told.timings[f"items={TOO_MANY}, threads=32"]
    assert doubled(again := tuned_kernel(), 500).choice == told.choice and len(clock) == 16
    assert doubled(again, 50).choice == {"items": 1, "threads": 64} and len(clock) == 32
    assert doubled(again, 300, items=1).choice == {"items": 1, "threads": 64} and len(clock) == 40


@pytest.mark.exhaustive
def test_the_configurations_of_providers_are_tuned(clock):
    norm, x = gp.autotune()(gp.rms_norm), np.ones((3, 2048), np.float32)
    np.testing.assert_allclose(norm(x, None, 0.0), 1)
    assert gp.explain(gp.rms_norm, x, None).remarks[0].config["threads"] == 128
    assert gp.explain(norm, x, None, 0.0).remarks[0].config["threads"] == 64


def test_the_simulator_takes_the_first_that_compiles(simulator):
    told = doubled(kernel := tuned_kernel(), 300)
    assert (told.choice, told.timings) == ({"items": 1, "threads": 32}, {})
    x = np.arange(9)
    assert ".reqntid 32" in kernel.compile(x, x, block=lambda threads: threads).ptx


@gp.autotune(threads=[2048, 64, 128])
@gp.program
def ones(length, threads: gp.Const):
    out = gp.empty(length, gp.int32)
    gp.kernel(fill)[gp.ceil_divide(length, threads), threads](out)
    return out


def fill(out):
    i = gp.block_idx.x * gp.block_dim.x + gp.thread_idx.x
    if i < len(out):
        out[i] = 1


def test_a_program_and_its_errors(device):
    assert np.asarray(ones(1000)).tolist() == [1] * 1000
    assert np.asarray(pickle.loads(pickle.dumps(ones))(3)).tolist() == [1] * 3
    with pytest.raises(gp.Error, match="at most 1024 threads"):
        ones(5, threads=4096)
    with pytest.raises(TypeError, match="length"):
        ones()


def test_inside_a_program_it_takes_the_first(simulator):
    inner = gp.autotune(threads=[96, 32])(ones.__wrapped__)
    assert ".reqntid 96" in gp.program(lambda length: inner(length)).compile(5).ptx


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gp.autotune(a=[]), "a list of one or more"),
        (lambda: gp.autotune(a="ab"), "a list of one or more"),
        (lambda: gp.autotune(a=range(10**12)), "at most 1024 combinations"),
        (lambda: gp.autotune(a=[1])(fill), "goes above @gp.kernel"),
        (lambda: gp.autotune(a=[1])(gp.program(fill)), "fill has no parameter 'a'"),
        (lambda: tuned_kernel()(), "give the launch shape"),
        (lambda: ones[1, 1], "is a program"),
        (lambda: gp.autotune(fill), "write @gp.autotune"),
        (lambda: tuned_kernel()[lambda meta: 1, 32](0, 0), "by name: items, threads; got 'meta'"),
        (lambda: tuned_kernel()[1, 32](0, 0), "'threads' is no parameter"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(gp.Error, match=message):
        make()


def test_on_a_gpu(gpu, nothing_compiled):
    torch = pytest.importorskip("torch")
    x, kernel = torch.arange(2**24, device="cuda"), tuned_kernel()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        launch_of(kernel, x)(x, x)
    assert not gp.explain(launch_of(kernel, x), x, x).timings
    launch_of(kernel, x)(x, x)
    told = gp.explain(launch_of(kernel, x), x, x)
    timed = {name: each for name, each in told.timings.items() if isinstance(each, float)}
    assert min(timed, key=timed.get) == "items={items}, threads={threads}".format(**told.choice)
    assert len(told.timings) == 6
    assert torch.equal(x, 2 * torch.arange(2**24, device="cuda"))
    x //= 2
    graph.replay()
    assert x[-1] == 2**25 - 2
    assert doubled(kernel, 3000).timings


@pytest.mark.exhaustive
def test_each_block_has_its_own_choice(simulator):
    @gp.autotune(rows=[64, 128])
    @gp.kernel
    def ones_in(out, rows: gp.Const):
        gp.tile.store(out, gp.tile.full(gp.coop.this_block(), (rows, 8), 1.0))

    for threads in 128, 256:
        ones_in[1, threads](out := np.zeros((128, 8), "f4"))
        assert out.sum() == threads // 2 * 8
