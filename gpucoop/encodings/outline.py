"""A tree in a line, for people."""

from gpucoop.encodings.base import Slice
from gpucoop.encodings.chunks import Chunks
from gpucoop.encodings.nodes import Node
from gpucoop.encodings.sources import Bits


def outline(node: Node) -> str:
    """The tree in a line. Slices are left out, and only leaves show their types."""
    if isinstance(node, Chunks):
        return f"staged({outline(node.chunk)})"
    if isinstance(node, Slice) and not node.patches:
        return outline(node.source)
    children = [outline(child) for child in node.children().values()]
    name = node.op_name.removeprefix("codec.")
    if node.children().keys() <= {"patches"} and not isinstance(node, Bits):
        name += f"<{node.dtype.ir_name}>"
    return f"{name}({', '.join(children)})" if children else name
