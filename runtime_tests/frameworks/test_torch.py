"""Calls under torch.compile and autograd: with host tensors on the simulator, and on a GPU."""

import pickle
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from support import ROOT
from torch_support import Counted, apply, mapped, torch

import gpucoop as gp
from gpucoop import host

SAMPLE = str(ROOT / "examples/data/sample.vortex")


def cube(x):
    return x * x * x


def test_a_kernel_writes_its_argument_for_any_length(randn):
    def twice(x):
        out = torch.empty_like(x)
        apply[(len(x) + 31) // 32, 32](cube, x + 1, out)
        apply.launch(lambda y: -y, out, x, grid=(len(x), 1), block=1)
        return out * 2

    compiled = Counted(twice, dynamic=True)
    for length in 5, 40, 77:
        wanted = ((x := randn(length)) + 1) ** 3
        torch.testing.assert_close((compiled.run(x), x), (wanted * 2, -wanted))
    assert compiled.graphs == 1


def test_another_function_or_program_compiles_again(randn):
    def times(factor):
        return lambda y: y * factor

    x, compiled = randn(9), Counted(lambda program, x, function: program(x, function))
    for factor in 2, 3:
        torch.testing.assert_close(compiled.run(mapped, x, times(factor)), x * factor)
    assert compiled.run(gp.program(lambda x, _: gp.zeros(3, x.dtype)), x, cube).tolist() == [0] * 3


class Halves(NamedTuple):
    padded: object
    rows: int


@dataclass
class Options:
    extra: int
    fill: float


@gp.program
def padded(arrays, options):
    x = arrays["x"]
    rows = max(len(x) // 2 + options.extra, 7) if len(x) > 4 else 1
    out = gp.empty((x.shape[1], rows), x.dtype)
    out[()] = options.fill
    return {"halves": Halves(out.T, rows), "same": x, "name": "text"}


def test_shapes_follow_from_the_ir(randn):
    def call(x):
        found = padded({"x": x}, Options(x.shape[1], 1.5))
        return found["halves"].padded + found["halves"].rows, found["same"], found["name"]

    compiled = Counted(call, dynamic=True)
    for rows, columns in (6, 3), (20, 3), (31, 5), (4, 3):
        wanted = max(rows // 2 + columns, 7) if rows > 4 else 1
        found, same, name = compiled.run(x := randn(rows, columns))
        assert found.tolist() == [[wanted + 1.5] * columns] * wanted
        assert (same is x, name) == (True, "text")
    assert compiled.graphs == 3  # One for each way through the program's comparisons.


@gp.program
def in_a_class(x):
    return gp.zeros(host.size_class(len(x), [8, 64]), x.dtype)


@gp.program
def in_a_loop(x):
    count = 1
    while count < len(x):
        count *= 3
    return gp.zeros(count, x.dtype)


@pytest.mark.parametrize(
    ("program", "wanted"), [(in_a_class, [64, 8, 64]), (in_a_loop, [27, 9, 81])]
)
def test_a_size_that_is_no_formula(randn, program, wanted):
    compiled = Counted(lambda x: program(x) + 1, dynamic=True)
    assert [len(compiled.run(randn(n))) for n in (20, 5, 30)] == wanted


def test_the_library(randn):
    def work(x, centroids, copy):
        gp.copyto(copy, x.T)
        labels = gp.nearest(x, centroids, distances=False).labels
        return labels, gp.algorithms.scan(x), gp.rms_norm(x, None, out=torch.empty_like(x))

    compiled = Counted(work, dynamic=True)
    for rows in 20, 50:
        x, centroids, copy = randn(rows, 3), randn(4, 3), randn(3, rows)
        wanted = (
            torch.cdist(x, centroids).argmin(1).int(),
            x.cumsum(1),
            torch.rms_norm(x, [3], eps=1e-6),
        )
        torch.testing.assert_close((*compiled.run(x, centroids, copy), copy), (*wanted, x.T))
    assert compiled.graphs == 1


def test_a_program_that_waits(randn):
    @gp.program
    def first_again(x):
        out = gp.empty_like(x)
        out[()] = x[0]
        return out

    assert Counted(lambda x: first_again(x)).run(x := randn(5)).tolist() == [x[0].item()] * 5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: gp.algorithms.select(x, x > 0), "depends on what an array holds"),
        (gp.program(lambda x: x[1:]), "shares its memory with an argument"),
        (lambda x: mapped(x, cube, stream=0), "give no stream="),
        (lambda x: gp.rms_norm(x, x[1:]), "weight has the shape"),
    ],
)
def test_what_cannot_be_traced_says_why(randn, call, message):
    with pytest.raises(Exception, match=message):
        Counted(lambda x: call(x)).run(randn(8))


