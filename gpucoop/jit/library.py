"""Compiles and runs the programs that library calls come down to."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any, Protocol

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from gpucoop.builder.tracer import Tracer, emit
from gpucoop.dialects.remarks import strings_to_attribute
from gpucoop.dialects.verify import verify
from gpucoop.errors import CompileError, InvalidValueError, UnavailableError
from gpucoop.locks import holding_off_forks
from gpucoop.passes.select_providers import UNAVAILABLE
from gpucoop.providers import provider_names
from gpucoop.runtime.artifact import Artifact, Options, compile_module
from gpucoop.runtime.device import Call, Device
from gpucoop.runtime.views import ArrayView


class Kind(Hashable, Protocol):
    """All that one of a call's programs depends on."""

    def build(self) -> func.FuncOp: ...


def host_function(parameters: dict[str, Attribute], body: Callable[..., object]) -> func.FuncOp:
    """A function @main in a new module. Given the arguments, `body` emits its ops and kernels."""
    main = func.FuncOp("main", (list(parameters.values()), ()))
    tracer = Tracer(main.body.block)
    tracer.module = ModuleOp([main]).body.block
    for argument, name in zip(main.body.block.args, parameters, strict=True):
        argument.name_hint = name
    with tracer.active():
        body(*main.body.block.args)
        emit(func.ReturnOp())
    return main


@holding_off_forks()
def module_of(kind: Kind) -> tuple[ModuleOp, func.FuncOp]:
    module = (main := kind.build()).parent_op()
    assert isinstance(module, ModuleOp)
    verify(module)
    return module, main


@cache
def compiled(kind: Kind, device: Device) -> Artifact:
    """The program, which has been loaded. So no memory is planned for one that cannot run."""
    struck_off: dict[str, str] = {}
    failure: UnavailableError | None = None
    while True:
        try:
            with device.compiling():
                artifact = _compile(kind, device, device.unavailable | struck_off)
                device.load(artifact)
        except CompileError as error:  # If that is for want of providers, the driver is the cause.
            if failure:
                raise failure from error
            raise
        except UnavailableError as error:
            if not artifact.host_remarks:
                raise
            remark, failure = artifact.host_remarks[0], failure or error
            op_name = remark.subject.split()[0]
            struck_off[f"{op_name} {remark.choice}"] = f"its module did not load: {error}"
        else:
            _strike_off(device, struck_off)
            return artifact


def _compile(kind: Kind, device: Device, unavailable: dict[str, str]) -> Artifact:
    module, main = module_of(kind)
    if unavailable:
        module.attributes[UNAVAILABLE] = strings_to_attribute(unavailable)
    return compile_module(module, main, Options(device.target, device.is_simulated))


def _strike_off(device: Device, reasons: dict[str, str]) -> None:
    device.unavailable |= reasons
    for key, reason in reasons.items():
        message = "the provider {1} of {0} is struck off, since ".format(*key.split()) + reason
        warnings.warn(message, RuntimeWarning, stacklevel=1)


def require_provider(name: object, op_name: str) -> None:
    if name is not None and name not in (names := provider_names(op_name)):
        raise InvalidValueError(f"the provider is one of {', '.join(names)}; got {name!r}")


class Runner:
    """What a library call does its work through, so that `explain` can stand in."""

    def __init__(self, device: Device, call: Call) -> None:
        self.device = device
        self._call = call

    def allocate(self, shape: tuple[int, ...], dtype: Any) -> ArrayView:
        return self._call.allocate(shape, dtype)

    def provider_of(self, kind: Kind) -> str:
        return compiled(kind, self.device).host_remarks[0].choice

    def run(self, kind: Kind, arguments: Sequence[Any]) -> None:
        self._call.run(self.device.load(compiled(kind, self.device)), arguments)
