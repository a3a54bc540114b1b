"""The fast path repeats a recording, and must notice everything that the recording depends on."""

import gc
import subprocess
import sys
import tracemalloc
import weakref

import numpy as np
import pytest

import gpucoop as gp
from gpucoop import codec
from gpucoop.jit.dispatch import Dispatcher
from gpucoop.jit.fast_path import _Table
from gpucoop.runtime.interop import view_of


@pytest.fixture
def array(device):
    """Makes arrays that lie on the device, as those of the fast path must."""
    if device == "sim":
        return np.array
    torch = pytest.importorskip("torch")
    return lambda values: torch.from_numpy(np.array(values)).cuda()


@pytest.fixture
def slow_calls(monkeypatch):
    calls, viewed = [], Dispatcher._viewed
    monkeypatch.setattr(Dispatcher, "_viewed", lambda *given: calls.append(1) or viewed(*given))
    return calls


def scaled(x, factor, out):
    out[gp.block_idx.x] = x[gp.block_idx.x] * factor


def test_every_kind_of_call_takes_it_from_the_third_time_on(array, slow_calls):
    kernel, column = gp.kernel(scaled), codec.sequence(0, 1, 100, gp.int32)
    rows, out = np.random.default_rng(0).normal(size=(40, 16)).astype("f4"), array(np.zeros(3))

    @gp.program
    def twice(x):
        middle, result = gp.empty_like(x), gp.empty_like(x)
        kernel[len(x), 1](x, 2, middle)
        kernel[len(x), 1](middle, 2, result)
        return result

    def copied(x):
        gp.copyto(transposed := array(np.zeros((16, 40), "f4")), x.T)
        return transposed

    calls = [
        (lambda: kernel[3, 1](array([1.0, 2, 3]), 2, out) or out, [2, 4, 6]),
        (lambda: twice(array([1.0, 2])), [4, 8]),
        (lambda: gp.nearest(array(rows), array(rows[:5])).labels[:5], range(5)),
        (lambda: gp.rms_norm(array(np.full((2, 4), 3, "f4")), None, 0.0), np.ones((2, 4))),
        (lambda: copied(array(rows)), rows.T),
        (lambda: np.asarray(column.decode().values), range(100)),
        (lambda: np.array(column.sum()), 4950),
    ]
    for call, wanted in calls:
        for _ in range(18):  # NumPy's arrays lie at any of 8 places in a cache line.
            call()
        before = len(slow_calls)
        for _ in range(20):
            np.testing.assert_allclose(call().tolist(), wanted, rtol=1e-6)
        assert len(slow_calls) - before < 20


scale = gp.kernel(scaled)


@gp.kernel
def count_positive(x, count):
    gp.atomic.add(count, (), x[gp.block_idx.x] > 0)


@gp.program
def first_few(x, factor):
    """It waits in a branch, and then allocates, launches and reads its workspace again."""
    count, doubled = gp.zeros((), gp.int32), gp.empty_like(x)
    count_positive[len(x), 1](x, count)
    scale[len(x), 1](x, 2, doubled)
    length = count[()] if len(x) > 1 else 1
    assert length, "none is positive"
    out = gp.empty(length, x.dtype)
    scale[length, 1](doubled, factor, out)
    return {"out": out, "rest": x[length:], "x": x, "length": length}


def test_a_call_that_waits_is_repeated_up_to_the_wait(array, slow_calls):
    x = array([1.0, 2, 3, 4])
    for n in range(8):
        x[:] = array(values := np.where(np.arange(4) <= n % 4, 1.0 + n, -1))
        found = first_few(x, float(n))
        length = n % 4 + 1
        assert found["out"].tolist() == (2 * n * values[:length]).tolist()
        assert found["rest"].tolist() == values[length:].tolist()
        assert found["x"] is x and found["length"] == length
    x[:] = -1
    with pytest.raises(gp.Error, match="none is positive"):
        first_few(x, 1.0)
    assert len(slow_calls) == 2


def test_an_algorithm_takes_it_with_a_new_lambda_and_a_new_count(array, slow_calls):
    x, column = array(np.arange(6)), codec.sequence(0, 1, 6, gp.int64)
    for n in range(8):
        x[0], least = n, n % 2
        kept = gp.algorithms.select(x, lambda v: v > least + 3)  # noqa: B023
        assert kept.tolist() == [v for v in (n, 1, 2, 3, 4, 5) if v > least + 3]
    assert len(slow_calls) == 4
    for _ in range(4):
        assert np.asarray(gp.algorithms.select(column, lambda v: v > 3)).tolist() == [4, 5]
    assert len(slow_calls) == 6


