"""Locks that a forked child can use."""

import os
import threading


def fork_safe_lock() -> "threading.Lock":
    """A fork waits for this lock, since the thread that holds it would not exist in the child.

    It lives for good. A fork takes the newest first, so code that nests such locks must too.
    """
    lock = threading.Lock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock
