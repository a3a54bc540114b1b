"""Runs the GPU's tests under a tool of compute-sanitizer. Other options go to pytest.

Each of pytest-xdist's workers runs under a sanitizer, with a log of its own. This file is also the
plugin that fails the test during which that log has grown.
"""

import argparse
import os
import re
import shlex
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
    "--num-cuda-barriers 4096"  # Its own count is too low for rings.
)
_TOOLS = {
    "memcheck": "--destroy-on-device-error kernel --padding 512",
    "racecheck": "--racecheck-num-workers 2",
    # It holds device memory for each launch in the queue: 64 GB for one test of many small ones.
    "synccheck": "--force-synchronization-limit 16",
}
# A huge test would take racecheck too long, and leave no room for synccheck's tables of barriers.
_MARKS = {
    "memcheck": "gpu",
    "racecheck": "gpu and not (huge or heavy or threads)",
    "synccheck": "gpu and not huge",
}
_MOST_SHOWN = 4000
# A worker that crashes is replaced by the same command, so only its shell can name its log.
_WITH_OWN_LOG = (
    'export SANITIZER_LOG="$0/$$.log"; exec compute-sanitizer --log-file "$SANITIZER_LOG" "$@"'
)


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


@pytest.fixture(scope="session")
def findings():
    with open(os.environ["SANITIZER_LOG"], errors="replace") as log:
        yield log


@pytest.fixture(autouse=True)
def no_findings(findings):
    yield
    try:
        gp.synchronize()
    finally:
        if text := _findings(findings.read()):
            pytest.fail(text[:_MOST_SHOWN], pytrace=False)


def pytest_runtest_logfinish():
    """A fault that ends the context would fail every later test, so a new worker takes those."""
    if "PYTEST_XDIST_WORKER" in os.environ:
        try:
            gp.synchronize()
        except gp.Error:
            os._exit(1)


class _Passes:
    count = 0

    def pytest_runtest_logreport(self, report):
        self.count += report.when == "call" and report.passed


def _python_under(tool, logs):
    """The command for a Python whose findings go to a new file in the folder `logs`."""
    options = f"--tool {tool} {_COMMON} {_TOOLS[tool]}".split()
    return ["sh", "-c", _WITH_OWN_LOG, str(logs), *options, sys.executable]


def _findings_in(logs):
    found = {path: _findings(path.read_text(errors="replace")) for path in logs.glob("*.log")}
    return {path: text for path, text in found.items() if text}


def _require_sight(tool, logs):
    """A tool that does not see our kernels would pass every test."""
    kernel, finding = PLANTED[tool]
    command = [*_python_under(tool, logs), __file__, tool, "--plant"]
    variables = os.environ | {"GPUCOOP_DEVICE": "cuda"}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if finding not in (found := "".join(_findings_in(logs).values())):
        cause = "could not run" if done.returncode else "missed"
        sys.exit(f"{tool} {cause} the fault in `{kernel.__name__}`:\n{found}{done.stderr[-2000:]}")


def _run_tests(tool, logs, workers, options):
    start = f"{workers}*popen//python={shlex.join(_python_under(tool, logs))}"
    own = ["-p", "sanitize", "-m", _MARKS[tool], "--dist=worksteal", f"--tx={start}"]
    status = pytest.main([*own, *options], plugins=[passes := _Passes()])
    # A finding may reach a log after that worker's last test, or as the worker dies.
    if found := _findings_in(logs):
        return "\n".join(
            f"{tool} has findings in {path}:\n{text[:_MOST_SHOWN]}" for path, text in found.items()
        )
    shutil.rmtree(logs)
    return status if passes.count else f"no test passed under {tool}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("tool", choices=_TOOLS)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--plant", action="store_true", help=argparse.SUPPRESS)
    own, others = parser.parse_known_args()
    if own.plant:
        return PLANTED[own.tool][0][1, 64](np.zeros(64, np.float32))
    if shutil.which("compute-sanitizer") is None:
        return "compute-sanitizer is not on the PATH; it comes with the CUDA toolkit"
    if own.tool in PLANTED:
        with tempfile.TemporaryDirectory() as logs:
            _require_sight(own.tool, Path(logs))
    return _run_tests(own.tool, Path(tempfile.mkdtemp(prefix=f"{own.tool}-")), own.workers, others)


if __name__ == "__main__":
    sys.exit(main())
