"""docs/performance.md holds each family's table of targets between two comments."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"


def _find(family: str) -> re.Match[str]:
    begin, end = (f"<!-- {word} benchmark: {family} -->" for word in ("begin", "end"))
    found = re.search(f"{begin}\n(.*){end}", PAGE.read_text("utf-8"), re.S)
    if not found:
        raise SystemExit(f"{PAGE} needs the lines {begin} and {end}")
    return found


def report_of(family: str) -> str:
    return _find(family)[1]


def write_report(family: str, report: str) -> None:
    old = _find(family)
    PAGE.write_text(f"{old.string[: old.start(1)]}{report}\n{old.string[old.end(1) :]}", "utf-8")
