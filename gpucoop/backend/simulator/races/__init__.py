"""Finds races in shared memory, and reads of shared memory that nothing has written.

`checker.py` has the algorithm, `hooks.py` the calls that a simulated kernel makes to it, and
`state.py` its memory and its messages.
"""
