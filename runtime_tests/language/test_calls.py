"""Arguments, launch shapes, and when a kernel is compiled again."""

import ctypes
import dataclasses
import functools
import linecache
import runpy
import threading

import numpy as np
import pytest
from support import FLOATS

import gpucoop as gp

pytestmark = pytest.mark.usefixtures("device")

SCALE = 2


@gp.kernel
def store(out, value):
    out[0] = value


@pytest.mark.parametrize(
    "value",
    [True, -(2**63), 2**64 - 1, 0.1, np.uint8(200), np.int16(-5), np.uint64(2**63 + 1), np.bool_(1)]
    + [dtype.type(0.1) for dtype in FLOATS],
    ids=repr,
)
def test_scalars_arrive_unchanged(value):
    store[1, 1](out := np.zeros(1, np.asarray(value).dtype), value)
    assert out[0] == value


def test_a_python_float_takes_the_type_of_the_data():
    @gp.kernel
    def blend(x, alpha):
        blended = x[0] * (1 - alpha)
        assert blended.dtype is x.dtype
        x[0] = blended

    for dtype in (np.float32, np.float64):
        blend[1, 1](x := np.ones(1, dtype), 0.1)
        assert x[0] == dtype(0.9)


def test_keywords_defaults_and_none():
    @gp.kernel
    def affine(x, scale=2, *, bias=None, repeat: gp.Const = 1):
        for _ in gp.unroll(repeat):
            x[0] = x[0] * scale + (0 if bias is None else bias[0])

    x = np.ones(1)
    affine[1, 1](x)
    affine[1, 1](bias=np.array([5.0]), x=x)
    affine.launch(x, 10, repeat=2, grid=1, block=1)
    assert x[0] == 900


def test_coordinates_in_three_dimensions():
    @gp.kernel
    def locate(out):
        places = (*gp.block_idx, *gp.thread_idx)
        out.store((*places, 0), [*places, *gp.grid_dim, *gp.block_dim])

    locate[(2, 3, 2), (5, 2, 3)](out := np.zeros((2, 3, 2, 5, 2, 3, 12), int))
    for place in np.ndindex(out.shape[:6]):
        assert out[place].tolist() == [*place, *out.shape[:6]]


def test_new_sizes_and_values_compile_nothing(traces):
    @gp.kernel
    def fill(x, value):
        x[gp.block_idx.x, gp.thread_idx.x] = value

    for rows in (1, 2, 16, 17, 1000):
        fill[rows, 8](x := np.zeros((rows, 8), np.float32), rows)
        assert (x == rows).all()
    assert len(traces) == 1


def test_constants_that_compare_equal_are_told_apart():
    @gp.kernel
    def show(out, constant: gp.Const):
        out[0] = len(repr(constant))

    for constant in (1, 1.0, True, 0.0, -0.0, (1, 2), (1.0, 2)):
        show[1, 1](out := np.zeros(1, int), constant)
        assert out[0] == len(repr(constant))


def plain_helper(x):
    return x * SCALE


def test_rebinding_a_captured_name_traces_again(monkeypatch, traces):
    offset = 1

    @gp.kernel
    def compute(out):
        out[0] = plain_helper(gp.int32(10)) + offset

    def result():
        compute[1, 1](out := np.zeros(1, int))
        return out[0]

    assert (result(), result(), len(traces)) == (21, 21, 1)
    offset = 2
    assert result() == 22
    monkeypatch.setitem(globals(), "SCALE", 3)
    assert result() == 32


def test_a_kernel_in_a_notebook_cell(monkeypatch):
    """IPython keeps a cell's text in linecache, under a name that is no file."""
    cell = "import gpucoop as gp\n@gp.kernel\ndef k(x):\n    if x[0] > 0:\n        x[0] = -1\n"
    name = "<ipython-input-1>"
    monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(True), name))
    exec(compile(cell, name, "exec"), scope := {})
    scope["k"][1, 1](x := np.ones(1))
    assert x[0] == -1


