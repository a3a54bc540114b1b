"""Kernels written in Python."""

import functools
import inspect
import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, overload

from gpucoop.builder.syntax.captures import Captures
from gpucoop.builder.syntax.functions import Function
from gpucoop.builder.tracer import is_tracing
from gpucoop.dialects import text
from gpucoop.dialects.kernel import launch_shape_problem
from gpucoop.dialects.remarks import Remark
from gpucoop.errors import Error, InvalidTypeError, InvalidValueError, Location
from gpucoop.jit.arguments import Constant, is_const, sort_constant, sorter_for
from gpucoop.jit.tracing import GRID_ARGUMENTS, Specialization, Trace, trace
from gpucoop.runtime.artifact import Options, compile_module
from gpucoop.runtime.device import Device, Program
from gpucoop.runtime.selection import device_for
from gpucoop.runtime.views import ArrayView, are_disjoint
from gpucoop.target import DEFAULT_ARCHITECTURE, target_named

Extents = int | Sequence[int]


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


class Kernel:
    """What `@gp.kernel` gives. Launch it as `kernel[grid, block](*arguments)`."""

    def __init__(self, function: Callable[..., None], cluster: Extents, line_info: bool) -> None:
        self._function: Function[..., Any] = Function(function)
        functools.update_wrapper(self, function)
        code = function.__code__
        definition = self._function.definition
        self._name = function.__name__
        self._location = Location(
            code.co_filename,
            definition.lineno if definition else code.co_firstlineno,
            definition.col_offset + 1 if definition else 1,
        )
        parameters = self._function.signature.parameters.values()
        for parameter in parameters:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise InvalidTypeError(
                    f"a kernel names each parameter; got {parameter}", self._location
                )
        self._names = [parameter.name for parameter in parameters]
        self._positional = sum(each.kind != each.KEYWORD_ONLY for each in parameters)
        self._are_const = [is_const(parameter) for parameter in parameters]
        self._cluster = _extents(cluster, "cluster")
        _check_shape((1, 1, 1), self._cluster)
        self._line_info = line_info
        self._entries: dict[Hashable, _Entry] = {}

    def __getitem__(self, shape: tuple[Any, ...]) -> Callable[..., None]:
        """Takes `grid, block` or `grid, block, stream`."""
        if not isinstance(shape, tuple) or len(shape) not in (2, 3):
            raise InvalidTypeError(
                f"launch a kernel as {self._name}[grid, block](...); got [{shape}]"
            )
        return functools.partial(self._launch, *shape, *(None,) * (3 - len(shape)))

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        if is_tracing():
            raise InvalidTypeError(f"a kernel calls @gp.func helpers; {self._name} is a @gp.kernel")
        raise InvalidTypeError(f"give the launch shape: {self._name}[grid, block](...)")

    def launch(
        self, /, *arguments: Any, grid: Extents, block: Extents, stream: Any = None, **keywords: Any
    ) -> None:
        """Run the kernel, on the arrays' own device and by default on their current stream."""
        self._launch(grid, block, stream, *arguments, **keywords)

    def compile(
        self, /, *arguments: Any, block: Extents, arch: str = DEFAULT_ARCHITECTURE, **keywords: Any
    ) -> Compiled:
        """Compile for arguments like these. It needs no GPU, and runs nothing."""
        options = Options(target_named(arch), line_info=self._line_info)
        kinds, _, arrays = self._sort(arguments, keywords)
        module, main, _ = self._trace(_extents(block, "block"), kinds, are_disjoint(arrays))
        ir = text.to_text(module)
        artifact = compile_module(module, main, options)
        (image,) = artifact.kernels
        return Compiled(ir, image.code.decode(), artifact.remarks, image.shared_bytes)

    def _launch(
        self, grid: Extents, block: Extents, stream: Any, /, *arguments: Any, **keywords: Any
    ) -> None:
        kinds, values, arrays = self._sort(arguments, keywords)
        device, shape, disjoint = device_for(arrays), _extents(block, "block"), are_disjoint(arrays)
        key = (device, shape, disjoint, *kinds)
        entry = self._entries.get(key)
        if entry is None or not entry.captures.are_current():
            entry = self._entries[key] = self._load(device, self._trace(shape, kinds, disjoint))
        values[:0] = _extents(grid, "grid")
        for position in entry.program.written:
            if values[position].is_read_only:
                raise self._read_only_error(kinds, position - GRID_ARGUMENTS)
        device.run(entry.program, values, arrays, stream)

    def _sort(
        self, arguments: Sequence[Any], keywords: dict[str, Any]
    ) -> tuple[list[Hashable], list[Any], list[ArrayView]]:
        """The kind of each argument, the values of the run-time ones, and the arrays among those."""
        if keywords or not len(arguments) == self._positional == len(self._names):
            arguments = self._bind(arguments, keywords)
        kinds, values, arrays = [], [], []
        try:
            for argument, is_constant in zip(arguments, self._are_const, strict=False):
                kind, value = (sort_constant if is_constant else sorter_for(type(argument)))(
                    argument
                )
                kinds.append(kind)
                if value is not None:
                    values.append(value)
                    if type(value) is ArrayView:
                        arrays.append(value)
        except Error as error:
            name = self._names[len(kinds)]
            raise type(error)(f"argument {name!r} of {self._name}: {error.message}") from None
        return kinds, values, arrays

    def _bind(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
        try:
            bound: inspect.BoundArguments = self._function.signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise InvalidTypeError(f"{self._name}({', '.join(self._names)}): {error}") from None
        bound.apply_defaults()
        return list(bound.arguments.values())

    def _trace(self, block: tuple[int, ...], kinds: list[Hashable], disjoint: bool) -> Trace:
        def body(values: list[Any]) -> Any:
            keywords = list(zip(self._names, values, strict=True))[self._positional :]
            return self._function(*values[: self._positional], **dict(keywords))

        _check_shape(block, self._cluster)
        wanted = Specialization(block, self._cluster, self._names, kinds, disjoint)
        try:
            return trace(body, self._name, self._location, wanted)
        except (
            Error
        ) as error:  # The message has the user's line; the front end's frames add nothing.
            raise error.with_traceback(None) from error.__cause__

    def _load(self, device: Device, traced: Trace) -> _Entry:
        options = Options(device.target, device.is_simulated, self._line_info)
        return _Entry(
            traced.captures, device.load(compile_module(traced.module, traced.main, options))
        )

    def _read_only_error(self, kinds: list[Hashable], position: int) -> Error:
        pairs = zip(self._names, kinds, strict=True)
        name = [name for name, kind in pairs if not isinstance(kind, Constant)][position]
        return InvalidValueError(
            f"{self._name} writes to {name!r}, and that array is read-only (JAX arrays always are)"
        )

    def __repr__(self) -> str:
        return f"<gpucoop kernel {self._name}>"


def _extents(extents: Any, role: str) -> tuple[int, ...]:
    if type(extents) is int:
        return extents, 1, 1
    given = extents if isinstance(extents, tuple | list) else (extents,)
    try:
        if 1 <= len(given) <= 3:
            return (*map(operator.index, given), 1, 1)[:3]
    except TypeError:
        pass
    raise InvalidTypeError(f"a {role} is an integer or a tuple of one to three; got {extents!r}")


def _check_shape(block: tuple[int, ...], cluster: tuple[int, ...]) -> None:
    if problem := launch_shape_problem(block, cluster):
        raise InvalidValueError(problem)


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(
    *, cluster: Extents = 1, line_info: bool = False
) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    function: Callable[..., None] | None = None, /, *, cluster: Extents = 1, line_info: bool = False
) -> Any:
    """Make a Python function a kernel.

    Args:
        cluster: the shape of a cluster, in blocks. More than one block needs sm_90.
        line_info: whether the PTX maps to source lines, for profilers.
    """
    decorate = functools.partial(Kernel, cluster=cluster, line_info=line_info)
    return decorate if function is None else decorate(function)
