"""The disk cache saves work, and nothing that happens to it changes a result."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from children import in_a_child

import gpucoop as gp
from gpucoop.dialects.digest import digest_of
from gpucoop.jit import compiler
from gpucoop.runtime import cache
from gpucoop.tools.text import parse

ENTRIES = "?" * 64 + ".gpucoop"


def increment(x):
    x[0] += 1


@pytest.fixture
def builds(monkeypatch, tmp_path):
    """Grows by one for each module that is really compiled."""
    built, build = [], compiler._build
    monkeypatch.setattr(compiler, "_build", lambda *a: (built.append(1), build(*a))[1])
    monkeypatch.setenv("GPUCOOP_CACHE_DIR", str(tmp_path / "cache"))
    return built


def ptx(arch="sm_80"):
    return gp.kernel(increment).compile(np.zeros(1), block=1, arch=arch).ptx


def test_the_key_is_the_program_the_target_and_the_compiler(builds, monkeypatch):
    assert (ptx() == ptx(), len(builds)) == (True, 1)
    assert (ptx("sm_89") == ptx(), len(builds)) == (False, 2)
    monkeypatch.setattr("gpucoop.runtime.cache._COMPILER", b"a newer compiler")
    assert (ptx() == ptx(), len(builds)) == (True, 3)


KEYED = """
func.func @main(%a: f64, %b: f64, %c: i1, %unused: i32) -> f64 {
  %zero = arith.constant 0.0 : f64
  %tenth = arith.constant 0.1 : f64
  %nan = arith.constant 0x7FF8000000000000 : f64
  scf.if %c { %n = arith.negf %a : f64 } else { }
  %difference = arith.subf %a, %b : f64 loc("first.py":1:2)
  func.return %difference : f64
}
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("subf", "addf"),
        ("subf %a, %b", "subf %b, %a"),
        ("subf %a, %b", "subf %a, %b {note}"),
        ("constant 0.0", "constant -0.0"),
        ("0.1", "0.10000000000000002"),
        ("0x7FF8000000000000", "0xFFF8000000000000"),
        ("i32", "i64"),
        ("%unused", "%renamed"),
        (":1:2", ":1:3"),
        ("{ %n = arith.negf %a : f64 } else { }", "{ } else { %n = arith.negf %a : f64 }"),
    ],
)
def test_every_detail_of_the_ir_is_in_the_key(old, new):
    changed = KEYED.replace(old, new)
    assert digest_of(parse(KEYED)) == digest_of(parse(KEYED).clone()) != digest_of(parse(changed))


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda b: b[:-9], lambda b: b.replace(b"add", b"sub")]
)
def test_a_damaged_entry_is_rebuilt(builds, tmp_path, damage):
    good = ptx()
    (entry,) = (tmp_path / "cache").glob(ENTRIES)
    entry.write_bytes(damage(entry.read_bytes()))
    assert (ptx(), ptx(), len(builds)) == (good, good, 2)


def test_an_unusable_folder_only_costs_time(builds, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert (ptx() == ptx(), len(builds)) == (True, 2)


def test_a_stored_kernel_runs(builds, device, monkeypatch):
    gp.kernel(increment)[1, 1](x := np.zeros(1))
    monkeypatch.setattr("gpucoop.runtime.selection._devices", {})
    gp.kernel(increment)[1, 1](x)
    assert (x[0], len(builds)) == (2, 1)


@pytest.fixture
def folder(monkeypatch, tmp_path):
    """A cache of one megabyte."""
    monkeypatch.setenv("GPUCOOP_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("GPUCOOP_CACHE_MEGABYTES", "1")
    return tmp_path


def is_stored(number, size=90_000):
    """Asks for an entry, which stores it, and tells whether it was there."""
    built, content = [], bytes([number % 256]) * size
    assert cache.cached(cache.key_for(number), lambda: built.append(1) or content) == content
    return not built


def size_of(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def age(paths, seconds):
    for path in paths:
        os.utime(path, (path.stat().st_mtime - seconds,) * 2)


def test_what_was_used_longest_ago_makes_room(folder):
    for number in range(30):
        age(folder.iterdir(), 1)
        assert (is_stored(number), is_stored(0)) == (False, True)
        assert size_of(folder) <= 10**6
    assert list(map(is_stored, (29, 28, 27, 26, 25, 1))) == [True] * 5 + [False]


def test_few_writes_list_the_folder(folder, monkeypatch):
    listings, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listings.append(1) or scandir(path))
    for number in range(400):
        is_stored(number, 100)
    assert 1 < len(listings) < 10


def test_only_entries_and_old_drafts_are_deleted(folder):
    key = "a" * 64
    theirs = [folder / name for name in (key, f"{key}.txt", "notes.gpucoop", "tmp1234")]
    old, fresh = (folder / f"{key}.gpucoop-{digit * 32}" for digit in "01")
    for path in (*theirs, old, fresh):
        path.write_bytes(bytes(1000))
    (inner := folder / f"{key}.gpucoop").mkdir()
    age([*theirs, inner, old], 10**6)
    for number in range(20):
        is_stored(number)
    assert [path for path in (*theirs, inner, old, fresh) if not path.exists()] == [old]


@pytest.mark.parametrize("damage", [Path.unlink, lambda tally: tally.write_bytes(b"")])
def test_the_bound_survives_a_lost_tally(folder, damage):
    for number in range(20):
        is_stored(number)
        damage(folder / "tally.gpucoop")
        assert size_of(folder) <= 10**6


def test_the_setting(folder, monkeypatch):
    assert not any(is_stored(0, size=10**6) for _ in range(2))
    monkeypatch.setenv("GPUCOOP_CACHE_MEGABYTES", "0")
    assert (is_stored(1), is_stored(1), list(folder.iterdir())) == (False, False, [])
    monkeypatch.setenv("GPUCOOP_CACHE_MEGABYTES", "1G")
    with pytest.raises(gp.Error, match=r"GPUCOOP_CACHE_MEGABYTES is a whole number.*got '1G'"):
        is_stored(1)


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: os.symlink(path, path)])
def test_something_else_in_the_place_of_an_entry(folder, make):
    make(folder / f"{cache.key_for(0)}.gpucoop")
    assert not is_stored(0)
    assert len(list(folder.iterdir())) == 2  # With the tally, and no draft.


def test_a_tilde_is_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GPUCOOP_CACHE_DIR", "~/kernels")
    is_stored(0)
    assert list(tmp_path.glob("kernels/*.gpucoop"))


def test_a_read_only_cache_is_still_read(folder, monkeypatch):
    def use():
        os.chdir(folder)  # Other users may not pass through the folders above.
        monkeypatch.setenv("GPUCOOP_CACHE_DIR", ".")
        if os.getuid() == 0:  # Root would write regardless.
            os.setuid(65534)
        assert list(map(is_stored, (0, 1, 1))) == [True, False, False]

    is_stored(0)
    for path in (*folder.iterdir(), folder):
        path.chmod(0o555)
    try:
        assert in_a_child(use)() == 0
    finally:
        folder.chmod(0o700)


def test_threads_of_several_processes_read_write_and_evict_at_once(folder):
    def work():
        with ThreadPoolExecutor(3) as pool:
            assert any(list(pool.map(is_stored, [n // 3 % 20 for n in range(120)])))

    assert [wait() for wait in [in_a_child(work) for _ in range(3)]] == [0, 0, 0]
    is_stored(20)
    assert size_of(folder) <= 10**6
    assert {path.suffix for path in folder.iterdir()} == {".gpucoop"}
