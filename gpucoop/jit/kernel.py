"""Kernels written in Python."""

import functools
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any, NamedTuple, overload

from gpucoop.builder.context import is_tracing
from gpucoop.builder.syntax.captures import Captures
from gpucoop.builder.syntax.functions import Function
from gpucoop.builder.syntax.pickling import Contents, Decorated
from gpucoop.dialects import text
from gpucoop.dialects.kernel import Shape, launch_shape_problem
from gpucoop.dialects.kernel.functions import OCCUPANCIES
from gpucoop.errors import Error, InvalidTypeError, InvalidValueError
from gpucoop.jit.arguments import Const, Extents, extents
from gpucoop.jit.calls import Arguments
from gpucoop.jit.shortcut import Launch, Parameter, Shortcut
from gpucoop.jit.signature import Signature
from gpucoop.jit.tracing import GRID_ARGUMENTS, Specialization, Trace, trace
from gpucoop.remarks import Remark
from gpucoop.runtime.artifact import Options, compile_module
from gpucoop.runtime.device import Program
from gpucoop.runtime.views import ArrayView
from gpucoop.target import DEFAULT_ARCHITECTURE, target_named

_MOST_KEPT = 8


@dataclass(frozen=True, repr=False)
class Compiled:
    """A kernel compiled for one architecture, for reading."""

    ir: str
    """The program as traced, which `gpucoop-opt` accepts."""
    ptx: str
    remarks: tuple[Remark, ...]
    """What the compiler chose, and why it chose nothing else."""
    shared_bytes: int


class _Entry(NamedTuple):
    captures: Captures
    program: Program
    resident_blocks: Callable[[], int]


