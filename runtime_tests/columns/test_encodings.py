"""Every encoding decodes to the values that it was made from, whole and at any offset."""

import numpy as np
import pytest
from encoders import (
    Case,
    assert_decoded,
    bit_packed,
    in_runs,
    looked_up,
    narrow,
    patched_alp,
    patched_integers,
    plain,
    run_ends,
    some_rows,
    with_nulls,
)
from support import random_bits

import gpucoop as gp
from gpucoop import codec

ROWS = 5003
SLICES = [slice(1, 1025), slice(67, 3969), slice(1500, None), slice(1024, 2048), slice(2047, 2049)]


def check_with_slices(case, **options):
    case.check(**options)
    for rows in SLICES:
        case[rows].check(**options)


@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_every_width(bits, device):
    for dtype in (f"uint{bits}", f"int{bits}"):
        chunks = [narrow(dtype, width, 1100 + width, seed=width) for width in range(bits + 1)]
        column = codec.concatenate(bit_packed(values, n) for n, values in enumerate(chunks))
        check_with_slices(Case(column, np.concatenate(chunks)))


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_narrow_values_over_several_blocks(dtype, device):
    check_with_slices(patched_integers(dtype, 3, 40_960))


def test_the_layout_on_one_bit(device):
    """In 3-bit packing, the 33rd word starts with the high bit of row 320."""
    words = np.zeros(96, np.uint32)
    words[32] = 1
    Case(codec.unpack(words, 3, 1024), np.where(np.arange(1024) == 320, 4, 0).astype("u4")).check()


@pytest.mark.parametrize(("dtype", "most"), [("float32", 10), ("float64", 18)])
@pytest.mark.sampled(4)
def test_every_pair_of_exponents(dtype, most, device):
    cases = [patched_alp(dtype, 40, [7], e, f) for e in range(most + 1) for f in range(most + 1)]
    column = codec.concatenate(case.column for case in cases)
    Case(column, np.concatenate([case.values for case in cases])).check()


