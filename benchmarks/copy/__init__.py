"""Strided copies beside a flat memcpy, torch and CuPy."""

from benchmarks.copy import device, overheads, transfers

PARTS = {
    "device": device.run,
    "others": device.run_others,
    "providers": device.compare_providers,
    "transfers": transfers.run,
    "compiles": overheads.count_compiles,
}
