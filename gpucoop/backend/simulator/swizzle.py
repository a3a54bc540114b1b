"""What the hardware does to an address in swizzled shared memory."""

import numpy as np
from numpy.typing import NDArray


def swizzled(address: NDArray[np.int64], width: NDArray[np.int64] | int) -> NDArray[np.int64]:
    """The swizzled address. It goes by the address itself, so a misaligned array reads wrongly."""
    return address ^ (address >> 7 & width // 16 - 1) << 4
