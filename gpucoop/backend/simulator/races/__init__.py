"""Finds races in shared memory, and reads of shared memory that nothing has written.

`checker.py` has the algorithm, `state.py` its memory, and `library.py` compiles it. `hooks.py` has
the calls that a simulated kernel makes to it, and `messages.py` words what it finds.
"""
