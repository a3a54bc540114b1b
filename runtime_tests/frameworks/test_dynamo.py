"""Python's objects and state in a function that torch compiles."""

import enum
import functools
import operator
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from torch_support import Counted, apply, mapped, torch

import gpucoop as gp


@pytest.mark.parametrize("differs_in", ["default", "keyword", "annotation"])
def test_functions_of_one_code_are_told_apart(randn, differs_in):
    def made(scale, dtype):
        def default(y, by=scale):
            return y * by

        def keyword(y, *, by=scale):
            return y * by

        def annotation(y: dtype):
            return y + 1e-10 - y

        return locals()[differs_in]

    x, compiled = randn(9), Counted(lambda x, function: mapped(x, function))
    functions = made(2, gp.float32), made(3, gp.float64)
    first, second = (mapped(x, each) for each in functions)
    assert not torch.equal(first, second)
    assert torch.equal(compiled.run(x, functions[0]), first)
    assert torch.equal(compiled.run(x, functions[1]), second)


def test_operators_of_python_and_numpy(randn):
    x, compiled = randn(9), Counted(lambda x, op: gp.algorithms.reduce(x, op))
    for op, wanted in (max, x.max()), (min, x.min()), (np.add, x.sum()), (operator.mul, x.prod()):
        torch.testing.assert_close(compiled.run(x, op), wanted)


def test_a_closure_that_is_made_within_runs_between_graphs(randn):
    def scaled(x, factor):
        return mapped(x, lambda y: y * factor) + mapped(x, lambda y, *, by=factor: y * by)

    x, compiled = randn(9), torch.compile(scaled, backend="aot_eager")
    for factor in 1, 2, 4:
        torch.testing.assert_close(compiled(x, factor), 2 * x * factor)


class Mode(enum.Enum):
    ONE, TWO = 1, 2


class Level(enum.IntEnum):
    ONE, TWO = 1, 2


@gp.program
def shifted(x, constant: gp.Const, amount):
    return mapped(x, lambda y: y + amount(constant))


@pytest.mark.parametrize(
    ("first", "second", "amount"),
    [
        (Mode.ONE, Mode.TWO, lambda mode: mode.value),
        (Level.ONE, Level.TWO, lambda level: level.value),
        (np.dtype("i1"), np.dtype("i2"), lambda dtype: dtype.itemsize),
        (np.int8, np.int16, lambda kind: np.dtype(kind).itemsize),
        (np.int8(1), np.int8(2), lambda number: number),
        (b"a", b"ab", lambda text: len(text)),
    ],
)
def test_constants_of_other_kinds(randn, first, second, amount):
    x, compiled = randn(9), Counted(lambda x, constant: shifted(x, constant, amount))
    for constant, wanted in (first, x + 1), (second, x + 2), (first, x + 1):
        torch.testing.assert_close(compiled.run(x, constant), wanted)


@pytest.mark.parametrize(
    ("dtype", "rounded"), [(gp.uint32, 2051), (gp.float16, 2052), (gp.bfloat16, 2048)]
)
def test_a_typed_number_is_made_in_the_function(randn, dtype, rounded):
    def moved(x, number):
        return shifted(x, dtype(number), lambda typed: typed)

    is_known_to_dynamo = dtype is not gp.bfloat16
    x, compiled = randn(9), torch.compile(moved, backend="aot_eager", fullgraph=is_known_to_dynamo)
    for number, wanted in (3, 3), (2051, rounded), (3, 3):
        torch.testing.assert_close(compiled(x, number), x + wanted)


def test_a_typed_number_follows_sizes_floats_and_tensors(randn):
    def moved(x, by):
        return shifted(x, gp.float32(by), same), shifted(x, gp.int32(len(x)), same)

    def same(number):
        return number

    whole, broken = Counted(moved, dynamic=True).run, torch.compile(moved, backend="aot_eager")
    for length, by in (5, 0.5), (6, 0.5), (6, 1.5):
        x = randn(length)
        torch.testing.assert_close(whole(x, by), (x + by, x + length))
        torch.testing.assert_close(broken(x, torch.tensor(by)), (x + by, x + length))


def test_a_partial_runs_between_graphs(randn):
    x = randn(9)
    compiled = torch.compile(lambda x, f: shifted(x, f, lambda f: f(0)), backend="aot_eager")
    for least in 1, 2:
        torch.testing.assert_close(compiled(x, functools.partial(max, least)), x + least)


@gp.kernel
def add_first(x, other):
    x[gp.thread_idx.x] += other[0]


@gp.program
def zeros(length):
    return gp.zeros(length, gp.float32)


on_the_host = torch.compiler.disable(lambda array: np.asarray(array))


