"""`python -m benchmarks.chart`: draws docs/speed.svg from the tables in docs/performance.md."""

import math
import re
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from benchmarks.page import PAGE, report_of

CHART = PAGE.with_name("speed.svg")


class Bar(NamedTuple):
    label: str
    peer: str
    family: str
    figure: str
    """Its name in the family's table of targets."""

    def measured(self) -> tuple[float, str]:
        """The ratio, and the GPU."""
        report = report_of(self.family)
        ratio = re.search(rf"^\| {re.escape(self.figure)} \| [^|]* \| ([\d.]+)", report, re.M)
        card = re.search(r"Measured on one (?:NVIDIA )?([\w-]+)", report)
        if not ratio or not card:
            raise SystemExit(f"the report of {self.family} has no figure {self.figure!r}")
        return float(ratio[1]), card[1]


BARS = [
    Bar("Warp and block reductions*", "CUB", "reduce", "Default provider over CUB, geometric mean"),
    Bar("Block scans*", "CUB", "collectives", "Scan, default over CUB's, geometric mean"),
    Bar("Block exchanges*", "CUB", "collectives", "Exchange over CUB's, geometric mean"),
    Bar(
        "Block loads and stores*",
        "CUB",
        "collectives",
        "Load and store, default over CUB's, geometric mean",
    ),
    Bar(
        "Row sums, worst of four",
        "torch",
        "reduce",
        "Row sums' bandwidth over `torch.sum`'s, worst shape",
    ),
    Bar("Scan of 2^28 floats", "CUB", "algorithms", "Over CUB: scan of float32, 2^28 items"),
    Bar("Sort of 2^28 keys", "CUB", "algorithms", "Over CUB: sort of 32-bit keys, 2^28 items"),
    Bar(
        "Top 50 of long rows",
        "CUB",
        "algorithms",
        "Over CUB: top 50 of rows of 131,072, 2^29 items",
    ),
    Bar("Softmax", "torch", "collectives", "Softmax of 16384 x 4096 over torch's"),
    Bar(
        "RMSNorm, worst of three",
        "torch.compile",
        "rms_norm",
        "Over the better of torch and torch.compile, worst",
    ),
    Bar(
        "Strided copies*",
        "torch and CuPy",
        "copy",
        "Over the better of torch and CuPy: geometric mean",
    ),
    Bar(
        "Nearest of 1024 centroids",
        "flashlib and others",
        "nearest",
        "fp16 2^20 x 1024 x 128, over the fastest peer",
    ),
    Bar(
        "10 nearest of a million",
        "flashlib and torch",
        "knn",
        "10,000 x 1,000,000 x 128, k = 10, over the better peer",
    ),
    Bar(
        "An iteration of k-means",
        "flashlib and others",
        "nearest",
        "One Lloyd iteration, fp16 4194304 x 1024 x 128",
    ),
    Bar(
        "Sum of compressed floats",
        "torch, uncompressed",
        "fusion",
        "`sum` over the faster `torch.sum`: float32 ALP* of a frame of 12 bits*",
    ),
    Bar(
        "TPC-H query 6, compressed",
        "decoding, then torch",
        "fusion",
        "Query 6 over decoding and then torch",
    ),
    Bar(
        "Whole job: k-means",
        "flashlib",
        "nearest",
        "gp.kmeans, fp16 1000000 x 1024 x 128, over flashlib",
    ),
    Bar(
        "Whole job: read a table",
        "Vortex",
        "tables",
        "Scale 10: open and decode all 16 columns, over Vortex",
    ),
    Bar("Whole job: query 6", "Vortex", "tables", "Scale 10: open and answer query 6, over Vortex"),
    Bar(
        "Whole job: a training step",
        "torch.compile",
        "frameworks",
        "A transformer block's training step, over Inductor's own",
    ),
]

_WIDTH, _ROW, _TOP, _LEFT, _RIGHT = 800, 26, 64, 210, 590
_INK, _FAINT, _BAR = "#1f2328", "#656d76", "#2f6fb3"


def chart() -> str:
    figures = [bar.measured() for bar in BARS]
    scale = (_RIGHT - _LEFT) / math.ceil(2 * max(ratio for ratio, _ in figures) + 0.5) * 2
    bottom = _TOP + _ROW * len(BARS)
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {_WIDTH} {bottom + 34}")
    svg.attrib |= {"width": str(_WIDTH), "font-family": "sans-serif", "font-size": "13"}
    _add(svg, "rect", width="100%", height="100%", fill="white")
    _text(svg, 16, 26, "How many times as fast gpucoop is", font_size=16, font_weight="bold")
    _text(svg, _RIGHT + 10, _TOP - 8, "Peer", fill=_FAINT)
    _text(svg, _WIDTH - 56, _TOP - 8, "GPU", fill=_FAINT)
    for row, (bar, (ratio, card)) in enumerate(zip(BARS, figures, strict=True)):
        top, length = _TOP + row * _ROW, round(ratio * scale)
        _text(svg, _LEFT - 10, top + 17, bar.label, text_anchor="end")
        _add(svg, "rect", x=_LEFT, y=top + 4, width=length, height=_ROW - 8, fill=_BAR)
        _text(svg, _LEFT + max(length, round(scale)) + 6, top + 17, f"{ratio:.2f}")
        _text(svg, _RIGHT + 10, top + 17, bar.peer)
        _text(svg, _WIDTH - 56, top + 17, card)
    level = _LEFT + round(scale)
    _add(svg, "path", d=f"M{level} {_TOP - 4}V{bottom}", stroke=_INK, stroke_dasharray="3 2")
    _text(svg, level, _TOP - 8, "the peer", text_anchor="middle", fill=_FAINT)
    _text(svg, 16, bottom + 22, "* a geometric mean of many cases", fill=_FAINT)
    indent(svg)
    return tostring(svg, encoding="unicode") + "\n"


def _add(svg: Element, tag: str, **attributes: object) -> Element:
    return SubElement(svg, tag, {k.replace("_", "-"): str(v) for k, v in attributes.items()})


def _text(svg: Element, x: int, y: int, text: str, fill: str = _INK, **style: object) -> None:
    _add(svg, "text", x=x, y=y, fill=fill, **style).text = text


if __name__ == "__main__":
    CHART.write_text(chart())