def test_a_tuned_program_and_kernel(randn):
    @gp.autotune(threads=[32, 64])
    @gp.program
    def cubes(x, threads: gp.Const):
        out = gp.empty_like(x)
        apply[gp.ceil_divide(len(x), threads), threads](cube, x, out)
        return out

    tuned = gp.autotune(threads=[32, 64])(apply)

    def both(x):
        out = torch.empty_like(x)
        tuned[lambda threads: gp.ceil_divide(len(x), threads), lambda threads: threads](
            cube, x, out
        )
        return cubes(x) + out

    compiled = Counted(both, dynamic=True)
    for x in randn(50), randn(99):
        torch.testing.assert_close(compiled.run(x), 2 * x**3)
    assert compiled.graphs == 1


@pytest.mark.parametrize(
    "call", [lambda x: mapped(x, cube), lambda x: apply[1, 32](cube, x * 2, x)]
)
def test_opcheck(randn, call):
    graph = torch.fx.experimental.proxy_tensor.make_fx(call, tracing_mode="fake")(randn(9))
    (node,) = (each for each in graph.graph.nodes if "gpucoop" in str(each.target))
    arguments = torch.fx.map_arg(node.args, lambda _: randn(9))
    assert set(torch.library.opcheck(node.target, arguments).values()) == {"SUCCESS"}


@gp.kernel
def scale_rows(x, factors, out):
    for i in range(gp.thread_idx.x, len(x), gp.block_dim.x):
        out[i] = x[i] * factors[i]


@gp.program
def product(x, y):
    out = gp.empty_like(x)
    scale_rows[1, 32](x, y, out)
    return out


@gp.program
def exp_times(x, y):
    return product(mapped(x, gp.math.exp), y)


@exp_times.backward
@gp.program
def exp_times_backward(gradient, result, x):
    return {"x": product(gradient, result), "y": product(gradient, mapped(x, gp.math.exp))}


@product.backward
@gp.program
def product_backward(gradient, x, y):
    return {"x": product(gradient, y), "y": product(gradient, x)}


@pytest.mark.parametrize("compiles", [False, True])
def test_gradcheck(randn, compiles):
    inputs = [randn(4, dtype=torch.float64, requires_grad=True) for _ in range(2)]
    call = Counted(lambda x, y: exp_times(x * 2, y)).run if compiles else exp_times
    assert torch.autograd.gradcheck(call, inputs)


@pytest.mark.parametrize("cause", ["constant", "dtype", "rank"])
def test_a_write_is_refused_after_a_call_that_made_none(randn, cause):
    @gp.program
    def logged(x, log, level: gp.Const):
        if level or log.dtype == gp.float64 or log.ndim == 2:
            scale_rows[1, 32](x, x, log[0] if log.ndim == 2 else log)
        return product(x, x)

    @logged.backward
    @gp.program
    def logged_backward(gradient, x):
        return {"x": product(gradient, x)}

    x = randn(4, requires_grad=True)
    logged(x, log := torch.zeros_like(x), 0)
    log, level = {"constant": (log, 1), "dtype": (log.double(), 0), "rank": (log[None], 0)}[cause]
    with pytest.raises(gp.Error, match="writes to 'log'"):
        logged(x, log, level)
    assert not log.any()


def test_a_write_that_only_some_sizes_bring_is_refused(randn):
    @gp.program
    def logged(x, log):
        if host.guard(len(x) > 8):
            log[:] = x
        return product(x, x)

    @logged.backward
    @gp.program
    def logged_backward(gradient, x):
        return {"x": product(gradient, x)}

    logged(x := randn(4, requires_grad=True), torch.zeros_like(x))
    with pytest.raises(gp.Error, match="writes to 'log'"):
        logged(x := randn(16, requires_grad=True), torch.zeros_like(x))


def _decoded(files, x):
    return x + torch.from_dlpack(files["prices"][:9].decode().values).sum()


def _in_batches(files, x):
    for batch in files.batches(["prices"], batch_size=2048):
        x = x + len(batch["prices"])
    return x


