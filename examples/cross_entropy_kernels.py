"""The cross-entropy of rows of logits, and its gradient. cross_entropy.py gives both to torch."""

import numpy as np

import gpucoop as gp
from gpucoop import coop

THREADS, VECTOR = 256, 8
IGNORED = -100
LOG2_E = 1.4426950408889634
LOWEST = float(np.finfo(np.float32).min)  # Unlike -inf, it can be taken from a masked logit.


def exp(x):
    """Faster than `gp.math.exp`, and less exact only where the result is too small to count."""
    return gp.math.exp2(x * LOG2_E)


@gp.kernel
def forward(logits, targets, losses, log_sums):
    """It reads a row once: a thread rescales its sum whenever it meets a larger logit."""
    block, row = coop.this_block(), gp.block_idx.x
    most, total = gp.float32(LOWEST), gp.float32(0)
    for start in range(0, logits.shape[1], block.count() * VECTOR):
        tile = coop.load(block, logits[row], VECTOR, offset=start, oob_default=-np.inf)
        items = [gp.float32(item) for item in tile]
        before, most = most, max(most, *items)
        total = total * exp(before - most) + sum([exp(item - most) for item in items])
    largest = coop.reduce(block, most, "max")
    log_total = gp.math.log(coop.sum(block, total * exp(most - largest)))
    if block.rank() == 0:
        target = targets[row]
        is_a_class = 0 <= target < logits.shape[1]
        assert is_a_class or target == IGNORED, "a target is a class, or else ignored"
        losses[row] = largest - logits[row, target] + log_total if is_a_class else 0
        log_sums[row] = largest + log_total


@gp.kernel
def backward(logits, targets, log_sums, loss_gradients, out):
    block, row = coop.this_block(), gp.block_idx.x
    target, log_sum = targets[row], log_sums[row]
    scale = 0 if target == IGNORED else loss_gradients[row]
    for start in range(0, logits.shape[1], block.count() * VECTOR):
        tile = coop.load(block, logits[row], VECTOR, offset=start)
        hot = gp.int32(target - start) - block.rank() * VECTOR
        errors = [exp(item - log_sum) - (i == hot) for i, item in enumerate(tile)]
        coop.store(block, out[row], [error * scale for error in errors], offset=start)


if __name__ == "__main__":
    logits = (4 * np.random.default_rng(0).standard_normal((4, 3000))).astype(np.float32)
    logits[0, :2500] = -np.inf
    targets, weights = np.array([2999, 0, IGNORED, 2051]), np.float32([1, 2, 3, -4])
    losses, log_sums, gradient = np.empty(4, "f4"), np.empty(4, "f4"), np.empty_like(logits)
    forward[len(logits), THREADS](logits, targets, losses, log_sums)
    backward[len(logits), THREADS](logits, targets, log_sums, weights, gradient)

    powers, is_hot = np.exp(logits, dtype=np.float64), np.arange(3000) == targets[:, None]
    chances, counts = powers / powers.sum(1, keepdims=True), targets != IGNORED
    np.testing.assert_allclose(losses, -np.log(chances.prod(1, where=is_hot)), rtol=1e-5)
    wanted = (chances - is_hot) * (weights * counts)[:, None]
    np.testing.assert_allclose(gradient, wanted, rtol=1e-5)
    print("the losses:", losses)
