"""A cross-entropy loss that autograd and torch.compile can use: two kernels, in two programs."""

import torch
from cross_entropy_kernels import IGNORED, THREADS, backward, forward

import gpucoop as gp


@gp.program
def row_losses(logits, targets):
    """It also gives the logarithm of each row's sum, which only its backward program uses."""
    assert logits.ndim == 2 and targets.shape == logits.shape[:1], "each row needs one target"
    losses, log_sums = gp.empty(len(logits), gp.float32), gp.empty(len(logits), gp.float32)
    forward[len(logits), THREADS](logits, targets, losses, log_sums)
    return losses, log_sums


@row_losses.backward
@gp.program
def row_gradients(gradient, result, logits, targets):
    out = gp.empty_like(logits)
    backward[len(logits), THREADS](logits, targets, result[1], gradient[0], out)
    return {"logits": out}


def cross_entropy(logits, targets):
    """The mean loss of the rows that are not ignored. It is computed in float32."""
    losses, _ = row_losses(logits, targets)
    return (losses.sum() / (targets != IGNORED).sum()).to(logits.dtype)


if __name__ == "__main__":
    device = "cuda" if torch.cuda.is_available() else "cpu"
    logits = torch.randn(32, 5000, device=device, requires_grad=True)
    targets = torch.randint(5000, (32,), device=device)
    targets[::5] = IGNORED

    loss = torch.compile(cross_entropy, fullgraph=True)(logits, targets)
    wanted = torch.nn.functional.cross_entropy(logits, targets)
    torch.testing.assert_close(loss, wanted)
    gradients = [torch.autograd.grad(each, logits) for each in (loss, wanted)]
    torch.testing.assert_close(*gradients, rtol=1e-5, atol=0)
    print(f"the loss: {loss.item():.4f}")
