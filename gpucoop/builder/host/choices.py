"""Lets a routine that launches kernels itself choose among providers, as `explain` then tells."""

from gpucoop.builder.tracer import current_tracer
from gpucoop.errors import InvalidValueError, describe


def choose(call: str, forced: object, refusals: dict[str, str | None]) -> str:
    """The provider that is forced, or else the first that has no reason against it."""
    if forced is not None and (not isinstance(forced, str) or forced not in refusals):
        names = ", ".join(refusals)
        raise InvalidValueError(f"the provider is one of {names}; got {describe(forced)}")
    name = forced or next(name for name, why in refusals.items() if why is None)
    if why := refusals[name]:
        raise InvalidValueError(f"the provider {name} cannot serve here: {why}")
    refused = {other: why for other, why in refusals.items() if why}
    current_tracer().choices[f"{call} on rows", name] = refused
    return name
