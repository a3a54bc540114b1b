"""A tree in a line, for people."""

from gpucoop.builder.codec import trees


def outline(node: trees.Node) -> str:
    """Slices are left out, and only leaves show their types."""
    if isinstance(node, trees.Chunks):
        return f"staged({outline(node.chunk)})"
    if isinstance(node, trees.Slice) and not node.patches:
        return outline(node.source)
    children = [outline(child) for child in node.children().values()]
    name = node.op.name.removeprefix("codec.")
    if not (node.inputs() or node.lookups or isinstance(node, trees.Bits)):
        name += f"<{node.dtype.ir_type}>"
    return f"{name}({', '.join(children)})" if children else name
