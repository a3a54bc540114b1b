"""`gp.autotune`: a kernel or a program that takes whichever of some choices is fastest."""

import functools
import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any, NamedTuple, SupportsIndex

from gpucoop.builder import nested
from gpucoop.builder.context import is_tracing
from gpucoop.builder.syntax.pickling import Contents, Decorated
from gpucoop.errors import Error, InvalidTypeError, InvalidValueError, describe, first_that_works
from gpucoop.jit.dispatch import Architectures, Backward, Folder, export_first
from gpucoop.jit.frameworks import framework_for, is_in_dynamo, launcher_in_dynamo
from gpucoop.jit.inspection import Compiled, Explanation
from gpucoop.jit.kernel import Kernel
from gpucoop.jit.specialization import Specializer
from gpucoop.jit.tuning.keys import glance, name_of
from gpucoop.jit.tuning.search import Candidate, Choice, Search
from gpucoop.runtime.device import Device
from gpucoop.runtime.selection import device_for
from gpucoop.target import DEFAULT_ARCHITECTURE

_MOST_CHOICES = 1024
_MOST_REMEMBERED = 4096


class _ByChoice(NamedTuple):
    grids: list[Any]


class Tuned(Decorated):
    """What `gp.autotune` gives. Use it as its kernel or program, without the tuned constants."""

    __module__ = "gpucoop"  # Pickles store this name, so it must outlast any move of the file.

    def __init__(self, subject: Kernel | Specializer, choices: Sequence[dict[str, Any]]) -> None:
        functools.update_wrapper(self, subject, updated=())
        self._subject, self._choices = subject, choices
        self._signature = subject._signature
        self._program = subject._program if isinstance(subject, Kernel) else subject
        parameters = subject._signature.parameters
        self._parameters = {each.name for each in parameters}
        self._exact = {
            key for n, each in enumerate(parameters) if each.is_constant for key in (n, each.name)
        }

        self._programs: dict[Any, Specializer] = {(): self._program}
        self._known: dict[Any, tuple[Choice, Device | None]] = {}
        if not isinstance(subject, Kernel) and (others := choices[0].keys() - self._parameters):
            raise InvalidTypeError(f"{subject._signature.name} has no parameter {min(others)!r}")

    def __call__(self, /, *arguments: Any, stream: Any = None, **keywords: Any) -> Any:
        if is_in_dynamo():
            from gpucoop.jit.frameworks import dynamo

            return dynamo.call(self, None, arguments, keywords, stream)
        if isinstance(self._subject, Kernel):
            self._subject()  # It says how to launch.
        return self._launch((None, None, stream), *arguments, **keywords)

    def __getitem__(self, shape: tuple[Any, ...]) -> Callable[..., Any]:
        """The grid and the block may each be a function of some of the choice's names."""
        if is_in_dynamo():
            return functools.partial(self._launch_in_dynamo, shape)
        if not isinstance(self._subject, Kernel):
            raise InvalidTypeError(f"{self._subject._signature.name} is a program; call it")
        return MethodType(self._launch, self._subject[shape].__self__)  # type: ignore[attr-defined]

    def launch(
        self, /, *arguments: Any, grid: Any, block: Any, stream: Any = None, **keywords: Any
    ) -> None:
        self[grid, block, stream](*arguments, **keywords)

    def explain(self, /, *arguments: Any, stream: Any = None, **keywords: Any) -> Explanation:
        """Tell what the call would do with the choice that is kept, or else the first."""
        return self._explain((None, None, stream), *arguments, **keywords)

    def compile(
        self,
        /,
        *arguments: Any,
        block: Any = None,
        arch: str = DEFAULT_ARCHITECTURE,
        **keywords: Any,
    ) -> Compiled:
        """Compile the first choice that the architecture takes. A keyword fixes a constant."""

        def with_choice(number: int) -> Compiled:
            program, given = self._candidate((1, block), arguments, keywords, Choice(number))
            return program._compile(given, arch)

        return first_that_works(with_choice, len(self._choices))

    def export(
        self,
        folder: Folder,
        /,
        *arguments: Any,
        block: Any = None,
        arch: Architectures = DEFAULT_ARCHITECTURE,
        name: str | None = None,
        **keywords: Any,
    ) -> Path:
        """Export what `compile` would take for each architecture."""
        return export_first(
            folder, name, arch, list(self._candidates(((1, block), arguments, keywords)))
        )

    def backward(self, program: Backward, /) -> Backward:
        """As for a program."""
        if isinstance(self._subject, Kernel):
            raise InvalidTypeError(
                "a kernel has no result, and so no gradient; call it in a program"
            )
        for each in self._programs.values():
            each.backward(program)
        return program

    def _launch(self, shape: tuple[Any, ...], /, *arguments: Any, **keywords: Any) -> Any:
        choice = Choice(0) if is_tracing() else self._remembered(shape, arguments, keywords)
        if choice is None:
            leaves = nested.flatten(packed := (shape[:2], arguments, keywords))[0]
            if framework := framework_for(leaves, self._program._backward is not None):
                return framework.call(self, packed, shape[2])
            choice = self._found(shape, arguments, keywords)
        program, given = self._candidate(shape, arguments, keywords, choice)
        return program._fast[tuple(map(type, given))](shape[2], *given)

    def _launch_in_dynamo(self, shape: tuple[Any, ...], /, *arguments: Any, **keywords: Any) -> Any:
        """A graph cannot hold a function of the call's sizes, but it can hold what that gives."""
        each = [self._constants(Choice(n), keywords) for n in range(len(self._choices))]
        grids = _ByChoice([_evaluated(shape[0], constants) for constants in each])
        return launcher_in_dynamo(self, (grids, *shape[1:]))(*arguments, **keywords)

    def _candidates(self, packed: Any) -> Iterator[Candidate]:
        shape, arguments, keywords = packed
        choices = map(Choice, range(len(self._choices)))
        return (self._candidate(shape, arguments, keywords, each) for each in choices)

    def _untimed(self, packed: Any) -> Candidate:
        shape, arguments, keywords = packed
        choice = self._search(shape, arguments, keywords).without_timing()
        return self._candidate(shape, arguments, keywords, choice)

    def _chosen(self, packed: Any, stream: Any) -> Candidate:
        shape, arguments, keywords = packed
        call = (*shape, stream), arguments, keywords
        return self._candidate(*call, self._remembered(*call) or self._found(*call))

    def _remembered(
        self, shape: Any, arguments: Sequence[Any], keywords: dict[str, Any]
    ) -> Choice | None:
        try:
            key = _block_of(shape), glance(arguments, keywords, self._exact)
        except Error:
            # An array may be one that a framework traces with. If not, a search says why.
            return None
        choice, device = self._known.get(key, (None, None))
        # Arrays on the host go to whichever device is current, so that is asked again.
        return choice if device is None or device is device_for([]) else None

    def _found(self, shape: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Choice:
        key = _block_of(shape), glance(arguments, keywords, self._exact)
        search = self._search(shape, arguments, keywords)
        choice, is_settled = search.run(shape[2])
        if len(self._known) > _MOST_REMEMBERED:
            self._known.clear()
        if is_settled:
            self._known[key] = choice, search.default_device
        return choice

    def _explain(self, shape: tuple[Any, ...], /, *arguments: Any, **keywords: Any) -> Explanation:
        choice = self._search(shape, arguments, keywords).without_timing()
        program, given = self._candidate(shape, arguments, keywords, choice)
        explanation = program._explained(given, shape[2])
        constants = self._constants(choice, keywords)
        return replace(explanation, choice=constants, timings=dict(choice.timings))

    def _search(self, shape: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Search:
        labels = [
            ", ".join(
                f"{name}={name_of(each)}"
                for name, each in self._constants(Choice(n), keywords).items()
            )
            for n in range(len(self._choices))
        ]
        if isinstance(self._subject, Kernel):
            self._require_all_used(shape[:2])
        candidate = functools.partial(self._candidate, shape, arguments, keywords)
        return Search(self._subject, labels, candidate)

    def _require_all_used(self, shape: Sequence[Any]) -> None:
        used = self._parameters.union(*(_names(each, self._choices[0]) for each in shape))
        if unused := self._choices[0].keys() - used:
            raise InvalidTypeError(
                f"{min(unused)!r} is no parameter of {self._subject._signature.name}, and neither "
                "its grid nor its block is a function of it"
            )

    def _constants(self, choice: Choice, keywords: dict[str, Any]) -> dict[str, Any]:
        return {
            name: keywords.get(name, each) for name, each in self._choices[choice.number].items()
        }

    def _candidate(
        self, shape: Any, arguments: Sequence[Any], keywords: dict[str, Any], choice: Choice
    ) -> Candidate:
        if choice.configs not in self._programs:
            self._programs[choice.configs] = self._program.with_configs(choice.configs)
        constants = self._constants(choice, keywords)
        named = keywords | constants
        for name in constants.keys() - self._parameters:
            del named[name]
        if isinstance(self._subject, Kernel):
            grid, block = (_evaluated(each, constants) for each in shape[:2])
            grid = grid.grids[choice.number] if isinstance(grid, _ByChoice) else grid
            given = self._subject._given(grid, block, arguments, named)
        else:
            given = self._subject._bind(*arguments, **named)
        return Candidate(self._programs[choice.configs], given)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        if isinstance(self._subject, Decorated):
            return super().__reduce_ex__(protocol)
        return Tuned, (self._subject, self._choices)  # A library call is found by its own name.

    def _contents(self) -> Contents:
        assert isinstance(self._subject, Decorated)

        inner = self._subject._contents()
        options = {"type": type(self._subject), "options": inner.options, "choices": self._choices}
        return inner._replace(options=options)

    def _rebuild(self, function: FunctionType, options: dict[str, Any]) -> None:
        subject = object.__new__(options["type"])
        subject._rebuild(function, options["options"])
        Tuned.__init__(self, subject, options["choices"])

    def __repr__(self) -> str:
        return f"{self._subject!r}, tuned over {len(self._choices)} choices"


def _block_of(shape: Sequence[Any]) -> Any:
    """What tells a launch's block from another, though its function is made anew for each call."""
    return getattr(shape[1], "__code__", None) or repr(shape[1])


def _names(extents: Any, constants: dict[str, Any]) -> list[str]:
    """The choices that a grid or a block takes, if it is a function."""
    if not isinstance(extents, FunctionType):
        return list(constants) if isinstance(extents, _ByChoice) else []
    code = extents.__code__
    if code.co_flags & inspect.CO_VARKEYWORDS:
        return list(constants)
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    required = names[: code.co_argcount - len(extents.__defaults__ or ())]
    if others := [name for name in required if name not in constants]:
        raise InvalidTypeError(
            f"a grid or a block takes choices by name: {', '.join(constants)}; got {others[0]!r}"
        )
    return [name for name in names if name in constants]


def _evaluated(extents: Any, constants: dict[str, Any]) -> Any:
    if not isinstance(extents, FunctionType):
        return extents
    return extents(**{name: constants[name] for name in _names(extents, constants)})


def autotune(*others: object, **choices: Iterable[Any]) -> Callable[[Any], Tuned]:
    """Make a kernel or a program time each combination of some constants, and take the fastest.

    It does so at its first call for each kind and size class of arguments, on copies of what it
    writes, and keeps the winner on disk. It then also times the configurations of its providers.

    Args:
        choices: for each name, the values to try. The first ones serve where nothing is timed.
    """
    if others:
        raise InvalidTypeError("write @gp.autotune(name=choices, ...), or else @gp.autotune()")
    lists = {name: _listed(name, values) for name, values in choices.items()}
    if (count := math.prod(map(len, lists.values()))) > _MOST_CHOICES:
        raise InvalidValueError(f"autotune tries at most {_MOST_CHOICES} combinations; got {count}")
    combined = [dict(zip(lists, each, strict=True)) for each in itertools.product(*lists.values())]

    def decorate(subject: Any) -> Tuned:
        if not isinstance(subject, Kernel | Specializer):
            raise InvalidTypeError(
                f"@gp.autotune(...) goes above @gp.kernel or @gp.program; got {describe(subject)}"
            )
        return Tuned(subject, combined)

    return decorate


def _listed(name: str, values: Any) -> list[Any]:
    if not isinstance(values, list | tuple | range) or not values:
        raise InvalidTypeError(
            f"the choices of {name} are a list of one or more; got {describe(values)}"
        )
    return list(values[: _MOST_CHOICES + 1])