def zigzag_of_a_frame():
    inner = patched_integers("uint16", 9, ROWS)
    encoded = inner.values + np.uint16(65000)
    values = np.where(encoded % 2, -1 - encoded.astype("i4") // 2, encoded // 2).astype("i2")
    return Case(codec.zigzag(codec.frame(inner.column, 65000)), values)


def alp_rd_with_a_patched_left():
    values, rows = random_bits("u8", ROWS), some_rows(ROWS, 0.05)
    known, codes = random_bits("u2", 8, 1) >> 3, narrow("u2", 3, ROWS)
    left = known[codes]
    left[rows] = values[rows] >> 51
    values = left.astype("u8") << 51 | values % 2**51
    high = codec.dictionary(bit_packed(codes, 3), known, patches=(rows, left[rows]))
    return Case(codec.alp_rd(high, bit_packed(values % 2**51, 51), 51), values.view("f8"))


def patches_in_codes_and_values():
    codes, rows = narrow("u2", 5, ROWS), some_rows(ROWS, 0.03)
    codes[rows] = narrow("u2", 8, len(rows), seed=1)
    values = with_nulls(patched_integers("i8", 11, 256))
    return looked_up(Case(bit_packed(codes, 5, rows), codes), values)


def null_codes_out_of_range():
    codes = with_nulls(plain(narrow("u1", 4, ROWS)))
    stored = np.where(codes.valid, codes.values, 255).astype("u1")
    codes = codes._replace(column=codec.validity(stored, codes.valid))
    return looked_up(codes, plain(random_bits("f2", 16)))


def patched_run_ends():
    ends = run_ends(ROWS, 5)
    values = with_nulls(patched_integers("i4", 6, len(ends)))
    return in_runs(
        ends, values, lambda ends: bit_packed(ends, 12, np.flatnonzero(ends >> 12).astype("u4"))
    )


def runs_of_every_length():
    ends = np.concatenate([np.arange(1, 700), [701, 733, 765, 1024, 1025, 4096, ROWS + 50]])
    case = in_runs(ends.astype("u4"), plain(random_bits("u1", len(ends))))
    return Case(
        codec.run_end(ends.astype("u4"), random_bits("u1", len(ends)), ROWS), case.values[:ROWS]
    )


def run_lengths():
    starts, codes = np.array([5, 9, 10, 17, 20], "u1"), with_nulls(plain(narrow("u2", 2, ROWS)))
    values = random_bits("f4", 19)
    places = np.repeat(starts - 5, 1024)[:ROWS] + codes.values
    return Case(codec.run_length(codes.column, values, starts), values[places], codes.valid)


def sparse_over_nulls():
    rows = some_rows(ROWS, 0.2)
    patches, values, valid = (
        with_nulls(plain(random_bits("i4", len(rows)))),
        np.zeros(ROWS, "i4"),
        np.zeros(ROWS, bool),
    )
    values[rows], valid[rows] = patches.values, patches.valid
    column = codec.sparse(codec.constant(None, ROWS, "int32"), (rows, patches.column))
    return Case(codec.frame(column, 3), values + 3, valid)


def falling_unsigned_sequence():
    values = np.array([(9000 - 7 * row) % 2**16 for row in range(ROWS)], "u2")
    return Case(codec.sequence(9000, -7, ROWS, "uint16"), values)


def negative_date_time_parts():
    days, seconds, rest = (random_bits(each, ROWS, n) for n, each in enumerate(("i2", "u2", "i1")))
    values = (days.astype("i8") * 86400 + seconds) * 1000 + rest
    return Case(codec.date_time(days, seconds, rest, "ms"), values)


def booleans():
    flags = random_bits("u1", ROWS) > 99
    return with_nulls(Case(codec.bits(np.packbits(flags, bitorder="little"), ROWS), flags))


def chunks_within_a_tree():
    parts = [patched_integers("u4", 3, 3000), plain(random_bits("u4", ROWS - 3000))]
    column = codec.frame(codec.concatenate(part.column for part in parts), 1)
    return Case(column, np.concatenate([part.values for part in parts]) + 1)


def a_slice_that_leaves_patches_out():
    return with_nulls(patched_alp("float32", ROWS + 900)[400:-500])


TREES = [
    a_slice_that_leaves_patches_out,
    zigzag_of_a_frame, alp_rd_with_a_patched_left, patches_in_codes_and_values,
    null_codes_out_of_range, patched_run_ends, runs_of_every_length, run_lengths, sparse_over_nulls,
    falling_unsigned_sequence, negative_date_time_parts, booleans, chunks_within_a_tree,
]  # fmt: skip


@pytest.mark.parametrize("make", TREES)
@pytest.mark.sampled(4)
def test_a_tree(make, each_order):
    case = make()
    for _ in each_order():
        check_with_slices(case)
    assert gp.explain(case.column.decode).workspace_bytes == 0


@pytest.mark.parametrize("make", [patches_in_codes_and_values, patched_run_ends])
@pytest.mark.sampled(4)
def test_a_tree_in_stages(make, device):
    check_with_slices(make(), provider="staged")


def test_a_constant_keeps_the_bits_of_a_nan(device):
    value = np.uint32(0x7FA00001).view("f4")
    Case(codec.constant(value, 70, "float32"), np.full(70, value)).check()


def test_a_decimal_of_two_words(device):
    parts = random_bits("i8", 300)
    column = codec.decimal(parts, 30, 2)
    assert_decoded(column[7:].decode(), np.stack([parts, -(parts < 0).astype("i8")], axis=1)[7:])


def test_a_slice_of_a_slice_has_its_one_patch(device):
    case = patched_integers("u4", 7, 2048, rows=[0, 1024])
    case[1024:2048][0:1024].check()
    case[1000:][20:][-1030:-1].check()


@pytest.mark.parametrize("dtype", ["u1", "u4"])
@pytest.mark.parametrize(
    ("width", "rows"),
    [(3, range(1100, 1700)), (3, [1023, 1024, 2047, 2048]), (1, range(ROWS)), (0, [9]), (3, [])],
    ids=["600 in a block", "at the edges of blocks", "every row", "no bits", "none"],
)
def test_patches(dtype, width, rows, device):
    check_with_slices(patched_integers(dtype, width, ROWS, rows))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_patches_above_patches(dtype, each_order):
    for _ in each_order():
        check_with_slices(patched_alp(dtype, ROWS))
        check_with_slices(patched_alp(dtype, ROWS, rows=range(ROWS)))


def test_an_exception_after_one_at_a_null_row(device):
    case, valid = patched_alp("float32", 2048, rows=[5, 1030]), np.arange(2048) != 5
    flags = codec.bits(np.packbits(valid, bitorder="little"), 2048)
    Case(codec.validity(case.column, flags), case.values, valid).check()