UNTRACED = {
    "decode": _decoded,
    "batches": _in_batches,
    "sum": lambda files, x: x + files["prices"].sum(),
    "scan": lambda files, x: x + files.scan(["prices"]).to_arrow()["prices"][7].as_py(),
    "read_vortex": lambda files, x: x + gp.read_vortex(SAMPLE).num_rows,
    "codec": lambda files, x: x + gp.codec.plain(x.flatten() * 2).max(),
    "KMeans": lambda files, x: gp.KMeans(2, init=x[:2], max_iter=1).fit(x).predict(x * 2) + 1,
}


@pytest.mark.parametrize("name", UNTRACED)
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_graph_breaks_at_files_columns_and_estimators(name, randn):
    function, x = UNTRACED[name], randn(20, 3)
    found = torch.compile(function, backend="aot_eager")(gp.read_vortex(SAMPLE), x)
    torch.testing.assert_close(found, function(files := gp.read_vortex(SAMPLE), x))
    torch.compiler.reset()
    with pytest.raises(Exception, match="cannot be part of a graph"):
        Counted(function).run(files, x)


@pytest.mark.parametrize("step", [1, 2])
def test_a_column_decodes_to_a_tensor_in_one_graph(randn, step):
    def filled(x, column):
        decoded = column.decode(out=x[::step])
        return torch.where(decoded.validity, decoded.values, -1)

    values, is_valid = np.arange(3000, dtype=np.float32), np.arange(3000) % 7 > 0
    column = gp.codec.validity(gp.codec.plain(values), is_valid)
    found = Counted(filled).run(x := randn(3000 * step), column)
    np.testing.assert_array_equal(found.cpu(), np.where(is_valid, values, -1))
    np.testing.assert_array_equal(x[::step].cpu()[is_valid], values[is_valid])


def test_a_graph_that_may_break_serves_every_column(randn):
    def doubled(x, column):
        column.decode(out=x)
        return x * 2

    from torch._dynamo.testing import CompileCounter

    counter = CompileCounter()
    compiled = torch.compile(doubled, backend=counter)
    for first in range(3):
        column = gp.codec.plain(values := np.float32([first, 5]))
        assert compiled(randn(2), column).tolist() == (values * 2).tolist()
    assert counter.frame_count == 1


def test_a_program_takes_a_column_of_a_file(randn):
    @gp.program
    def filled(x, column):
        out = gp.empty_like(x)
        out[:] = column.decode().values
        return out

    wanted = torch.from_dlpack(gp.read_vortex(SAMPLE)["prices"].decode().values)
    files, x = gp.read_vortex(SAMPLE), randn(len(wanted), dtype=torch.float64)
    compiled = Counted(lambda x, files: (filled(x, files["prices"]), filled(x, files["patched"])))
    for each in (files, files, gp.read_vortex(SAMPLE)):
        assert compiled.run(x, each)[0].equal(wanted.double())
    assert compiled.graphs == 2


def test_a_gradient_is_never_dropped(randn):
    x = randn(4, requires_grad=True)
    for call in mapped, Counted(lambda *given: mapped(*given)).run:
        with pytest.raises(Exception, match="mapped has no gradient"):
            call(x, cube)
    with pytest.raises(gp.Error, match="writes to 'out'"):
        gp.rms_norm(x, None, out=(out := torch.zeros_like(x)))
    assert not out.any()
    with pytest.raises(gp.Error, match="product_backward has no gradient"):
        torch.autograd.grad(product(x, x).sum(), x, create_graph=True)
    (forgetful := gp.program(lambda x: mapped(x, cube))).backward(gp.program(lambda gradient: {}))
    with pytest.raises(gp.Error, match="gives no gradient for 'x'"):
        forgetful(x).sum().backward()
    (result := exp_times(x, x)).detach().zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_a_pair_is_pickled_together(randn):
    cloudpickle = pytest.importorskip("cloudpickle")
    forward = gp.program(lambda x: mapped(x, cube))
    forward.backward(gp.program(lambda gradient: {"x": mapped(gradient, cube)}))
    copy, x = pickle.loads(cloudpickle.dumps(forward)), randn(3, requires_grad=True)
    assert torch.autograd.grad(copy(x).sum() * 2, x)[0].tolist() == [8] * 3


def in_float64(x, weight, gradient, eps):
    given = [each.detach().double().requires_grad_() for each in (x, weight) if each is not None]
    result = torch.nn.functional.rms_norm(given[0], x.shape[-1:], *given[1:], eps=eps)
    return torch.autograd.grad(result, given, gradient.double())


