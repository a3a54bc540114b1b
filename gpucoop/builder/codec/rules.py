"""What makes a tree safe to decode. The same rules serve plain numbers and run-time ones."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from gpucoop.builder.arithmetic import ceil_divide
from gpucoop.builder.codec import trees
from gpucoop.builder.codec.trees import Node, length_of
from gpucoop.dialects.codec.base import INDEX_ROWS
from gpucoop.dialects.codec.sources import BLOCK_ROWS

MOST_NODES = 128
MOST_LEVELS = 32
MOST_NESTED_SEARCHES = 4
MOST_ROWS = 2**48

Rule: TypeAlias = tuple[Any, ...]
"""A condition, and then the parts of the message for when it is false."""


def check(tree: Node, require: Callable[..., None]) -> None:
    """What a record holds is trusted."""
    for child in (*tree.children().values(), *tree.regions()):
        check(child, require)
    if not trees.has_fields(tree):
        check_node(tree, require)


def check_node(node: Node, require: Callable[..., None]) -> None:
    """The node's children have been checked."""
    for condition, *message in _rules(node):
        require(condition, f"{node.op.name}: ", *message)


def _rules(node: Node) -> Iterator[Rule]:
    length: Any = getattr(node, "length", None)
    if length is not None:
        yield _within(length, MOST_ROWS), "a length lies in 0..2^48; got ", length
    match node:
        case trees.Bits():
            yield _at_least(node.array.shape[0], ceil_divide(length, 8), "bytes")
        case trees.Unpack():
            bits = node.dtype.bits
            yield _within(node.width, bits), f"the width lies in 0..{bits}; got ", node.width
            words = ceil_divide(length, BLOCK_ROWS) * node.width * (BLOCK_ROWS // bits)
            yield _at_least(node.words.shape[0], words, "words")
        case trees.Slice():
            rows, start = length_of(node.source), node.start
            message = length, " rows from row ", start, " on lie outside a column of ", rows
            yield _within(start, rows - length), *message
        case trees.Patches():
            yield _as_many(node, "rows", "values")
            yield _within(node.offset, MOST_ROWS), "the offset lies in 0..2^48; got ", node.offset
        case trees.RunEnd():
            yield _as_many(node, "ends", "values")
            yield _has_values(node)
        case trees.RunLength():
            blocks = ceil_divide(length_of(node), BLOCK_ROWS)
            yield _at_least(length_of(node.starts), blocks, "starts")
            yield _has_values(node)
        case trees.Dictionary():
            yield _has_values(node)
            if (most := node.at_most) is not None:
                count = length_of(node.values)
                yield count <= most, f"at_most is {most}; got ", count, " values"
        case trees.Dispatch():
            yield _within(node.shift, 62), "the shift lies in 0..62; got ", node.shift
            entries = (length - 1 >> (node.shift & 63)) + 2
            yield _at_least(node.directory.shape[0], entries, "entries of a directory")
        case trees.AlpRd():
            most, shift = node.dtype.bits - 1, node.right_bits
            yield _within(shift, most), f"right_bits lies in 0..{most}; got ", shift
    if isinstance(node, trees.RunEnd) and node.index is not None:
        yield _covers(node.index, length)
    if (patches := getattr(node, "patches", None)) and patches.index is not None:
        yield _covers(patches.index, patches.offset + length_of(node))  # type: ignore[arg-type]
    if isinstance(node, trees.Mapping):
        first, *others = node.inputs()
        yield from (_as_many(node, first, other) for other in others)


def _within(number: Any, most: Any) -> Any:
    return (number >= 0) & (number <= most)


def _at_least(given: Any, needed: Any, things: str) -> Rule:
    return given >= needed, "its rows take ", needed, f" {things}; got ", given


def _covers(index: Any, rows: Any) -> Rule:
    return _at_least(index.shape[0], ceil_divide(rows, INDEX_ROWS) + 1, "entries of an index")


def _as_many(node: Node, first: str, second: str) -> Rule:
    a, b = (length_of(getattr(node, name)) for name in (first, second))
    return a == b, f"`{first}` and `{second}` have the same length; got ", a, " and ", b


def _has_values(node: trees.RunEnd | trees.RunLength | trees.Dictionary) -> Rule:
    return (length_of(node.values) > 0) | (length_of(node) == 0), "it has rows and no values"


def size_problem(tree: Node, scale: int = 1) -> str | None:
    """These limits bound the time that compiling and decoding take."""
    nodes, levels = scale * MOST_NODES, scale * MOST_LEVELS
    level, count, depth = [(tree, 0)], 0, 0
    while level:
        count, depth = count + len(level), depth + 1
        if count > nodes or depth > levels:
            return f"a tree has at most {nodes} nodes on {levels} levels"
        if max(searches for _, searches in level) > MOST_NESTED_SEARCHES:
            return f"patches and runs lie at most {MOST_NESTED_SEARCHES} deep in each other"
        level = [
            (child, searches + isinstance(node, trees.Patches | trees.RunEnd | trees.RunLength))
            for node, searches in level
            for child in node.children().values()
        ]
    return None
