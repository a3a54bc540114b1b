"""The compiler's decisions, kept in the IR on the function that they concern."""

from collections.abc import Sequence
from typing import cast

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, StringAttr
from xdsl.ir import Attribute, Operation

from gpucoop.dialects.attributes import to_attributes, value_of
from gpucoop.dialects.flow import enclosing_function
from gpucoop.dialects.locations import location_of
from gpucoop.remarks import Remark

UNAVAILABLE = "kernel.unavailable"
"""The attribute of a module that strikes providers off: from "op provider" to the reason."""
CONFIGS = "kernel.configs"
"""The attribute of a module that has, for an "op provider", the number of the config to take."""


def strings_to_attribute(strings: dict[str, str]) -> DictionaryAttr:
    return DictionaryAttr({name: StringAttr(text) for name, text in strings.items()})


def strings_from_attribute(attribute: Attribute | None) -> dict[str, str]:
    entries = attribute.data if isinstance(attribute, DictionaryAttr) else {}
    return {name: text.data for name, text in entries.items() if isinstance(text, StringAttr)}


def add_remark(
    op: Operation,
    subject: str,
    choice: str,
    refused: dict[str, str] | None = None,
    kernels: Sequence[str] = (),
    config: dict[str, int] | None = None,
    *,
    configs: int = 1,
    is_slow: bool = False,
) -> None:
    source = str(location_of(op) or "unknown")
    entries = dict(strings_to_attribute({"subject": subject, "choice": choice}).data)
    entries["source"] = StringAttr(source)
    if refused:
        entries["refused"] = strings_to_attribute(refused)
    if kernels:
        entries["kernels"] = ArrayAttr(map(StringAttr, kernels))
    if config:
        entries["config"] = DictionaryAttr(to_attributes(config))
    entries |= to_attributes({"configs": configs if configs > 1 else None, "is_slow": is_slow})
    function = enclosing_function(op)
    function.attributes["remarks"] = ArrayAttr([*_entries(function), DictionaryAttr(entries)])


def remarks_of(function: Operation) -> list[Remark]:
    remarks = []
    for entry in _entries(function):
        texts = strings_from_attribute(entry)
        subject, choice, source = (texts.get(key, "") for key in ("subject", "choice", "source"))
        refused = strings_from_attribute(entry.data.get("refused"))
        listed = entry.data.get("kernels")
        kernels = tuple(map(value_of, listed)) if isinstance(listed, ArrayAttr) else ()
        chosen = entry.data.get("config")
        settings = chosen.data.items() if isinstance(chosen, DictionaryAttr) else ()
        config = {name: value_of(each) for name, each in settings}
        more = {
            name: value_of(entry.data[name])
            for name in ("configs", "is_slow")
            if name in entry.data
        }
        remarks.append(Remark(subject, choice, source, refused, kernels, config, **more))
    return remarks


def _entries(function: Operation) -> list[DictionaryAttr]:
    remarks = function.attributes.get("remarks")
    entries = cast(ArrayAttr[Attribute], remarks) if isinstance(remarks, ArrayAttr) else ()
    return [entry for entry in entries if isinstance(entry, DictionaryAttr)]
