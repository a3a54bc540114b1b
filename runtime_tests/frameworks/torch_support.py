"""What the tests of torch share. Importing it skips a test file where there is no torch."""

import pytest

import gpucoop as gp

torch = pytest.importorskip("torch")


class Counted:
    """Compiles a function as one graph, and counts how often."""

    def __init__(self, function, **options):
        def backend(graph, inputs):
            self.graphs += 1
            return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

        self.graphs = 0
        self.run = torch.compile(function, fullgraph=True, backend=backend, **options)


@gp.kernel
def apply(function, x, out):
    i = gp.block_idx.x * gp.block_dim.x + gp.thread_idx.x
    if i < len(x):
        out[i] = function(x[i])


@gp.program
def mapped(x, function):
    out = gp.empty_like(x)
    apply[gp.ceil_divide(len(x), 32), 32](function, x, out)
    return out
