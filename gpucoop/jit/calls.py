"""The arguments of one launch, sorted and made ready for its device."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any

from gpucoop.errors import InvalidValueError
from gpucoop.jit.arguments import Composite, Placed
from gpucoop.jit.signature import Signature
from gpucoop.runtime.device import Device
from gpucoop.runtime.selection import device_for
from gpucoop.runtime.views import ArrayView, are_disjoint


class Arguments:
    def __init__(self, signature: Signature, given: Sequence[Any], stream: Any = None) -> None:
        self._signature = signature
        self.kinds: list[Hashable]
        self.kinds, self.values = signature.sort(given)
        self.arrays = [each for each in self.values if isinstance(each, ArrayView)]
        self.are_disjoint = are_disjoint(self.arrays)
        self._composites = {
            n: each for n, each in enumerate(self.values) if isinstance(each, Composite)
        }
        self._borrowed = [view for each in self._composites.values() for view in each._borrowed]
        self.placed: dict[int, Placed] = {}
        for position, composite in self._composites.items():
            self.placed[position] = composite._placed(self.device, self.arrays, stream)
            self.kinds[position] = self.placed[position].kind

    @cached_property
    def device(self) -> Device:
        return device_for(self.arrays + self._borrowed)

    def run_time(self) -> Iterator[tuple[str, Any]]:
        """Each value that the kernel takes, after the name of its parameter."""
        for position, (name, value) in enumerate(
            zip(self._signature.names, self.values, strict=True)
        ):
            parts = self.placed[position].values if position in self.placed else [value]
            yield from ((name, part) for part in parts if part is not None)

    def require_writable(self, name: str, array: ArrayView) -> None:
        if array.is_read_only:
            problem = "is read-only (JAX arrays always are)"
        elif any(map(array.meets, self._borrowed)):
            problem = "overlaps one that a column is made of"
        else:
            return
        raise InvalidValueError(
            f"{self._signature.kernel_name} writes to {name!r}, and that array {problem}"
        )
