"""Column encodings. Each is one class, which declares its `codec` op and decodes its rows.

The objects of those classes are the nodes of a tree. What a tree's numbers and arrays are is up to
its user: those of one chunk as a file has them, NumPy arrays with an entry for each of many chunks,
the fields of a record, or run-time values. Integer nodes are unsigned, since the IR's integers
have no sign.

Only `dialect.py` and `ir.py` import xDSL. The rest takes the kernel language from
`builder/lazy.py`, since a decode from the disk cache needs the classes, and traces nothing.
"""

from gpucoop.encodings import chunks, fastlanes, lookups, mappings, runs, sources, tokens

__all__ = ["chunks", "fastlanes", "lookups", "mappings", "runs", "sources", "tokens"]