def written_alone(x, array):
    apply[1, 4](lambda y: y + 1, array, array)
    return x + 1


def read_alone(x, array):
    return x.cpu() + torch.from_numpy(gp.algorithms.scan(array))


def changed_before(x, array):
    array[0] += 1
    add_first[1, 4](y := x + 1, array)
    return y


def read_after(x, array):
    add_first[1, 4](array, x + 1)
    return x.cpu() + torch.from_numpy(array)


def without_any(x, array):
    return torch.from_numpy(on_the_host(zeros(4))).add_(x.cpu())


@pytest.mark.parametrize(
    "function", [written_alone, read_alone, changed_before, read_after, without_any]
)
def test_numpy_arrays_are_read_and_written_at_each_run(randn, function):
    x, compiled = randn(4), torch.compile(function, backend="aot_eager")
    found, wanted = np.ones(4, np.float32), np.ones(4, np.float32)
    for _ in range(3):
        assert torch.equal(compiled(x, found), function(x, wanted))
        np.testing.assert_array_equal(found, wanted)
        found += 1
        wanted += 1
    torch.compiler.reset()
    with pytest.raises(Exception, match="only if it takes a tensor"):
        Counted(function).run(x, found)


@dataclass
class Settings:
    scale: int = 1
    calls: int = 0


SCALE = 1


def state_in(place):
    """How to change a piece of state, and a function that reads it."""
    settings, items, array, scale = Settings(), {"scale": 1}, np.ones(1), 1

    def in_global(value):
        global SCALE
        SCALE = value

    def in_cell(value):
        nonlocal scale
        scale = value

    def in_items(value):
        items["scale"] = value

    def in_array(value):
        array[0] = value

    module = sys.modules[__name__]
    return {
        "attribute": (
            lambda value: setattr(settings, "scale", value),
            lambda y: y * settings.scale,
        ),
        "global": (in_global, lambda y: y * SCALE),
        "module": (lambda n: setattr(module, "SCALE", n), lambda y: y * SCALE),
        "cell": (in_cell, lambda y: y * scale),
        "item": (in_items, lambda y: y * items["scale"]),
        "array": (in_array, lambda y: y * float(array[0])),
    }[place]


WHERE = pytest.mark.parametrize("place", ["attribute", "global", "module", "cell", "item", "array"])


@WHERE
def test_an_assignment_before_the_call_is_refused(randn, place):
    assign, function = state_in(place)

    def step(x):
        assign(2)
        return mapped(x, function)

    with pytest.raises(Exception, match="the compiled function has changed that"):
        Counted(step).run(randn(9))


@WHERE
def test_an_assignment_after_the_call_counts_for_the_next(randn, place):
    assign, function = state_in(place)

    def step(x, scale):
        result = mapped(x, function)
        assign(scale)
        return result

    assign(1)
    x, compiled = randn(9), Counted(step)
    for scale in 1, 2, 3:
        torch.testing.assert_close(compiled.run(x, scale + 1), x * scale)


def test_an_attribute_that_is_not_read_may_be_assigned(randn):
    settings = Settings(scale=3)

    def function(y):
        return y * settings.scale

    def step(x):
        settings.calls += 1
        return mapped(x, function)

    torch.testing.assert_close(Counted(step).run(x := randn(9)), x * 3)
    assert settings.calls == 1


def test_a_function_of_autograd_and_a_checkpoint_capture_state(randn):
    settings = Settings(scale=3)

    def function(y):
        return y * settings.scale

    class Scaled(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return mapped(x, function)

        @staticmethod
        def backward(context, gradient):
            return mapped(gradient, function)

    def step(x, shift):
        def block(x):
            return Scaled.apply(x + shift).sin()

        return torch.utils.checkpoint.checkpoint(block, x, use_reentrant=False)

    x, compiled = randn(9, requires_grad=True), Counted(step)
    for shift in 0.5, 1.5:
        (found,) = torch.autograd.grad(compiled.run(x, shift).sum(), x)
        torch.testing.assert_close(found, 3 * (3 * (x + shift)).cos())


@dataclass
class Box:
    side: int
    area = 0

    def __post_init__(self):
        self.area = self.side * self.side


def test_a_dataclass_keeps_attributes_that_are_no_fields(randn):
    @gp.program
    def filled(x, box):
        out = gp.empty_like(x)
        out[:] = box.area
        return out

    compiled = Counted(lambda x, box: filled(x, box) + filled(x, Box(box.side + 1)))
    for side, wanted in (2, 4 + 9), (3, 9 + 16):
        assert compiled.run(randn(2), Box(side)).tolist() == [wanted] * 2
