"""Decides where a call runs."""

import os
import sys
from collections.abc import Sequence
from functools import cache

from gpucoop.errors import DriverError, InvalidValueError
from gpucoop.locks import fork_safe_lock, holding_off_forks
from gpucoop.runtime.device import Device
from gpucoop.runtime.views import HOST, ArrayView
from gpucoop.target import DEFAULT_ARCHITECTURE, target_named

_ADVICE = (
    ". CUDA cannot be used in a fork of a process that has started it; use the 'spawn' method. "
    "GPUCOOP_DEVICE=sim runs on the simulator"
)

_devices: dict[int | str, Device] = {}
_lock = fork_safe_lock()


def device_for(arrays: Sequence[ArrayView]) -> Device:
    """The GPU that holds the arrays; for host arrays the current GPU, or else the simulator."""
    for view in arrays:
        if view.device != HOST:
            return _device(view.device)
    setting = os.environ.get("GPUCOOP_DEVICE", "")
    kind, _, arch = setting.partition(":")
    if kind == "sim":
        return _device(arch or DEFAULT_ARCHITECTURE)
    if setting not in ("", "cuda"):
        raise InvalidValueError(
            f"GPUCOOP_DEVICE is 'cuda', 'sim' or of the form 'sim:sm_80'; got {setting!r}"
        )
    if (reason := why_no_gpu()) is None:
        return _device(current_ordinal())
    if setting == "cuda":
        raise DriverError(f"GPUCOOP_DEVICE is 'cuda', but there is no GPU: {reason}")
    _announce_simulator()
    return _device(DEFAULT_ARCHITECTURE)


def device_at(ordinal: int) -> Device:
    """The device for arrays that lie on this GPU, or on the host."""
    return device_for([]) if ordinal == HOST else _device(ordinal)


def synchronize() -> None:
    """Wait for every GPU that gpucoop has used, and raise any error that a kernel reported."""
    for device in list(_devices.values()):
        device.synchronize()


def _device(name: int | str) -> Device:
    if name in _devices:
        return _devices[name]
    with holding_off_forks(), _lock:
        if name not in _devices:
            _devices[name] = _simulator(name) if isinstance(name, str) else _gpu(name)
        return _devices[name]


def _simulator(arch: str) -> Device:
    from gpucoop.runtime.simulated import Simulator

    return Simulator(target_named(arch))


def _gpu(ordinal: int) -> Device:
    if reason := why_no_gpu():
        raise DriverError(f"an array is on GPU {ordinal}, which cannot be used: {reason}")
    from gpucoop.runtime.gpu import Gpu

    return Gpu(ordinal)


@cache
@holding_off_forks()
def why_no_gpu() -> str | None:
    """A driver that is there and fails to start is an error, since the user wants that GPU."""
    try:
        from gpucoop.runtime.driver import cuda, failure

        (status,) = cuda.cuInit(0)
    except (ImportError, OSError, RuntimeError):
        return "the CUDA driver is not installed"
    if not status:
        return None
    if status.name.removeprefix("CUDA_ERROR_") in ("NO_DEVICE", "STUB_LIBRARY"):
        return failure(cuda.cuInit, status).message
    raise failure(cuda.cuInit, status, _ADVICE)


def current_ordinal() -> int:
    from gpucoop.runtime.driver import current_device

    return current_device()


@cache
def _announce_simulator() -> None:
    print(
        f"gpucoop: no GPU ({why_no_gpu()}), so kernels run on the simulator; "
        "GPUCOOP_DEVICE=sim silences this",
        file=sys.stderr,
    )
