"""Refills the estimator's empty clusters as scikit-learn does: each takes one of the farthest rows.

Those may lie in any piece or on any worker, so the host moves them from one sum to another.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

HostArray: TypeAlias = np.ndarray[Any, Any]

_NOISE = {2: 2.0**-7, 4: 2.0**-21, 8: 2.0**-42}
"""How far the mean of equal rows may miss them, relative to their length, by bytes of its type."""
_LEAST_SHARE = 1e-9
"""A cluster keeps a row if no more than this share of its weight would be left."""


class FarRows(NamedTuple):
    table: HostArray
    """For each row, the farthest first: its distance, label and weight, and then its features."""
    wanted: int

    @classmethod
    def combined(cls, parts: list["FarRows"]) -> "FarRows":
        table, wanted = np.concatenate([each.table for each in parts]), parts[0].wanted
        return cls(table[np.argsort(-table[:, 0], kind="stable")[:wanted]], wanted)


def refill(
    totals: HostArray, centroids: HostArray, farthest: Callable[[int], FarRows], is_spherical: bool
) -> None:
    """Changes the totals, which are each cluster's weighted sum of rows and then its weight."""
    empty = np.flatnonzero(totals[:, -1] == 0).tolist()
    # Unless the rows are scaled, narrow types have bits to spare in the sums.
    noise = _NOISE[centroids.itemsize if is_spherical else 8]
    for entry in farthest(len(empty)).table:
        distance, label, weight, row = entry[0], int(entry[1]), entry[2], entry[3:]
        gap = abs(row - centroids[label].astype(np.float64)).max()
        is_apart = distance > 0 and gap > noise * abs(row).max()
        if is_apart and weight < totals[label, -1] * (1 - _LEAST_SHARE):
            totals[empty.pop(0)] = (share := weight * np.append(row, 1))
            totals[label] -= share
