"""The page on compatibility lists what there is, and the other pages show each of its names."""

import dis
import importlib
import inspect
import re
from operator import attrgetter

from support import ROOT

import gpucoop as gp
from gpucoop.tools.text import OWN_DIALECTS

PAGE = ROOT / "docs" / "compatibility.md"


def named(path):
    return attrgetter(path.removeprefix("gp."))(gp)


def promised(heading):
    """The words that a table of the page on compatibility has for each module or class."""
    table = PAGE.read_text().split(f"| {heading} |")[1]
    words = {}
    for owner, listed in re.findall(r"^\| `(.*?)` .*?`(.*?)`", table.split("\n\n")[0], re.M):
        words.setdefault(owner, set()).update(listed.split())
    return words


def test_the_promise_covers_exactly_the_public_names():
    modules = {f"gp.{name}": named(name) for name in dir(gp) if inspect.ismodule(named(name))}
    public = {path: set(module.__all__) for path, module in modules.items()}
    assert promised("Module") == public | {"gp": set(dir(gp))}
    for path, module in modules.items():
        assert importlib.import_module(path.replace("gp.", "gpucoop.")) is module


def test_every_promised_member_exists():
    for path, members in promised("Class").items():
        kind = named(path)
        steps = dis.get_instructions(kind.__init__)
        assigned = [step.argval for step in steps if step.opname == "STORE_ATTR"]
        assert members <= {*dir(kind), *assigned, *getattr(kind, "__match_args__", ())}, path


def promised_ops():
    return {f"{dialect}.{name}" for dialect, names in promised("Dialect").items() for name in names}


def test_every_promised_op_exists():
    assert promised_ops() <= {op.name for each in OWN_DIALECTS for op in each.operations}


def test_the_examples_use_only_promised_ops():
    own = {op.name for each in OWN_DIALECTS for op in each.operations}
    texts = "".join(path.read_text() for path in ROOT.glob("examples/*.mlir"))
    assert own & set(re.findall(r"\w+\.\w+", texts)) <= promised_ops()


def test_the_manual_explains_every_public_name():
    pages = set(ROOT.glob("docs/*.md")) - {PAGE, PAGE.with_name("ir-reference.md")}
    texts = "".join(page.read_text() for page in pages)
    manual = " ".join(re.findall(r"```.*?```|`[^`]*`", texts, re.DOTALL))
    names = set().union(*promised("Module").values(), *promised("Class").values())
    missing = [name for name in names if not re.search(rf"\b{name}\b", manual)]
    between_those_named = r"u?int(16|32)"
    assert [name for name in missing if not re.fullmatch(between_those_named, name)] == []
