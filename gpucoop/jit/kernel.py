"""Kernels written in Python. Launched from outside a program, one is a program of one launch."""

import functools
import inspect
from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any, overload

from xdsl.dialects.builtin import IndexType, SymbolRefAttr

from gpucoop.builder import host
from gpucoop.builder.context import is_tracing
from gpucoop.builder.host.launches import KernelHeader, emit_launch
from gpucoop.builder.syntax.functions import Function
from gpucoop.builder.syntax.pickling import Contents, Decorated
from gpucoop.builder.tracer import current_tracer, emit_plain
from gpucoop.builder.values import Value, from_index, require_integer
from gpucoop.dialects.host import ResidentBlocksOp
from gpucoop.dialects.kernel import Shape, launch_shape_problem
from gpucoop.dialects.kernel.functions import OCCUPANCIES
from gpucoop.errors import InvalidTypeError, InvalidValueError
from gpucoop.jit import inlining
from gpucoop.jit.arguments import Extents, as_constant, extents
from gpucoop.jit.dispatch import Architectures, Folder, export_first
from gpucoop.jit.frameworks import is_in_dynamo, is_symbolic, launcher_in_dynamo
from gpucoop.jit.inspection import Compiled, Explanation
from gpucoop.jit.program import with_const_restored
from gpucoop.jit.signature import (
    Parameter,
    Signature,
    binder,
    caller,
    parameters_of,
    with_parameters,
)
from gpucoop.jit.specialization import Specializer
from gpucoop.runtime.dry_run import DryRun
from gpucoop.target import AXES, DEFAULT_ARCHITECTURE

_SHAPE = [
    *(Parameter(f"grid_{axis}") for axis in AXES),
    *(Parameter(f"block_{axis}", as_constant) for axis in AXES),
]
_LAUNCH_1D = f"__paths[{'__int, ' * 6}{{types}}](__stream, __grid, 1, 1, __block, 1, 1, {{listed}})"


class _OneLaunch(Specializer):
    """Takes the extents of the grid, those of the block, and then the kernel's arguments."""

    has_results = False
    refuses_gradients = False  # No result could leave a graph, and it serves backward passes.
    may_write_twice = True

    def resident_blocks(self, given: Sequence[Any]) -> int:
        viewed = self._viewed(given)
        device = viewed.device()
        call = DryRun(device)
        variant = self._variant(call, self._classified(call, viewed.arguments))
        return device.resident_blocks(*variant.executable.artifact.kernels)


