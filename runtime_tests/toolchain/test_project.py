"""The examples, the manual and the wheel, used as a newcomer would."""

import inspect
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

import gpucoop as gp
from gpucoop.dialects import text
from gpucoop.dialects.tile.searches import MatrixOp
from gpucoop.runtime.selection import why_no_gpu

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Those that need torch are run by the tests in gpu/.
EXAMPLES = sorted(p for p in ROOT.glob("examples/*.py") if "import torch" not in p.read_text())

# The values that the examples of the IR reference use.
KERNEL_AROUND = """kernel.func @k(%counts: memref<?xi32>, %bin: index, %row: index, %mean: f32,
    %fits: i1, %one: i32, %n: i32, %mask: i32, %value: i32, %lane: i32, %id: i32, %threads: i32,
    %line: memref<?xf32>, %matrix: memref<?x?xi32>, %map: !nvvm.tensor_map,
    %product: memref<?x?xf32>
) block [64, 1, 1] {{
  %group = coop.this_block : !coop.group<block>
  %warp = coop.this_warp : !coop.group<warp>
  %grid = coop.this_grid : !coop.group<grid>
  %ring = coop.ring 2 of [memref<4xf32, "shared">, memref<8x16xi32, "shared">]
  %slots = kernel.shared : memref<4xf32, "shared">
  %barriers = kernel.shared : memref<16xi64, "shared">
  %halves = kernel.shared : memref<16x16xf16, #tile.swizzle<32>, "shared">
  %tile = tile.full %mean : f32 -> !tile.registers<16x16xf32, warps 1, run 2>
  %minima = tile.start : !tile.minima<16xf32, warps 1, keep 4>
  %ints = codec.plain %counts : !codec.column<i32>
  {}
  kernel.return
}}"""
HOST_AROUND = """kernel.func @name(%x: memref<?xf32>, %n: i32) block [1, 1, 1] {{ kernel.return }}
func.func @main(%x: memref<?xf32>, %n: i32, %rows: index, %has_rows: i1,
    %matrix: memref<?x?xf16>, %eps: f32, %scores: memref<?x?xf32>, %labels: memref<?xi32>,
    %row: memref<?xf32, "host">, %buffer: memref<?xf32, "host">, %table: memref<?x4xf32, "host">
) {{
  {}
  func.return
}}"""
TREE_AROUND = """func.func @main(%x: memref<?xf32>, %words: memref<?xi32>, %bytes: memref<?xi8>,
    %mask: memref<?xi1>, %table: memref<?x3xi64>, %row: index, %rows: index, %n: i32, %one: i32,
    %long: i64, %mean: f32, %eps: f32
) {{
  %ints = codec.plain %words : !codec.column<i32>
  %codes = codec.plain %bytes : !codec.column<i8>
  %reals = codec.plain %x : !codec.column<f32>
  %flags = codec.plain %mask : !codec.column<i1>
  %longs = codec.constant %long, length %rows : !codec.column<i64>
  %patches = codec.patches %codes, values %ints, offset %row : !codec.patches<i32>
  {}
  func.return
}}"""


def blocks_of(language, page):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def surroundings_of(op):
    if op.name.startswith("codec") and op.name != "codec.load":
        return TREE_AROUND
    is_for_the_host = op.name.startswith(("host", "copy", "norm")) or issubclass(op, MatrixOp)
    return "{}" if op.name == "kernel.func" else HOST_AROUND if is_for_the_host else KERNEL_AROUND


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda p: p.name)
def test_examples_check_themselves(example, device, capsys):
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda p: p.name
)
def test_the_python_in_the_manual_runs(page, device, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    (script := tmp_path / "page.py").write_text("\n".join(blocks_of("python", page.read_text())))
    runpy.run_path(str(script))


def test_the_ir_reference_is_current():
    fresh = output_of(sys.executable, ROOT / "docs" / "ir_reference.py").stdout
    assert (ROOT / "docs" / "ir-reference.md").read_text() == fresh, "run `make reference`"


def test_the_example_of_every_op_verifies():
    needs_a_region = ("kernel.return", "coop.yield", "tile.yield", "codec.field", "codec.yield")
    for op in (op for dialect in text.OWN_DIALECTS for op in dialect.operations):
        (example,) = blocks_of("mlir", op.__doc__.replace("\n    ", "\n"))
        assert op.name in example
        if op.name not in needs_a_region:
            text.parse(surroundings_of(op).format(example))


def test_the_manual_names_every_public_name():
    manual = "".join(page.read_text() for page in PAGES)
    between_those_named = r"u?int(16|32)"
    names = [*dir(gp), *gp.coop.__all__, *gp.math.__all__, *gp.atomic.__all__]
    names += gp.codec.__all__
    missing = [name for name in names if not re.search(rf"\b{name}\b", manual)]
    assert [name for name in missing if not re.fullmatch(between_those_named, name)] == []


def test_importing_does_not_load_the_compiler():
    script = "import sys, gpucoop; print({'xdsl', 'llvmlite', 'numpy'} & set(sys.modules))"
    assert output_of(sys.executable, "-c", script).stdout == "set()\n"


def test_only_what_is_used_is_imported(simulator):
    script = (
        "import sys, numpy, gpucoop as gp; gp.copyto(numpy.ones(3), numpy.ones(3, 'f2'));"
        "print({'ml_dtypes', 'sklearn'} & set(sys.modules), numpy.dtype(gp.bfloat16))"
    )
    assert output_of(sys.executable, "-c", script).stdout == "set() bfloat16\n"


@pytest.mark.skipif(why_no_gpu() is None, reason="there is a GPU")
def test_without_a_gpu_there_is_one_notice(monkeypatch):
    monkeypatch.delenv("GPUCOOP_DEVICE", raising=False)
    script = "import gpucoop as gp; k = gp.kernel(lambda: None); k[1, 1](); k[1, 2]()"
    assert output_of(sys.executable, "-c", script).stderr.count("on the simulator") == 1
    monkeypatch.setenv("GPUCOOP_DEVICE", "cuda")
    with pytest.raises(gp.Error, match="'cuda', but there is no GPU"):
        gp.kernel(lambda: None)[1, 1]()


def test_a_wheel_works_away_from_the_checkout(tmp_path, simulator):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "gpucoop", source / "gpucoop")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    output_of(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source)
    install = ["install", "--no-deps", "--no-index", "--target", site, *tmp_path.glob("*.whl")]
    output_of(sys.executable, "-m", "pip", *install)

    path = os.pathsep.join([str(site), *os.environ.get("PYTHONPATH", "").split(os.pathsep)])
    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": path}}
    found = output_of(
        sys.executable, "-c", "import gpucoop; print(gpucoop.__file__)", **away
    ).stdout
    assert Path(found.strip()).with_name("py.typed") in site.rglob("py.typed")
    example, digits = ROOT / "examples" / "reduce.mlir", ROOT / "examples" / "data" / "digits.npy"
    ptx = output_of(site / "bin" / "gpucoop-opt", example, "-p", "compile", "-t", "ptx", **away)
    assert ".entry gpucoop_row_sums" in ptx.stdout
    assert (
        "[294. 313. 344." in output_of(site / "bin" / "gpucoop-run", example, digits, **away).stdout
    )


def test_the_worked_example_is_the_librarys_kernel():
    from gpucoop.providers.norm.tma import rms_norm_tma

    assert inspect.getsource(rms_norm_tma) in (ROOT / "docs" / "specialization.md").read_text()
