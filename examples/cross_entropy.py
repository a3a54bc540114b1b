"""Two kernels as torch operators: a cross-entropy loss that autograd and torch.compile can use."""

import torch
from cross_entropy_kernels import IGNORED, THREADS, backward, forward
from torch import Tensor


def _empty_losses(logits, targets):
    return tuple(logits.new_empty(logits.shape[0], dtype=torch.float32) for _ in range(2))


def _empty_gradient(logits, *others):
    return logits.new_empty(logits.shape)


@torch.library.custom_op("gpucoop_examples::row_losses", mutates_args=())
def row_losses(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    if logits.ndim != 2 or targets.shape != logits.shape[:1]:
        raise ValueError(f"each row needs one target; got {logits.shape} and {targets.shape}")
    losses, log_sums = _empty_losses(logits, targets)
    forward[len(logits), THREADS](logits, targets, losses, log_sums)
    return losses, log_sums


@torch.library.custom_op("gpucoop_examples::row_gradients", mutates_args=())
def row_gradients(logits: Tensor, targets: Tensor, log_sums: Tensor, scales: Tensor) -> Tensor:
    backward[len(logits), THREADS](
        logits, targets, log_sums, scales, out := _empty_gradient(logits)
    )
    return out


def _save(ctx, inputs, output):
    ctx.mark_non_differentiable(log_sums := output[1])
    ctx.save_for_backward(*inputs, log_sums)


def _differentiate(ctx, loss_gradients, _):
    return row_gradients(*ctx.saved_tensors, loss_gradients), None


row_losses.register_fake(_empty_losses)
row_gradients.register_fake(_empty_gradient)
row_losses.register_autograd(_differentiate, setup_context=_save)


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
