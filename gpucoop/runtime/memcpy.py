"""The driver's flat, 2-d and 3-d memcpy, between views."""

from gpucoop.runtime.driver import call, cuda
from gpucoop.runtime.views import HOST, ArrayView


def memcpy(stream: int, destination: ArrayView, source: ArrayView) -> None:
    *outer, length = source.shape
    width = length * source.layout.element.itemsize
    if not outer:  # The driver tells from an address where it lies.
        call(cuda.cuMemcpyAsync, destination.pointer, source.pointer, width, stream)
        return
    request = cuda.CUDA_MEMCPY2D() if len(outer) == 1 else cuda.CUDA_MEMCPY3D()
    fields = {"WidthInBytes": width, **dict(zip(("Height", "Depth"), outer[::-1], strict=False))}
    for prefix, side in (("dst", destination), ("src", source)):
        place = "Host" if side.device == HOST else "Device"
        fields[f"{prefix}MemoryType"] = getattr(cuda.CUmemorytype, f"CU_MEMORYTYPE_{place.upper()}")
        fields[f"{prefix}{place}"] = side.pointer
        fields[f"{prefix}Pitch"] = side.layout.byte_strides[-2]
        if len(outer) == 2:
            fields[f"{prefix}Height"] = side.strides[0] // side.strides[1]
    for name, value in fields.items():
        setattr(request, name, value)
    call(cuda.cuMemcpy2DAsync if len(outer) == 1 else cuda.cuMemcpy3DAsync, request, stream)