@pytest.mark.threads
def test_threads_launch_at_once():
    @gp.kernel
    def add(x, amount):
        x[gp.thread_idx.x] += amount

    arrays = [np.zeros(8, int) for _ in range(4)]
    workers = [
        threading.Thread(target=lambda x=x, n=n: [add[1, 8](x, n) for _ in range(30)])
        for n, x in enumerate(arrays)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [set(x) for x in arrays] == [{0}, {30}, {60}, {90}]


def test_print(capfd):
    @gp.kernel
    def talk(x):
        print("100%", x[0], gp.int8(-3), gp.uint64(2**64 - 1), x[0] > 0, (x[0], 2))
        gp.print(f"{gp.float16(x[0]):.2f} and {gp.uint8(255):04x} of {len('ab')}", "é", sep="|")

    talk[1, 1](np.array([1.5]))
    gp.synchronize()
    ctypes.CDLL(None).fflush(None)
    assert (
        capfd.readouterr().out
        == "100% 1.5 -3 18446744073709551615 1 (1.5, 2)\n1.50 and 00ff of 2|é\n"
    )


def test_a_failed_assertion_names_its_line_and_spoils_nothing():
    @gp.kernel
    def positive(x):
        assert x[gp.thread_idx.x] > 0, f"element {gp.thread_idx.x} is {x[gp.thread_idx.x]}"

    with pytest.raises(gp.DeviceError, match=r"element 2 is -0.5(.|\n)*assert x\["):
        positive[1, 4](np.array([1, 2, -0.5, 3]))
    positive[1, 4](np.ones(4))


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x: store(x, 1), TypeError, r"store\[grid, block\]"),
        (lambda x: store[1](x, 1), TypeError, r"store\[grid, block\]"),
        (lambda x: store[1, 1](x), TypeError, "missing 1 required positional argument: 'value'"),
        (lambda x: store[1, 1](x, {1}), TypeError, "argument 'value' of store.*got set"),
        (lambda x: store[1, 1](x, 2**64), ValueError, "64 bits; got 18446744073709551616"),
        (lambda x: store[1, 1](x.astype(complex), 1), TypeError, "argument 'out'.*complex128"),
        (lambda x: store[1, 1](x.astype(">f8"), 1), TypeError, "got >f8"),
        (lambda x: store[1, 1](x.view("u1")[1:9].view("f8"), 1), ValueError, "8-byte element"),
        (lambda x: store[1, 1](np.broadcast_to(x, (4,)), 1), ValueError, "'out'.*read-only"),
        (lambda x: store[1.0, 1](x, 1), TypeError, "a grid is an integer.*got 1.0"),
        (lambda x: store[-1, 1](x, 1), ValueError, "x extent lies in 0..2147483647; got -1"),
        (lambda x: store[(1, 65536), 1](x, 1), ValueError, "y extent lies in 0..65535; got 65536"),
        (lambda x: store[1, 0](x, 1), ValueError, r"positive extents; got \[0, 1, 1\]"),
        (lambda x: store[1, (64, 32)](x, 1), ValueError, "at most 1024 threads"),
        (lambda x: store[1, (1, 1, 65)](x, 1), ValueError, "z extent is at most 64; got 65"),
        (lambda x: store[1, 1, "fast"](x, 1), TypeError, "a stream is.*got 'fast'"),
        (lambda x: store.compile(x, 1, block=1, arch="sm_70"), ValueError, "sm_75 or later.*sm_70"),
        (lambda x: gp.kernel(cluster=9)(plain_helper), ValueError, "at most 8 blocks"),
        (
            lambda x: gp.kernel(cluster=2)(store.__wrapped__)[3, 1](x, 1),
            ValueError,
            "cluster's, 2; got 3",
        ),
        (lambda x: gp.thread_idx.x, gp.CompileError, "only inside a kernel"),
    ],
)
def test_bad_calls_change_nothing(call, kind, message):
    x = np.zeros(4)
    with pytest.raises(kind, match=message) as caught:
        call(x)
    assert isinstance(caught.value, gp.Error)
    assert not x.any()


def test_an_annotation_gives_a_number_its_type():
    @gp.kernel
    def doubled(out, n: gp.uint8):
        assert n.dtype == np.uint8
        out[0] = n + n

    doubled[1, 1](out := np.zeros(1, np.int64), 200)
    assert out[0] == 400 % 256
    with pytest.raises(gp.Error, match="'n' of doubled: uint8 cannot hold 256"):
        doubled[1, 1](out, 256)


def test_constants_that_only_compare_equal_are_kept_apart():
    @dataclasses.dataclass(frozen=True)
    class Settings:
        number: float

    @gp.kernel
    def inverse(out, settings: gp.Const):
        out[0] = gp.float32(1) / settings.number

    for number, expected in ((0.0, np.inf), (-0.0, -np.inf)):
        inverse[1, 1](out := np.zeros(1), Settings(number))
        assert out[0] == expected


def scaled(*values):
    return sum(SCALE * value for value in values)


def test_a_global_that_a_nested_helper_reads_is_followed(monkeypatch):
    helper = functools.partial(scaled, 1)

    @gp.kernel
    def through_helper(out):
        out[0] = helper(2)

    for scale in (2, 5):
        monkeypatch.setitem(globals(), "SCALE", scale)
        through_helper[1, 1](out := np.zeros(1))
        assert out[0] == 3 * scale


def test_a_file_edited_since_its_import_is_refused(tmp_path):
    (file := tmp_path / "edited.py").write_text("def write(out):\n    out[0] = 1\n")
    function = runpy.run_path(str(file))["write"]
    file.write_text("def write(out):\n    out[0] = 22\n")
    with pytest.raises(gp.CompileError, match="changed since write was imported"):
        gp.kernel(function)


def test_occupancy_limits_the_registers():
    def nothing():
        pass

    assert ".minnctapersm 6" in gp.kernel(occupancy=6)(nothing).compile(block=256).ptx
    with pytest.raises(ValueError, match="the occupancy is 1 to 32; got 0"):
        gp.kernel(occupancy=0)(nothing)


@pytest.mark.parametrize(("arch", "block", "most"), [("sm_75", 256, 4), ("sm_86", 32, 16)])
def test_an_occupancy_beyond_the_target_is_its_most(arch, block, most):
    @gp.kernel(occupancy=32)
    def nothing():
        pass

    assert f".minnctapersm {most}\n" in nothing.compile(block=block, arch=arch).ptx
