"""What a GPU and the simulator have in common."""

import math
import struct
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

from gpucoop.backend.interface import KernelImage
from gpucoop.errors import CompileError, InvalidValueError
from gpucoop.locks import fork_safe_lock, holding_off_forks
from gpucoop.runtime import host_library
from gpucoop.runtime.artifact import Artifact
from gpucoop.runtime.views import ArrayView, Layout
from gpucoop.target import AXES, MAX_GRID_SHAPE, Target

_loading = fork_safe_lock()

Launcher: TypeAlias = Callable[[Any, int, int, int, bytes], object]
"""Takes the stream, the three extents of the grid, and the packed arguments."""


Transfer: TypeAlias = Callable[[Any, ArrayView, ArrayView], object]
"""Takes the stream, the destination and the source."""


class Services(NamedTuple):
    """What host code needs from its device, by the names that it uses."""

    memcpy: Transfer
    pack: Transfer
    clear: Callable[[Any, ArrayView], object]
    encode: Callable[..., bytes]
    """Makes a tensor map."""
    PROCESSORS: int


class Program:
    """An artifact, loaded on one device."""

    def __init__(self, artifact: Artifact, launchers: list[Launcher], services: Services) -> None:
        self.written = artifact.written
        self.needs_host = artifact.needs_host
        self.on_host = artifact.on_host
        namespace = host_library.NAMES | services._asdict()
        for n, (image, launch) in enumerate(zip(artifact.kernels, launchers, strict=True)):
            namespace |= {f"pack_{n}": struct.Struct(image.parameters).pack, f"launch_{n}": launch}
        exec(_compile_host_function(artifact.host_source), namespace)
        self.main: Callable[..., list[Any]] = namespace["main"]


def _compile_host_function(source: str) -> CodeType:
    try:
        return compile(source, "<gpucoop host function>", "exec")
    except SyntaxError as error:
        if not error.msg.startswith("too many"):  # Python's words for each limit on nesting.
            raise
        raise CompileError(f"the host function is nested too deeply: {error.msg}") from None


class Call(ABC):
    """One call's use of a device: its stream, and the memory that it takes."""

    @abstractmethod
    def allocate(self, shape: tuple[int, ...], dtype: Any, on_host: bool = False) -> ArrayView:
        """A packed array, which is freed in stream order once no view of it is left."""

    def allocate_result(self, layout: Layout) -> ArrayView:
        """A packed array that will outlive the call."""
        return self.allocate(layout.shape, layout.element)

    def is_captured(self) -> bool:
        """Whether the work goes into a CUDA graph, so that nothing can wait for it."""
        return False

    @abstractmethod
    def export(self, view: ArrayView) -> Any:
        """An array that the call has allocated, as a result that speaks DLPack."""

    @abstractmethod
    def run(self, program: Program, arguments: Sequence[Any]) -> list[Any]:
        """Run a program on numbers and views. Arrays among the results come back as NumPy's."""


class DirectCall(NamedTuple):
    """All that it takes to run a program again, on arrays like those that it just ran on."""

    main: Callable[..., list[Any]]
    current_stream: Callable[[int], int]
    device: int
    mailbox: Sequence[int]
    """While the first word is not 0, a call must go through `Device.run`."""


class Step(NamedTuple):
    """A program that takes the first few results of a call, and then fixed arguments."""

    program: Program
    results: int
    arguments: Sequence[Any]


class Query(NamedTuple):
    """A program that takes small arrays of constant shape, and then fixed arguments."""

    program: Program
    offsets: Sequence[int]
    """Of those arrays, in the bytes of an answer."""
    arguments: Sequence[Any]

    def run(self, stream: Any, allocate: Callable[..., ArrayView], answer: int) -> None:
        arrays = [(answer + offset,) for offset in self.offsets]
        self.program.main(stream, allocate, *arrays, *self.arguments)


class Device(ABC):
    is_simulated: bool
    total_bytes: int

    def __init__(self, target: Target, services: Services) -> None:
        self.target = target
        self.services = services
        self.unavailable: dict[str, str] = {}
        """Why each provider that is struck off, named as "op provider", cannot run here."""
        self._programs = weakref.WeakValueDictionary[str, Program]()

    def compiling(self) -> AbstractContextManager[None]:
        """Shields a graph that is being captured from the finalizers of anyone's garbage.

        A compile sets off the collector, and freeing an old graph, say, would ruin the capture.
        """
        return nullcontext()

    def load(self, artifact: Artifact) -> Program:
        """The program stays loaded for as long as it, its function or the artifact lives."""
        program: Program | None = artifact.programs.get(self)
        if program is None:
            with holding_off_forks(), _loading:
                program = self._programs.get(artifact.key) or self._load_program(artifact)
                artifact.programs[self] = self._programs[artifact.key] = program
        return program

    def _load_program(self, artifact: Artifact) -> Program:
        launchers = [self._load_kernel(image) for image in artifact.kernels]
        return Program(artifact, launchers, self.services)

    @abstractmethod
    def _load_kernel(self, image: KernelImage) -> Launcher: ...

    @abstractmethod
    def resident_blocks(self, image: KernelImage) -> int:
        """How many blocks of a loaded kernel can run at once."""

    @abstractmethod
    def holds(self, view: ArrayView) -> bool:
        """Whether kernels can reach the array where it is."""

    @abstractmethod
    def call(
        self, arrays: Sequence[ArrayView], stream: Any, *, keeping: Any = None
    ) -> AbstractContextManager[Call]:
        """Programs can run on these arrays, and on views of them, while the context lasts.

        `keeping` holds memory of ours that they read. It lives until they have run.
        """

    def run(self, program: Program, arguments: list[Any], stream: Any) -> list[Any]:
        with self.call([each for each in arguments if isinstance(each, ArrayView)], stream) as call:
            return call.run(program, arguments)

    def direct_call(self, program: Program, arrays: Sequence[ArrayView]) -> DirectCall | None:
        """A way around `run`, if for these arrays it does nothing but call the program."""
        return None

    def run_again(
        self, results: Sequence[Layout], steps: Sequence[Step], keeping: Any
    ) -> list[Any] | None:
        """A way around `call`, for programs that have run on new results and our own memory.

        It gives the results, or None if the call must take the general path.
        """
        return None

    @abstractmethod
    def answer(self, queries: Sequence[Query], size: int, stream: Any) -> bytes:
        """Run programs on our own memory, wait, and give the bytes that they have written."""

    @abstractmethod
    def free_bytes(self) -> int: ...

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


def require_resident(image: KernelImage, grid: tuple[int, int, int], most: int) -> None:
    if (blocks := math.prod(grid)) > most:
        raise InvalidValueError(
            f"the blocks of {image.name} wait for each other, so all must be resident, and this "
            f"device holds {most}; got {blocks}. Ask kernel.resident_blocks(...) for the most"
        )
