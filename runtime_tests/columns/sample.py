"""The table in examples/data/sample.vortex, which this writes when it is run."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa

PATH = Path(__file__).parents[2] / "examples" / "data" / "sample.vortex"


def noise(count, salt):
    """Unlike a random generator's numbers, these cannot change with NumPy."""
    bits = (np.arange(count, dtype="u8") + np.uint64(salt << 32)) * np.uint64(0x9E3779B97F4A7C15)
    return ((bits ^ bits >> 31) * np.uint64(0xBF58476D1CE4E5B9) >> 33).astype("i8")


def table(rows=3000):
    a, b, row = noise(rows, 1), noise(rows, 2), np.arange(rows)
    outliers, seconds = b % 97 == 0, 1_700_000_000 + row // 40 * 86400 + a % 24 * 3600
    return pa.table(
        {
            "patched": np.where(outliers, a, a % 100).astype("u4"),
            "prices": np.where(outliers, a / 7, (a % 9000 + 100_000) / 100),
            "categories": pa.array(noise(20, 3)[a % 20] << 20, mask=b % 5 == 0),
            "runs": noise(rows, 4)[np.cumsum(a % 30 == 0)].astype("i4"),
            "cents": pa.array(
                [Decimal(int(n % 50_000) - 999).scaleb(-2) for n in a], pa.decimal128(12, 2)
            ),
            "times": pa.array(seconds * 1000, pa.timestamp("ms", "UTC")),
            "names": pa.array(f"item {n % 1000}" for n in a),
        }
    )


if __name__ == "__main__":
    import vortex

    vortex.io.write(table(), str(PATH))
