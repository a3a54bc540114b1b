"""Encoders in NumPy. Each starts from the values, so what a column must decode to is known."""

from typing import NamedTuple

import numpy as np
from support import random_bits

from gpucoop import codec

ORDER = [0, 4, 2, 6, 1, 5, 3, 7]


class Case(NamedTuple):
    column: object
    values: np.ndarray
    valid: np.ndarray | None = None

    def __getitem__(self, rows):
        valid = None if self.valid is None else self.valid[rows]
        return Case(self.column[rows], self.values[rows], valid)

    def check(self, **options):
        assert_decoded(self.column.decode(**options), self.values, self.valid)


def assert_decoded(decoded, values, valid=None):
    """Bit for bit, where a row is valid."""
    found, everywhere = np.asarray(decoded.values), np.ones(len(values), bool)
    assert (found.dtype, found.shape) == (values.dtype, values.shape)
    valid = everywhere if valid is None else valid
    flags = everywhere if decoded.validity is None else np.asarray(decoded.validity)
    np.testing.assert_array_equal(flags.view(np.uint8), valid)
    bits = f"u{values.itemsize}"
    np.testing.assert_array_equal(found.view(bits)[valid], values.view(bits)[valid])


def packed(values, width):
    """The low bits of the values in the FastLanes layout, put there one bit at a time."""
    bits = 8 * values.itemsize
    lanes = 1024 // bits
    blocks = np.pad(values.view(f"u{values.itemsize}"), (0, -len(values) % 1024)).reshape(-1, 1024)
    words = np.zeros((len(blocks), width, lanes), blocks.dtype)
    for row in range(bits):
        first = 16 * ORDER[row // 8] + 128 * (row % 8)
        for bit in range(width):
            word, shift = divmod(row * width + bit, bits)
            words[:, word] |= (blocks[:, first : first + lanes] >> bit & 1) << shift
    return words.ravel().view(values.dtype)


def narrow(dtype, width, count, seed=0):
    unsigned = np.dtype(f"u{np.dtype(dtype).itemsize}")
    return (random_bits(unsigned, count, seed) & unsigned.type(2**width - 1)).view(dtype)


def some_rows(count, share, seed=0):
    return np.flatnonzero(np.random.default_rng(seed).random(count) < share).astype(np.uint32)


def bit_packed(values, width, rows=None):
    """With the given rows as patches. The packed bits there are wrong."""
    if rows is None:
        return codec.unpack(packed(values, width), width, len(values))
    wrong = values.copy()
    wrong[rows] = ~values[rows]
    return codec.unpack(packed(wrong, width), width, len(values), patches=(rows, values[rows]))


def patched_integers(dtype, width, count, rows=None, seed=0):
    rows = some_rows(count, 0.03, seed) if rows is None else np.asarray(rows, np.uint32)
    values = narrow(dtype, width, count, seed)
    values[rows] = random_bits(dtype, len(rows), seed + 1)
    return Case(bit_packed(values, width, rows), values)


def patched_alp(dtype, count, rows=None, e=3, f=1):
    """ALP over a frame over bit-packing, the outer and the inner with patches."""
    real, integer = np.dtype(dtype).type, np.dtype(f"i{np.dtype(dtype).itemsize}")
    inner = patched_integers(integer, 12, count, seed=3)
    values = (inner.values + integer.type(-777)).astype(dtype) * real(f"1e{f}") * real(f"1e-{e}")
    rows = some_rows(count, 0.03, seed=4) if rows is None else np.asarray(rows, np.uint32)
    values[rows] = random_bits(dtype, len(rows), seed=5)
    encoded = codec.frame(inner.column, -777)
    return Case(codec.alp(encoded, e, f, patches=(rows, values[rows])), values)


def run_ends(count, mean, seed=0):
    return np.append(some_rows(count - 1, 1 / mean, seed) + 1, count).astype(np.uint32)


def in_runs(ends, values, encode_ends=codec.plain):
    """The values are a case with a row for each run."""
    lengths = np.diff(ends, prepend=0).astype(np.int64)
    column = codec.run_end(encode_ends(ends), values.column, int(ends[-1]))
    valid = None if values.valid is None else np.repeat(values.valid, lengths)
    return Case(column, np.repeat(values.values, lengths), valid)


def plain(values):
    return Case(codec.plain(values), values)


def with_nulls(case, share=0.3, seed=7):
    valid = np.random.default_rng(seed).random(len(case.values)) >= share
    flags = codec.bits(np.packbits(valid, bitorder="little"), len(valid))
    return Case(codec.validity(case.column, flags), case.values, valid)


def looked_up(codes, values):
    column, places = (
        codec.dictionary(codes.column, values.column),
        codes.values % len(values.values),
    )
    valid = np.ones(len(places), bool) if codes.valid is None else codes.valid
    valid = valid if values.valid is None else valid & values.valid[places]
    return Case(column, values.values[places], valid)
