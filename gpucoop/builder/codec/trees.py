"""A class for each node of the `codec` dialect, with the op's operands as its fields.

What a tree's numbers and arrays are is up to its user: those of one chunk as a file has them, NumPy
arrays with an entry for each of many chunks, the fields of a record, or run-time values. Integer
nodes are unsigned, since the IR's integers have no sign.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, TypeAlias, TypeVar

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.dialects.codec import base, chunks, mappings, sources

Number: TypeAlias = Any
Buffer: TypeAlias = Any
Tree = TypeVar("Tree", bound="Node")


def bits_type(dtype: DType) -> DType:
    """The type of a node that holds such numbers."""
    return dtypes.integer(dtype.bits, signed=False) if dtype.is_signed else dtype


class Field(NamedTuple):
    """Stands for a number or an array in the record of a chunk."""

    position: int
    dtype: DType
    is_array: bool = False


@dataclass(frozen=True)
class Node:
    op: ClassVar[type[base.TreeOp]]
    lookups: ClassVar[tuple[str, ...]] = ()
    """The children that are read at other rows than the node's own."""

    dtype: DType

    def parts(self) -> dict[str, Any]:
        """The operands that it has."""
        found = ((name, getattr(self, name)) for name in self.op.operand_names())
        return {name: part for name, part in found if part is not None}

    def children(self) -> dict[str, Any]:
        return {name: part for name, part in self.parts().items() if isinstance(part, Node)}

    def inputs(self) -> dict[str, "Column"]:
        """The children whose rows are its own."""
        others = ("patches", *self.lookups)
        return {name: child for name, child in self.children().items() if name not in others}

    def regions(self) -> tuple["Column", ...]:
        """The trees of its chunks. They are no children: their fields belong to other records."""
        return ()

    def type_of(self, name: str) -> DType:
        """The type of one of its numbers."""
        return self.dtype if name in self.op.RULES else dtypes.int64


@dataclass(frozen=True)
class Patches(Node):
    op, lookups = base.PatchesOp, ("rows", "values")

    rows: "Column"
    values: "Column"
    offset: Number
    index: Buffer = None


@dataclass(frozen=True)
class Column(Node):
    patches: Patches | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Plain(Column):
    op = sources.PlainOp

    array: Buffer


@dataclass(frozen=True)
class Bits(Column):
    op = sources.BitsOp

    array: Buffer
    length: Number


@dataclass(frozen=True)
class Constant(Column):
    op = sources.ConstantOp

    value: Number
    length: Number


@dataclass(frozen=True)
class Sequence(Column):
    op = sources.SequenceOp

    base: Number
    step: Number
    length: Number


@dataclass(frozen=True)
class Unpack(Column):
    op = sources.UnpackOp

    words: Buffer
    width: Number
    length: Number


@dataclass(frozen=True)
class RunEnd(Column):
    op, lookups = sources.RunEndOp, ("ends", "values")

    ends: Column
    values: Column
    length: Number
    index: Buffer = None


@dataclass(frozen=True)
class RunLength(Column):
    op, lookups = sources.RunLengthOp, ("values", "starts")

    codes: Column
    values: Column
    starts: Column


@dataclass(frozen=True)
class Slice(Column):
    op = sources.SliceOp

    source: Column
    start: Number
    length: Number


@dataclass(frozen=True)
class Concatenate(Column):
    op = sources.ConcatenateOp

    head: Column
    tail: Column


@dataclass(frozen=True)
class Chunks(Column):
    op = chunks.ChunksOp

    table: Buffer
    length: Number
    longest: Number
    chunk: Column

    def regions(self) -> tuple[Column, ...]:
        return (self.chunk,)


@dataclass(frozen=True)
class Dispatch(Column):
    op = chunks.DispatchOp

    table: Buffer
    directory: Buffer
    shift: Number
    length: Number
    trees: tuple[Column, ...]

    def regions(self) -> tuple[Column, ...]:
        return self.trees


@dataclass(frozen=True)
class Mapping(Column):
    """A row of it is a function of that row of its inputs."""


@dataclass(frozen=True)
class Frame(Mapping):
    op = mappings.FrameOp

    encoded: Column
    reference: Number


@dataclass(frozen=True)
class Zigzag(Mapping):
    op = mappings.ZigzagOp

    encoded: Column


@dataclass(frozen=True)
class Alp(Mapping):
    op = mappings.AlpOp

    encoded: Column
    up: Number
    down: Number


@dataclass(frozen=True)
class AlpRd(Mapping):
    op = mappings.AlpRdOp

    left: Column
    right: Column
    right_bits: Number


