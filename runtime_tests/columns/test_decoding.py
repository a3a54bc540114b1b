"""What `decode` does around its kernels: results, chunks, stages, and memory."""

from datetime import date
from decimal import Decimal

import numpy as np
import pytest
from encoders import (
    Case,
    assert_decoded,
    looked_up,
    narrow,
    patched_integers,
    plain,
    with_nulls,
)
from support import random_bits

import gpucoop as gp
from gpucoop import codec
from gpucoop.columns import placement
from gpucoop.dialects.printing import to_text
from gpucoop.formats.types import ColumnType
from gpucoop.ops.column.decoded import Decoded
from gpucoop.tools import text


def joined(cases):
    valid = [np.ones(len(c.values), bool) if c.valid is None else c.valid for c in cases]
    column = codec.concatenate(case.column for case in cases)
    return Case(column, np.concatenate([case.values for case in cases]), np.concatenate(valid))


@pytest.mark.parametrize("dtype", ["u1", "u4"])
def test_every_alignment_of_the_source_and_the_result(dtype, device):
    case = patched_integers(dtype, 3, 4500)
    for start in range(17):
        part, offset = case[start : 4500 - start], 5 * start % 17
        memory = np.full(4600, 77, dtype)
        out = memory[offset : offset + len(part.values)]
        assert part.column.decode(out=out).values is out
        np.testing.assert_array_equal(out, part.values)
        out[:] = 77
        assert (memory == 77).all()


def test_a_result_with_gaps(device):
    case, memory = patched_integers("u4", 3, 3000), np.zeros((3000, 2), "u4")
    case.column.decode(out=memory[::-1, 1])
    np.testing.assert_array_equal(memory, np.stack([0 * case.values, case.values[::-1]], axis=1))


def test_one_launch_for_each_distinct_tree(device):
    """One chunk is far longer than the others, and one tree has nulls."""
    lengths = [90, 60_000, 0, *range(700, 720)]
    cases = [patched_integers("u4", n % 9, rows, seed=n) for n, rows in enumerate(lengths)]
    cases[5::4] = [with_nulls(plain(case.values)) for case in cases[5::4]]
    case = joined(cases)
    case.check()
    assert gp.explain(case.column.decode).launches == {"decode": 2}
    assert gp.explain(case.column.decode).trees == {
        "fused: unpack<i32>(patches(plain<i32>, plain<i32>))": 17,
        "fused: validity(plain<i32>, bits)": 5,
    }
    case[59_000:63_000].check()


def test_bytes_travel_once_and_only_for_the_chunks_that_a_slice_covers(device, monkeypatch):
    sizes, upload = [], placement._upload_bundle

    def counting(buffers, runner):
        sizes.append(sum(buffer.data.nbytes for buffer in buffers))
        upload(buffers, runner)

    monkeypatch.setattr(placement, "_upload_bundle", counting)
    case = joined([plain(random_bits("u4", 1000, seed)) for seed in range(5)])
    for rows in (slice(1500, 2500), slice(1000, 3000), slice(None), slice(None), slice(4, 4000)):
        case[rows].check()
    assert sizes == [8000, 12000]


def test_nothing_to_decode(device):
    column = codec.plain(np.arange(9.0))
    for empty in (column[5:5], column[7:2], column[20:], codec.plain(np.zeros(0))):
        assert len(empty) == 0
        assert_decoded(empty.decode(), np.zeros(0))
        assert gp.explain(empty.decode).provider is None


def test_a_column_does_not_change_with_a_host_array(device):
    values = np.arange(9, dtype="u4")
    column, values[:] = codec.plain(values), 0
    assert_decoded(column.decode(), np.arange(9, dtype="u4"))


@pytest.mark.exhaustive
def test_a_large_encoded_dictionary_is_staged_once_for_the_chunks_that_share_it(device):
    values = with_nulls(patched_integers("i8", 11, 5000))
    other = with_nulls(patched_integers("i8", 2, 10))
    codes = [
        plain(narrow("u2", 16, 900, seed) % len(each.values))
        for seed, each in enumerate([values, other, values])
    ]
    case = joined(list(map(looked_up, codes, [values, other, values])))
    case.check()
    case[100:1000].check()
    explanation = gp.explain(case.column.decode)
    assert (explanation.provider, explanation.workspace_bytes) == ("staged", 5010 * 9)
    assert "not known to fit in 36864 bytes of shared memory" in explanation.refused["fused"]
    assert "3 chunks, staged: dictionary(plain<i16>, staged(validity(unpack" in repr(explanation)
    assert "codec.dictionary" in to_text(text.parse(explanation.ir))
    case.check(provider="fused")


def test_a_few_rows_stage_and_index_nothing_that_dwarfs_them(device):
    huge = codec.run_end(np.uint64([7, 2**40]), np.int8([1, 2]), 2**40)
    column = codec.dictionary(np.uint64([6, 7, 2**39]), huge)
    assert_decoded(column.decode(), np.int8([1, 2, 2]))
    explanation = gp.explain(column.decode)
    assert (explanation.provider, explanation.workspace_bytes) == ("fused", 0)
    assert ", index %" not in explanation.ir


def test_the_deepest_tree(simulator):
    column = codec.plain(np.arange(3))
    for _ in range(30):
        column = codec.frame(column, 1)
    assert_decoded(column[1:].decode(), np.array([31, 32]))


def test_rows_past_2_to_the_32(device):
    """Runs so long have no index, so each tile searches."""
    length, edge = 2**40, 2**32
    ends, rows = np.array([5, edge + 1, length], "u8"), np.array([3, edge - 1, edge + 300], "u8")
    runs = codec.run_end(ends, codec.sequence(10, 10, 3, "int64"), length)
    column = codec.sparse(runs, (rows, np.array([-1, -2, -3])))
    values = np.where(np.arange(edge - 600, edge + 600) > edge, 30, 20)
    values[[599, 900]] = -2, -3
    assert_decoded(column[edge - 600 :][:1200].decode(), values)
    assert_decoded(column[-2:].decode(), np.array([30, 30]))
    assert_decoded(
        codec.sequence(1, 3, length, "int64")[edge : edge + 9].decode(),
        1 + 3 * np.arange(edge, edge + 9),
    )
    with pytest.raises(gp.Error, match="its values would take 8,796,093,022,208 bytes"):
        column.decode()


def test_numpy_takes_a_result_without_nulls(device):
    numbers = np.int64([5, -7, 86_400])
    column = codec.validity(numbers, np.array([True, True, False]))
    np.testing.assert_array_equal(np.asarray(column[:2].decode()), numbers[:2], strict=True)
    assert np.array(codec.plain(numbers).decode(), float).tolist() == [5, -7, 86_400]
    with pytest.raises(gp.Error, match="this column has 1, from row 2 on"):
        np.asarray(column.decode())


def test_numpy_gets_what_decimals_and_times_mean():
    words = np.int64([[-985, -1], [0, 1]])
    wide = np.asarray(Decoded(words, None, ColumnType.decimal(30, 2)))
    assert wide.tolist() == [Decimal("-9.85"), Decimal("184467440737095516.16")]
    assert np.asarray(Decoded(words[:, 0], None, ColumnType.decimal(9, 2)))[0] == wide[0]
    days = np.asarray(Decoded(np.int32([-1]), None, ColumnType.temporal("date", "D")))
    assert days.tolist() == [date(1969, 12, 31)]
