"""Runs part of a test in a forked process."""

import multiprocessing
import warnings

_PATIENCE_SECONDS = 60


def in_a_child(work):
    """Starts the work. What this gives waits for it, and gives its exit code."""
    child = multiprocessing.get_context("fork").Process(target=work)
    with warnings.catch_warnings(action="ignore"):  # Of forking while other threads run.
        child.start()

    def wait():
        child.join(_PATIENCE_SECONDS)
        child.kill()
        return child.exitcode

    return wait
