"""Finds races in shared and global memory, and reads of shared memory that nothing has written.

`checker.py` has the algorithm. It asks `clocks.py` whether two accesses of a block are ordered,
and `releases.py` whether two of different blocks are. `state.py` has their memory, and `library.py`
compiles them. `hooks.py` has the calls that a simulated kernel makes, and `messages.py` words what
is found.
"""
