"""Links an exported object into this process: with the CUDA driver, or with one that simulates."""

import ctypes
import re
import struct
import subprocess
from ctypes import c_int, c_int64, c_void_p

import numpy as np

from gpucoop.backend.simulator.export import compile_for_simulator
from gpucoop.jit import lowering
from gpucoop.runtime.simulated import Simulator

_NUMBERS = {"double": ctypes.c_double, "float": ctypes.c_float, "bool": ctypes.c_bool}


def _put(address, value, kind=c_int64):
    kind.from_address(address).value = value


def _listed(address, count, kind=c_int64):
    return list((kind * count).from_address(address))


class SimulatedDriver:
    """The driver's functions on host memory. Each kernel that is exported is also simulated."""

    def __init__(self, monkeypatch, capability=(9, 0)):
        self.attributes = {16: 3, 75: capability[0], 76: capability[1], 97: 227 * 1024}
        self.context, self.launches, self.memory, self.failure = 7, [], {}, None
        self._images, self._kernels, for_gpu = {}, [], lowering.compile_for_gpu

        def for_both(function, target, **options):
            simulated = compile_for_simulator(function.clone(), target)
            image = for_gpu(function, target, **options)
            self._images[image.code] = target, simulated, image.symbol
            return image

        monkeypatch.setenv("GPUCOOP_CACHE_MEGABYTES", "0")
        monkeypatch.setattr(lowering, "compile_for_gpu", for_both)

    def symbols(self):
        def wrapped(method):
            def call(*words):
                try:
                    return method(*words) or 0
                except Exception as error:
                    self.failure = error
                    return 999

            count = method.__code__.co_argcount - 1
            return ctypes.CFUNCTYPE(c_int, *[c_int64] * count)(call)

        return {name: wrapped(getattr(self, name)) for name in dir(self) if name.startswith("cu")}

    def cuGetErrorName(self, status, text):
        return 1

    def cuCtxGetId(self, context, number):
        return _put(number, self.context) if self.context else 201

    def cuCtxGetDevice(self, device):
        _put(device, 0, c_int)

    def cuCtxSynchronize(self):
        pass

    def cuStreamSynchronize(self, stream):
        pass

    def cuDeviceGetAttribute(self, value, which, device):
        _put(value, self.attributes[c_int(which).value], c_int)

    def cuModuleLoadData(self, module, text):
        target, image, symbol = self._images[ctypes.string_at(text)]
        self._kernels.append((target, image, Simulator(target)._load_kernel(image), symbol))
        _put(module, len(self._kernels) - 1)

    def cuModuleGetFunction(self, function, module, symbol):
        assert self._kernels[module][3].encode() == ctypes.string_at(symbol)
        _put(function, module)

    def cuFuncSetAttribute(self, function, which, value):
        pass

    def cuOccupancyMaxActiveBlocksPerMultiprocessor(self, count, function, threads, shared):
        _put(count, 2, c_int)

    def cuOccupancyMaxActiveClusters(self, count, function, launch):
        _put(count, 2, c_int)

    def cuMemHostAlloc(self, pointer, size, flags):
        self.errors = np.ones(size // 8, np.int64)
        _put(pointer, self.errors.ctypes.data)

    def cuMemAllocAsync(self, pointer, size, stream):
        memory = np.full(size, 0xFF, np.uint8)
        self.memory[memory.ctypes.data] = memory
        _put(pointer, memory.ctypes.data)

    def cuMemFreeAsync(self, pointer, stream):
        del self.memory[pointer]

    def cuMemsetD8Async(self, pointer, byte, size, stream):
        ctypes.memset(pointer, byte & 255, size)

    def cuMemcpyAsync(self, destination, source, size, stream):
        ctypes.memmove(destination, source, size)

    def cuMemcpy3DAsync_v2(self, description, stream):
        *sides, width, height, depth = _listed(description, 25)
        for z, y in np.ndindex(depth, height):
            source, destination = (x[6] + (z * x[10] + y) * x[9] for x in (sides[:11], sides[11:]))
            ctypes.memmove(destination, source, width)

    def cuTensorMapEncodeTiled(
        self, made, kind, rank, pointer, shape, steps, box, ones, _, swizzle
    ):
        size, rank = [1, 2, 4, 0, 8][c_int(kind).value], c_int(rank).value
        strides = [1, *(each // size for each in _listed(steps, rank - 1))]
        lists = _listed(shape, rank), strides, _listed(box, rank, c_int)
        shape, strides, box = (tuple(each[::-1]) for each in lists)
        width = [0, 32, 64, 128][c_int(swizzle).value]
        encoded = Simulator.tensor_map(None, pointer, shape, strides, size, box, width)
        ctypes.memmove(made, encoded, len(encoded))

    def cuLaunchKernel(self, function, x, y, z, width, height, depth, shared, stream, parameters):
        target, image, launch, _ = self._kernels[function]
        *grid, width, height, depth, shared = (
            c_int(n).value for n in (x, y, z, width, height, depth, shared)
        )
        assert ((width, height, depth), shared) == (image.block, image.shared_bytes)
        sizes = list(map(struct.calcsize, image.parameter_formats))
        pointers = _listed(parameters, len(sizes))
        self.launches.append((target.name, image.name, stream))
        launch(stream, *grid, b"".join(map(ctypes.string_at, pointers, sizes)))

    cuLaunchCooperativeKernel = cuLaunchKernel


class ExportError(Exception):
    """Has the status and the message."""


class Linked:
    """The functions of a header, called by its own declarations."""

    def __init__(self, header, driver=None):
        self._name, self._text, self._driver = header.stem, header.read_text(), driver
        self._symbols = driver.symbols() if driver else {}
        words = ", ".join(f"long a{n}" for n in range(10))
        passed = words.replace("long ", "")
        stubs = (
            f"int {name}({words}) {{ return ((int (*)({words})){address}UL)({passed}); }}"
            for name, each in self._symbols.items()
            for address in [ctypes.cast(each, c_void_p).value]
        )
        (source := header.with_name("driver.c")).write_text("\n".join(stubs))
        library, options = header.with_suffix(".so"), ("-shared", "-fPIC", "-Wl,-Bsymbolic", "-lm")
        subprocess.run(
            ["cc", source, header.with_suffix(".o"), *options, "-o", library], check=True
        )
        if not driver:
            ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
        self._library = ctypes.CDLL(library)

    def parameters(self, suffix):
        listed = re.search(rf"int {self._name}_{suffix}\((.*?)\);", self._text, re.S)[1]
        return {re.search(r"(\w+)(\[.*)?$", each)[1]: each for each in listed.split(",")}

    def call(self, suffix, **named):
        """Whatever is not named is 0."""
        message, parameters = ctypes.create_string_buffer(512), self.parameters(suffix)
        named["message"] = ctypes.addressof(message)
        kinds = [
            c_int64 if "*" in x else _NUMBERS.get(x.split()[0], c_int64)
            for x in parameters.values()
        ]
        function = ctypes.CFUNCTYPE(c_int, *kinds)((f"{self._name}_{suffix}", self._library))
        status = function(*(named.get(name, 0) for name in parameters))
        if self._driver and self._driver.failure:
            raise self._driver.failure
        if status:
            raise ExportError(status, message.value.decode())

    def sizes(self, **named):
        """The shape of each result that has axes, and the bytes of the workspace."""
        members = re.findall(r"int64_t (\w+)\[(\d+)\];", self._text)
        words = (c_int64 * (1 + sum(int(rank) for _, rank in members)))()
        self.call("sizes", **spread(named), sizes=ctypes.addressof(words))
        rest = iter(words)
        return {name: tuple(next(rest) for _ in range(int(rank))) for name, rank in members}, next(
            rest
        )

    def run(self, **named):
        self.call("run", **spread(named))
        self.call("check", stream=named.get("stream", 0))


def spread(named):
    """Each NumPy or CuPy array as its address, extents and strides."""
    numbers = {}
    for name, each in named.items():
        if not hasattr(each, "strides"):
            numbers[name] = each
            continue
        numbers[name] = each.ctypes.data if isinstance(each, np.ndarray) else each.data.ptr
        for axis, (extent, stride) in enumerate(zip(each.shape, each.strides, strict=True)):
            numbers |= {
                f"{name}_shape{axis}": extent,
                f"{name}_strides{axis}": stride // each.itemsize,
            }
    return numbers
