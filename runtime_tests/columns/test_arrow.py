"""Decoded columns and tables in pyarrow, Polars and DuckDB, and as Arrow's device arrays."""

import ctypes
import gc
import weakref

import numpy as np
import pyarrow as pa
import pytest
from sample import noise
from written import assert_same, assert_same_table, prose, with_nulls, write

import gpucoop as gp
from gpucoop.runtime.interop import view_of

A = noise(1000, 1)
TABLE = pa.table(
    {
        "number": with_nulls(A, 3),
        "flag": A % 2 == 0,
        "cents": pa.array((A % 999 - 500).tolist(), pa.decimal128(9, 2)),
        "text": with_nulls(prose(1000), 4),
        "list": with_nulls([[a] * (a % 3) for a in A.tolist()], 5),
        "pair": pa.FixedSizeListArray.from_arrays(np.repeat(A, 2), 2),
        "map": pa.array(
            [[("k", a)] * (a % 2) for a in A.tolist()], pa.map_(pa.string(), pa.int64())
        ),
        "nothing": pa.nulls(1000),
    }
)


class ArrowArray(ctypes.Structure):
    """As in the specification of the C data interface."""


ArrowArray._fields_ = [
    *((name, ctypes.c_int64) for name in ("length", "null_count", "offset")),
    *((name, ctypes.c_int64) for name in ("n_buffers", "n_children")),
    ("buffers", ctypes.POINTER(ctypes.c_void_p)),
    ("children", ctypes.POINTER(ctypes.POINTER(ArrowArray))),
    *((name, ctypes.c_void_p) for name in ("dictionary", "release", "private_data")),
]


class ArrowDeviceArray(ctypes.Structure):
    _fields_ = (
        ("array", ArrowArray),
        ("device_id", ctypes.c_int64),
        ("device_type", ctypes.c_int32),
        ("sync_event", ctypes.c_void_p),
        ("reserved", ctypes.c_int64 * 3),
    )


def opened(capsule):
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"arrow_device_array")
    return ArrowDeviceArray.from_address(address)


def downloaded(array, type_, device):
    """Reads an `ArrowArray` by the sizes that the columnar format gives its buffers."""

    def buffer(number, size):
        if not (address := array.buffers[number]) or not size:
            return pa.py_buffer(b"") if number else None
        assert address % 8 == 0
        if device == "sim":
            return pa.py_buffer(ctypes.string_at(address, size))
        from cuda.bindings import driver

        copy = np.empty(size, "u1")
        driver.cuCtxPushCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
        assert not driver.cuMemcpyDtoH(copy.ctypes.data, address, size)[0]
        driver.cuCtxPopCurrent()
        return pa.py_buffer(copy)

    rows, kinds = array.length, pa.types
    assert (array.offset, array.n_children, bool(array.release)) == (0, type_.num_fields, True)
    if kinds.is_null(type_):
        assert (array.n_buffers, array.null_count) == (0, rows)
        return pa.nulls(rows)
    buffers = [buffer(0, -(-rows // 512) * 64)]
    if kinds.is_large_string(type_):
        buffers.append(offsets := buffer(1, 8 * (rows + 1)))
        buffers.append(buffer(2, int(np.frombuffer(offsets, "i8")[-1])))
    elif not kinds.is_struct(type_):
        size = 4 * (rows + 1) if kinds.is_nested(type_) else -(-rows * type_.bit_width // 8)
        buffers.append(buffer(1, size))
    assert array.n_buffers == len(buffers)
    fields = range(type_.num_fields)
    children = [downloaded(array.children[n][0], type_.field(n).type, device) for n in fields]
    return pa.Array.from_buffers(type_, rows, buffers, array.null_count, children=children)


@pytest.mark.exhaustive
def test_the_structures_on_the_device(device, tmp_path):
    table = gp.read_vortex(write(tmp_path, TABLE)).scan()
    schema, capsule = table.__arrow_c_device_array__()
    exported, values = opened(capsule), table["number"].values
    assert (exported.device_type, exported.sync_event) == (1 if device == "sim" else 2, None)
    assert device == "sim" or exported.device_id == 0
    assert exported.array.children[0][0].buffers[1] == view_of(values).pointer
    alive = weakref.ref(values)
    del table, values
    gc.collect()
    found = downloaded(exported.array, pa.DataType._import_from_c_capsule(schema), device)
    wanted = TABLE.set_column(5, "pair", TABLE["pair"].cast(pa.list_(pa.int64())))
    assert_same_table(pa.Table.from_struct_array(found), wanted)
    assert alive() is not None
    del capsule, exported
    gp.synchronize()
    assert alive() is None


@pytest.mark.exhaustive
def test_other_libraries_take_a_table_and_its_columns(device, tmp_path):
    table = gp.read_vortex(write(tmp_path, TABLE)).scan()
    assert_same_table(pa.table(table), TABLE)
    assert_same(pa.array(table["text"]), TABLE["text"])
    polars, duckdb = map(pytest.importorskip, ("polars", "duckdb"))
    assert polars.DataFrame(table).equals(polars.DataFrame(TABLE))
    assert polars.Series(table["text"]).to_list() == TABLE["text"].to_pylist()
    query = "select sum(number), max(text), sum(cents), sum(len(list)) from rows"
    found, wanted = (duckdb.from_arrow(x).query("rows", query).fetchall() for x in (table, TABLE))
    assert found == wanted
