"""What the hardware does to an address in swizzled shared memory."""

from typing import Any


def swizzled(address: Any, width: Any) -> Any:
    """It goes by the address itself, so an array at a wrong alignment is read wrongly."""
    return address ^ (address >> 7 & width // 16 - 1) << 4