@pytest.mark.parametrize("keeps_a_little", [False, True])
def test_after_a_wait_dead_workspace_is_freed(simulator, slow_calls, keeps_a_little):
    @gp.program
    def one_after_the_other(x):
        first, little = gp.empty_like(x), gp.empty(1, x.dtype)
        increment[1, 1](x, first)
        increment[1, 1](first, little)
        second = gp.empty(len(x) + (little[0] - 1 if keeps_a_little else first[0]), x.dtype)
        increment[1, 1](little if keeps_a_little else x, second)
        return second

    x = np.zeros(2**22, np.uint8)
    for _ in range(2):
        one_after_the_other(x)
    tracemalloc.start()
    result = one_after_the_other(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(result) == len(x) + 1 and peak < 1.5 * x.nbytes
    assert len(slow_calls) == 2 + keeps_a_little


def test_workspace_that_would_leave_gaps_is_allocated_piece_by_piece(array, slow_calls):
    @gp.program
    def growing(x):
        """Each piece is too large for the place of the one before the last."""
        piece = x
        for size in gp.unroll(1, 5):
            source, piece = piece, gp.empty(size * 2**14, x.dtype)
            scale[len(x), 1](source, 2, piece)
        result = gp.empty_like(x)
        scale[len(x), 1](piece, 1, result)
        return result

    x = array([1.0, 2])
    for _ in range(3):
        growing(x)
    slow_calls.clear()
    tracemalloc.start()
    try:
        assert growing(x).tolist() == [16, 32] and not slow_calls
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < gp.explain(growing, x).workspace_bytes + 2**17


def test_numbers_that_only_reach_a_kernel_stay_open(array, slow_calls):
    kernel, x, out = gp.kernel(scaled), array([1.0, 2, 3]), array(np.zeros(3))
    for factor in range(10):
        kernel[1 + factor % 3, 1](x, float(factor), out)
        assert out[factor % 3] == factor * (1 + factor % 3)
    assert len(slow_calls) == 2


def test_numbers_that_the_host_works_with_are_told_apart(array):
    kernel, x, out = gp.kernel(scaled), array([1.0]), array([0.0])
    program = gp.program(lambda x, factor, out: kernel[1, 1](x, factor * 2, out))
    for factor in (1.0, 1.0, 1.0, 2.0, 0.0, 0.0, 0.0, -0.0, 2**62, 2**62, 2**62, True):
        program(x, factor / 4 if factor == 2**62 else factor, out)
        wanted = 2.0**61 if factor == 2**62 else 2.0 * factor
        assert (float(out[0]), np.signbit(float(out[0]))) == (wanted, np.signbit(wanted))


def test_an_integer_that_outgrows_int64_goes_the_general_way(array):
    kernel, out = gp.kernel(lambda out, n: out.store(0, [gp.float64(n)])), array([0.0])
    for n in (1, 2, 3, 2**63 + 2**40):
        kernel[1, 1](out, n)
        assert float(out[0]) == n


def test_arrays_that_come_to_overlap(array):
    memory, wanted = array(np.arange(4096.0)), np.arange(4096.0)
    for start in (2048, 2048, 2048, 16, 16, 16, 32, 0, 2048):
        gp.copyto(memory[start : start + 1024], memory[:1024])
        wanted[start : start + 1024] = wanted[:1024].copy()
        assert memory.tolist() == wanted.tolist()


def test_a_program_that_asks_whether_its_inputs_overlap(array):
    ask, memory = gp.program(lambda x, y: gp.host.overlap(x, y)), array(np.zeros(256))
    x, y = memory[:32], memory[128:160]
    assert [ask(x, each) for each in (y, y, y, x, x, x, y)] == [0, 0, 0, 1, 1, 1, 0]


def test_results_that_come_to_overlap_are_refused(array):
    x, labels = array(np.eye(32, dtype="f4")), array(np.zeros(32, "i4"))
    distances = array(np.zeros((32, 32), "f4"))[0]
    for _ in range(3):
        gp.nearest(x, x, out=(labels, distances))
    with pytest.raises(ValueError, match="must not overlap"):
        gp.nearest(x, x, out=(labels, x[0]))


def test_it_keeps_no_argument_alive(array):
    x, column = array(np.ones((2, 4), "f4")), codec.sequence(0, 1, 9, gp.int8)
    for _ in range(3):
        gp.rms_norm(x, None, out=x), column.decode()
    alive = weakref.ref(x), weakref.ref(column)
    del x, column
    gp.synchronize()
    gc.collect()
    assert [each() for each in alive] == [None, None]


def memory_of(array):
    """The array that owns the memory of a result, which may be a view."""
    while not (isinstance(array, np.ndarray) and array.flags.owndata):
        array = next(getattr(array, n) for n in ("owner", "obj", "base") if hasattr(array, n))
    return array


@pytest.mark.parametrize(
    "call",
    [
        lambda x: gp.algorithms.select(x, lambda v: v > 0),
        lambda x: gp.algorithms.scan((x, x))[0],
        lambda x: gp.rms_norm(x, None),
    ],
)
def test_arguments_and_results_are_freed_without_a_garbage_collection(simulator, call):
    x = np.ones(8, "f4")
    call(x)
    gc.collect()
    gc.disable()
    try:
        references = sys.getrefcount(x)
        for _ in range(4):
            result = weakref.ref(memory_of(call(x)))
            assert result() is None and sys.getrefcount(x) == references
    finally:
        gc.enable()


@pytest.mark.exhaustive
def test_a_cached_call_imports_no_compiler(device):
    script = """
import pickle, sys, numpy as np, gpucoop as gp
x = np.ones((40, 16), np.float32)
gp.copyto(np.zeros((16, 40)), gp.rms_norm(x, None).T)
column = gp.codec.sparse(gp.codec.plain(np.arange(9)), (np.uint8([0]), np.array([100])))
assert pickle.loads(pickle.dumps(column)).sum() == np.sum(column.decode().values) == 136
print(gp.nearest(x, x[:5]).labels.sum(), [name in sys.modules for name in ("xdsl", "llvmlite")])
"""
    command = [sys.executable, "-c", script]
    said = [subprocess.run(command, capture_output=True, text=True).stdout for _ in range(2)]
    assert said[1] == f"0 [False, {device == 'sim'}]\n"  # LLVM links what the simulator runs.


def test_a_kernel_for_a_gpu_imports_the_passes_only_to_run_them(tmp_path):
    (script := tmp_path / "script.py").write_text("""
import sys, numpy as np, gpucoop as gp
@gp.kernel
def fill(x):
    x[0] = 81729
fill.compile(np.zeros(1), block=1)
print([name in sys.modules for name in ("gpucoop.passes.pipeline", "llvmlite.binding")])
""")
    said = [subprocess.check_output([sys.executable, script], text=True) for _ in range(2)]
    assert said == ["[True, False]\n", "[False, False]\n"]


def test_torchs_host_tensors_on_the_simulator_need_no_cuda(simulator, monkeypatch):
    torch = pytest.importorskip("torch")
    x = torch.zeros(3)
    monkeypatch.setattr(view_of(x).library, "current_stream", None)
    for value in range(4):
        gp.copyto(x, value)
    assert x.tolist() == [3, 3, 3]


@gp.kernel
def increment(x, out):
    out[0] = x[0] + 1


@gp.program
def iterated(x, count):
    for _ in range(count):
        out = gp.empty_like(x)
        increment[1, 1](x, out)
        x = out
    return x


def test_a_loop_does_not_keep_the_array_of_each_iteration(simulator, slow_calls):
    x = np.zeros(2**20, np.uint8)
    for _ in range(2):
        iterated(x, 30)
    tracemalloc.start()
    result = iterated(x, 30)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result[0], len(slow_calls)) == (30, 2) and peak < 4 * x.nbytes
    assert gp.explain(iterated, x, 30).workspace_bytes == 2 * x.nbytes


def test_a_call_that_comes_while_another_is_recorded(simulator, monkeypatch):
    """As from another thread: it must not be kept under a key that lacks its number."""
    double, x, start_over = gp.program(lambda x, n: 2 * n), np.zeros(1), _Table._start_over

    def interrupted(table):
        monkeypatch.setattr(_Table, "_start_over", start_over)
        assert [double(x, n) for n in (7, 7, 8)] == [14, 14, 16]
        start_over(table)

    double(x, 1)
    monkeypatch.setattr(_Table, "_start_over", interrupted)
    assert [double(x, n) for n in (1, 2, 3)] == [2, 4, 6]
