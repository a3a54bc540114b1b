"""The result of `Column.decode`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucoop.errors import InvalidValueError, MissingExtraError
from gpucoop.formats.literals import numpy_values
from gpucoop.formats.types import ColumnType
from gpucoop.ops.copy import copyto
from gpucoop.runtime.interop import view_of


@dataclass(frozen=True, eq=False)
class Decoded:
    values: Any
    """An array that speaks DLPack. What it holds where a row is null is not defined."""
    validity: Any
    """An array of booleans, false where a row is null. None if the encodings allow no null."""
    type: ColumnType

    _holds_arrays = True  # So a call looks inside it for its results.

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        """A copy on the host, with decimals as `Decimal` and times as NumPy's."""
        if copy is False:
            raise InvalidValueError("a decoded column reaches NumPy only as a copy")
        if self.validity is not None and not (valid := _on_host(self.validity)).all():
            raise InvalidValueError(
                f"an array has no nulls, and this column has {np.count_nonzero(~valid)}, from row "
                f"{valid.argmin()} on; take .values with .validity, or .to_arrow()"
            )
        return np.asarray(numpy_values(self.type, _on_host(self.values)), dtype)

    def to_arrow(self) -> Any:
        """A copy on the host, as a `pyarrow.Array` of the type that Vortex gives."""
        try:
            import pyarrow as pa
        except ImportError as error:
            raise MissingExtraError(
                "to_arrow needs pyarrow: pip install 'gpucoop[arrow]'"
            ) from error
        values = _on_host(self.values)
        if values.dtype == bool:
            values = _as_bits(values)
        elif self.type.kind == "decimal" and values.ndim == 1:
            values = np.stack([values, values >> 63], axis=1)
        validity = (
            None if self.validity is None else pa.py_buffer(_as_bits(_on_host(self.validity)))
        )
        return pa.Array.from_buffers(
            self.type.to_arrow(), len(self), [validity, pa.py_buffer(values)]
        )


def _on_host(array: Any) -> np.ndarray[Any, Any]:
    view = view_of(array)
    copyto(copy := np.empty(view.shape, view.layout.element), array)
    return copy


def _as_bits(flags: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    return np.packbits(flags, bitorder="little")
