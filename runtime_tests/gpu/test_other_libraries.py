"""Other libraries' arrays, streams and autograd. What can ruin a process has one of its own."""

import sys
import textwrap
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from support import output_of

import gpucoop as gp
from gpucoop import codec
from gpucoop.runtime.selection import device_for

pytestmark = pytest.mark.usefixtures("gpu")

SLEEP_CYCLES = 400_000_000


@gp.kernel
def double(x, out):
    out[gp.thread_idx.x] = 2 * x[gp.thread_idx.x]


@gp.program
def quadrupled(x):
    middle, out = gp.empty_like(x), gp.empty_like(x)
    double[1, 32](x, middle)
    double[1, 32](middle, out)
    return out


class Interface:
    """An array of a library that speaks only the CUDA array interface."""

    def __init__(self, tensor, stream):
        self.tensor = tensor
        self.__cuda_array_interface__ = tensor.__cuda_array_interface__ | {"stream": stream}


def in_a_process(script):
    return output_of(sys.executable, "-c", textwrap.dedent(script)).stdout.strip()


@pytest.mark.parametrize("earlier_calls", [0, 3])
def test_autograd_notices_a_kernels_write(torch, earlier_calls):
    x, weight = torch.ones(32, device="cuda"), torch.ones(32, device="cuda", requires_grad=True)
    for _ in range(earlier_calls):
        double[1, 32](x, x)
    loss = (weight * x).sum()
    double[1, 32](x, x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_inference_tensors_can_be_written(torch):
    with torch.inference_mode():
        x = torch.ones(32, device="cuda")
    for _ in range(4):
        double[1, 32](x, x)
    assert x[0] == 16


def test_a_tangent_or_a_gradient_is_not_dropped(torch):
    forward_ad, x = torch.autograd.forward_ad, torch.ones(32, device="cuda")
    for call in quadrupled, gp.algorithms.scan:
        for _ in range(3):
            call(x)
        with pytest.raises(ValueError, match="has no gradient, and this array requires one"):
            call(x.clone().requires_grad_())
        with forward_ad.dual_level():
            for _ in range(3):
                call(x)
            with pytest.raises(ValueError, match="forward-mode tangent"):
                call(forward_ad.make_dual(x.clone(), x))


@pytest.mark.filterwarnings("ignore:.*prototype stage")
def test_tensors_without_memory_are_refused(torch):
    x, freed = torch.ones(4, 64, device="cuda"), torch.ones(6, 64, device="cuda")
    views = freed[:4], freed[2:]
    for _ in range(3):
        for each in views:
            gp.rms_norm(each, None)
    torch.cuda.synchronize()
    freed.untyped_storage().resize_(0)
    for tensor in *views, torch.masked.masked_tensor(x, x > 0):
        with pytest.raises(gp.Error, match=r"has no memory|stands for other memory|is masked"):
            gp.rms_norm(tensor, None)
    torch.cuda.synchronize()


def test_a_distributed_tensor_is_refused(torch, tmp_path):
    said = in_a_process(f"""
        import torch, gpucoop as gp
        from torch.distributed.tensor import DTensor, init_device_mesh
        store = "file://{tmp_path}/store"
        torch.distributed.init_process_group("gloo", store, world_size=1, rank=0)
        x = DTensor.from_local(torch.ones(4, 64), init_device_mesh("cpu", (1,)))
        try:
            gp.rms_norm(x, None)
        except gp.Error as error:
            print(error)
    """)
    assert "to_local()" in said


def test_results_are_in_the_library_of_the_first_array(torch):
    cupy, jnp = pytest.importorskip("cupy"), pytest.importorskip("jax.numpy")
    for x in torch.ones(32, device="cuda"), torch.ones(32), cupy.ones(32), np.ones(32):
        for _ in range(3):
            result = quadrupled(x)
            assert (type(result), result.device, result.tolist()) == (type(x), x.device, [4] * 32)
    assert (quadrupled(jnp.ones(32)) + 1).tolist() == [5] * 32


def test_a_returned_view_shares_its_arrays_memory(torch):
    tail = gp.program(lambda x: x[1:].T)
    for x in torch.zeros(3, 2, device="cuda"), pytest.importorskip("cupy").zeros((3, 2)):
        for value in range(1, 4):
            tail(x)[0, 1] = value
            assert x.tolist() == [[0, 0], [0, 0], [value, 0]]


@pytest.mark.parametrize("earlier_calls", [0, 3])
def test_a_graph_captures_a_program(torch, earlier_calls):
    program, x = gp.program(lambda x: quadrupled(x)), torch.ones(32, device="cuda")
    for _ in range(earlier_calls):
        program(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = program(x)
    x.fill_(5)
    graph.replay()
    assert out.tolist() == [20] * 32


def test_a_result_from_before_torch_is_dropped_during_a_capture(torch):
    said = in_a_process("""
        import sys, gpucoop as gp
        held = [gp.codec.sequence(0, 1, 4096, gp.int32).decode()]
        gp.synchronize()
        import torch
        sys.unraisablehook, x = print, torch.ones(8, device="cuda") * 1
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            x.add_(1)
            held.clear()
            x.add_(1)
        graph.replay()
        print(x[0].item())
    """)
    assert said == "3.0"


def test_the_stream_that_an_array_names_sees_the_write(torch):
    side = torch.cuda.Stream()
    x, out, seen = (torch.full((32,), n, device="cuda") for n in (1.0, 0.0, 0.0))
    for given in (Interface(x, side.cuda_stream), x):
        for cycles in (1, SLEEP_CYCLES):
            out.zero_()
            torch.cuda.synchronize()
            torch.cuda._sleep(cycles)
            double[1, 32](given, Interface(out, side.cuda_stream))
            with torch.cuda.stream(side):
                seen.copy_(out)
            torch.cuda.synchronize()
            assert seen[0] == 2


@pytest.mark.parametrize("is_raw", [False, True])
def test_a_dropped_argument_outlasts_its_work_on_another_stream(torch, is_raw):
    side, out = torch.cuda.Stream(), torch.zeros(32, device="cuda")
    for cycles in (1, SLEEP_CYCLES, 1, SLEEP_CYCLES):
        x = torch.full((32,), 1.0, device="cuda")
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            torch.cuda._sleep(cycles)
        double[1, 32, side.cuda_stream if is_raw else side](x, out)
        del x
        torch.full((32,), 7.0, device="cuda")
        torch.cuda.synchronize()
        assert out[0] == 2


def test_results_of_every_kind_leave_by_dlpack(torch):
    halves = codec.plain(torch.arange(16, device="cuda").bfloat16())
    numbers = codec.sequence(0, 1, 4, gp.int32)
    for _ in range(3):
        taken = torch.from_dlpack(values := halves.decode().values)
        assert (taken.dtype, taken.tolist()) == (torch.bfloat16, [*range(16)])
    gp.copyto(out := torch.zeros(16, device="cuda"), values)
    assert out[3] == 3
    assert torch.from_dlpack(empty := numbers[:0].decode().values).shape == (0,)
    assert empty.__cuda_array_interface__["data"][0] == 0
    copy = torch.from_dlpack(values := numbers.decode().values, copy=True)
    assert copy.tolist() == [0, 1, 2, 3] and copy.data_ptr() != torch.from_dlpack(values).data_ptr()
    assert pytest.importorskip("jax.numpy").from_dlpack(values).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("length", [0, 32])
def test_interface_arrays_in_a_new_thread(torch, length):
    x, out = torch.ones(length, device="cuda"), torch.zeros(length, device="cuda")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(gp.copyto, Interface(out, None), Interface(x, None)).result()
    assert out.tolist() == [1] * length


def test_a_forked_child_does_not_simulate(torch):
    said = in_a_process("""
        import os, numpy as np, torch, gpucoop as gp
        torch.zeros(1, device="cuda")
        del os.environ["GPUCOOP_DEVICE"]
        if not (child := os.fork()):
            try:
                gp.copyto(np.zeros(1), 1)
            except gp.Error as error:
                print(error, flush=True)
            os._exit(0)
        os.waitpid(child, 0)
    """)
    assert "cuInit failed" in said and "spawn" in said


def test_a_cupy_stream_gives_no_warning():
    cupy = pytest.importorskip("cupy")
    x, side = cupy.ones((4, 64), cupy.float32), cupy.cuda.Stream(non_blocking=True)
    cupy.cuda.Device().synchronize()
    with warnings.catch_warnings(action="error"):
        results = [gp.rms_norm(x, None, 0.0, stream=side) for _ in range(3)]
    side.synchronize()
    assert all((each == 1).all() for each in results)


def test_a_wrapper_of_a_jax_array():
    class Wrapper:
        array = pytest.importorskip("jax.numpy").ones(32)

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

    gp.copyto(out := np.zeros(32, np.float32), Wrapper())
    assert (out == 1).all()


def test_a_gpu_without_memory_pools(monkeypatch):
    device = device_for([])
    ordinal, context, _ = device._memory.args
    monkeypatch.setattr(device, "_memory", partial(device._memory.func, ordinal, context, 0))
    monkeypatch.delattr("gpucoop.runtime.driver.cuda.cuMemAllocAsync")
    assert quadrupled(np.ones(32)).tolist() == [4] * 32
