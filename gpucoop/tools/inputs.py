"""Reads the arrays that `gpucoop-run` is given."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from gpucoop.errors import InvalidValueError


class Input(NamedTuple):
    name: str
    """What an error message calls the array."""
    array: np.ndarray


def read_inputs(paths: Sequence[str], parameters: Sequence[str | None]) -> list[Input]:
    """Reads the arguments: one from each .npy file, and the next few from each .npz file."""
    inputs: list[Input] = []
    for path in paths:
        if isinstance(found := _load(path), dict):
            names = _in_order(path, list(found), parameters, len(inputs))
            inputs += [Input(f"{name} of {path}", found[name]) for name in names]
        else:
            inputs.append(Input(path, found))
    return inputs


def _load(path: str) -> np.ndarray | dict[str, np.ndarray]:
    """An array, or the arrays of an archive by their names."""
    with _naming_errors(path), warnings.catch_warnings(action="ignore"):
        # Mapping checks the header against the file's size, and takes no memory.
        if isinstance(found := np.load(path, mmap_mode="r"), np.ndarray):
            return found
        with found:
            return {name: np.asarray(array) for name, array in found.items()}


@contextmanager
def _naming_errors(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.filename is not None:
            raise
        raise InvalidValueError(f"{path} must be a file on disk: {error}") from None
    except Exception as error:  # A damaged header fails in many ways.
        # NumPy takes every other file for a pickle, and would advise to run it.
        reason = "" if "pickle" in str(error) else f": {error}"
        raise InvalidValueError(f"{path} is no valid .npy or .npz file{reason}") from None


def _in_order(
    path: str, names: list[str], parameters: Sequence[str | None], first: int
) -> list[str]:
    """Sorts an archive's names as the parameters are, since their stored order means nothing."""
    numbered = [f"arr_{number}" for number in range(len(names))]
    named = [name or "?" for name in parameters[first : first + len(names)]]
    lone = [name for name in names[:1] if name not in parameters]
    for order in (numbered, named, lone):
        if set(order) == set(names):
            return order
    raise InvalidValueError(
        f"the arrays of {path} are named arr_0, arr_1 and so on, or after the next arguments "
        f"({', '.join(named) or 'of which there are none'}); got {', '.join(names)}"
    )
