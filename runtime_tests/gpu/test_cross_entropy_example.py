"""examples/cross_entropy.py: a program and its backward program."""

import importlib
import subprocess
import sys

import pytest
from support import ROOT

import gpucoop as gp

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.fixture
def example(torch, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    return importlib.import_module("cross_entropy")


def batch(torch, rows, classes, dtype):
    torch.manual_seed(0)
    logits = (4 * torch.randn(rows, classes, device="cuda")).to(dtype)
    targets = torch.randint(classes, (rows,), device="cuda")
    targets[::3] = -100
    return logits.requires_grad_(), targets


def check(torch, loss_of, logits, targets):
    exact = logits.detach().double().requires_grad_()
    loss, wanted = loss_of(logits, targets), torch.nn.functional.cross_entropy(exact, targets)
    (3 * loss).backward()
    (3 * wanted).backward()
    torch.testing.assert_close(loss, wanted.to(logits.dtype), equal_nan=True)
    tolerance = max(torch.finfo(logits.dtype).eps, 1e-5)
    torch.testing.assert_close(logits.grad.double(), exact.grad, rtol=tolerance, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("classes", [1, 4096, 50257])
def test_the_loss_and_its_gradient(torch, example, classes, dtype):
    check(torch, example.cross_entropy, *batch(torch, 20, classes, getattr(torch, dtype)))


def test_logits_of_any_strides(torch, example):
    logits, targets = batch(torch, 20, 300, torch.float32)
    columns = logits.detach().T.contiguous()
    check(torch, example.cross_entropy, columns.T.requires_grad_(), targets)


def test_when_every_row_is_ignored(torch, example):
    logits, targets = batch(torch, 20, 300, torch.float32)
    check(torch, example.cross_entropy, logits, targets.fill_(-100))


def test_one_graph_serves_several_shapes(torch, example):
    compiled = torch.compile(example.cross_entropy, fullgraph=True, dynamic=True)
    for shape in [(20, 3000), (7, 500)]:
        check(torch, compiled, *batch(torch, *shape, torch.bfloat16))


def test_bad_targets_are_errors(torch, example):
    logits, targets = batch(torch, 20, 300, torch.float32)
    with pytest.raises(ValueError, match="each row needs one target"):
        example.cross_entropy(logits, targets[1:])
    with pytest.raises(gp.DeviceError, match="a target is a class"):
        example.cross_entropy(logits, targets.fill_(300))
        gp.synchronize()


def test_the_example_checks_itself():
    pytest.importorskip("torch")
    script = ROOT / "examples" / "cross_entropy.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert "the loss" in done.stdout, done.stderr