@dataclass(frozen=True)
class Dictionary(Mapping):
    op, lookups = mappings.DictionaryOp, ("values",)

    codes: Column
    values: Column
    at_most: int | None = None
    rarely_read: bool | None = None


@dataclass(frozen=True)
class Sparse(Mapping):
    op = mappings.SparseOp

    fill: Column


@dataclass(frozen=True)
class DateTime(Mapping):
    op = mappings.DateTimeOp

    days: Column
    seconds: Column
    subseconds: Column
    per_second: Number


@dataclass(frozen=True)
class Widen(Mapping):
    op = mappings.WidenOp

    part: Column
    unsigned: bool = False
    upper: bool = False


@dataclass(frozen=True)
class Validity(Mapping):
    op = mappings.ValidityOp

    data: Column
    valid: Column


TAKE_SLICES = (Mapping, Slice, Constant)
"""A slice of such a node is the same kind of node."""


def length_of(column: Column) -> Number:
    if isinstance(column, Plain):
        return column.array.shape[0]
    if isinstance(column, Concatenate):
        return length_of(column.head) + length_of(column.tail)
    length = getattr(column, "length", None)
    return length_of(next(iter(column.inputs().values()))) if length is None else length


def walk(tree: Node) -> Iterator[Node]:
    yield tree
    for child in tree.children().values():
        yield from walk(child)


def aligned(column: Column) -> list[Column]:
    """The column, its inputs, theirs, and so on."""
    return [column, *(node for child in column.inputs().values() for node in aligned(child))]


def is_encoded(column: Column) -> bool:
    """Whether finding a row takes more than a load or two, and arithmetic."""
    costly = Unpack, RunEnd, RunLength, Dictionary, Concatenate, Chunks, Dispatch, Patches
    return any(isinstance(node, costly) for node in walk(column))


def has_fields(tree: Node) -> bool:
    return any(isinstance(part, Field) for node in walk(tree) for part in node.parts().values())


def rewritten(tree: Tree, rewrite: Callable[[Any], Any]) -> Tree:
    """The tree with every node rewritten, the children first."""
    children = {name: rewritten(child, rewrite) for name, child in tree.children().items()}
    result: Tree = rewrite(replace(tree, **children))
    return result


def with_first_input(column: Column, child: Column) -> Column:
    change: dict[str, Any] = {next(iter(column.inputs())): child}
    return replace(column, **change)


def with_leaves(tree: Tree, change: Callable[[Node, str, Any], Any]) -> Tree:
    """The tree with each number and array changed. The function also takes its node and name."""
    changed: dict[str, Any] = {
        name: with_leaves(part, change) if isinstance(part, Node) else change(tree, name, part)
        for name, part in tree.parts().items()
    }
    return replace(tree, **changed)


def plain_column(values: Any, valid: Any) -> Column:
    """Decoded rows as a tree. Without an array of flags, none is null."""
    plain = Plain(values.dtype, values)
    return plain if valid is None else Validity(values.dtype, plain, Plain(valid.dtype, valid))


def has_nulls(column: Column) -> bool:
    """Whether any row can be null."""
    match column:
        case Validity():
            return True
        case Chunks() | Dispatch():
            return any(map(has_nulls, column.regions()))
        case Sparse(patches=Patches() as patches):
            return has_nulls(column.fill) or has_nulls(patches.values)
        case RunEnd():
            return has_nulls(column.values)
        case Dictionary() | RunLength():
            return has_nulls(column.codes) or has_nulls(column.values)
        case Concatenate():
            return has_nulls(column.head) or has_nulls(column.tail)
    return any(map(has_nulls, list(column.inputs().values())[:1]))


def sliced(column: Column, start: Number, length: Number) -> Column:
    """Those rows, with the slice as far down as it goes, and merged with any that it meets."""
    if not isinstance(column, TAKE_SLICES):
        return Slice(column.dtype, column, start, length)
    changes: dict[str, Any] = {"length": length}
    if isinstance(column, Mapping):
        changes = {name: sliced(child, start, length) for name, child in column.inputs().items()}
    elif isinstance(column, Slice):
        changes["start"] = column.start + start
    if column.patches:
        changes["patches"] = replace(column.patches, offset=column.patches.offset + start)
    return replace(column, **changes)


def folded(tree: Tree) -> Tree:
    def fold(node: Node) -> Node:
        if isinstance(node, Slice) and not node.patches:
            return sliced(node.source, node.start, node.length)
        return node

    return rewritten(tree, fold)
