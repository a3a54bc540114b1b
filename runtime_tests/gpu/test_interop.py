"""Other libraries' arrays, streams and graphs."""

import threading

import numpy as np
import pytest

import gpucoop as gp
from gpucoop import coop

pytestmark = pytest.mark.usefixtures("gpu")

BUSY_CYCLES = 200_000_000


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@gp.kernel
def add(x, out):
    i = gp.block_idx.x * gp.block_dim.x + gp.thread_idx.x
    if i < len(x):
        out[i] += x[i]


@pytest.mark.parametrize("name", ["bfloat16", "float16", "float64", "int8", "bool"])
@pytest.mark.parametrize("place", ["cuda", "cpu"])
def test_torch_views(torch, name, place):
    x = (torch.arange(200, device=place) % 7).to(getattr(torch, name)).reshape(50, 4)[1:, 1]
    out = torch.zeros(49, device=place, requires_grad=True)
    add[2, 32](x, out)
    assert out.tolist() == x.float().tolist()


def test_a_reversed_cupy_view(cupy):
    """cupy/cupy 10172"""
    x, out = cupy.arange(10), cupy.zeros(10)
    add[1, 32](x[::-1], out)
    assert out.tolist() == list(range(9, -1, -1))


@pytest.mark.parametrize("name", ["float32", "bfloat16"])
def test_jax_arrays_are_inputs_only(name):
    jnp = pytest.importorskip("jax.numpy")
    x = jnp.arange(100).astype(name) * 2
    add[1, 128](x, out := np.zeros(100))
    assert out.tolist() == list(range(0, 200, 2))
    with pytest.raises(ValueError, match=r"'out'.*read-only"):
        add[1, 128](out, x)


def test_any_object_with_the_cuda_array_interface(cupy):
    class Wrapper:
        def __init__(self, array):
            self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__

    out = cupy.zeros(5)
    add[1, 32](Wrapper(cupy.arange(10)[::-2]), Wrapper(out))
    assert out.tolist() == [9, 7, 5, 3, 1]


@pytest.mark.parametrize("how", ["current", "named"])
def test_the_launch_waits_its_turn_in_the_stream(torch, how):
    x, out, stream = (
        torch.zeros(32, device="cuda"),
        torch.zeros(32, device="cuda"),
        torch.cuda.Stream(),
    )
    add[1, 32](x, out)
    x.fill_(0)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(BUSY_CYCLES)
        x.fill_(3)
        if how == "current":
            add[1, 32](x, out)
    if how == "named":
        add[1, 32, stream](x, out)
    assert not stream.query(), "the launch must not wait on the host"
    stream.synchronize()
    assert out.tolist() == [3] * 32


def test_two_libraries_on_two_streams(torch, cupy):
    x, out = torch.zeros(32, device="cuda"), cupy.zeros(32, "f4")
    add[1, 32](x, out)
    out.copy()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        torch.cuda._sleep(BUSY_CYCLES)
        x.fill_(3)
        add[1, 32](x, out)
        assert out.copy().tolist() == [3] * 32


def test_capture_in_a_graph_even_of_the_first_call(torch):
    @gp.kernel
    def accumulate(x, total, count):
        block = coop.this_block()
        part = coop.sum(block, x[block.rank()], valid_items=count)
        if block.rank() == 0:
            total[()] += part

    x, total, graph = (
        torch.ones(64, device="cuda"),
        torch.zeros((), device="cuda"),
        torch.cuda.CUDAGraph(),
    )
    with torch.cuda.graph(graph):
        accumulate[1, 64](x, total, 10)
        accumulate[1, 64](x, total, 30)
        with pytest.raises(ValueError, match="device arrays only"):
            accumulate[1, 64](np.ones(64), total, 1)
    del accumulate
    assert total.item() == 0
    graph.replay()
    x.fill_(2)
    graph.replay()
    assert total.item() == 120


@pytest.mark.parametrize("then", ["synchronize", "next call"])
def test_a_device_error_is_raised_later_and_once(torch, then):
    @gp.kernel
    def prefix(out, count):
        out[0] = coop.sum(coop.this_block(), 1, valid_items=count)

    out = torch.zeros(1, device="cuda")
    prefix[1000, 64](out, 99)
    torch.cuda.synchronize()
    with pytest.raises(gp.DeviceError, match=r"1\.\.64; got 99"):
        gp.synchronize() if then == "synchronize" else prefix[1, 64](out, 5)
    prefix[1, 64](out, 7)
    gp.synchronize()
    assert out.item() == 7


def test_a_thread_that_has_no_context(torch):
    x, out = torch.ones(32, device="cuda"), torch.zeros(32, device="cuda")
    worker = threading.Thread(target=lambda: add[1, 32](x, out))
    worker.start()
    worker.join()
    assert out.tolist() == [1] * 32


def test_a_warm_call_while_another_context_is_current(torch):
    from gpucoop.runtime.driver import call, cuda

    x, out = torch.ones(32, device="cuda"), torch.zeros(32, device="cuda")
    add[1, 32](x, out)
    other = call(cuda.cuCtxCreate, None, 0, call(cuda.cuDeviceGet, 0))
    try:
        add[1, 32](x, out)
        assert call(cuda.cuCtxGetCurrent) == other
    finally:
        call(cuda.cuCtxDestroy, other)
    assert out.tolist() == [2] * 32


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_warm_calls_notice_every_change(library):
    """Each call differs from the one before in one respect, and all are made twice."""
    module, bias = pytest.importorskip(library), 0
    place = {"device": "cuda"} if library == "torch" else {}

    @gp.kernel
    def shift(x, out, scale=1, *, extra=None, times: gp.Const = 1):
        for i in range(0, len(out) - 3, 4):
            added = bias + (0 if extra is None else extra[0])
            items = x.load(i, 4)
            out.store(i, [item * scale * times + added for item in items])

    def calls(make):
        x, y, out = make("float32"), make("int32"), make("float32")
        for arguments in [
            (x, out),
            (y, out),
            (x[1:], out[:8]),
            (x[::2], out[:8]),
            (out[:8], out[4:12]),
        ]:
            yield arguments, {}
        for scale in (2, 3, 0.5):
            yield (x, out, scale), {}
        for keywords in ({"times": 2}, {"times": 3}, {"extra": y[3:]}, {"extra": None}):
            yield (x, out), keywords

    for bias in (0, 0, 5):  # noqa: B007
        on_host = calls(lambda name: np.arange(16, dtype=name))
        on_gpu = calls(lambda name: module.arange(16, dtype=getattr(module, name), **place))
        for (host, host_keywords), (device, device_keywords) in zip(on_host, on_gpu, strict=True):
            shift[1, 1](*host, **host_keywords)
            shift[1, 1](*device, **device_keywords)
            assert device[1].tolist() == host[1].tolist()
    with pytest.raises(ValueError, match="got -1"):
        shift[-1, 1](*device)


@pytest.mark.huge
def test_more_than_four_billion_elements(torch, plenty_of_memory):
    x = torch.zeros(2**32 + 1000, dtype=torch.uint8, device="cuda")
    add[-(-len(x) // 1024), 1024](torch.ones(1, dtype=torch.uint8, device="cuda").expand(len(x)), x)
    assert (x.min().item(), x.max().item()) == (1, 1)


def test_a_driver_failure_is_named():
    from gpucoop.runtime.driver import call, cuda

    add[1, 1](np.zeros(1), np.zeros(1))
    with pytest.raises(gp.Error, match="cuDeviceGet failed with CUDA_ERROR_INVALID_DEVICE"):
        call(cuda.cuDeviceGet, 9999)
