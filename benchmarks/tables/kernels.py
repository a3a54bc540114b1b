"""The same file with its bytes on the device, from a call until its result is there."""

import torch

import gpucoop as gp
from benchmarks.decode.limit import memcpy_bytes_per_second
from benchmarks.fusion.query6 import in_torch
from benchmarks.report import Report
from benchmarks.tables.lineitem import path
from benchmarks.timing import wall_seconds
from examples import query1, query6


def run(report: Report) -> None:
    out, compiled = torch.tensor(0, device="cuda"), torch.compile(in_torch)
    lineitem = gp.read_vortex(path(10))
    decoded = [torch.from_dlpack(lineitem[name].decode().values) for name in query6.COLUMNS]
    candidates = {
        "Query 6": lambda: query6.query6(lineitem, out.zero_()).scaleb(4),
        "torch.compile on decoded columns": lambda: compiled(*decoded).item(),
        "Query 1": lambda: query1.query1(lineitem),
    } | {f"Decode {name}": column.decode for name, column in lineitem.items()}
    assert candidates["Query 6"]() == candidates["torch.compile on decoded columns"]()
    times = wall_seconds(candidates, 15)
    stored = gp.explain(lineitem.scan, query6.COLUMNS).bytes_read
    times["A memcpy of query 6's compressed bytes"] = stored / memcpy_bytes_per_second()
    ratio = times["torch.compile on decoded columns"] / times["Query 6"]
    report.at_least(
        "Query 6 on the device, torch.compile's time on decoded data over ours", ratio, 1.5
    )
    text = len(lineitem["l_comment"].decode().values) / times["Decode l_comment"] / 1e9
    report.at_least("Decoding `l_comment` on the device, GB/s of text", text, 400)
    rows = [[name, f"{seconds * 1e3:.3f}"] for name, seconds in times.items()]
    report.table("With the bytes on the device", ["Call", "Milliseconds"], rows)
