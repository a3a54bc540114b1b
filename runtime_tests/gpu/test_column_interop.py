"""Columns among other libraries' arrays, streams and graphs."""

import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product

import numpy as np
import pytest

import gpucoop as gp
from gpucoop import codec, coop

pytestmark = pytest.mark.usefixtures("gpu")


def test_results_go_to_other_libraries_without_a_copy(torch):
    cupy, values = pytest.importorskip("cupy"), np.arange(1000, dtype="f4")
    decoded = codec.validity(values, values % 3 > 0).decode()
    tensor, mask = torch.from_dlpack(decoded.values), torch.from_dlpack(decoded.validity)
    assert cupy.asarray(decoded.values).data.ptr == tensor.data_ptr()
    assert cupy.from_dlpack(decoded.values).data.ptr == tensor.data_ptr()
    del decoded
    gc.collect()
    torch.zeros(1000, device="cuda"), torch.zeros(1000, dtype=torch.bool, device="cuda")
    assert tensor[mask].tolist() == values[values % 3 > 0].tolist()
    assert torch.from_dlpack(codec.plain(values)[:0].decode().values).shape == (0,)


def test_buffers_on_the_device_at_any_alignment(torch):
    memory = torch.arange(9000, dtype=torch.int16, device="cuda")
    for buffer in (memory, memory[1:], memory[::3]):
        out = torch.zeros(len(buffer) + 1, dtype=torch.int16, device="cuda")
        codec.frame(buffer, 5).decode(out=out[1:])
        assert torch.equal(out[1:], buffer + 5)
    with pytest.raises(gp.Error, match="out overlaps an array that the column is made of"):
        codec.frame(memory, 5).decode(out=memory)


def test_the_current_stream_and_a_consumers(torch):
    source = torch.zeros(2**20, dtype=torch.int32, device="cuda")
    column = codec.frame(source, 1)
    column.decode()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        source += 6
        decoded = column.decode()
    assert torch.from_dlpack(decoded.values).eq(7).all()


def test_a_column_that_is_dropped_while_it_is_decoded(torch):
    column, stream = codec.plain(np.arange(2**20, dtype="i4")), torch.cuda.Stream()
    column.decode()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(100_000_000)
        decoded = column.decode()
    del column
    gc.collect()
    litter = [torch.zeros(size, dtype=torch.int32, device="cuda") for size in (16, 2**20) * 4]
    assert torch.from_dlpack(decoded.values).tolist() == list(range(2**20))
    assert not any(each.any() for each in litter)


def test_a_graph(torch):
    column, graph = codec.sequence(0, 2, 5000, "int32"), torch.cuda.CUDAGraph()
    out = torch.from_dlpack(column.decode().values)
    with torch.cuda.graph(graph):
        column.decode(out=out)
        with pytest.raises(gp.Error, match="once before a CUDA graph captures"):
            column[1:].decode(out=out[1:])
    out.zero_()
    graph.replay()
    assert out.tolist() == list(range(0, 10000, 2))


def test_a_graph_with_results_of_its_own(torch):
    source, graph = torch.zeros(999, dtype=torch.int32, device="cuda"), torch.cuda.CUDAGraph()
    column = codec.validity(source, np.arange(999) > 0)
    column.decode()
    with torch.cuda.graph(graph):
        decoded = column.decode()
    readers = decoded.to_arrow, partial(np.asarray, decoded.values)
    for value, (stream, read) in enumerate(product([None, torch.cuda.Stream()], readers), 3):
        with torch.cuda.stream(stream):
            source.fill_(value)
            torch.cuda._sleep(10**8)  # A read on any other stream would overtake the replay.
            graph.replay()
            assert read().tolist()[1:] == [value] * 998


def test_a_result_outlives_the_stream_that_it_was_made_on():
    cupy = pytest.importorskip("cupy")
    decoded = codec.sequence(0, 1, 5000, "int32").decode(stream=cupy.cuda.Stream())
    gc.collect()
    assert cupy.from_dlpack(decoded.values).tolist() == list(range(5000))


