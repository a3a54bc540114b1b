"""What a GPU and the simulator have in common."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from gpucoop.backend.interface import KernelImage
from gpucoop.builder import dtypes
from gpucoop.dialects.kernel import AXES
from gpucoop.errors import InvalidValueError, Location
from gpucoop.runtime.artifact import Artifact
from gpucoop.runtime.views import ArrayView
from gpucoop.target import MAX_GRID_SHAPE, Target

Launcher: TypeAlias = Callable[[Any, int, int, int, bytes], None]
"""Takes the stream, the three extents of the grid, and the packed arguments."""


class Program:
    """An artifact, loaded on one device."""

    def __init__(self, artifact: Artifact, launchers: list[Launcher]) -> None:
        self.written = artifact.written
        self.needs_host = artifact.needs_host
        namespace = dict(_HOST_NAMES)
        for n, (image, launch) in enumerate(zip(artifact.kernels, launchers, strict=True)):
            namespace |= {f"pack_{n}": struct.Struct(image.parameters).pack, f"launch_{n}": launch}
        exec(compile(artifact.host_source, "<gpucoop host function>", "exec"), namespace)
        self.main: Callable[..., list[Any]] = namespace["main"]


class DirectCall(NamedTuple):
    """All that it takes to run a program again, on arrays like those that it just ran on."""

    main: Callable[..., list[Any]]
    current_stream: Callable[[int], int]
    device: int
    mailbox: Sequence[int]
    """While the first word is not 0, a call must go through `Device.run`."""


class Device(ABC):
    is_simulated: bool

    def __init__(self, target: Target) -> None:
        self.target = target
        self._programs: dict[str, Program] = {}

    def load(self, artifact: Artifact) -> Program:
        if artifact.key not in self._programs:
            launchers = [self._load_kernel(image) for image in artifact.kernels]
            self._programs[artifact.key] = Program(artifact, launchers)
        return self._programs[artifact.key]

    @abstractmethod
    def _load_kernel(self, image: KernelImage) -> Launcher: ...

    @abstractmethod
    def run(self, program: Program, arguments: list[Any], stream: Any) -> list[Any]:
        """Run a program on numbers and views. Arrays among the results come back as NumPy's."""

    def direct_call(self, program: Program, arrays: Sequence[ArrayView]) -> DirectCall | None:
        """A way around `run`, if for these arrays it does nothing but call the program."""
        return None

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all work, and raise the first error that a kernel has reported."""


def has_blocks(image: KernelImage, grid: tuple[int, int, int]) -> bool:
    """Check a grid, and tell whether there is anything to run."""
    for axis, extent, limit, cluster in zip(AXES, grid, MAX_GRID_SHAPE, image.cluster, strict=True):
        if not 0 <= extent <= limit:
            raise InvalidValueError(f"a grid's {axis} extent lies in 0..{limit}; got {extent}")
        if extent % cluster:
            raise InvalidValueError(
                f"the grid's {axis} extent must be a multiple of the cluster's, {cluster}; "
                f"got {extent}"
            )
    return 0 not in grid


def require_extents(shape: tuple[int, ...]) -> None:
    if any(extent < 0 for extent in shape):
        raise InvalidValueError(f"an array cannot have a negative extent; got the shape {shape}")


def _fail(message: str, location: tuple[Any, ...]) -> NoReturn:
    raise InvalidValueError(message, Location(*location) if location else None)


def _unsigned(number: int, bits: int) -> int:
    return number & (1 << bits) - 1


def _wrap(number: int, bits: int) -> int:
    half = 1 << bits - 1
    return _unsigned(number + half, bits) - half


def _divide(dividend: int, divisor: int) -> int:
    quotient = abs(dividend) // abs(divisor)
    return quotient if (dividend < 0) == (divisor < 0) else -quotient


_HOST_NAMES: dict[str, Any] = {
    "DTYPES": {dtype.name: dtype for dtype in dtypes.ALL},
    "fail": _fail,
    "wrap": _wrap,
    "unsigned": _unsigned,
    "divide": _divide,
    "divide_floats": np.errstate(all="ignore")(lambda a, b: np.float64(a) / b),
}
