"""Runs the GPU's tests under a tool of compute-sanitizer. Other options go to pytest.

Each share of the tests gets a process, a sanitizer and a log of its own. This file is also the
plugin that picks a share, and fails the test during which the log has grown.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import gpucoop as gp

_COMMON = (
    "--kernel-name kns=gpucoop_ --quiet --print-limit 0 --show-backtrace device "
    "--report-api-errors no --check-exit-code no "  # Tests provoke the one, and report the other.
    "--target-processes application-only --require-cuda-init no "
    "--launch-timeout 0 --max-connections 100 "
    "--num-cuda-barriers 256"  # Its own count is too low for rings.
)
_TOOLS = {
    "memcheck": "--destroy-on-device-error kernel",
    "racecheck": "--racecheck-num-workers 2",
    "synccheck": "",
}
_GOOD_ENDINGS = "status 0\n", "status 5\n"  # The second is that of a share without tests.


@gp.kernel
def stray(x):
    x[gp.thread_idx.x + 2**28] = 1


@gp.kernel
def racing(x):
    cells, i = gp.shared_array(64, x.dtype), gp.thread_idx.x
    cells[i] = x[i]
    x[i] = cells[63 - i]


PLANTED = {"memcheck": (stray, "Invalid __global__ write"), "racecheck": (racing, "Race reported")}


def _findings(log):
    """A log without the lines that even a clean one may have."""
    return re.sub(r"^=+ (COMPUTE-SANITIZER|\w+ SUMMARY: 0 .*)\n", "", log, flags=re.MULTILINE)


def pytest_addoption(parser):
    parser.addoption("--share", nargs=2, type=int, help="which share to run, and of how many")
    parser.addoption("--findings", help="the sanitizer's log")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    own, count = config.getoption("--share")
    items[:] = items[own::count]


@pytest.fixture(scope="session")
def findings(request):
    with open(request.config.getoption("--findings"), errors="replace") as log:
        yield log


@pytest.fixture(autouse=True)
def no_findings(findings):
    yield
    try:
        gp.synchronize()
    finally:
        if text := _findings(findings.read()):
            pytest.fail(text[:4000], pytrace=False)


def _start(tool, stem, *arguments, **variables):
    """Python under the tool. The findings go to `stem`.log, and the output to `stem`.txt."""
    (log := stem.with_suffix(".log")).write_text("")
    options = f"--tool {tool} {_COMMON} {_TOOLS[tool]}".split()
    command = ["compute-sanitizer", *options, "--log-file", log, sys.executable, "-u", __file__]
    with stem.with_suffix(".txt").open("w") as output:
        streams = {"stdout": output, "stderr": output}
        return subprocess.Popen([*command, tool, *arguments], env=os.environ | variables, **streams)


def _read(stem):
    return [stem.with_suffix(each).read_text(errors="replace") for each in (".log", ".txt")]


def _require_sight(tool, folder):
    """A tool that does not see our kernels would pass every test."""
    kernel, finding = PLANTED[tool]
    _start(tool, stem := folder / "planted", "--part=fault", GPUCOOP_DEVICE="cuda").wait()
    log, output = _read(stem)
    if finding not in log:
        sys.exit(f"{tool} missed the fault in `{kernel.__name__}`:\n{log}{output[-2000:]}")


def _run_shares(tool, folder, count, options):
    def start(n):
        stem = folder / str(n)
        own = "--share", str(n), str(count), f"--findings={stem}.log", f"--basetemp={stem}"
        # Workers share one cache, and take turns at the tests that fill the GPU.
        return stem, _start(tool, stem, "--part=share", *own, *options, PYTEST_XDIST_WORKER=str(n))

    is_clean, passed = True, 0
    for stem, process in [start(n) for n in range(count)]:
        process.wait()
        log, output = _read(stem)
        # A finding may reach the log after the last test, and a crash leaves no status.
        has_passed = not _findings(log) and output.endswith(_GOOD_ENDINGS)
        print(f"{stem}.txt:", *output.splitlines()[-2:], "" if has_passed else f"FAILED\n{log}")
        is_clean &= has_passed
        passed += sum(map(int, re.findall(r"^=.* (\d+) passed", output, re.MULTILINE)))
    print(f"{passed} tests passed under {tool}")
    return 0 if is_clean and passed else 1


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("tool", choices=_TOOLS)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--folder", type=Path, help="for the logs")
    parser.add_argument("--part", help=argparse.SUPPRESS)
    own, others = parser.parse_known_args()
    if own.part == "fault":
        return PLANTED[own.tool][0][1, 64](np.zeros(64, np.float32))
    if own.part == "share":
        return print("status", int(pytest.main(["-p", "sanitize", "-v", "-m", "gpu", *others])))
    if shutil.which("compute-sanitizer") is None:
        return "compute-sanitizer is not on the PATH; it comes with the CUDA toolkit"
    folder = own.folder or Path(tempfile.mkdtemp(prefix=f"{own.tool}-"))
    folder.mkdir(parents=True, exist_ok=True)
    if own.tool in PLANTED:
        _require_sight(own.tool, folder)
    return _run_shares(own.tool, folder.resolve(), own.workers, others)


if __name__ == "__main__":
    sys.exit(main())
