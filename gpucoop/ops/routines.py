"""How a function of this package becomes a library call."""

from collections.abc import Callable
from typing import Any, Self

from gpucoop.builder import dtypes, nested
from gpucoop.jit.routine import Routine
from gpucoop.ops.copy import copy_views
from gpucoop.runtime.calls import Call
from gpucoop.runtime.views import ArrayView


class LibraryRoutine(Routine):
    """A routine that also takes arrays that no kernel can address, such as fields of records."""

    @classmethod
    def of(cls, subject: str) -> Callable[[Callable[..., Any]], Self]:
        """The decorator. The subject is the op whose provider `explain` names."""

        def decorate(function: Callable[..., Any]) -> Any:
            (routine := cls(function)).subject = subject
            return routine

        return decorate

    def run(self, call: Call, /, *given: Any) -> Any:
        leaves = self._signature.flatten(given)
        odd = {id(each): each for each in leaves.values if _is_misaligned(each)}
        if not odd:
            return super().run(call, *given)
        copies = {key: call.allocate(each.shape, each.dtype) for key, each in odd.items()}
        for key, view in odd.items():
            copy_views(call, copies[key], view)
        result = super().run(call, *leaves.arguments([copies.get(id(n), n) for n in leaves.values]))
        originals = {id(copies[key]): view for key, view in odd.items()}

        def restored(leaf: Any) -> Any:
            if id(leaf) in originals:
                copy_views(call, originals[id(leaf)], leaf)
            return originals.get(id(leaf), leaf)

        return nested.map_leaves(restored, result)


def _is_misaligned(leaf: Any) -> bool:
    if not isinstance(leaf, ArrayView) or not dtypes.is_number_type(leaf.dtype):
        return False
    return bool(leaf.pointer % leaf.dtype.itemsize) or not leaf.layout.has_whole_strides
