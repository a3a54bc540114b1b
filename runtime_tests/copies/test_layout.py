"""The layout algebra and the rules, against enumeration of every element."""

import itertools
import math

from hypothesis import given
from hypothesis import strategies as st

from gpucoop.strided import rules
from gpucoop.strided.layout import Axis, normalize
from gpucoop.strided.terms import Term, substituted

extents = st.integers(1, 4)
# Strides that often line up, so that there is something to merge.
strides = st.sampled_from([0, 1, 2, 3, 4, 6, 8, 12, 24]).flatmap(lambda s: st.sampled_from([s, -s]))
layouts = st.lists(st.builds(Axis, extents, strides, strides), max_size=5)


def pairs(axes, start=(0, 0)):
    """The offset in the destination and in the source of every element."""
    steps = [[(i * axis.destination, i * axis.source) for i in range(axis.extent)] for axis in axes]
    return sorted(
        tuple(map(sum, zip(start, *each, strict=True))) for each in itertools.product(*steps)
    )


def start_of(normal):
    return [sum((axis.extent - 1) * axis[side] for axis in normal.reversed_axes) for side in (1, 2)]


@given(layouts, st.booleans())
def test_the_same_elements_are_paired(axes, by_source):
    normal = normalize(axes, by_source=by_source)
    assert pairs(normal.axes, start_of(normal)) == pairs(axes)


@given(layouts)
def test_nothing_is_left_to_drop_order_or_merge(axes):
    normal = normalize(axes).axes
    assert normalize(normal) == (normal, ())
    assert all(axis.extent > 1 for axis in normal) or normal == ((1, 1, 1),)
    moving = [abs(axis.destination) for axis in normal if axis.destination]
    assert moving == sorted(moving, reverse=True)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.data())
def test_packed_arrays_of_one_order_become_one_run(shape, data):
    signs = data.draw(st.tuples(*[st.sampled_from([1, -1])] * len(shape)))
    steps = [sign * math.prod(shape[axis + 1 :]) for axis, sign in enumerate(signs)]
    axes = data.draw(st.permutations(list(map(Axis, shape, steps, steps))))
    assert normalize(axes).axes == ((math.prod(shape), 1, 1),)


terms = st.builds(
    lambda number, symbols: math.prod((Term(1, (each,)) for each in symbols), start=number),
    st.sampled_from([1, 1, 2, -1]),
    st.lists(st.integers(0, 1), max_size=2),
)
symbolic_extents = st.sampled_from([1, 2, Term(1, (0,)), Term(1, (1,))])


@given(st.lists(st.builds(Axis, symbolic_extents, terms, terms), max_size=4), extents, extents)
def test_a_symbolic_form_holds_for_all_values(axes, first, second):
    def filled(axes):
        return [Axis(*(substituted(each, {0: first, 1: second}) for each in axis)) for axis in axes]

    normal = normalize(axes)
    normal = normal._make(map(filled, normal))
    assert pairs(normal.axes, start_of(normal)) == pairs(filled(axes))


def test_symbolic_packed_arrays_merge():
    rows, columns = Term(1, (0,)), Term(1, (1,))
    axes = [Axis(rows, 3 * columns, 3 * columns), Axis(columns, 3, 3), Axis(3, 1, 1)]
    assert normalize(axes).axes == ((3 * rows * columns, 1, 1),)


@given(st.lists(st.tuples(extents, st.integers(-12, 12)), max_size=4), st.integers(1, 3))
def test_self_overlap_is_exact(axes, size):
    starts = [offset for offset, _ in pairs([Axis(n, stride, 0) for n, stride in axes])]
    collides = any(b - a < size for a, b in itertools.pairwise(starts))
    problem = rules.self_overlap_problem([n for n, _ in axes], [s for _, s in axes], size)
    assert (problem is not None) == collides
