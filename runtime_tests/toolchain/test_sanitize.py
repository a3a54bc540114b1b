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
echo "========= COMPUTE-SANITIZER" >> "$LOG"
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
def test_skipped(): pytest.skip()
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


@pytest.mark.parametrize(("name", "status"), [("also_clean", 0), ("skipped", 1)])
@pytest.mark.sampled(2)
def test_a_share_may_be_empty_but_some_test_must_pass(run, name, status):
    assert run("synccheck", "--workers=2", "-k", name).returncode == status


def test_a_tool_that_misses_the_planted_fault_is_refused(run, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "planted.log").write_text("Race reported in an earlier run")
    assert "racecheck missed the fault in `racing`" in run("racecheck").stderr


@pytest.mark.parametrize(
    ("tool", "fault"), [("memcheck", "out of bounds"), ("racecheck", "barrier")]
)
def test_the_planted_faults_are_faults(simulator, tool, fault):
    with pytest.raises(gp.DeviceError, match=fault):
        sanitize.PLANTED[tool][0][1, 64](np.zeros(64, np.float32))