@pytest.mark.parametrize(
    ("shape", "dtype", "size", "has_weight"),
    [
        ((2, 35, 100), "float32", 1, True),
        ((7, 4099), "bfloat16", 1, True),
        ((5, 1024), "float16", 1, False),
        ((4, 17000), "float32", 1, True),
        ((3, 40), "float32", 1e30, True),
        ((3, 40), "float32", 1e-30, True),
        ((0, 40), "float32", 1, True),
    ],
)
@pytest.mark.parametrize("compiles", [False, True])
def test_the_gradients_of_rms_norm(randn, shape, dtype, size, has_weight, compiles):
    dtype, eps = getattr(torch, dtype), 1e-6 if size == 1 else 0.0
    x, gradient = (randn(*shape) * size).to(dtype).requires_grad_(), randn(*shape).to(dtype)
    weight = randn(shape[-1], dtype=dtype, requires_grad=True) if has_weight else None
    norm = Counted(lambda *given: gp.rms_norm(*given)).run if compiles else gp.rms_norm
    found = torch.autograd.grad(norm(x, weight, eps), [x, weight][: 1 + has_weight], gradient)
    for own, wanted in zip(found, in_float64(x, weight, gradient, eps), strict=True):
        largest = wanted.abs().max() if wanted.numel() else 0
        torch.testing.assert_close(
            own.double(), wanted, rtol=torch.finfo(dtype).eps, atol=1e-6 * largest
        )


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_a_training_step_through_inductor(gpu, mode):
    def loss(norm, x, weight, out):
        apply[len(out), 1](cube, x.detach()[:, 0], out)
        return (norm(x.sin(), weight) * out[:, None]).sum()

    torch.compiler.reset()
    compiled = torch.compile(
        lambda *given: loss(gp.rms_norm, *given), fullgraph=True, dynamic=True, mode=mode
    )
    weight = torch.randn(96, device="cuda", requires_grad=True)
    for rows in 40, 40, 40, 40, 70, 70, 70:
        x, out = (
            torch.randn(rows, 96, device="cuda", requires_grad=True),
            torch.empty(rows, device="cuda"),
        )
        wanted = loss(lambda x, w: torch.rms_norm(x, [96], w, 1e-6), x, weight, out.clone())
        found = compiled(x, weight, torch._dynamo.mark_static_address(out) or out)
        gradients = [torch.autograd.grad(each, (x, weight)) for each in (found, wanted)]
        torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)


@gp.program
def with_keys(given):
    return product(given["a"], mapped(given["b"], cube)), given["a"]


@with_keys.backward
@gp.program
def with_keys_backward(gradient, given):
    return {"given": {"b": None, "a": product(gradient[0], mapped(given["b"], cube))}}


def test_gradients_go_by_key_and_past_a_returned_argument(randn):
    a, b = randn(3, requires_grad=True), randn(3, requires_grad=True)
    sum(with_keys({"a": a, "b": b})).sum().backward()
    torch.testing.assert_close((a.grad, b.grad), (b**3 + 1, None))


@gp.program
def by_size(small, large):
    (small if host.size_class(len(small), [4]) else large)[()] = 1


def test_what_is_written_depends_on_a_size_class(randn):
    compiled = Counted(lambda x: (by_size(a := x * 0, b := x * 0), a.sum(), b.sum()), dynamic=True)
    assert [compiled.run(randn(n)) for n in (3, 6)] == [(None, 3, 0), (None, 0, 6)]


@gp.kernel
def write_then_read(first, second, out):
    first[0] = 100
    out[0] = second[0]


@pytest.mark.parametrize(
    "backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.exhaustive)]
)
def test_arguments_that_overlap(randn, backend):
    def call(x, cut):
        write_then_read[1, 1](*cut(y := x + 1), out := x.new_zeros(1))
        return y + out

    compiled = torch.compile(call, fullgraph=True, backend=backend, dynamic=True)
    for cut in (
        lambda y: (y[:2], y[:3]),
        lambda y: (y, y),
        lambda y: y.chunk(2)[::-1],
        lambda y: (y.view(2, -1).T[0], y),
    ):
        for x in randn(6), randn(10):
            torch.testing.assert_close(compiled(x, cut), call(x, cut))
    with pytest.raises(Exception, match="without being a view of the same tensor"):
        compiled(randn(6), lambda y: (y, y.detach()))


