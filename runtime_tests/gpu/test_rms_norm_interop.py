"""`gp.rms_norm` with other libraries' arrays, streams and graphs."""

import pytest

import gpucoop as gp

pytestmark = pytest.mark.usefixtures("gpu")

BUSY_CYCLES = 200_000_000


@pytest.fixture
def check(torch):
    def check(out, x, weight):
        wanted = torch.nn.functional.rms_norm(x.double(), x.shape[-1:], weight.double(), 1e-6)
        torch.testing.assert_close(out, wanted.to(x.dtype))

    return check


@pytest.mark.parametrize("provider", ["tma", "plain"])
@pytest.mark.parametrize("shape", [(3, 3001, 4096), (1500, 16384), (100_001, 72)])
def test_many_rows(torch, check, shape, provider):
    x = torch.randn(shape, device="cuda", dtype=torch.bfloat16)
    for _ in range(3):
        check(
            gp.rms_norm(x.normal_(), x.flatten(0, -2)[0], provider=provider), x, x.flatten(0, -2)[0]
        )


def test_the_result_is_of_the_inputs_library(torch, check):
    cupy = pytest.importorskip("cupy")
    x = torch.randn(5, 64, device="cuda")
    out = gp.rms_norm(cupy.from_dlpack(x), x[0])
    assert isinstance(out, cupy.ndarray)
    check(torch.from_dlpack(out), x, x[0])
    check(gp.rms_norm(x.cpu(), x[0]), x.cpu(), x[0].cpu())


def test_a_repeated_call_notices_what_has_changed(torch, check):
    memory, weight = torch.randn(3 * 4096 + 8, device="cuda"), torch.randn(64, device="cuda")
    for first, start in [(0, None), (1, None), (0, 4096), (0, 0), (0, 64), (4096, 1)] * 2:
        x = memory.normal_()[first : first + 4096].view(64, 64)
        out, before = (
            None if start is None else memory[start : start + 4096].view(64, 64),
            x.clone(),
        )
        check(gp.rms_norm(x, weight, out=out), before, weight)
    for eps in (-1.0, "small"):
        with pytest.raises(gp.Error, match="eps is"):
            gp.rms_norm(x, weight, eps)
    parameter = torch.nn.Parameter(weight)
    for _ in range(2):
        with torch.no_grad():
            check(gp.rms_norm(x, parameter), x, weight)
    assert gp.rms_norm(x, parameter).requires_grad


def test_it_keeps_to_a_given_stream(torch, check):
    x, stream = torch.ones(64, 64, device="cuda"), torch.cuda.Stream()
    values = torch.randn_like(x)
    for _ in range(2):
        gp.rms_norm(x, values[0], stream=stream)
        torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(BUSY_CYCLES)
        x.copy_(values)
    out = gp.rms_norm(x, values[0], stream=stream)
    assert not stream.query()
    stream.synchronize()
    check(out, values, values[0])


@pytest.mark.parametrize("provider", ["tma", "plain"])
def test_a_graph_captures_it_with_its_workspace(torch, check, provider):
    x, weight = torch.zeros(64, 300, device="cuda").T, torch.randn(64, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = gp.rms_norm(x, weight, provider=provider)
    x.normal_()
    graph.replay()
    check(out, x, weight)
