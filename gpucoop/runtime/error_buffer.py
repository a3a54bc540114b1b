"""Where kernels on a GPU leave their errors: a few words of host memory that they can write."""

import ctypes
import itertools

from gpucoop.backend.interface import REPORT_BYTES, SLOT_BYTES, KernelImage
from gpucoop.errors import DeviceError
from gpucoop.locks import fork_safe_lock
from gpucoop.printf import render
from gpucoop.runtime.driver import call, cuda, outside_capture


class ErrorBuffer:
    def __init__(self) -> None:
        with outside_capture():
            address = call(cuda.cuMemHostAlloc, REPORT_BYTES, cuda.CU_MEMHOSTALLOC_DEVICEMAP)
        self._device_address = int(call(cuda.cuMemHostGetDevicePointer, address, 0))
        self._bytes = memoryview((ctypes.c_char * REPORT_BYTES).from_address(address)).cast("B")
        self.words = self._bytes.cast("q")
        """The buffer's words, of which the first is 0 until a kernel reports."""
        self.words[0] = 0
        self._senders: dict[int, KernelImage] = {}
        self._numbers = itertools.count(1)
        self._lock = fork_safe_lock()

    def register(self, image: KernelImage) -> tuple[int, int]:
        """The hidden arguments with which a kernel reports."""
        with self._lock:
            self._senders[number := next(self._numbers)] = image
            return self._device_address, number

    def forget(self, number: int) -> None:
        """Drop a kernel that will not run again, unless its report is still here."""
        with self._lock:
            if self.words[0] >> 32 != number:
                del self._senders[number]

    def raise_report(self) -> None:
        """Raise what has been reported, and empty the buffer. No kernel may still be running."""
        with self._lock:
            tag, values, self.words[0] = self.words[0], bytes(self._bytes[SLOT_BYTES:]), 0
            image = self._senders[tag >> 32] if tag else None
        if image:
            site = image.sites[tag & 0xFFFFFFFF]
            message = f"{render(site.format, values)} (in a launch of {image.name})"
            raise DeviceError(message, site.location)
