import pytest


@pytest.fixture
def randn(device):
    torch = pytest.importorskip("torch")
    torch.compiler.reset()
    torch.manual_seed(0)
    place = "cuda" if device == "cuda" else "cpu"
    return lambda *shape, **options: torch.randn(shape, device=place, **options)
