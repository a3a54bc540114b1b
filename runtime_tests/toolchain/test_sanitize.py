"""The runner of compute-sanitizer, with a stand-in for that program."""

import os
import subprocess
import sys

import numpy as np
import pytest
import sanitize

import gpucoop as gp

STAND_IN = """#!/bin/sh
while [ "$1" != --log-file ]; do shift; done
export LOG="$2"
shift 2
exec "$@"
"""
TESTS = """
import os, pytest
pytestmark = pytest.mark.gpu
def test_clean(): pass
def test_faulty(): print("Barrier error", file=open(os.environ["LOG"], "a"), flush=True)
def test_crashing(): os._exit(0)
def test_also_clean(): pass
"""


@pytest.fixture
def run(tmp_path):
    (program := tmp_path / "compute-sanitizer").write_text(STAND_IN)
    program.chmod(0o755)
    (tmp_path / "test_some.py").write_text(TESTS)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    options = {"cwd": tmp_path, "env": os.environ | variables, "capture_output": True, "text": True}
    command = [sys.executable, sanitize.__file__, "--folder=logs"]
    return lambda *arguments: subprocess.run([*command, *arguments], **options)


def test_a_finding_or_a_crash_fails_its_own_share(run, tmp_path):
    done = run("synccheck", "--workers=3")
    shares = done.stdout.split(".txt:")[1:]
    assert (done.returncode, ["FAILED" in each for each in shares]) == (1, [False, True, True])
    assert "2 passed" in shares[0]
    assert "ERROR test_some.py::test_faulty" in (tmp_path / "logs" / "1.txt").read_text()


def test_a_tool_that_misses_the_planted_fault_is_refused(run):
    assert "racecheck missed the fault in `racing`" in run("racecheck").stderr


@pytest.mark.parametrize(
    ("tool", "fault"), [("memcheck", "out of bounds"), ("racecheck", "barrier")]
)
def test_the_planted_faults_are_faults(simulator, tool, fault):
    with pytest.raises(gp.DeviceError, match=fault):
        sanitize.PLANTED[tool][0][1, 64](np.zeros(64, np.float32))
