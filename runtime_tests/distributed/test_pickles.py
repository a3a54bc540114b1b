"""Kernels, helpers, columns and errors. test_on_a_cluster.py sends a kernel to another process."""

import copy
import pickle
import pickletools
import sys
import types
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

import gpucoop as gp
from gpucoop import codec, errors

cloudpickle = pytest.importorskip("cloudpickle")

pytestmark = pytest.mark.usefixtures("simulator")

X = np.arange(-4, 4, dtype=np.int32)
SAMPLE = ROOT / "examples" / "data" / "sample.vortex"


@gp.func
def magnitude(value):
    return -value if value < 0 else value


@gp.kernel
def magnitudes(x, out):
    out[gp.thread_idx.x] = magnitude(x[gp.thread_idx.x])


def launched(kernel, *constants):
    kernel[1, len(X)](X, out := np.zeros_like(X), *constants)
    return out.tolist()


def through(pickler, thing):
    return pickle.loads(pickler.dumps(thing))


@pytest.mark.parametrize("pickler", [pickle, cloudpickle])
@pytest.mark.parametrize("protocol", [2, 5])
def test_at_module_level_they_go_by_name(pickler, protocol):
    assert launched(magnitudes) == abs(X).tolist()
    for thing in (magnitudes, magnitude):
        assert b"gpucoop" not in (stored := pickler.dumps(thing, protocol))
        assert pickle.loads(stored) is thing is copy.deepcopy(thing)


def test_a_stored_name_still_opens():
    module = b"\x8c\x0ctest_pickles"
    stored = b"\x80\x04%b\x8c\x1amagnitudes._pickled_object\x93)R" % module
    stored += b"%b\x8c\x19magnitudes._pickled_state\x93b." % module
    assert pickle.loads(stored) is magnitudes


def test_a_closure_goes_by_value_with_its_options():
    limit, inner = 2, gp.func(lambda value: limit if value > limit else value)

    @gp.kernel(occupancy=2)
    def clipped(x, out, factor: gp.Const = 3):
        i = gp.thread_idx.x
        if i < len(x):
            out[i] = inner(magnitude(x[i])) * factor

    wanted = (np.minimum(abs(X), 2) * 3).tolist()
    assert launched(clipped) == wanted
    again = through(cloudpickle, through(cloudpickle, clipped))
    limit = 0
    assert launched(again) == wanted
    assert "occupancy" in again.compile(X, X.copy(), block=8).ir
    with pytest.raises((pickle.PicklingError, AttributeError), match="local object"):
        pickle.dumps(clipped)


def test_a_script_goes_by_name_or_by_value_without_its_file(tmp_path, monkeypatch):
    text = "import gpucoop as gp\nSECRET = 'not to be sent'\n@gp.kernel\ndef k(x, out):\n"
    text += "    if x[gp.thread_idx.x] > 0:\n        out[gp.thread_idx.x] = 1\n"
    (path := tmp_path / "script.py").write_text(text)
    monkeypatch.setitem(sys.modules, "__main__", script := types.ModuleType("__main__"))
    exec(compile(text, path, "exec", dont_inherit=True), vars(script))
    assert through(pickle, script.k) is script.k
    path.write_text("another = 'file'\n")
    assert b"not to be sent" not in (stored := cloudpickle.dumps(script.k))
    del script.k
    assert launched(pickle.loads(stored)) == (X > 0).tolist()


def test_a_kernel_of_a_function_with_its_own_name():
    assert launched(through(pickle, gp.kernel(negate))) == (-X).tolist()


def negate(x, out):
    out[gp.thread_idx.x] = -x[gp.thread_idx.x]


def test_a_newer_format_is_refused():
    for thing, known in ((gp.kernel(negate), 1), (codec.plain(X), 2)):
        create, arguments, state, *_ = thing.__reduce_ex__(5)
        with pytest.raises(gp.Error, match=f"up to format {known}; got 9"):
            create(*arguments).__setstate__(state | {"format_version": 9})


def test_a_column_of_a_file_outlives_it(tmp_path):
    vortex = pytest.importorskip("vortex")
    wanted = vortex.open(str(SAMPLE)).scan().read_all().to_arrow_table()["categories"][700:2900]
    (path := tmp_path / "copy.vortex").write_bytes(SAMPLE.read_bytes())
    column = gp.read_vortex(path)["categories"][700:2900]
    before = pickle.dumps(column)
    column.decode()
    assert len(stored := pickle.dumps(column)) == len(before)  # Nothing of the device is in it.
    path.write_bytes(b"")
    assert (again := pickle.loads(stored)).name == "categories"
    assert again[5:].decode().to_arrow().to_pylist() == wanted[5:].to_pylist()


def test_a_column_of_a_vortex_array():
    vortex, arrow = pytest.importorskip("vortex"), pytest.importorskip("pyarrow")
    column = gp.Column.from_vortex(vortex.array(arrow.array(X)))
    assert through(pickle, column[2:]).decode().values.tolist() == X[2:].tolist()


def test_a_slice_takes_only_its_chunks_and_those_once():
    values = np.arange(40_000, dtype=np.int32)
    column = codec.concatenate(np.split(values, 10))
    twice = codec.concatenate([column[7000:9000], column[7500:7600]])
    assert 2 * 16_000 < len(stored := pickle.dumps(twice)) < 2 * 16_000 + 1000
    assert pickle.loads(stored).decode().values.tolist() == [*range(7000, 9000), *range(7500, 7600)]
    assert len(stored := pickle.dumps(column[5:5])) < 1000 and len(pickle.loads(stored)) == 0


def test_a_column_needs_no_class_but_its_own():
    columns = gp.read_vortex(SAMPLE)
    for name in columns:
        stored = pickle.dumps(columns[name])
        assert [op.name for op, _, _ in pickletools.genops(stored)].count("STACK_GLOBAL") == 1
        assert b"gpucoop." not in stored
        assert pickle.loads(stored).__getstate__() == columns[name].__getstate__()
    assert type(pickle.loads(pickle.dumps(columns))) is dict


def test_a_stored_column_still_opens():
    """Never write this file again: users have such files."""
    stored = Path(__file__).with_name("column_format_1.pickle").read_bytes()
    cents, with_every_node = pickle.loads(stored)
    assert (cents.name, repr(cents.type)) == ("cents", "decimal(12, 2)")
    wanted = [Decimal("-0.04"), Decimal("0.65"), None, Decimal("-0.05")]
    assert cents.decode().to_arrow().to_pylist() == wanted
    assert [len(column) for column in with_every_node] == [5] * 4


@pytest.mark.exhaustive
def test_a_stored_column_of_format_2_still_opens():
    """Never write this file again either. Between them, its columns have every form."""
    stored = Path(__file__).with_name("column_format_2.pickle").read_bytes()
    for column, wanted in pickle.loads(stored):
        assert column.decode().to_arrow().to_pylist() == wanted


ERRORS = [
    kind for kind in vars(errors).values() if isinstance(kind, type) and issubclass(kind, gp.Error)
]


@pytest.mark.parametrize("kind", ERRORS)
def test_an_error_keeps_its_message_and_place(kind):
    error = kind("first")
    error.message, error.location = "amended", errors.Location(__file__, 1, 1)
    again = through(pickle, error)
    assert type(again) is kind and str(again) == str(error) and "amended" in str(again)
