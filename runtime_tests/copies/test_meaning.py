"""`gp.copyto` means what `numpy.copyto` does, on any views, dtypes and overlaps."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from arenas import copy_in_both
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from support import FLOATS, INTEGERS

import gpucoop as gp

NUMBERS = [np.dtype(bool), *INTEGERS, *FLOATS, np.dtype("c8"), np.dtype("c16")]
PLACES = st.sampled_from(["device", "device", "device", "host"])


@st.composite
def views(draw, shape):
    """The shape of a packed array, and a function that cuts a view of the wanted shape from it."""
    order = draw(st.permutations(range(len(shape))))
    parent, key = [], []
    for axis in order:
        step, before, after = draw(st.sampled_from([1, 1, 1, -1, 2, -3])), *draw(MARGINS)
        length = max(shape[axis] - 1, 0) * abs(step) + 1
        parent.append(before + length + after)
        key.append((slice(before, before + length * bool(shape[axis])), slice(None, None, step)))

    def cut(array):
        for part in zip(*key, strict=True):
            array = array[part]
        return array.transpose(np.argsort(order)) if shape else array

    return tuple(parent), cut


MARGINS = st.sampled_from([(0, 0), (0, 0), (0, 0), (1, 0), (0, 1), (2, 3)])
SHAPES = st.one_of(
    st.lists(st.integers(0, 6), max_size=5),
    st.lists(st.sampled_from([1, 2, 3, 16, 33, 48]), min_size=2, max_size=3),
    st.lists(st.integers(1, 300), min_size=1, max_size=2),
)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "c16"])
@settings(max_examples=30)
@seed(0)
@given(shape=SHAPES, data=st.data())
@pytest.mark.sampled(10)
def test_random_views(operand, dtype, shape, data):
    kept = shape[data.draw(st.sampled_from([0, 0, 0, 1])) :]
    given = [data.draw(st.sampled_from([n, n, n, n, 1])) for n in kept]
    sides = [
        operand(parent, dtype, cut, data.draw(PLACES))
        for parent, cut in (data.draw(views(shape)), data.draw(views(given)))
    ]
    copy_in_both(*sides)


@settings(max_examples=40)
@seed(0)
@given(shape=SHAPES, data=st.data())
def test_random_overlaps(arena, shape, data):
    cuts = [data.draw(views(shape)) for _ in range(2)]
    memory = arena(8 * max(int(np.prod(parent)) for parent, _ in cuts) + 64, data.draw(PLACES))
    offsets = (data.draw(st.sampled_from([0, 4, 16, 60])) for _ in cuts)
    sides = [(memory, cut(memory.array(parent, "i4", next(offsets)))) for parent, cut in cuts]
    copy_in_both(*sides)


@pytest.mark.parametrize("shape", [(2, 2), (80000, 5, 5), (200, 200)])
def test_a_transposition_onto_itself(operand, shape):
    """pytorch/pytorch 198280"""
    memory, array = operand(shape, "i4")
    explanation = copy_in_both((memory, array), (memory, array.swapaxes(-1, -2)))
    assert (explanation.provider, explanation.workspace_bytes) == ("buffered", array.nbytes)


def test_views_that_interleave_need_no_buffer(operand):
    memory, array = operand((50, 80), "u1")
    for left, right in ((array[:, :40], array[:, 40:]), (array[::2, 1::2], array[::2, ::2])):
        assert copy_in_both((memory, left), (memory, right)).workspace_bytes == 0
    assert copy_in_both((memory, array), (memory, array)).provider is None


def fill_with_castable(array, other):
    """Values whose cast NumPy defines, and that round at most once on any way."""
    numbers = np.random.default_rng(0).integers(-400, 400, array.shape) / 4
    if array.dtype.kind in "iub":
        array[...] = numbers * 4
    elif array.dtype.kind == "c":
        array[...] = (abs(numbers) if other.kind == "u" else numbers) + 1j * (numbers % 2)
        array.flat[:3] = 0, 1j, -0.0
    else:
        array[...] = abs(numbers) if other.kind == "u" else numbers


@pytest.mark.parametrize("given", NUMBERS, ids=str)
@pytest.mark.sampled(32)
def test_every_cast(operand, given):
    for wanted in NUMBERS:
        source = operand((70,), given)
        fill_with_castable(source[1], wanted)
        copy_in_both(operand((70,), wanted), source, casting="unsafe")


@pytest.mark.parametrize(
    ("wanted", "given"), [("f4", "u1"), ("u1", "f4"), ("f2", "f8"), ("i8", "i2")]
)
@pytest.mark.parametrize("shape", [(144, 80), (131, 70), (4000, 3), (3, 4001), (64, 48, 2)])
@pytest.mark.sampled(4)
def test_a_cast_on_the_way_through_a_transposition(operand, shape, wanted, given):
    source = operand(shape, given, lambda array: array.swapaxes(0, 1))
    fill_with_castable(source[1], np.dtype(wanted))
    copy_in_both(operand(source[1].shape, wanted), source, casting="unsafe")


def test_the_casting_rule_is_numpys(simulator):
    rules = ["no", "equiv", "safe", "same_kind", "unsafe"]
    for wanted, found, casting in itertools.product([*NUMBERS, ">f4"], [*NUMBERS, ">f4"], rules):
        arguments = np.zeros(0, wanted), np.zeros(0, found), casting
        if np.can_cast(found, wanted, casting):
            assert gp.explain(gp.copyto, *arguments).provider is None
        else:
            with pytest.raises(TypeError, match=f"under casting='{casting}'"):
                gp.copyto(*arguments)


def test_floats_saturate_into_integers(device):
    gp.copyto(out := np.zeros(4, np.uint8), np.array([-5, 300, np.nan, np.inf]), "unsafe")
    assert out.tolist() == [0, 255, 0, 255]


def test_dropping_imaginary_parts_warns_each_time(device):
    for _ in range(2):
        with pytest.warns(np.exceptions.ComplexWarning) as caught:
            gp.copyto(np.zeros(3), np.ones(3, complex), "unsafe")
        assert caught[0].filename == __file__


OPAQUE = ["V3", "S5", "V12", "U4", "M8[s]", "u1,f4", ">f4", ml_dtypes.float8_e4m3fn]


@pytest.mark.parametrize("dtype", OPAQUE, ids=str)
def test_elements_of_any_kind_keep_their_bits(operand, dtype):
    source = operand((50, 41), dtype, np.transpose, "host")
    copy_in_both(operand((41, 50), dtype, place="host"), source)


@pytest.mark.parametrize("size", range(1, 17))
def test_elements_of_every_size(operand, size):
    copy_in_both(operand((41, 50), f"V{size}"), operand((50, 41), f"V{size}", np.transpose))


@pytest.mark.parametrize(
    ("wanted", "given"), [("f4", ">i2"), (">f8", "f4"), (">c8", "c8"), (">i4", ">f4")]
)
def test_swapped_bytes_are_cast(operand, wanted, given):
    source = operand((9, 7), given, np.transpose, "host")
    fill_with_castable(source[1], np.dtype(wanted))
    copy_in_both(operand((7, 9), wanted, place="host"), source, casting="unsafe")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_field_of_packed_records(operand, dtype):
    field, plain = operand((60,), "u1,f4", lambda a: a["f1"], "host"), operand((60,), dtype)
    for _, array in (field, plain):
        fill_with_castable(array, np.dtype(dtype))
    plain[1][::2] = 7
    copy_in_both((plain[0], plain[1][:30]), (field[0], field[1][30:]))
    copy_in_both(field, plain)


@pytest.mark.parametrize("place", ["device", "host"])
@pytest.mark.parametrize(
    ("dtype", "source"),
    [
        ("u1", 200),
        ("?", True),
        ("f2", 0.1),
        ("u8", 2**64 - 1),
        ("f4", np.float64(-0.0)),
        ("c16", 1 - 2j),
        ("i2", [[1], [2], [3]]),
    ],
    ids=str,
)
def test_numbers_and_lists(operand, dtype, source, place):
    copy_in_both(operand((3, 110), dtype, lambda a: a[:, 3:100], place), (None, source))


def test_zeroing_wide_elements_is_one_pass(operand):
    explanation = copy_in_both(operand((40, 50), "c16"), (None, 0))
    assert (explanation.provider, explanation.copies) == ("vectorized", ())


def test_a_swapped_source_is_broadcast_after_its_temporary(operand):
    source = operand((50,), ">i2", place="host")
    assert copy_in_both(operand((900, 50), "f4"), source).workspace_bytes <= 2 * 100


@pytest.mark.parametrize("place", ["device", "host"])
@pytest.mark.exhaustive
def test_many_axes(operand, place):
    shape = (2,) * 21
    copy_in_both(operand(shape, "u1"), operand(shape, "u1", np.transpose, place))


def test_extra_leading_axes_of_one_are_dropped(operand):
    copy_in_both(operand((5,), "f4"), operand((1, 1, 5), "f4"))
    copy_in_both(operand((), "f4"), operand((1,), "f4"))


def test_a_zero_extent_copies_nothing(operand):
    destination = operand((20, 20), "f4", lambda a: a[2:17, 2:2])
    assert copy_in_both(destination, operand((1, 0), "f4")).provider is None


KINDS = {
    "transposition": lambda a, b, c: ((a, b), np.transpose),
    "window": lambda a, b, c: ((a + 2, b + 9), lambda array: array[1:-1, c % 8 : b + c % 8]),
    "channels first": lambda a, b, c: (
        (c % 3 + 1, a // 8 + 1, b // 8 + 1, c // 6 + 1),
        lambda x: x.transpose(0, 3, 1, 2),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.exhaustive
def test_a_hundred_shapes_take_few_compiles(operand, kind, dtype):
    seen = set()
    for sizes in np.random.default_rng(0).integers(1, 400, (100, 3)).tolist():
        shape, view = KINDS[kind](*sizes)
        source = operand(shape, dtype, view)
        seen.add(copy_in_both(operand(source[1].shape, dtype), source).ir)
    assert 1 < len(seen) <= 8
