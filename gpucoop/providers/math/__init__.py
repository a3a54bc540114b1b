"""The `math` ops that no GPU instruction computes, built from those that one does.

Each function takes float32 or float64 values. Series are cut off by the precision of the type, and
their coefficients are derived here, so there are no tables to trust.
"""

from collections.abc import Callable

from gpucoop.builder.values import Value
from gpucoop.providers.math import exponentials, fast, logarithms, powers, trigonometry

EXPANSIONS: dict[str, Callable[..., Value]] = {
    "math.exp": exponentials.exp,
    "math.exp2": exponentials.exp2,
    "math.expm1": exponentials.expm1,
    "math.tanh": exponentials.tanh,
    "math.erf": exponentials.erf,
    "math.log": logarithms.log,
    "math.log2": logarithms.log2,
    "math.log10": logarithms.log10,
    "math.log1p": logarithms.log1p,
    "math.powf": powers.power,
    "math.ipowi": powers.integer_power,
    "math.rsqrt": powers.rsqrt,
    "kernel.fmod": powers.fmod,
    "math.sin": trigonometry.sin,
    "math.cos": trigonometry.cos,
    "math.tan": trigonometry.tan,
}
FAST: dict[str, Callable[..., Value]] = {
    "arith.divf": fast.divide,
    **{
        f"math.{name}": getattr(fast, name)
        for name in (
            "sqrt",
            "rsqrt",
            "exp",
            "exp2",
            "log",
            "log2",
            "log10",
            "sin",
            "cos",
            "tan",
            "tanh",
            "erf",
        )
    },
}
"""What `fast_math` takes for float32."""
