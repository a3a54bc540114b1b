"""The modules of dropped kernels, on a mock of the driver that holds us to the driver's rules."""

import ctypes
import gc
import itertools
import weakref

import numpy as np
import pytest

import gpucoop as gp
from gpucoop import coop
from gpucoop.backend.interface import Options
from gpucoop.jit.compiler import compile_module
from gpucoop.runtime import selection
from gpucoop.runtime.driver import cuda
from gpucoop.runtime.gpu import Gpu
from gpucoop.tools import text

OK = cuda.CUresult.CUDA_SUCCESS
SIDE, OTHER, PER_THREAD = 0x7000, 0x8000, 2
# Calls that need only succeed, and what they give.
PLAIN = {
    "cuDeviceGet": 0,
    "cuDeviceGetName": b"a GPU",
    "cuDeviceTotalMem": 2**30,
    "cuDevicePrimaryCtxRetain": 1,
    "cuCtxPushCurrent": None,
    "cuCtxPopCurrent": None,
    "cuFuncSetAttribute": None,
    "cuThreadExchangeStreamCaptureMode": 0,
    "cuOccupancyMaxActiveBlocksPerMultiprocessor": 1,
}


class Driver:
    """Work stays in its stream until `finish`."""

    def __init__(self):
        self.loaded, self.in_graphs, self.capturing, self.destroyed = set(), set(), set(), set()
        self.queued, self.events, self.loads = [], {}, 0
        self.error_buffer = (ctypes.c_int64 * 64)()
        self._handles = itertools.count(1)

    def finish(self, stream):
        self.queued = [work for work in self.queued if work[0] != stream]

    def _stream(self, stream):
        assert int(stream or 0) not in self.destroyed
        return int(stream or 0)

    def cuDeviceGetAttribute(self, attribute, device):
        return OK, 0 if "MINOR" in attribute.name else 9

    def cuMemHostAlloc(self, size, flags):
        return OK, ctypes.addressof(self.error_buffer)

    def cuMemHostGetDevicePointer(self, address, flags):
        return OK, address

    def cuModuleLoadDataEx(self, *arguments):
        self.loaded.add(module := next(self._handles))
        self.loads += 1
        return OK, module

    def cuModuleGetFunction(self, module, name):
        return OK, module

    def cuModuleUnload(self, module):
        assert not self.capturing
        assert module not in self.in_graphs | {work[1] for work in self.queued}
        self.loaded.remove(module)
        return (OK,)

    def cuLaunchKernel(self, function, *arguments):
        assert function in self.loaded
        if (stream := self._stream(arguments[7])) in self.capturing:
            self.in_graphs.add(function)
        else:
            self.queued.append((stream, function))
        return (OK,)

    cuLaunchCooperativeKernel = cuLaunchKernel

    def cuLaunchKernelEx(self, config, function, *parameters):
        return self.cuLaunchKernel(function, *[0] * 7, int(config.hStream))

    def cuStreamIsCapturing(self, stream):
        if self.capturing and not stream:
            return cuda.CUresult.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, None
        return OK, self._stream(stream) in self.capturing

    def cuEventCreate(self, flags):
        return OK, next(self._handles)

    def cuEventRecord(self, event, stream):
        assert self._stream(stream) not in self.capturing
        self.queued.append(work := (stream, event))
        self.events[event] = work
        return (OK,)

    def cuEventQuery(self, event):
        return (cuda.CUresult.CUDA_ERROR_NOT_READY if self.events[event] in self.queued else OK,)

    def cuEventDestroy(self, event):
        del self.events[event]
        return (OK,)

    def cuCtxSynchronize(self):
        assert not self.capturing
        self.queued = []
        return (OK,)

    def cuMemAllocAsync(self, size, stream):
        return OK, 0x1000

    def cuMemFreeAsync(self, pointer, stream):
        return (OK,)

    def cuMemsetD8Async(self, *arguments):
        return (OK,)


