"""`gp.copyto` with other libraries' arrays, streams, allocators and graphs, and at great sizes."""

import numpy as np
import pytest

import gpucoop as gp
from gpucoop.target import MAX_PITCH_BYTES

pytestmark = pytest.mark.usefixtures("gpu")

BUSY_CYCLES = 200_000_000


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("name", ["bfloat16", "bool", "complex64", "complex32", "float8_e5m2"])
@pytest.mark.parametrize("places", [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_torch_dtypes(torch, name, places):
    bits = torch.randint(2 if name == "bool" else 256, (90, 64), dtype=torch.uint8)
    source = bits.to(places[1]).view(getattr(torch, name))
    out = torch.empty(source.shape[::-1], dtype=source.dtype, device=places[0])
    gp.copyto(out, source.T)
    cells = bits.view(90, -1, source.itemsize).transpose(0, 1)
    assert torch.equal(out.view(torch.uint8).cpu(), cells.flatten(1))


def test_between_libraries(torch):
    cupy, jax = pytest.importorskip("cupy"), pytest.importorskip("jax.numpy")
    gp.copyto(middle := cupy.zeros((4, 6)), jax.arange(24).reshape(4, 6))
    gp.copyto(tensor := torch.zeros(4, 6, device="cuda"), middle[::-1])
    gp.copyto(out := np.zeros((2, 3)), tensor[1::2, ::2])
    assert out.tolist() == [[12, 14, 16], [0, 2, 4]]
    with pytest.raises(ValueError, match="read-only"):
        gp.copyto(jax.zeros(3), 1)


def test_a_strided_cupy_view_reaches_the_host():
    """cupy/cupy 2061"""
    cupy = pytest.importorskip("cupy")
    gp.copyto(out := np.zeros((2, 3), int), cupy.arange(24).reshape(4, 6)[::2, ::2])
    assert out.tolist() == [[0, 2, 4], [12, 14, 16]]


def test_workspace_is_torchs_and_as_explained(torch):
    x = torch.rand(1024, 1024, device="cuda")
    wanted, explanation = x.T.clone(), gp.explain(gp.copyto, x, x.T)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    gp.copyto(x, x.T)
    assert torch.cuda.max_memory_allocated() - before == explanation.workspace_bytes == x.nbytes
    assert torch.cuda.memory_allocated() == before
    assert torch.equal(x, wanted)


@pytest.mark.parametrize("is_current", [True, False])
def test_a_copy_keeps_to_its_stream_and_does_not_wait(torch, is_current):
    x, stream = torch.zeros(64, 64, device="cuda"), torch.cuda.Stream()
    values = torch.rand_like(x)

    def transpose():
        with torch.cuda.stream(stream if is_current else None):
            gp.copyto(x, x.T, stream=None if is_current else stream)

    transpose()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(BUSY_CYCLES)
        x.copy_(values)
    transpose()
    assert not stream.query()
    stream.synchronize()
    assert torch.equal(x, values.T)


def test_a_host_array_is_free_once_the_call_returns(torch):
    pinned, out = torch.ones(1000).pin_memory(), torch.zeros(1000, device="cuda")
    gp.copyto(out, pinned)
    torch.cuda._sleep(BUSY_CYCLES)
    gp.copyto(out, pinned)
    pinned.zero_()
    assert out.sum() == 1000


def test_graphs_capture_device_copies_only(torch):
    x, out = torch.zeros(70, 70, device="cuda"), torch.zeros(2, 70, 70, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        gp.copyto(x, x.T)
        gp.copyto(out[0], x)
        gp.copyto(out[1], 5)
        with pytest.raises(ValueError, match="device arrays only"):
            gp.copyto(x, np.zeros(70, np.float32))
    x.copy_(values := torch.rand_like(x))
    graph.replay()
    assert torch.equal(out[0], values.T)
    assert (out[1] == 5).all()


def test_autograd_is_neither_skipped_nor_fooled(torch):
    weight, x = torch.ones(4, device="cuda", requires_grad=True), torch.ones(4, device="cuda")
    with pytest.raises(gp.Error, match="'src' of copyto: copyto has no gradient"):
        gp.copyto(x, weight)
    loss = (weight * x).sum()
    with torch.no_grad():
        gp.copyto(x, weight)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_lazy_conjugate_is_refused(torch):
    x = torch.ones(4, dtype=torch.complex64, device="cuda")
    with pytest.raises(gp.Error, match="resolve_conj"):
        gp.copyto(x, x.conj())


@pytest.mark.parametrize(
    ("provider", "shape", "view"),
    [
        ("transpose", (65537, 65601), lambda x: x.T),
        ("vectorized", (65537, 65601), lambda x: x[:, 3:]),
        ("transpose_short", (2**31 + 5, 2), lambda x: x.T),
        ("general", (2**29 + 1, 3, 3), lambda x: x.mT),
    ],
)
@pytest.mark.huge
def test_more_than_2_to_the_32_elements(torch, plenty_of_memory, provider, shape, view):
    source = view(torch.randint(1, 256, shape, dtype=torch.uint8, device="cuda"))
    out = torch.zeros(source.shape, dtype=torch.uint8, device="cuda")
    assert out.numel() > 2**32
    assert gp.explain(gp.copyto, out, source).provider == provider
    gp.copyto(out, source)
    is_right = torch.equal(out, source)
    del out, source
    torch.cuda.empty_cache()
    assert is_right


def test_a_pitch_too_large_for_the_driver(torch):
    rows = torch.zeros(2**31 + 100, dtype=torch.uint8, device="cuda").as_strided(
        (2, 50), (2**31, 1)
    )
    values = np.arange(100, dtype=np.uint8).reshape(2, 50)
    assert "pitch rules" in gp.explain(gp.copyto, rows, values).refused["memcpy_2d"]
    gp.copyto(rows, values)
    assert rows.tolist() == values.tolist()


def test_the_largest_pitch_is_the_drivers(torch):
    from gpucoop.runtime.driver import call, cuda

    attribute = cuda.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MAX_PITCH
    assert call(cuda.cuDeviceGetAttribute, attribute, 0) >= MAX_PITCH_BYTES


def test_short_rows_padded_to_slots_stay_within_32_bits(torch):
    out = torch.zeros(2**27, 5, dtype=torch.int8, device="cuda")
    gp.copyto(out, row := torch.arange(1, 6, device="cuda"))
    assert (out == row.to(torch.int8)).all()


def test_a_graph_owns_the_workspace_of_a_cupy_copy():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.arange(4900).reshape(70, 70)
        stream.begin_capture()
        gp.copyto(x, x.T)
        graph = stream.end_capture()
        bystander = cupy.zeros_like(x)
        graph.launch(stream)
        assert not bystander.any()
        assert (x.get() == np.arange(4900).reshape(70, 70).T).all()


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_repeated_copy_notices_what_has_changed(torch, library):
    share = pytest.importorskip("cupy").from_dlpack if library == "cupy" else lambda x: x
    memory = torch.rand(3 * 4096 + 8, device="cuda")
    for into, out_of in [(0, 4096), (0, 8192), (1, 8193), (0, 4096), (4096, 4096), (2048, 0)] * 2:
        out, source = (memory[start : start + 4096].view(64, 64) for start in (into, out_of))
        wanted = source.uniform_().T.clone()
        gp.copyto(share(out), share(source).T)
        assert torch.equal(out, wanted)
    with pytest.raises(gp.Error, match="no gradient"):
        gp.copyto(memory[:4096].view(64, 64), torch.zeros(64, 64).cuda().requires_grad_().T)