class Kernel(Decorated):
    """What `@gp.kernel` gives. Launch it as `kernel[grid, block](*arguments)`."""

    __module__ = "gpucoop"  # Pickles store this name, so it must outlast any move of the file.

    def __init__(
        self,
        function: Callable[..., None],
        cluster: Extents,
        line_info: bool,
        occupancy: int | None = None,
    ) -> None:
        self._function: Function[..., Any] = Function(function)
        functools.update_wrapper(self, function)
        self._name = function.__name__
        self._signature = Signature(self._name, self._function)
        self._cluster = extents(cluster, "cluster")
        _check_shape((1, 1, 1), self._cluster)
        if occupancy is not None and (type(occupancy) is not int or occupancy not in OCCUPANCIES):
            raise InvalidValueError(f"the occupancy is 1 to {OCCUPANCIES[-1]}; got {occupancy!r}")
        self._line_info, self._occupancy = line_info, occupancy
        self._entries: dict[Hashable, deque[_Entry]] = {}
        """For each kind of arguments the last few programs, which differ in what they captured."""
        self._shortcuts: dict[tuple[Parameter, ...], Shortcut] = {}
        self._launch: Launch = self._launch_in_general
        """The newest shortcut. Each falls back on the last, and the first on the general path."""

    def __getitem__(self, shape: tuple[Any, ...]) -> Callable[..., None]:
        """Takes `grid, block` or `grid, block, stream`."""
        match shape:
            case grid, block:
                return MethodType(self._launch, (grid, block, None))
            case _, _, _:
                return MethodType(self._launch, shape)
        raise InvalidTypeError(f"launch a kernel as {self._name}[grid, block](...); got [{shape}]")

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        if is_tracing():
            raise InvalidTypeError(f"a kernel calls @gp.func helpers; {self._name} is a @gp.kernel")
        raise InvalidTypeError(f"give the launch shape: {self._name}[grid, block](...)")

    def launch(
        self, /, *arguments: Any, grid: Extents, block: Extents, stream: Any = None, **keywords: Any
    ) -> None:
        """Run the kernel, on the arrays' own device and by default on their current stream."""
        self._launch((grid, block, stream), *arguments, **keywords)

    def compile(
        self, /, *arguments: Any, block: Extents, arch: str = DEFAULT_ARCHITECTURE, **keywords: Any
    ) -> Compiled:
        """Compile for arguments like these. It needs no GPU, and does not run the kernel.

        A column is put on the current device as for a launch, since that settles its trees.
        """
        options = Options(target_named(arch), line_info=self._line_info)
        given = Arguments(self._signature, self._signature.bind(arguments, keywords))
        module, main, _ = self._trace(extents(block, "block"), given)
        ir = text.to_text(module)
        artifact = compile_module(module, main, options)
        (image,) = artifact.kernels
        return Compiled(ir, image.code.decode(), artifact.remarks, image.shared_bytes)

    def resident_blocks(self, /, *arguments: Any, block: Extents, **keywords: Any) -> int:
        """How many blocks of a launch with arguments like these its device can run at once.

        That is the largest grid whose blocks can synchronize, or reduce, together.
        """
        given = Arguments(self._signature, self._signature.bind(arguments, keywords))
        return self._entry(extents(block, "block"), given).resident_blocks()

    def _launch_in_general(self, shape: tuple[Any, ...], /, *given: Any, **keywords: Any) -> None:
        grid, block, stream = shape
        bound = self._signature.bind(given, keywords)
        arguments = Arguments(self._signature, bound, stream)
        run_time, device = list(arguments.run_time()), arguments.device
        values = [*extents(grid, "grid"), *(value for _, value in run_time)]
        captures, program, _ = self._entry(extents(block, "block"), arguments)
        for position in program.written:
            arguments.require_writable(*run_time[position - GRID_ARGUMENTS])
        with device.call(arguments.arrays, stream, keeping=arguments.placed or None) as call:
            call.run(program, values)
        if not arguments.placed and (direct := device.direct_call(program, arguments.arrays)):
            self._shortcut_for(arguments.values).remember(
                block, bound, arguments.arrays, direct, captures, arguments.are_disjoint
            )

    def _entry(self, block: Shape, given: Arguments) -> _Entry:
        key = (device := given.device, block, given.are_disjoint, *given.kinds)
        known = self._entries.setdefault(key, deque(maxlen=_MOST_KEPT))
        entry = next((each for each in tuple(known) if each.captures.are_current()), None)
        if entry is None:
            with device.compiling():
                module, main, captures = self._trace(block, given)
                options = Options(device.target, device.is_simulated, self._line_info)
                program = device.load(artifact := compile_module(module, main, options))
            most = functools.cache(lambda: device.resident_blocks(*artifact.kernels))
            known.appendleft(entry := _Entry(captures, program, most))
        return entry

    def _trace(self, block: Shape, given: Arguments) -> Trace:
        names, positional = self._signature.names, self._signature.positional

        def body(values: list[Any]) -> Any:
            keywords = dict(zip(names[positional:], values[positional:], strict=True))
            return self._function(*values[:positional], **keywords)

        _check_shape(block, self._cluster)
        wanted = Specialization(
            block, self._cluster, names, given.kinds, given.are_disjoint, self._occupancy
        )
        try:
            return trace(body, self._name, self._function.location, wanted)
        except Error as error:  # The message has the user's line; our own frames add nothing.
            raise error.with_traceback(None) from error.__cause__

    def _shortcut_for(self, values: Sequence[Any]) -> Shortcut:
        pattern = tuple(
            Parameter(value is not None, value.probe if isinstance(value, ArrayView) else None)
            for value in values
        )
        if pattern not in self._shortcuts:
            self._shortcuts[pattern] = Shortcut(pattern, self._signature, self._launch)
            self._launch = self._shortcuts[pattern].launch
        return self._shortcuts[pattern]

    def _contents(self) -> Contents:
        options = {"line_info": self._line_info, "occupancy": self._occupancy}
        return self._function._contents()._replace(options={"cluster": self._cluster, **options})

    def _rebuild(self, function: FunctionType, options: dict[str, Any]) -> None:
        for name, annotation in function.__annotations__.items():
            if annotation == Const:  # It is known by its identity, which a pickle does not keep.
                function.__annotations__[name] = Const
        Kernel.__init__(self, function, **options)

    def __repr__(self) -> str:
        return f"<gpucoop kernel {self._name}>"


def _check_shape(block: Shape, cluster: Shape) -> None:
    if problem := launch_shape_problem(block, cluster):
        raise InvalidValueError(problem)


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(
    *, cluster: Extents = 1, line_info: bool = False, occupancy: int | None = None
) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    function: Callable[..., None] | None = None,
    /,
    *,
    cluster: Extents = 1,
    line_info: bool = False,
    occupancy: int | None = None,
) -> Any:
    """Make a Python function a kernel.

    Args:
        cluster: the shape of a cluster, in blocks. More than one block needs sm_90.
        line_info: whether the PTX maps to source lines, for profilers.
        occupancy: limits a thread's registers so that this many blocks fit on a multiprocessor.
    """
    decorate = functools.partial(Kernel, cluster=cluster, line_info=line_info, occupancy=occupancy)
    return decorate if function is None else decorate(function)
