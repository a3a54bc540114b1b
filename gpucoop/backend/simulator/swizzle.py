"""What the hardware does to an address in swizzled shared memory."""

from typing import Any


def swizzled(address: Any, width: Any) -> Any:
    """The swizzled address. It goes by the address itself, so a misaligned array reads wrongly."""
    return address ^ (address >> 7 & width // 16 - 1) << 4
