"""Python's own control flow in kernels.

A kernel's syntax tree is walked, not run. Whatever is known when compiling is evaluated as Python
would; an `if`, a loop or a `return` that depends on a run-time value becomes a call of the builder.
"""
