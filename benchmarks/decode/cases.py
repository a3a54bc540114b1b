"""Random columns of 2^28 values, encoded by torch from the values that they must decode to."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

import gpucoop as gp
from gpucoop import codec

ROWS = 2**28
_REFERENCE = 1_000_003


class Case(NamedTuple):
    column: gp.Column
    values: torch.Tensor
    buffers: list[torch.Tensor]
    valid: torch.Tensor | None = None


def _random(dtype: torch.dtype, low: int, high: int, count: int = ROWS) -> torch.Tensor:
    return torch.randint(low, high, (count,), dtype=dtype, device="cuda")


def _some_rows(share: float) -> torch.Tensor:
    return (torch.rand(ROWS, device="cuda") < share).nonzero()[:, 0]


def _packed(values: torch.Tensor, width: int) -> torch.Tensor:
    bits = 8 * values.element_size()
    lanes, blocks = 1024 // bits, values.view(-1, 1024)
    words = values.new_zeros(len(blocks), width, lanes)
    for row in range(bits):
        first = 16 * int(f"{row // 8:03b}"[::-1], 2) + 128 * (row % 8)
        word, shift = divmod(row * width, bits)
        words[:, word] |= blocks[:, first : first + lanes] << shift
        if shift + width > bits:
            words[:, word + 1] |= blocks[:, first : first + lanes] >> bits - shift
    return words.view(-1)


def _patch(values: torch.Tensor, make: Callable[[int], torch.Tensor]) -> list[torch.Tensor]:
    rows = _some_rows(0.01)
    values[rows] = replacements = make(len(rows))
    return [rows.int(), replacements]


def bit_packed(dtype: torch.dtype, width: int, *, is_patched: bool) -> Case:
    words = _packed(values := _random(dtype, 0, 2**width), width)
    highest = 2 ** (8 * dtype.itemsize - 2)
    patches = _patch(values, lambda n: _random(dtype, 2**width, highest, n)) if is_patched else None
    return Case(
        codec.unpack(words, width, ROWS, patches=patches), values, [words, *(patches or ())]
    )


def framed(dtype: torch.dtype, width: int, reference: int = _REFERENCE) -> Case:
    column, values, buffers, _ = bit_packed(dtype, width, is_patched=True)
    return Case(codec.frame(column, reference), values + reference, buffers)


def alp(real: torch.dtype, integer: torch.dtype, width: int, e: int, f: int) -> Case:
    column, integers, buffers, _ = framed(integer, width)
    rounded = np.dtype(f"f{real.itemsize}").type
    values = integers.to(real) * float(rounded(f"1e{f}")) * float(rounded(f"1e-{e}"))
    patches = _patch(values, lambda n: torch.randn(n, dtype=real, device="cuda"))
    return Case(codec.alp(column, e, f, patches=patches), values, buffers + patches)


def dictionary(dtype: torch.dtype = torch.int32) -> Case:
    column, codes, buffers, _ = bit_packed(torch.uint8, 7, is_patched=False)
    known = _random(dtype, 0, torch.iinfo(dtype).max + 1, 128)
    return Case(codec.dictionary(column, known), known[codes.int()], [*buffers, known])


def runs() -> Case:
    ends = torch.cat([_some_rows(1 / 16) + 1, torch.tensor([ROWS], device="cuda")]).unique()
    known = _random(torch.int32, 0, 2**31, len(ends))
    values = known.repeat_interleave(ends.diff(prepend=ends.new_zeros(1)), output_size=ROWS)
    return Case(codec.run_end(ends := ends.int(), known, ROWS), values, [ends, known])


def booleans() -> Case:
    bits = _random(torch.uint8, 0, 256, ROWS // 8)
    values = bits[:, None] >> torch.arange(8, dtype=torch.uint8, device="cuda") & 1
    return Case(codec.bits(bits, ROWS), values.view(-1).bool(), [bits])


def nullable(case: Case) -> Case:
    flags = booleans()
    column = codec.validity(case.column, flags.column)
    return Case(column, case.values, case.buffers + flags.buffers, flags.values)


RUN_END = "run-end of 32 bits, mean run 16"
CASES: dict[str, Callable[[], Case]] = {
    "7 of 32 bits": lambda: bit_packed(torch.int32, 7, is_patched=False),
    "7 of 32 bits*": lambda: bit_packed(torch.int32, 7, is_patched=True),
    "3 of 8 bits*": lambda: bit_packed(torch.uint8, 3, is_patched=True),
    "frame of 20 of 64 bits*": lambda: framed(torch.int64, 20),
    "float32 ALP* of a frame of 12 bits*": lambda: alp(torch.float32, torch.int32, 12, 3, 1),
    "float64 ALP* of a frame of 24 bits*": lambda: alp(torch.float64, torch.int64, 24, 14, 12),
    "dictionary of 128 x 32 bits, 7-bit codes": dictionary,
    RUN_END: runs,
}
BYTE_CASES: dict[str, Callable[[], Case]] = {
    "booleans": booleans,
    "nullable booleans": lambda: nullable(booleans()),
    "nullable 3 of 8 bits*": lambda: nullable(bit_packed(torch.uint8, 3, is_patched=True)),
    "frame of 3 of 8 bits*": lambda: framed(torch.uint8, 3, 100),
    "dictionary of 128 x 8 bits, 7-bit codes": lambda: dictionary(torch.uint8),
}
