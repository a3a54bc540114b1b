"""A bad copy is an error that names its cause, and moves no byte."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import gpucoop as gp

PADDED = np.dtype("u1,f4", align=True)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (
            lambda x: (x, np.ones((4, 3))),
            ValueError,
            "axis 0 has the extent 3 in the destination, and 4",
        ),
        (
            lambda x: (x, np.ones((2, 3, 4))),
            ValueError,
            "lacks axis 0 of the source, whose extent is 2",
        ),
        (lambda x: (x[:1], np.ones((3, 4))), ValueError, r"cannot copy \(3, 4\) to \(1, 4\)"),
        (lambda x: (x[:, :0], np.ones((2, 0))), ValueError, "axis 0 has the extent 3"),
        (lambda x: (np.broadcast_to(x, x.shape), 1), ValueError, "the destination is read-only"),
        (
            lambda x: (as_strided(x, (3, 4), (32, 0)), 1),
            ValueError,
            r"overlaps itself along axis 1; it has the shape \(3, 4\) and the strides \(4, 0\)",
        ),
        (lambda x: (as_strided(x, (3, 4), (16, 8)), 1), ValueError, "itself along axis 0"),
        (
            lambda x: (as_strided(x, (3,), (4,)), 1),
            ValueError,
            r"\(4,\), in bytes, for elements of 8",
        ),
        (
            lambda x: (x.view(int), np.ones(4)),
            TypeError,
            "float64 to int64 under casting='same_kind'",
        ),
        (lambda x: (x.view(int), 1.5), TypeError, "cannot copy this float to int64"),
        (lambda x: (x.view("u1"), 300), ValueError, "300 out of bounds for uint8"),
        (lambda x: (x, np.ones(4, "m8[s]"), "unsafe"), TypeError, "casts between.*timedelta64"),
        (lambda x: (x, 1, "always"), ValueError, "casting is one of no, .*; got 'always'"),
        (lambda x: (x, None), TypeError, "an array, a number or a list of numbers; got NoneType"),
        (lambda x: (x, [[1], [2, 3]]), ValueError, "cannot copy this list"),
        (lambda x: (x.tolist(), 1), TypeError, "'dst' of copyto: expected an array.*got list"),
        (lambda x: (np.empty(3, object), 1), TypeError, "Python objects cannot be copied"),
        (lambda x: (x.view(PADDED), np.ones(4, PADDED)), TypeError, "copy field by field"),
    ],
)
@pytest.mark.parametrize("explained", [False, True])
def test_bad_arguments(device, call, kind, message, explained):
    x = np.zeros((3, 4))
    with pytest.raises(kind, match=message) as caught:
        gp.explain(gp.copyto, *call(x)) if explained else gp.copyto(*call(x))
    assert isinstance(caught.value, gp.Error)
    assert not x.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"provider": "memcpy"}, "memcpy cannot serve here: as a memcpy, this copy would be 2-d"),
        ({"provider": "memcpy_2d"}, "not known to obey the driver's pitch rules"),
        ({"provider": "fastest"}, "the provider is one of .*memcpy.*; got 'fastest'"),
        ({"provider": 3}, "the provider is one of .*; got '3'"),
        ({"stream": "fast"}, "a stream is.*got 'fast'"),
    ],
)
def test_bad_options(operand, options, message):
    (written, into), (read, out_of) = operand((3, 4), "f4"), operand((3, 4), "f4", np.flipud)
    with pytest.raises(gp.Error, match=message):
        gp.copyto(written.real(into), read.real(out_of), **options)
    written.assert_unchanged_from_twin()


def test_explain_takes_programs_only():
    with pytest.raises(
        TypeError, match=r"explain takes a program, a library call .* and then its arguments"
    ):
        gp.explain(np.copyto, np.zeros(3), 1)


def test_explain_checks_the_signature_of_the_call():
    with pytest.raises(gp.Error, match=r"copyto.. missing 1 required positional argument: 'src'"):
        gp.explain(gp.copyto, np.zeros(3))


def test_an_explanation_prints_its_reasons_and_moves_nothing(simulator):
    x = np.zeros((64, 100))
    explanation = gp.explain(gp.copyto, x[:, :90], np.ones((64, 90)))
    assert not x.any()
    assert explanation.refused["memcpy_2d"] == "within the device, a kernel is faster"
    assert str(explanation).startswith(
        "provider: vectorized\nlaunches: copy_rows\nworkspace: 0 bytes"
    )