@pytest.fixture
def quick_collections():
    """They look only at what the test has made."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def driver(monkeypatch, quick_collections):
    driver = Driver()
    for name, result in PLAIN.items():
        monkeypatch.setattr(cuda, name, lambda *arguments, result=result: (OK, result))
    for name in filter(lambda name: name.startswith("cu"), dir(driver)):
        monkeypatch.setattr(cuda, name, getattr(driver, name))
    monkeypatch.setattr(selection, "_devices", {0: Gpu(0)})
    monkeypatch.setattr(selection, "why_no_gpu", lambda: None)
    monkeypatch.setattr(selection, "current_ordinal", lambda: 0)
    monkeypatch.setenv("GPUCOOP_DEVICE", "cuda")
    yield driver
    gc.collect()  # Finalizers must not meet the real driver.


def checks(n, bound: gp.Const):
    assert n < bound, "too large"


def waits(n, bound: gp.Const):
    coop.this_grid().sync()


def launched(*streams, function=checks, bound=0):
    kernel = gp.kernel(function)
    for stream in streams:
        kernel[1, 32, stream](1, bound)
    return kernel


def dropped(*streams, **options):
    launched(*streams, **options)
    gc.collect()


@pytest.fixture
def kept(driver):
    """Makes a call that has to load a kernel, and does not drop that."""
    kernels = []
    return lambda stream, bound: kernels.append(launched(stream, bound=bound))


@pytest.mark.parametrize("stream", [0, SIDE])
def test_a_loop_that_compiles_and_drops_holds_few_modules(driver, stream):
    for bound in range(6):
        dropped(stream, bound=bound)
        driver.finish(stream)
        assert len(driver.loaded) <= 2
    gp.synchronize()
    assert (driver.loads, driver.loaded, driver.events) == (6, set(), {})


def test_a_module_outlasts_its_work_on_every_stream(driver, kept):
    dropped(SIDE, OTHER)
    (module,) = driver.loaded
    for bound, (finished, used) in enumerate([(0, SIDE), (SIDE, SIDE), (SIDE, OTHER)], 1):
        driver.finish(finished)
        kept(used, bound)
        assert module in driver.loaded
    driver.finish(OTHER)
    kept(0, 4)
    assert module not in driver.loaded


@pytest.mark.parametrize("stream", [SIDE, PER_THREAD])
def test_a_stream_that_cannot_be_asked_waits_for_a_synchronization(driver, kept, stream):
    dropped(stream)
    (module,) = driver.loaded
    driver.destroyed.add(SIDE)
    for bound in (1, 2):
        kept(PER_THREAD, bound)
        driver.finish(PER_THREAD)
    assert module in driver.loaded
    gp.synchronize()
    assert module not in driver.loaded


@pytest.mark.parametrize("function", [checks, waits])
def test_a_captured_kernel_stays(driver, function):
    kernel = launched(SIDE, function=function)
    driver.capturing.add(SIDE)
    kernel[1, 32, SIDE](1, 0)
    driver.capturing.clear()
    del kernel
    gc.collect()
    gp.synchronize()
    assert len(driver.loaded) == 1


def test_nothing_is_unloaded_during_a_capture(driver, kept):
    dropped(SIDE)
    (module,) = driver.loaded
    kept(SIDE, 1)
    driver.finish(SIDE)
    driver.capturing.add(SIDE)
    kept(SIDE, 2)
    kept(OTHER, 3)
    assert module in driver.loaded
    driver.capturing.clear()
    kept(SIDE, 3)
    assert module not in driver.loaded


def test_equal_kernels_share_a_module_until_the_last_is_dropped(driver):
    first = launched(0)
    dropped(0)
    gp.synchronize()
    first[1, 32](1, 0)
    assert (driver.loads, len(driver.loaded)) == (1, 1)


def test_the_report_of_a_dropped_kernel_is_still_raised(driver):
    dropped(0)
    driver.error_buffer[0] = 1 << 32
    with pytest.raises(gp.DeviceError, match=r"too large \(in a launch of checks\)"):
        gp.synchronize()
    assert not driver.loaded


def test_a_held_executable_stays_loaded_and_a_dropped_one_leaves_nothing(driver):
    module = text.parse("""
        kernel.func @k(%holds: i1) block [1, 1, 1] { kernel.assert %holds, "no" kernel.return }
        func.func @main(%holds: i1) { host.launch @k grid [1, 1, 1] (%holds) : i1 func.return }""")
    device = selection.device_for([])
    artifact = compile_module(module, module.ops.last, Options(device.target))
    executable = device.load(artifact)
    for _ in range(2):
        with device.call([], None) as call:
            call.run(device.load(artifact), [1])
        gc.collect()
        gp.synchronize()
    assert (driver.loads, len(driver.loaded)) == (1, 1)
    image = weakref.ref(artifact.kernels[0])
    del artifact, executable
    gc.collect()
    gp.synchronize()
    assert (image(), driver.loaded) == (None, set())


def test_the_simulator_releases_a_dropped_kernel(simulator, quick_collections):
    def doubles(x):
        x[0] *= 2

    (kernel := gp.kernel(doubles))[1, 1](x := np.ones(1))
    ((variant,),) = kernel._program._variants.values()
    main = weakref.ref(variant.executable.main)
    del kernel, variant
    gc.collect()
    assert main() is None
    gp.kernel(doubles)[1, 1](x)
    assert x[0] == 4


def test_a_kernel_that_the_fast_path_has_launched_in_a_capture_stays(driver):
    kernel = gp.kernel(checks)
    program = gp.program(lambda n: kernel[1, 32](n, 2))
    for _ in range(3):
        program(1, stream=SIDE)
    driver.capturing.add(SIDE)
    program(1, stream=SIDE)
    driver.capturing.clear()
    del program
    gc.collect()
    gp.synchronize()
    assert driver.loaded == driver.in_graphs != set()


def test_a_launch_that_fails_twice_names_both_errors(driver, monkeypatch):
    results = cuda.CUresult
    errors = iter([results.CUDA_ERROR_OUT_OF_MEMORY, results.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED])
    monkeypatch.setattr(cuda, "cuLaunchKernel", lambda *arguments: (next(errors),))
    monkeypatch.setattr(cuda, "cuGetErrorString", lambda status: (OK, b"no"))
    with pytest.raises(gp.Error, match=r"INVALIDATED: no \(after CUDA_ERROR_OUT_OF_MEMORY\)"):
        launched(0)