class Kernel(Decorated):
    """What `@gp.kernel` gives. Launch it as `kernel[grid, block](*arguments)`."""

    __module__ = "gpucoop"  # Pickles store this name, so it must outlast any move of the file.

    def __init__(
        self,
        function: Callable[..., None],
        cluster: Extents,
        line_info: bool,
        occupancy: int | None = None,
        fast_math: bool = False,
    ) -> None:
        self._function: Function[..., Any] = Function(function)
        functools.update_wrapper(self, function)
        name, own, location = function.__name__, self._function.signature, self._function.location
        self._signature = Signature(name, parameters_of(own, self._function.declared, location))
        self._bind, self._body = binder(name, own), caller(self._function, own)
        self._cluster = extents(cluster, "cluster")
        _check_shape((1, 1, 1), self._cluster)
        if occupancy is not None and (type(occupancy) is not int or occupancy not in OCCUPANCIES):
            raise InvalidValueError(f"the occupancy is 1 to {OCCUPANCIES[-1]}; got {occupancy!r}")
        self._line_info, self._occupancy, self._fast_math = line_info, occupancy, bool(fast_math)
        whole = Signature(name, [*_SHAPE, *self._signature.parameters])
        self._program = _OneLaunch(self._emit_launch, whole, _positional(len(whole.parameters)))
        names = {"__paths": self._program._fast, "__int": int}
        self._launch_1d = with_parameters(own, "__grid __block __stream", _LAUNCH_1D, names)

    def __getitem__(self, shape: tuple[Any, ...]) -> Callable[..., None]:
        """Takes `grid, block` or `grid, block, stream`."""
        if is_in_dynamo():
            return launcher_in_dynamo(self, shape)
        match shape:
            case grid, block:
                return MethodType(self._launch, (grid, block, None))
            case _, _, _:
                return MethodType(self._launch, shape)
        name = self._signature.name
        raise InvalidTypeError(f"launch a kernel as {name}[grid, block](...); got [{shape}]")

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        if is_tracing():
            inlining.require_program(self._signature.name)
        raise InvalidTypeError(f"give the launch shape: {self._signature.name}[grid, block](...)")

    def launch(
        self, /, *arguments: Any, grid: Extents, block: Extents, stream: Any = None, **keywords: Any
    ) -> None:
        """Run the kernel, on the arrays' own device and by default on their current stream."""
        self[grid, block, stream](*arguments, **keywords)

    def compile(
        self, /, *arguments: Any, block: Extents, arch: str = DEFAULT_ARCHITECTURE, **keywords: Any
    ) -> Compiled:
        """Compile for arguments like these. It needs no GPU, and does not run the kernel.

        A column is put on the current device as for a launch, since that settles its trees.
        """
        return self._program._compile(self._given(1, block, arguments, keywords), arch)

    def export(
        self,
        folder: Folder,
        /,
        *arguments: Any,
        block: Extents,
        arch: Architectures = DEFAULT_ARCHITECTURE,
        name: str | None = None,
        **keywords: Any,
    ) -> Path:
        """Write `name.h` and `name.o` for a launch, which takes the grid and then the arguments."""
        return export_first(
            folder, name, arch, [(self._program, self._given(1, block, arguments, keywords))]
        )

    def resident_blocks(self, /, *arguments: Any, block: Extents, **keywords: Any) -> Any:
        """How many blocks of a launch with arguments like these its device can run at once.

        That is the largest grid whose blocks can synchronize, or reduce, together.
        """
        given = self._given(1, block, arguments, keywords)
        if not is_tracing():
            return self._program.resident_blocks(given)
        symbol, _ = self._traced(given[3:6], given[6:])
        op = emit_plain(ResidentBlocksOp, (), [IndexType()], callee=SymbolRefAttr(symbol))
        return from_index(op.results[0])

    def _launch(self, shape: tuple[Any, ...], /, *arguments: Any, **keywords: Any) -> None:
        grid, block, stream = shape
        if type(grid) is not int or type(block) is not int:
            self._program._enter(stream, *self._given(grid, block, arguments, keywords))
            return
        try:
            self._launch_1d(grid, block, stream, *arguments, **keywords)
        except TypeError:
            self._bind(*arguments, **keywords)  # If they do not fit, this says so.
            raise

    def _explain(self, shape: tuple[Any, ...], /, *arguments: Any, **keywords: Any) -> Explanation:
        grid, block, stream = shape
        return self._program.explain(*self._given(grid, block, arguments, keywords), stream=stream)

    def _given(
        self, grid: Any, block: Any, arguments: Sequence[Any], keywords: dict[str, Any]
    ) -> tuple[Any, ...]:
        """The arguments of the program that launches it."""
        bound = self._bind(*arguments, **keywords)
        return (*_extents(grid, "grid"), *_extents(block, "block"), *bound)

    def _emit_launch(self, *given: Any) -> None:
        symbol, operands = self._traced(given[3:6], given[6:])
        emit_launch(symbol, given[:3], operands)

    def _traced(self, block: Sequence[Any], arguments: Sequence[Any]) -> tuple[str, list[Any]]:
        inlining.require_program(name := self._signature.name)
        _check_shape(
            shape := tuple(int(host.known(each, "a block")) for each in block), self._cluster
        )
        current_tracer().wants_line_info |= self._line_info
        # The host function is always @main, so a kernel of that name must yield.
        symbol, location = "main_kernel" if name == "main" else name, self._function.location
        header = KernelHeader(
            symbol, shape, self._cluster, self._occupancy, location, self._fast_math
        )
        return inlining.kernel_for(header, self._body, self._signature, arguments)

    def _contents(self) -> Contents:
        options = {
            "cluster": self._cluster,
            "line_info": self._line_info,
            "occupancy": self._occupancy,
            "fast_math": self._fast_math,
        }
        return self._function._contents()._replace(options=options)

    def _rebuild(self, function: FunctionType, options: dict[str, Any]) -> None:
        Kernel.__init__(self, with_const_restored(function), **options)

    def __repr__(self) -> str:
        return f"<gpucoop kernel {self._signature.name}>"


def _positional(count: int) -> inspect.Signature:
    kind = inspect.Parameter.POSITIONAL_ONLY
    return inspect.Signature([inspect.Parameter(f"a{n}", kind) for n in range(count)])


def _extents(given: Any, role: str) -> tuple[Any, ...]:
    """Three extents, as from `extents`. They may be run-time values, or torch's symbols."""
    numbers = given if isinstance(given, tuple | list) else (given,)
    if {int}.issuperset(map(type, numbers)):  # Every launch on more than one axis comes by here.
        return extents(given, role)
    are_open = [isinstance(each, Value) or is_symbolic(each) for each in numbers]
    if not any(are_open):
        return extents(given, role)
    known = list(
        extents([1 if x else each for x, each in zip(are_open, numbers, strict=True)], role)
    )
    for axis in compress(range(len(numbers)), are_open):
        if isinstance(numbers[axis], Value):
            require_integer(numbers[axis], f"a {role}'s extent")
        known[axis] = numbers[axis]
    return tuple(known)


def _check_shape(block: Shape, cluster: Shape) -> None:
    if problem := launch_shape_problem(block, cluster):
        raise InvalidValueError(problem)


@overload
def kernel(
    function: Callable[..., None],
    /,
    *,
    cluster: Extents = 1,
    line_info: bool = False,
    occupancy: int | None = None,
    fast_math: bool = False,
) -> Kernel: ...
@overload
def kernel(
    *,
    cluster: Extents = 1,
    line_info: bool = False,
    occupancy: int | None = None,
    fast_math: bool = False,
) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    function: Callable[..., None] | None = None,
    /,
    *,
    cluster: Extents = 1,
    line_info: bool = False,
    occupancy: int | None = None,
    fast_math: bool = False,
) -> Any:
    """Make a Python function a kernel.

    Args:
        cluster: the shape of a cluster, in blocks. More than one block needs sm_90.
        line_info: whether the PTX maps to source lines, for profilers.
        occupancy: limits a thread's registers so that this many blocks fit on a multiprocessor.
        fast_math: whether float32 division and math functions use the GPU's quick approximations.
    """
    decorate = functools.partial(
        Kernel, cluster=cluster, line_info=line_info, occupancy=occupancy, fast_math=fast_math
    )
    return decorate if function is None else decorate(function)
