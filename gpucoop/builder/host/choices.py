"""Lets a program that launches kernels itself choose among providers, as `explain` then tells."""

from gpucoop.builder.tracer import current_tracer, require_host_code
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe


def choose_provider(job: str, forced: object, refusals: dict[str, str | None]) -> str:
    """The provider that is forced, or else the first that has no reason against it."""
    require_host_code("choose_provider")
    if not isinstance(refusals, dict):
        raise InvalidTypeError(f"refusals is a dict by provider; got {describe(refusals)}")
    refused = {name: str(why) for name, why in refusals.items() if why}
    if forced is not None and (not isinstance(forced, str) or forced not in refusals):
        names = ", ".join(refusals)
        raise InvalidValueError(f"the provider is one of {names}; got {describe(forced)}")
    if forced in refused:
        raise InvalidValueError(f"the provider {forced} cannot serve here: {refused[forced]}")
    if len(refused) == len(refusals):
        reasons = "".join(f"; not {name}: {why}" for name, why in refused.items())
        raise InvalidValueError(f"no provider can serve {job}{reasons}")
    name = forced or next(name for name in refusals if name not in refused)
    current_tracer().choices[f"{job} on the host", name] = refused
    return name