@pytest.mark.huge
def test_over_2_to_the_32_rows(torch, plenty_of_memory):
    """Words of all ones hold the value 1 in every row."""
    length = 2**32 + 5000
    words = torch.full((-(-length // 1024) * 128,), 255, dtype=torch.uint8, device="cuda")
    words[-128:] = 0
    rows = torch.arange(7, length - 2000, 4099, device="cuda")
    column = codec.unpack(words, 1, length, patches=(rows, (rows % 200 + 2).to(torch.uint8)))
    found = torch.from_dlpack(column[3:].decode().values)
    assert torch.equal(found[rows - 3], (rows % 200 + 2).to(torch.uint8))
    found[rows - 3], edge = 1, length // 1024 * 1024 - 3
    assert (found[:edge].min().item(), found[:edge].max().item(), found[edge:].max().item()) == (
        1,
        1,
        0,
    )


def test_without_any_array_library():
    script = (
        "import sys, numpy, gpucoop as gp; decoded = gp.codec.sequence(1, 2, 3, 'int8').decode();"
        "print(numpy.array(decoded.values), decoded.to_arrow().tolist(), 'torch' in sys.modules)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True)
        == "[1 3 5] [1, 3, 5] False\n"
    )


@gp.kernel
def copy_rows(column, out):
    block, start = coop.this_block(), gp.block_idx.x * 512
    coop.store(block, out, coop.load(block, column, 4, offset=start)[0], offset=start)


def test_a_kernel_keeps_its_column_and_a_graph_captures_it(torch):
    column, out = codec.plain(np.arange(2**20, dtype="i4")), torch.zeros(2**20, device="cuda")
    copy_rows[2048, 128](column, out)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        copy_rows[2048, 128](column, out)
        with pytest.raises(gp.Error, match="once before a CUDA graph captures"):
            copy_rows[2048, 128](column[1:], out)
    out.zero_()
    graph.replay()
    assert out.tolist() == list(range(2**20))
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        copy_rows[2048, 128](column, out.zero_())
    del column
    gc.collect()
    litter = [torch.zeros(size, dtype=torch.int32, device="cuda") for size in (16, 2**20) * 4]
    torch.cuda.synchronize()
    assert out.tolist() == list(range(2**20))
    assert not any(each.any() for each in litter)


def test_a_kernel_cannot_write_to_what_its_column_is_made_of(torch):
    memory = torch.arange(512, device="cuda")
    with pytest.raises(gp.Error, match="'out', and that array overlaps one that a column is made"):
        copy_rows[1, 128](codec.frame(memory, 1), memory)


def test_a_reduction_follows_its_stream_and_is_not_captured(torch):
    source, stream = torch.zeros(2**20, dtype=torch.int32, device="cuda"), torch.cuda.Stream()
    column = codec.frame(source, 1)
    assert column.sum() == 2**20
    with torch.cuda.stream(stream):
        torch.cuda._sleep(50_000_000)
        source += 2
        assert column.sum() == 3 * 2**20
        torch.cuda._sleep(50_000_000)
        source += 2
    assert column.sum(stream=stream) == 5 * 2**20
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        source += 1
        with pytest.raises(gp.Error, match="waits for the device, so no CUDA graph"):
            column.sum()


@pytest.mark.threads
def test_reductions_from_several_threads():
    columns = [codec.sequence(n, 1, 10**6, "int64") for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda column: {column.sum() for _ in range(200)}, columns))
    assert found == [{sum(range(n, n + 10**6))} for n in range(8)]


@pytest.mark.huge
def test_reducing_over_2_to_the_32_rows():
    column = codec.sequence(0, 1, length := 2**33 + 5, "int64")
    assert (column.mean(), column[:-1].max()) == ((length - 1) / 2, length - 2)
    assert column.sum() == length * (length - 1) // 2
