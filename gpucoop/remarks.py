"""How the compiler reports its decisions."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Remark:
    """One decision: what it is about, what was chosen, and why each alternative was not."""

    subject: str
    choice: str
    source: str
    refused: dict[str, str] = field(default_factory=dict)
    kernels: tuple[str, ...] = ()
    """The kernels that the choice has added to the module."""
    config: dict[str, int] = field(default_factory=dict)
    """The chosen provider's settings."""
    configs: int = 1
    """How many sets of settings that provider lists, among which `gp.autotune` chooses."""
    is_slow: bool = False
    """Whether the choice is much slower than one that was refused."""

    def __str__(self) -> str:
        refusals = "".join(f"\n  not {name}: {why}" for name, why in self.refused.items())
        settings = "".join(f", {name} {number}" for name, number in self.config.items())
        return f"{self.source}: {self.subject}: {self.choice}{settings}{refusals}"
