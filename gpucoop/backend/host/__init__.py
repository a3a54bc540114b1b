"""Turns a host function into the source of a Python function, so that a call interprets nothing.

The function is `main(call, *arguments)`, and does all its work through that `Call`. Integers are
Python ints in their signed range, and arrays are `ArrayView`s. The runtime supplies `kernel_<n>`
for each kernel, and the names in `runtime/host_library.py`. From its first read of an array on, it
is a second function, `main(call, live)`.
"""

from gpucoop.backend.host.statements import (
    Writer,
    host_sources,
    ops_from_first_read,
    passed_arguments,
)

__all__ = ["Writer", "host_sources", "ops_from_first_read", "passed_arguments"]
