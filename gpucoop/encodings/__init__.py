"""Column encodings. Each is one class, which declares its `codec` op and decodes its rows.

The objects of those classes are the nodes of a tree. What a tree's numbers and arrays are is up to
its user: those of one chunk as a file has them, NumPy arrays with an entry for each of many chunks,
the fields of a record, or run-time values. Integer nodes are unsigned, since the IR's integers
have no sign.
"""

from xdsl.ir import Dialect

from gpucoop.dialects.codec import Codec
from gpucoop.encodings import chunks, fastlanes, lookups, mappings, runs, sources
from gpucoop.encodings.nodes import KINDS

__all__ = ["chunks", "dialect", "fastlanes", "lookups", "mappings", "runs", "sources"]


def dialect() -> Dialect:
    """The whole `codec` dialect: the ops of the encodings, and those that work on trees."""
    ops = dict.fromkeys([*(kind.op for kind in KINDS.values()), *Codec.operations])
    return Dialect(Codec.name, list(ops), list(Codec.attributes))
