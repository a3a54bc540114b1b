"""No kernel heeds a mask, so a masked array is refused, in place of using what its mask hides."""

import sys
from itertools import chain
from typing import Any

from gpucoop.errors import InvalidTypeError

_MASKED_TYPES = (("numpy.ma", "MaskedArray"), ("torch.masked", "MaskedTensor"))
_DEEPEST_LIST = 64
"""NumPy makes no array of more axes."""


def is_masked(kind: type) -> bool:
    # Whoever has such an array has imported its module, so this need not.
    classes = (getattr(sys.modules.get(module), name, ()) for module, name in _MASKED_TYPES)
    return issubclass(kind, tuple(classes))


def mask_error(name: str) -> InvalidTypeError:
    return InvalidTypeError(
        f"{name} is masked, and its mask would be ignored; pass .filled(value), or only the "
        "rows that are not masked. For a column, take "
        "codec.validity(array.data, ~np.ma.getmaskarray(array))"
    )


def refuse_masks(data: Any, name: str) -> None:
    """Refuse masks in what NumPy is about to convert, since it drops them within lists too."""
    level = [data]
    for _ in range(_DEEPEST_LIST):
        kinds = set(map(type, level))
        if any(map(is_masked, kinds)):
            raise mask_error(name)
        if not any(issubclass(kind, list | tuple) for kind in kinds):
            return
        lists = {id(each): each for each in level if isinstance(each, list | tuple)}
        level = list(chain.from_iterable(lists.values()))
