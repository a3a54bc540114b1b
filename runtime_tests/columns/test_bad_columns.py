"""What is wrong with a column is said when it is built, or before anything is written."""

import numpy as np
import pyarrow as pa
import pytest
from encoders import (
    assert_decoded,
)

import gpucoop as gp
from gpucoop import codec

INTS, WORDS = np.arange(4, dtype="u4"), np.zeros(96, "u4")


def nested(step, times):
    column = codec.plain(INTS)
    for _ in range(times):
        column = step(column)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: codec.unpack(WORDS, 33, 9), r"codec.unpack: the width lies in 0\.\.32; got 33"),
        (lambda: codec.unpack(WORDS, 3, 1025), "its rows take 192 words; got 96"),
        (lambda: codec.unpack(WORDS, 3, -1), r"a length lies in 0\.\.2\^48; got -1"),
        (lambda: codec.unpack(WORDS, 3.0, 9), "`width` is an integer; got 3.0"),
        (
            lambda: codec.unpack(WORDS.view("f4"), 3, 9),
            "must be of an integer type; got 32-bit floats",
        ),
        (lambda: codec.unpack(WORDS, 3, 9, patches=INTS), "a pair of rows and values"),
        (lambda: codec.unpack(WORDS, 3, 9, patches=(INTS, INTS[:3])), "same length; got 4 and 3"),
        (lambda: codec.unpack(WORDS, 3, 9, patches=(INTS, np.arange(4))), "of uint32; got int64"),
        (lambda: codec.plain(np.zeros((2, 2))), r"has one axis; got the shape \(2, 2\)"),
        (lambda: codec.plain([1, 2]), "expected an array"),
        (lambda: codec.bits(np.zeros(1, "u1"), 9), "its rows take 2 bytes; got 1"),
        (lambda: codec.constant(256, 9, "uint8"), "must be a value of uint8; got 256"),
        (lambda: codec.frame(INTS, 0.5), "must be a value of uint32; got 0.5"),
        (lambda: codec.alp(INTS, 11, 0), r"the exponents of float32 lie in 0\.\.10; got e=11"),
        (lambda: codec.alp(INTS.astype("i2"), 1, 0), "32 or 64 bits; got int16"),
        (lambda: codec.alp_rd(INTS, INTS, 32), r"right_bits lies in 0\.\.31; got 32"),
        (lambda: codec.dictionary(INTS, INTS[:0]), "it has rows and no values"),
        (lambda: codec.run_end(INTS, INTS[:3], 3), "`ends` and `values` have the same length"),
        (lambda: codec.run_length(np.zeros(1025, "u1"), INTS, INTS[:1]), "take 2 starts; got 1"),
        (lambda: codec.validity(INTS, INTS), "must be of booleans; got 32-bit integers"),
        (lambda: codec.validity(INTS, np.ones(5, bool)), "same length; got 4 and 5"),
        (lambda: codec.decimal(INTS, 77, 0), "a decimal has 1 to 76 digits"),
        (lambda: codec.date_time(INTS, INTS, INTS, "h"), "is ns or us or ms or s; got 'h'"),
        (lambda: codec.concatenate([INTS, np.ones(2)]), r"of one type; got \[uint32, float64\]"),
        (lambda: nested(codec.zigzag, 40), "at most 128 nodes on 32 levels"),
        (lambda: nested(lambda x: codec.run_end(INTS + 1, x, 4), 5), "at most 4 deep"),
        (lambda: nested(lambda x: codec.run_length(INTS, INTS, x), 5), "at most 4 deep"),
        (lambda: codec.constant(1e10, 9, "float16"), "must be a value of float16"),
        (lambda: codec.constant(10**400, 9, "float64"), "must be a value of float64"),
        (lambda: codec.plain(np.ma.array(INTS)), "For a column, take codec.validity"),
        (
            lambda: codec.unpack(WORDS, 3, 9, patches=(INTS, codec.validity(INTS, INTS > 0))),
            "these patches cannot make a row null",
        ),
        (lambda: codec.plain(pa.array([1, None])), "Int64Array cannot be shared"),
        (lambda: codec.run_end(codec.constant(None, 4, "int8"), INTS, 4), "`ends` cannot have nu"),
        (lambda: codec.sparse(0, (INTS, INTS)), "argument 'fill' of a column: expected an array"),
        (lambda: codec.date_time(INTS, INTS, INTS, "s", 5), "a unit and a zone are strings"),
        (lambda: np.asarray(codec.plain(INTS)), r"take its \.decode\(\)\.values"),
        (lambda: gp.read_vortex("a\0"), "null byte"),
        (lambda: gp.Column(INTS), "for an array, use gp.codec.plain"),
        (lambda: gp.Column.from_vortex(INTS), "expected a vortex.Array; got ndarray"),
        (lambda: codec.plain(INTS)[1], r"takes a slice, as in \[5:6\]; got 1"),
        (lambda: codec.plain(INTS)[::2], "has no step; got 2"),
        (lambda: codec.plain(INTS)[0.5:], "slice indices must be integers"),
        (lambda: codec.plain(INTS).decode(out=np.zeros(5, "u4")), r"shape \(4,\); got \(5,\)"),
        (lambda: codec.plain(INTS).decode(out=np.zeros(4, "i4")), "is of uint32; got int32"),
        (lambda: codec.plain(INTS).decode(provider="fast"), "one of fused, staged; got 'fast'"),
    ],
)
@pytest.mark.filterwarnings("ignore:Exporting an unversioned DLPack")
def test_a_refusal(build, message, simulator):
    with pytest.raises(gp.Error, match=message):
        build()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([1, 1, 2, 3], "must increase"),
        ([900, 2, 3, 4], "must increase|patches outside"),
        ([1, 2, 600, 300], "must increase"),
        ([1, 2, 3, 1000], "patches outside its 1000 rows"),
    ],
)
def test_bad_rows_of_patches(rows, message, device):
    column, out = codec.unpack(WORDS, 3, 1000, patches=(np.uint32(rows), INTS)), np.ones(1000, "u4")
    for _ in range(2):
        with pytest.raises(gp.Error, match=message):
            column.decode(out=out)
    assert out.all()


@pytest.mark.parametrize(
    ("ends", "message"),
    [([1, 2, 3, 8], "its runs end before its 9 rows do"), ([1, 5, 3, 9], "must increase")],
)
def test_bad_ends_of_runs(ends, message, device):
    with pytest.raises(gp.Error, match=message):
        codec.run_end(np.uint32(ends), INTS, 9).decode()


def test_a_code_out_of_range_is_an_error_only_in_the_rows_that_are_decoded(device):
    codes = np.zeros(3000, "u1")
    codes[1500] = 4
    column = codec.dictionary(codes, INTS + 7)
    assert_decoded(column[:1500].decode(), np.full(1500, 7, "u4"))
    assert_decoded(column[1501:].decode(), np.full(1499, 7, "u4"))
    with pytest.raises(gp.DeviceError, match="it has the code 4 for 4 values"):
        np.asarray(column.decode().values)
