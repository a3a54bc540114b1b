"""What a GPU and the simulator have in common."""

import math
import os
import struct
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import accumulate, pairwise
from typing import Any, Protocol

import numpy as np

from gpucoop.backend.interface import Artifact, KernelImage
from gpucoop.errors import InvalidValueError, UnavailableError
from gpucoop.locks import fork_safe_lock, holding_off_forks
from gpucoop.runtime.calls import Call
from gpucoop.runtime.executable import BatchLauncher, Executable, Grid, Launcher, LoadedKernel
from gpucoop.runtime.views import ArrayView, Library
from gpucoop.target import AXES, MAX_GRID_SHAPE, Target

ANSWER_WORKSPACE_BYTES = 2**20

_loading = fork_safe_lock()


class AnswerBuffer(Protocol):
    """Host memory that kernels can write a few bytes to, for a call that then waits for them."""

    view: ArrayView
    workspace: int
    """The address of `ANSWER_WORKSPACE_BYTES` on the device, which are as long the call's own."""

    def collect(self, stream: int) -> bytes:
        """Wait for the stream, give the bytes, and let the next call have the buffer."""


class Device(ABC):
    is_simulated: bool
    is_checked = False
    """Whether it is a GPU that checks indices."""
    name = "simulator"
    ordinal: int
    """The device number of the arrays that it holds."""
    processors: int
    total_bytes: int
    errors: Sequence[int] = (0,)
    """The error buffer. While its first word is not 0, `call` has a kernel's error to raise."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.unavailable: dict[str, str] = {}
        """Why each provider that is struck off, named as "op provider", cannot run here."""
        self._executables = weakref.WeakValueDictionary[str, Executable]()

    def compiling(self, stream: int) -> AbstractContextManager[None]:
        """Shields a graph that is being captured from the finalizers of anyone's garbage.

        A compile sets off the collector, and freeing an old graph, say, would ruin the capture.
        """
        return nullcontext()

    def load(self, artifact: Artifact) -> Executable:
        with holding_off_forks(), _loading:
            if (executable := self._executables.get(artifact.key)) is None:
                executable = Executable(artifact, list(map(self._launcher, artifact.kernels)))
                self._executables[artifact.key] = executable
        return executable

    def _launcher(self, image: KernelImage) -> Launcher:
        try:
            return self._load_kernel(image)
        except UnavailableError as error:
            error.kernel = image.name
            raise

    @abstractmethod
    def _load_kernel(self, image: KernelImage) -> Launcher: ...

    def batch_launcher(
        self, kernels: Sequence[LoadedKernel], grids: Sequence[Grid]
    ) -> BatchLauncher:
        """What launches these kernels again and again, with grids that are valid and not empty."""
        sizes = (struct.calcsize(each.image.parameters) for each in kernels)
        bounds = list(pairwise(accumulate(sizes, initial=0)))

        def launch(stream: int, parameters: bytes) -> None:
            for kernel, grid, (start, stop) in zip(kernels, grids, bounds, strict=True):
                kernel.launch(stream, *grid, parameters[start:stop])

        return launch

    @abstractmethod
    def resident_blocks(self, image: KernelImage) -> int:
        """How many blocks of a loaded kernel can run at once."""

    def holds(self, view: ArrayView) -> bool:
        """Whether kernels can reach the array where it is."""
        return view.device == self.ordinal

    @abstractmethod
    def call(
        self, arrays: Sequence[ArrayView], stream: Any, *, keeping: Any = None
    ) -> AbstractContextManager[Call]:
        """Open a call, in which host functions can run on these arrays and on views of them.

        `keeping` holds memory of ours that they read. It lives until they have run.
        """

    @abstractmethod
    def default_library(self) -> Library | None:
        """The library whose stream and memory a call follows if it takes no array."""

    def keep(self, arrays: Sequence[Any], library: Library, stream: Any) -> None:  # noqa: B027
        """Keep arrays until their work is done, on a stream that their library knows nothing of."""

    def keep_until_done(self, things: Any, stream: int) -> None:  # noqa: B027
        """Keep objects alive until the stream has done what is now in it."""

    @abstractmethod
    def export(self, view: ArrayView, stream: int, stream_object: Any = None) -> Any:
        """A view of memory that the stream writes, as an array for the user."""

    @abstractmethod
    def memcpy(self, stream: int, destination: ArrayView, source: ArrayView) -> None: ...

    @abstractmethod
    def clear(self, stream: int, pointer: int, size: int) -> None: ...

    @abstractmethod
    def tensor_map(self, *description: Any) -> bytes:
        """Takes a pointer, a shape, strides, the bytes of an element, a box and a swizzle."""

    @abstractmethod
    def download(self, stream: int, view: ArrayView) -> np.ndarray[Any, Any]:
        """Wait for the stream, raise any error that a kernel has reported, and give a copy."""

    @abstractmethod
    def answer_buffer(self, stream: int, size: int) -> AnswerBuffer: ...

    def seconds_of(self, stream: int, work: Callable[[], object]) -> float:
        """How long a GPU takes for what `work` adds to the stream. It waits for that."""
        raise NotImplementedError

    def is_capturing(self, stream: int) -> bool:
        return False

    def raise_reported(self, stream: int) -> None:  # noqa: B027
        """Raise any error that a kernel has reported, unless the stream is being captured."""

    def wait(self, stream: int) -> None:  # noqa: B027
        """Wait for what is in the stream."""

    @abstractmethod
    def free_bytes(self) -> int: ...

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all work, and raise the first error that a kernel has reported."""


def has_blocks(image: KernelImage, grid: tuple[int, int, int]) -> bool:
    """Check a grid, and tell whether there is anything to run."""
    for axis, extent, limit, cluster in zip(AXES, grid, MAX_GRID_SHAPE, image.cluster, strict=True):
        if not 0 <= extent <= limit:
            raise InvalidValueError(
                f"a grid's {axis} extent lies in 0..{limit}; got {extent} for {image.name}"
            )
        if extent % cluster:
            raise InvalidValueError(
                f"the grid's {axis} extent must be a multiple of the cluster's, {cluster}; "
                f"got {extent}"
            )
    return 0 not in grid


def require_resident(image: KernelImage, grid: tuple[int, int, int], most: int) -> None:
    if (blocks := math.prod(grid)) > most:
        raise InvalidValueError(
            f"the blocks of {image.name} wait for each other, so all must be resident, and this "
            f"device holds {most}; got {blocks}. Ask kernel.resident_blocks(...) for the most"
        )


def is_set(variable: str, default: str, other: str) -> bool:
    """Whether an environment variable has the other of its two values."""
    value = os.environ.get(variable) or default
    if value not in (default, other):
        raise InvalidValueError(f"{variable} is {default!r} or {other!r}; got {value!r}")
    return value == other
