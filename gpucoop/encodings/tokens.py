"""FSST and OnPair, in which a string is a run of codes, and each code stands for a few bytes.

A warp takes the codes of its rows as one stream, a code for each lane. It sums up the sizes of
their tokens, joins those in shared memory, and writes them out in whole vectors.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import int32, int64, uint8, uint32, uint64
from gpucoop.builder.lazy import func, lang
from gpucoop.encodings.base import Column
from gpucoop.encodings.declarations import array, child, encoding, option
from gpucoop.encodings.extents import size_between
from gpucoop.encodings.nodes import Buffer, Number
from gpucoop.encodings.rules import Rule, at_least
from gpucoop.encodings.text import Output, Text, Writer
from gpucoop.encodings.tiles import Row, RowTile
from gpucoop.target import WARP_SIZE, WIDEST_ACCESS_BYTES
from gpucoop.trees import BYTE, INTEGER, LONG, SIZE

if TYPE_CHECKING:
    from gpucoop.builder.arrays import Array
    from gpucoop.builder.values import Value

_ITEMS, _SUM_BITS = 3, 10
"""A lane's codes at a time. A warp's sizes add up to 10 bits, so one scan of words sums three."""
_ESCAPE = 255


class Token(NamedTuple):
    size: Value
    words: list[Value]


Table: TypeAlias = Callable[["Value"], Token]
"""Gives the token of a code that is in range."""


class Tokens(Text):
    longest: ClassVar[int]
    """The most bytes of a token."""

    lengths: Column
    offsets: Column
    codes: Column

    @property
    @abstractmethod
    def count(self) -> Number:
        """How many tokens there are."""

    @property
    @abstractmethod
    def capacity(self) -> int | None:
        """A bound on the count, if one is known when compiling."""

    @abstractmethod
    def token(self, code: Value) -> Token: ...

    def expanded(self, table: Table, code: Value, is_inside: Value, state: Value) -> Any:
        """The token of each lane's code, and the state for the warp's next codes."""
        return self._looked_up(table, code, is_inside), state

    @property
    def work(self) -> Number:
        return self.codes.num_rows

    def rules(self) -> Iterator[Rule]:
        yield at_least(self.offsets.num_rows, self.num_rows + 1, "offsets")

    def decode_row(self, row: Value) -> Row:
        return Row(uint32(self.lengths.row_at(row).value))

    def decode_tile(self, tile: RowTile) -> list[Row]:
        return [Row(uint32(row.value)) for row in self.lengths.rows_of(tile)]

    def writer(self, shared_bytes: int) -> Writer:
        fits = self.capacity and self.capacity * (self.longest + 1) <= shared_bytes
        return partial(self._write, self._in_shared_memory()) if fits else self.write

    def write(self, low: Value, high: Value, output: Output) -> None:
        self._write(self.token, low, high, output)

    @func
    def _in_shared_memory(self) -> Table:
        block, width, capacity = lang.this_block(), self.longest // 4, self.capacity or 0
        sizes = lang.shared_array(capacity, uint8)
        words = lang.shared_array(capacity * width, uint32)
        for code in range(block.rank(), int32(self.count), block.count()):
            sizes[code], own = self.token(uint32(code))
            words.store(code * width, own)
        block.sync()
        return lambda code: Token(uint32(sizes[code]), list(words.load(code * width, width)))

    @func
    def _looked_up(self, table: Table, code: Value, is_wanted: Value) -> Token:
        """A code that is out of range gives no bytes, so the sizes of the rows then disagree."""
        token = Token(uint32(0), [uint32(0)] * (self.longest // 4))
        if is_wanted & (code < uint32(self.count)):
            token = table(code)
        return token

    @func
    def _write(self, table: Table, low: Value, high: Value, output: Output) -> None:
        warp = lang.this_warp()
        first, stop = [int64(self.offsets.row_at(row).value) for row in (low, high)]
        first, stop = lang.maximum(first, 0), lang.minimum(stop, self.codes.num_rows)
        joined = lang.scratch_array(warp, (_ITEMS * WARP_SIZE + 2) * self.longest, uint8)
        position, state = output.begin, dtypes.bool(False)
        while first < stop:
            tile, tokens = RowTile.of(warp, first, _ITEMS, 1, stop), []
            for row, is_inside in zip(self.codes.rows_of(tile), tile.inside(), strict=True):
                token, state = self.expanded(table, uint32(row.value), is_inside, state)
                tokens.append(token)
            skew = int32(position) % WIDEST_ACCESS_BYTES
            size = _join(tokens, joined, skew)
            room = int32(lang.clamp(output.end - position, 0, size))
            _flush(joined, skew, skew + room, output.memory[position & -WIDEST_ACCESS_BYTES :])
            first, position = first + tile.size, position + size
        message = "a column is corrupt: the codes of its strings do not give their lengths"
        lang.check(position == output.end, message)


@func
def _join(tokens: list[Token], joined: Array, start: Value) -> Value:
    """Put a warp's tokens one after the other from a start on, and give their size."""
    warp, place = lang.this_warp(), start
    sizes = sum([token.size << n * _SUM_BITS for n, token in enumerate(tokens)], uint32(0))
    ends = lang.inclusive_sum(warp, sizes)
    totals = lang.shuffle("idx", lang.lane_mask(warp), ends, WARP_SIZE - 1)
    for n, (size, words) in enumerate(tokens):
        before, total = [int32(x >> n * _SUM_BITS) % 2**_SUM_BITS for x in (ends - sizes, totals)]
        for byte in lang.unroll(4 * len(words)):
            if byte < size:
                joined[place + before + byte] = words[byte // 4] >> byte % 4 * 8
        place += total
    warp.sync()
    return place - start


@func
def _flush(joined: Array, begin: Value, end: Value, memory: Array) -> None:
    """Copy a range to the same places of memory. Half of the lanes take each ragged end."""
    warp, width = lang.this_warp(), WIDEST_ACCESS_BYTES
    lane, first, stop = warp.rank(), (begin + width - 1) // width, end // width
    for vector in range(first + lane, stop, WARP_SIZE):
        memory.store(vector * width, joined.load(vector * width, width))
    place = lane if lane < width else lang.maximum(first, stop) * width + lane - width
    if (place >= begin) & (place < end) & ((lane >= width) | (begin > 0)):
        memory[place] = joined[place]
    warp.sync()


@encoding("onpair", SIZE)
class OnPair(Tokens):
    """OnPair strings, whose `lengths` are the rows.

    Row `j` joins the tokens of `codes[offsets[j] : offsets[j + 1]]`. Token `c` is
    `data[starts[c] : starts[c + 1]]`, of up to 16 bytes. `at_most` bounds their number, so that a
    block can keep them in shared memory.

    ```mlir
    %column = codec.onpair %codes, offsets %ints, codes %codes, starts %ints, data %bytes
      {at_most = 4096} : !codec.column<i32>
    ```
    """

    longest = 16

    lengths: Column = child(INTEGER)
    offsets: Column = child(INTEGER, is_lookup=True)
    codes: Column = child(INTEGER, is_lookup=True)
    starts: Column = child(INTEGER, is_lookup=True)
    data: Buffer = array(BYTE)
    at_most: int | None = option(int, default=None)

    @property
    def count(self) -> Number:
        return self.starts.num_rows - 1

    @property
    def capacity(self) -> int | None:
        return self.at_most

    def rules(self) -> Iterator[Rule]:
        yield from super().rules()
        yield at_least(self.starts.num_rows, 1, "starts")
        most = self.at_most or uint32.highest
        yield self.count <= most, f"it has at most {most} tokens; got ", self.count

    @func
    def token(self, code: Value) -> Token:
        start, stop = [int64(self.starts.row_at(int64(code) + n).value) for n in (0, 1)]
        size = size_between(start, stop, self.data.shape[0], self.longest)
        own = [self.data[start + n] if n < size else uint8(0) for n in lang.unroll(self.longest)]
        return Token(size, lang.regrouped(own, uint32))


@encoding("fsst", SIZE)
class Fsst(Tokens):
    """FSST strings, whose `lengths` are the rows.

    Row `j` joins the symbols of `codes[offsets[j] : offsets[j + 1]]`. Symbol `c` is the lowest
    `sizes[c]` bytes of `symbols[c]`. After the code 255, a byte stands for itself.

    ```mlir
    %column = codec.fsst %codes, offsets %ints, codes %codes, symbols %tally, sizes %bytes
      : !codec.column<i32>
    ```
    """

    longest = 8

    lengths: Column = child(INTEGER)
    offsets: Column = child(INTEGER, is_lookup=True)
    codes: Column = child(INTEGER, is_lookup=True)
    symbols: Buffer = array(LONG)
    sizes: Buffer = array(BYTE)

    @property
    def count(self) -> Number:
        return self.sizes.shape[0]

    @property
    def capacity(self) -> int:
        return _ESCAPE

    def rules(self) -> Iterator[Rule]:
        yield from super().rules()
        yield self.count <= _ESCAPE, f"it has at most {_ESCAPE} symbols; got ", self.count
        yield at_least(self.symbols.shape[0], self.count, "symbols")

    def token(self, code: Value) -> Token:
        size = lang.minimum(uint32(self.sizes[code]), self.longest)
        return Token(size, lang.regrouped([self.symbols[code]], uint32))

    def expanded(self, table: Table, code: Value, is_inside: Value, state: Value) -> Any:
        """A byte is a literal if an odd run of 255s ends before it. The state says so of lane 0."""
        warp = lang.this_warp()
        lane, is_255 = warp.rank_as(int32), code == _ESCAPE
        run = int32(lang.clz(~uint32(uint64(lang.ballot(warp, is_255)) << WARP_SIZE - lane)))
        is_literal = (run % 2 == 1) ^ ((run == lane) & state)
        size, (low, high) = self._looked_up(table, code, is_inside & ~is_literal)
        size = lang.select(is_literal, uint32(is_inside), size)
        escapes = lang.ballot(warp, is_255 & ~is_literal)
        return Token(
            size, [lang.select(is_literal, code, low), high]
        ), escapes >> WARP_SIZE - 1 != 0
