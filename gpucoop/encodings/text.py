"""The encodings of strings that store their bytes as they are.

The rows of such a node are the sizes of its strings. Their sums say where each string goes, and
`codec.decode_text` then has the node write the bytes.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from gpucoop.builder.dtypes import int32, int64, uint32, uint64
from gpucoop.builder.lazy import func, lang
from gpucoop.encodings.base import Column
from gpucoop.encodings.declarations import array, child, encoding
from gpucoop.encodings.extents import size_between
from gpucoop.encodings.lookups import Take
from gpucoop.encodings.nodes import Buffer, Number
from gpucoop.encodings.rules import Rule, at_least
from gpucoop.encodings.tiles import Row
from gpucoop.target import WARP_SIZE
from gpucoop.trees import BOOL, BYTE, INTEGER, LONG, SIZE

if TYPE_CHECKING:
    from gpucoop.builder.arrays import Array
    from gpucoop.builder.values import Value

_BYTES_AT_ONCE = 8
"""The loads that a lane has in flight as it copies."""
_VIEW_WORDS, _LONGEST_INLINE = 4, 12


class Output(NamedTuple):
    """The bytes that a warp is to fill, in memory that starts at a multiple of 16."""

    memory: Array
    begin: Value
    end: Value


Writer: TypeAlias = Callable[["Value", "Value", Output], None]
"""A warp writes the strings of the rows from one up to another. Nothing outside is written."""


class Text(Column):
    @property
    @abstractmethod
    def work(self) -> Number:
        """How many codes or bytes it takes to write all of its strings."""

    @property
    def has_nulls(self) -> bool:
        return False

    def writer(self, shared_bytes: int) -> Writer:
        """The whole block calls this, and may fill so much shared memory for its warps."""
        return self.write

    @abstractmethod
    def write(self, low: Value, high: Value, output: Output) -> None: ...


@encoding("varbin", SIZE)
class VarBin(Text):
    """The strings `data[offsets[j] : offsets[j + 1]]`, whose sizes are the rows.

    ```mlir
    %column = codec.varbin %codes, data %bytes : !codec.column<i32>
    ```
    """

    offsets: Column = child(INTEGER, is_lookup=True)
    data: Buffer = array(BYTE)

    @property
    def num_rows(self) -> Number:
        return self.offsets.num_rows - 1

    @property
    def work(self) -> Number:
        return self.data.shape[0]

    def rules(self) -> Iterator[Rule]:
        yield at_least(self.offsets.num_rows, 1, "offsets")

    def decode_row(self, row: Value) -> Row:
        return Row(size_between(self._offset(row), self._offset(row + 1), self.work))

    def write(self, low: Value, high: Value, output: Output) -> None:
        _copy(self.data, self._offset(low), output)

    def _offset(self, row: Value) -> Value:
        return lang.cast(self.offsets.row_at(row).value, int64)


@encoding("varbin_view", SIZE)
class VarBinView(Text):
    """Arrow's views of strings, whose sizes are the rows. A row that is not `valid` is empty.

    A view is four words. The first is the size, and up to 12 bytes follow in place. Of a longer
    string, the last two are a buffer and a position in it. Buffer `b` is
    `data[edges[2 * b] : edges[2 * b + 1]]`.

    ```mlir
    %column = codec.varbin_view %flags, views %words, data %bytes, edges %tally : !codec.column<i32>
    ```
    """

    valid: Column = child(BOOL)
    views: Buffer = array(SIZE)
    data: Buffer = array(BYTE)
    edges: Buffer = array(LONG)

    @property
    def work(self) -> Number:
        return self.data.shape[0] + self.num_rows * WARP_SIZE

    def rules(self) -> Iterator[Rule]:
        yield at_least(self.views.shape[0], self.num_rows * _VIEW_WORDS, "words")

    def decode_row(self, row: Value) -> Row:
        return Row(self._place(row)[1])

    @func
    def write(self, low: Value, high: Value, output: Output) -> None:
        lane, begin = lang.this_warp().rank(), output.begin
        for row in range(low, high):
            start, size = self._place(int64(row))
            end = lang.minimum(begin + int64(size), output.end)
            if size > _LONGEST_INLINE:
                _copy(self.data, start, Output(output.memory, begin, end))
            elif begin + lane < end:
                word = self.views[row * _VIEW_WORDS + 1 + lane // 4]
                output.memory[begin + lane] = word >> int32(lane % 4 * 8)
            begin = end

    @func
    def _place(self, row: Value) -> tuple[Value, Value]:
        """Where a long string starts in the data, and the size of any."""
        size, _, number, position = self.views.load(row * _VIEW_WORDS, _VIEW_WORDS)
        start, stop = int64(0), int64(0)
        size = lang.select(self.valid.row_at(row).value, size, uint32(0))
        if size > _LONGEST_INLINE:
            if 2 * int64(number) + 1 < self.edges.shape[0]:
                start, stop = [int64(each) for each in self.edges.load(2 * int64(number), 2)]
            start += int64(position)
            size = size_between(start, start + int64(size), lang.minimum(stop, self.data.shape[0]))
        return start, size


@encoding("take_text", SIZE)
class TakeText(Text):
    """The strings `strings[codes[j]]`, whose sizes are the rows. No other string is decoded.

    Codes are as for `codec.take`, but a null one gives an empty string.

    ```mlir
    %strings = codec.varbin %codes, data %bytes : !codec.column<i32>
    %column = codec.take_text %codes, strings %strings : !codec.column<i32>
    ```
    """

    codes: Column = child(INTEGER)
    strings: Text = child(SIZE, is_lookup=True)

    @property
    def work(self) -> Number:
        mean = self.strings.work // (self.strings.num_rows + 1)
        return self.num_rows * (mean + WARP_SIZE)

    def rules(self) -> Iterator[Rule]:
        yield isinstance(self.strings, Text), f"{self.strings.op_name} holds no strings"
        yield (self.strings.num_rows > 0) | (self.num_rows == 0), "it has rows and no strings"

    def decode_row(self, row: Value) -> Row:
        size, is_valid = Take(self.dtype, self.codes, self.strings).decode_row(row)
        return Row(lang.select(is_valid, size, uint32(0)))

    def writer(self, shared_bytes: int) -> Writer:
        return partial(self._write, self.strings.writer(shared_bytes))

    def write(self, low: Value, high: Value, output: Output) -> None:
        self._write(self.strings.write, low, high, output)

    @func
    def _write(self, write: Writer, low: Value, high: Value, output: Output) -> None:
        """A lane finds where one string ends. The warp writes each run of codes as one range."""
        warp, begin = lang.this_warp(), output.begin
        lane, everyone = warp.rank(), lang.lane_mask(warp)
        for first in range(low, high, WARP_SIZE):
            row = lang.minimum(first + lane, high - 1)
            end = begin + lang.inclusive_sum(warp, int64(self.decode_row(row).value))
            code = self._code(row)

            goes_on = lang.shuffle("down", everyone, code, 1) == code + 1
            lasts, start = lang.ballot(warp, (first + lane < high) & ~goes_on), int32(0)
            while lasts != 0:
                last = int32(lang.popcount(~lasts & lasts - 1))
                own, stop = [lang.shuffle("idx", everyone, each, last) for each in (code, end)]
                stop = lang.minimum(stop, output.end)
                if begin < stop:
                    write(own - (last - start), own + 1, Output(output.memory, begin, stop))
                lasts, start, begin = lasts & lasts - 1, last + 1, stop

    def _code(self, row: Value) -> Value:
        """It is in range. A null gives a number that is in a run with no other."""
        code, is_valid = self.codes.row_at(row)
        code = lang.minimum(uint64(code), uint64(self.strings.num_rows - 1))
        return lang.select(is_valid, int64(code), int64(-2))


@func
def _copy(data: Array, start: Value, output: Output) -> None:
    """A warp fills the output with the bytes from a start on, as far as there are any."""
    start = lang.clamp(start, 0, data.shape[0])
    count = lang.minimum(output.end - output.begin, data.shape[0] - start)
    for first in range(lang.this_warp().rank(), count, WARP_SIZE * _BYTES_AT_ONCE):
        places = [first + n * WARP_SIZE for n in lang.unroll(_BYTES_AT_ONCE)]
        loaded = [data[start + lang.minimum(place, count - 1)] for place in places]
        for place, byte in zip(places, loaded, strict=True):
            if place < count:
                output.memory[output.begin + place] = byte