@pytest.mark.parametrize(
    "backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.exhaustive)]
)
def test_inputs_that_are_views_of_one_tensor(randn, backend):
    compiled = torch.compile(
        lambda *given: write_then_read[1, 1](*given), fullgraph=True, backend=backend
    )
    memory = randn(8)
    compiled(memory[2:4], memory[2:5], memory[6:])
    assert (memory == 100).nonzero().flatten().tolist() == [2, 6]


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_a_captured_value_that_changes(randn, backend):
    settings = {"factor": 2.0, "tag": 1}
    scaled = gp.program(lambda x: (mapped(x, lambda y: y * settings["factor"]), settings["tag"]))
    x, compiled = randn(4), torch.compile(lambda x: scaled(x), fullgraph=True, backend=backend)
    for settings["factor"] in 2.0, 3.0:
        torch.testing.assert_close(compiled(x), (x * settings["factor"], 1))
    settings["tag"] = 2
    with pytest.raises(gp.Error, match="what it captures has changed"):
        compiled(x)


def test_what_torch_keeps_for_a_model_is_watched(randn):
    model = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Dropout(0.5))
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.25)

    def facts():
        bias = model.state_dict()["0.bias"].item()
        return model[1].training + schedule.get_last_lr()[0] + bias + torch.is_grad_enabled()

    def walked(x):
        return x + model[1].p + sum(each.training for each in model)

    x, plain = randn(4), lambda x: x + facts()
    changes = optimizer.step, schedule.step, model.eval, model[0].reset_parameters
    for change in (*changes, lambda: setattr(model[1], "p", 0.0)):
        change()
        for function in plain, walked:
            torch.testing.assert_close(mapped(x, function), function(x))
    with torch.no_grad():
        torch.testing.assert_close(mapped(x, plain), plain(x))


def test_a_helper_may_change_tensors_of_its_own(randn):
    def factor():
        layer = torch.nn.Linear(1, 1).requires_grad_(False)
        return layer.weight.fill_(3).item()

    x = randn(4)
    torch.testing.assert_close(mapped(x, lambda x: x * factor()), x * 3)


def test_weights_that_a_kernel_does_not_read_may_change(randn, traces):
    model, x = torch.nn.Sequential(torch.nn.Linear(3, 2)), randn(4)

    def width():
        return float(model[0].weight.shape[1] * next(model.parameters()).element_size())

    def scaled(x):
        return x * width()

    for _ in range(2):
        model[0].reset_parameters()
        torch.testing.assert_close(mapped(x, scaled), x * 12)
    assert len(traces) == 1
    model.half()
    torch.testing.assert_close(mapped(x, scaled), x * 6)


@pytest.mark.parametrize(
    ("size", "slope", "eps"),
    [(1e15, 1e25, 0), (1e-14, 1e-30, 0), (1e37, 1e30, 0), (1e-36, 1e-9, 0), (1e-30, 1, 1e-60)],
)
def test_rms_norms_products_stay_in_range(randn, size, slope, eps):
    x, gradient = (randn(3, 40) * size).requires_grad_(), randn(3, 40) * slope
    (found,), (wanted,) = (
        torch.autograd.grad(gp.rms_norm(x, None, eps), x, gradient),
        in_float64(x, None, gradient, eps),
    )
    torch.testing.assert_close(found.double(), wanted, rtol=0, atol=1e-6 * wanted.abs().max())


@pytest.mark.filterwarnings("ignore:.*(torch.jit.trace|trace to be incorrect)")
@pytest.mark.parametrize("is_warm", [False, True])
def test_a_tracer_that_would_miss_a_launch_is_refused(randn, is_warm):
    from torch.fx.experimental.proxy_tensor import make_fx

    kernel = gp.kernel(apply.__wrapped__)

    def launched(x):
        kernel[1, 4](cube, x, out := torch.zeros_like(x))
        return out

    x, other = randn(4), randn(4)
    for _ in range(3 * is_warm):
        launched(x)
    tracers = [make_fx(launched)]
    if hasattr(torch.jit, "trace"):  # torch 2.16 has none.
        tracers.append(lambda x: torch.jit.trace(launched, x))
    for trace in tracers:
        with pytest.raises(gp.Error, match="would leave this call out"):
            trace(x)
    torch.testing.assert_close(make_fx(launched, tracing_mode="fake")(x)(other), other**3)
