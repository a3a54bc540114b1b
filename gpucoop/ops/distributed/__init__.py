"""The searches and `gp.KMeans` on Dask arrays. Its modules load when the first such array comes."""

import sys
from typing import Any

from gpucoop.errors import InvalidTypeError


def is_dask_array(thing: Any) -> bool:
    # Whoever has one has imported Dask, so this need not.
    kind = getattr(sys.modules.get("dask.array"), "Array", None)
    return kind is not None and isinstance(thing, kind)


def refuse_dask_array(thing: Any, call: str, advice: str) -> None:
    if is_dask_array(thing):
        raise InvalidTypeError(f"{call} takes no Dask array; {advice}")
