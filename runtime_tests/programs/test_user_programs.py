"""What a program can do, each held against NumPy."""

import pickle
import sys
from dataclasses import dataclass
from typing import NamedTuple

import cloudpickle
import numpy as np
import pytest
from support import output_of

import gpucoop as gp
from gpucoop import codec, coop

pytestmark = pytest.mark.usefixtures("device")


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def normalized(x):
    return x / np.sqrt((x.astype(float) ** 2).mean(-1, keepdims=True) + 1e-6)


@gp.kernel
def row_means(x, means):
    block, total = coop.this_block(), 0.0
    for column in range(block.rank(), x.shape[1], block.count()):
        total += x[gp.block_idx.x, column]
    means[gp.block_idx.x] = coop.sum(block, total) / x.shape[1]


@gp.kernel
def subtract(x, means, out):
    for column in range(gp.thread_idx.x, x.shape[1], gp.block_dim.x):
        out[gp.block_idx.x, column] = x[gp.block_idx.x, column] - means[gp.block_idx.x]


@gp.kernel
def affine(x, factor, term, out):
    out[gp.block_idx.x] = x[gp.block_idx.x] * factor + term


@gp.program
def centre(x):
    means = gp.empty(len(x), gp.float32)
    row_means[len(x), 32](x, means)
    out = gp.empty_like(x)
    subtract[len(x), 32](x, means, out)
    return gp.rms_norm(out, None)


@gp.program
def mapped(x, factor, term=0):
    out = gp.empty_like(x)
    affine[len(x), 1](x, factor, term, out)
    return out


def centred(x):
    return normalized(x - x.mean(1, keepdims=True))


def test_it_allocates_launches_and_calls_the_library(traces):
    centre(noise(3, 48))
    traces.clear()
    for rows in (5, 5, 5, 1, 70):
        np.testing.assert_allclose(centre(noise(rows, 48)), centred(noise(rows, 48)), atol=1e-5)
    assert not traces


@pytest.mark.parametrize("shape", [(0, 48), (2, 7), (2, 3000)])
def test_sizes_of_another_class_are_traced_anew(shape):
    centre(noise(3, 48))
    np.testing.assert_allclose(centre(noise(*shape)), centred(noise(*shape)), atol=1e-5)


def test_loops_and_branches_on_sizes_stay_in_the_ir(traces):
    @gp.program
    def doubled(x, rounds):
        for _ in range(rounds):
            x = mapped(x, 2)
        if len(x) > 4:
            return mapped(x, 1, len(x))[1:]
        return x

    for length, rounds in [(3, 0), (3, 4), (6, 1), (6, 0)]:
        wanted = noise(length) * 2**rounds
        wanted = (wanted + length)[1:] if length > 4 else wanted
        np.testing.assert_allclose(doubled(noise(length), rounds), wanted, rtol=1e-6)
    assert len(traces) == 1


def test_workspace_is_freed_after_its_last_use():
    @gp.program
    def chain(x, out):
        for _ in range(20):
            first = mapped(x, 1)
            affine[len(x), 1](mapped(mapped(first, 1), 1), 1, 0, out)

    x = noise(1000)
    explanation = gp.explain(chain, x, x.copy())
    assert explanation.workspace_bytes == 2 * x.nbytes
    assert sum(explanation.launches.values()) == 80


def test_a_size_that_a_loop_keeps_has_its_class_and_one_that_changes_is_remarked():
    @gp.program
    def repeated(x, rounds):
        for _ in range(rounds):
            x = gp.rms_norm(x, None)
        return x

    @gp.program
    def prefixes(x, out):
        for length in range(1, x.shape[1] + 1):
            out[:, length - 1] = gp.rms_norm(x[:, :length], None)[:, length - 1]

    x, out = noise(2, 8), np.zeros((2, 8), np.float32)
    np.testing.assert_allclose(repeated(x, 2), normalized(normalized(x)), rtol=1e-5)
    assert "longest = 8" in repeated.compile(x, 2).ir
    prefixes(x, out)
    wanted = np.stack([normalized(x[:, :n])[:, -1] for n in range(1, 9)], 1)
    np.testing.assert_allclose(out, wanted, rtol=1e-5)
    assert "not known for norm.rms" in str(gp.explain(prefixes, x, out))


def test_results_are_arguments_views_numbers_and_constants():
    @gp.program
    def several(x, n):
        made = gp.zeros((2, n), gp.uint16)
        made[1] = 40_000
        return {"same": x, "view": x[1:].T, "made": made, "rest": (n / 2, n > 2, gp.uint8(n), "a")}

    for _ in range(3):
        found = several(x := noise(3, 2), 200)
        assert found["same"] is x and np.shares_memory(found["view"], x)
        np.testing.assert_array_equal(found["view"], x[1:].T)
        np.testing.assert_array_equal(
            found["made"], np.uint16([[0] * 200, [40_000] * 200]), strict=True
        )
        assert found["rest"] == (100.0, True, 200, "a")
        assert list(map(type, found["rest"])) == [float, bool, np.uint8, str]


def host_arithmetic(n, x):
    root = (n + 0.5) ** 0.5
    return n // -7, n % -7, int(root), root / x, x < n, min(x, root), (n << 3) ^ n, round(x), -x % 3


def test_numbers_mean_on_the_host_what_they_do_in_python():
    program = gp.program(host_arithmetic)
    for n, x in [(100, 2.5), (0, -3.5), (2**40 + 1, 1e12)]:
        assert program(n, x) == pytest.approx(host_arithmetic(n, x), rel=1e-15)


def test_reading_an_element_waits_for_it():
    @gp.program
    def halvings(x):
        count = 0
        while x[0] > 1:
            affine[len(x), 1](x, 0.5, 0, x)
            count += 1
        return count, x[1]

    for _ in range(3):
        assert halvings(np.float32([20, 64])) == (5, 2)
    assert not gp.explain(halvings, noise(2)).is_complete
    with pytest.raises(ValueError, match="index 1 is out of bounds for axis 0 with size 1"):
        halvings(np.float32([1]))


def test_views_and_copies():
    @gp.program
    def rearranged(x):
        out = gp.empty((x.shape[1], x.shape[0]), gp.float64)
        gp.copyto(out, x.T)
        out[0] = -1
        return out.reshape(-1)

    wanted = noise(3, 5).T.astype(float)
    wanted[0] = -1
    np.testing.assert_array_equal(rearranged(noise(3, 5)), wanted.ravel())


def test_a_constant_that_comes_from_a_size_compiles_for_each_value():
    @gp.kernel
    def reverse(x, length: gp.Const):
        kept = gp.shared_array(length, x.dtype)
        kept[gp.thread_idx.x] = x[gp.thread_idx.x]
        coop.this_block().sync()
        x[gp.thread_idx.x] = kept[length - 1 - gp.thread_idx.x]

    program = gp.program(lambda x: reverse[1, len(x)](x, len(x)))
    for length in (3, 40, 3):
        program(x := noise(length))
        np.testing.assert_array_equal(x, noise(length)[::-1])


def test_a_grid_that_waits_for_itself():
    @gp.kernel
    def count(out):
        out[0] = coop.sum(coop.this_grid(), 1)

    @gp.program
    def threads():
        out = gp.empty(1, gp.int64)
        count[min(count.resident_blocks(out, block=32), 3), 32](out)
        return out

    assert np.asarray(threads()).tolist() == [96]


def test_searches_and_columns():
    @gp.kernel
    def first_rows(column, out):
        values, _ = coop.load(coop.this_block(), column, 1)
        out[gp.thread_idx.x] = values[0]

    @gp.program
    def labels_of(column, centroids):
        head = gp.empty(32, gp.float32)
        first_rows[1, 32](column, head)
        return gp.nearest(column.decode().values.reshape(-1, 2), centroids).labels, head

    x, centroids = noise(200, 2), noise(200, 2)[:5] + 0.1
    labels, head = labels_of(codec.concatenate([x.ravel()[:90], x.ravel()[90:]]), centroids)
    np.testing.assert_array_equal(labels, ((x[:, None] - centroids) ** 2).sum(-1).argmin(1))
    np.testing.assert_array_equal(head, x.ravel()[:32])


def test_a_program_decodes_to_an_array():
    @gp.program
    def fill(column, out, provider: gp.Const = None):
        column.decode(out=out, provider=provider)

    column, table = codec.plain(x := noise(300)), np.zeros((300, 2), np.float32)
    fill(column, table[:, 1]), fill(column, row := np.zeros_like(x), "staged")
    np.testing.assert_array_equal(table.T, [np.zeros(300), x])
    np.testing.assert_array_equal(row, x)
    for out, message in (row[1:], r"shape \(300,\); got \(299,\)"), (np.zeros(300), "of float32"):
        with pytest.raises(gp.Error, match=message):
            fill(column, out)
    with pytest.raises(gp.Error, match="fused"):
        fill(column, row, "unknown")


class Pair(NamedTuple):
    x: object
    factor: float


@dataclass
class Job:
    pairs: list
    out: object
    names: dict


def test_containers_of_arrays_and_numbers(traces):
    @gp.kernel
    def weighted(job):
        terms = (pair.x[gp.thread_idx.x] * pair.factor for pair in job.pairs)
        job.out[gp.thread_idx.x] = sum(terms) + job.names["term"][0]

    x = noise(8)
    for call in weighted[1, 8], gp.program(lambda job: weighted[1, len(x)](job)):
        for factor in (2.0, 3.0, 3.0, 3.0, 4.0):
            call(job := Job([Pair(x, factor), Pair(2 * x, 1.0)], np.zeros_like(x), {"term": (5,)}))
            np.testing.assert_allclose(job.out, (factor + 2) * x + 5, rtol=1e-5)
    assert len(traces) == 2


def test_a_captured_setting_is_read_at_each_call():
    settings = {"factor": 2}
    program = gp.program(lambda x: mapped(x, settings["factor"]))
    for settings["factor"] in (2, 2, 2, 3, 2):
        np.testing.assert_array_equal(program(noise(4)), noise(4) * settings["factor"])


@pytest.mark.exhaustive
def test_its_ir_runs_by_itself(run_on):
    x = noise(5, 48)
    (result,) = run_on(centre.compile(x).ir, x)
    np.testing.assert_allclose(result, centred(x), atol=1e-5)
    labels, _ = run_on(gp.explain(gp.nearest, x, x[:2]).ir, x, x[:2], np.int64(2**20))
    np.testing.assert_array_equal(labels, ((x[:, None] - x[:2]) ** 2).sum(-1).argmin(1))


def test_it_compiles_for_any_architecture():
    compiled = centre.compile(noise(5, 48), arch="sm_80")
    assert compiled.ptx.count(".target sm_80") == 3
    assert "plain" in [each.choice for each in compiled.remarks]


def test_it_pickles_by_name_and_by_value():
    @gp.program
    def tripled(x, factor: gp.Const = 3):
        return mapped(x, factor)

    assert pickle.loads(pickle.dumps(centre)) is centre
    assert pickle.loads(pickle.dumps(gp.nearest)) is gp.nearest
    np.testing.assert_array_equal(pickle.loads(cloudpickle.dumps(tripled))(noise(4)), 3 * noise(4))


OUTSIDE = noise(4)
BAD_PROGRAMS = [
    (lambda x: mapped(OUTSIDE, 2), "from outside the program"),
    (lambda x: mapped(x, 2, stream=0), "runs on one stream"),
    (lambda x: gp.empty(len(x) - 5, gp.int8), "cannot be negative; got -1"),
    (lambda x: gp.empty(2.5, gp.int8), "an extent must be an integer"),
    (lambda x: gp.thread_idx.x, "cannot run on the host"),
    (lambda x: gp.rms_norm(x, x[1:]), r"weight has the shape \(4,\); got \(3,\)"),
    (lambda x: x[: len(x) - 5], "negative bound"),
    (lambda x: x.reshape(3, -1), r"cannot reshape \(4,\)"),
    (lambda x: x[::2].reshape(2, 1), "only a packed array"),
    (lambda x: affine[1, gp.int32(x[0])](x, 1, 1, x), "a block must be known when compiling"),
]


@pytest.mark.parametrize(("function", "message"), BAD_PROGRAMS)
def test_a_mistake_is_an_error_at_the_users_line(function, message):
    with pytest.raises(gp.Error, match=message) as caught:
        gp.program(function)(noise(4))
    assert caught.value.location.file == __file__


def test_a_library_calls_check_comes_before_any_launch():
    @gp.program
    def late(x, weight):
        affine[len(x), 1](x, 0, 0, x)
        return gp.rms_norm(x, weight)

    late(noise(4), noise(4))
    with pytest.raises(ValueError, match="weight has the shape"):
        late(x := noise(4), noise(3))
    np.testing.assert_array_equal(x, noise(4))


def test_limits_and_misuse():
    endless = []
    endless.append(endless)
    many = gp.kernel(lambda arrays: None)
    for call, message in [
        (lambda: gp.empty(3, gp.int8), "inside a @gp.program"),
        (lambda: gp.program(lambda stream: None), "takes stream= by itself"),
        (lambda: mapped(endless, 1), "nested at most 64 deep"),
        (lambda: mapped([0] * 5000, 1), "the limit is 4096 arrays and numbers"),
        (lambda: mapped(Pair(noise(1), {2}), 1), "argument 'x.factor' of mapped"),
        (lambda: many[1, 1]([noise(1)] * 300), "4336 bytes of parameters.*takes 4800"),
        (lambda: gp.kernel(lambda x: mapped(x, 2))[1, 1](noise(1)), "for the host to call"),
    ]:
        with pytest.raises(gp.Error, match=message):
            call()


TYPED = """
import numpy as np, gpucoop as gp

@gp.kernel
def clip(x):
    if x[gp.thread_idx.x] > 1:
        x[gp.thread_idx.x] = 1

@gp.program
def clip_rows(x):
    for row in range(len(x)):
        clip[1, 2](x[row])

clip_rows(x := np.arange(4).reshape(2, 2))
print(x.tolist())
"""


@pytest.mark.skipif(sys.version_info < (3, 13), reason="older interpreters keep no source")
def test_at_the_interactive_prompt(simulator):
    assert output_of(sys.executable, "-i", input=TYPED).stdout == "[[0, 1], [1, 1]]\n"


def test_a_copy_broadcasts_an_extent_of_one():
    @gp.program
    def fill(out, x):
        gp.copyto(out, x)
        out[1:] = x[:1]

    for shape in (5, 3), (1, 3), (5, 1), (1, 1), (5, 3):
        x = np.arange(np.prod(shape), dtype=np.int32).reshape(shape) + 1
        fill(out := np.zeros((5, 3), np.int32), x)
        np.testing.assert_array_equal(out, np.broadcast_to(x[:1], (5, 3)))


def test_an_array_that_a_loop_carries_is_neither_copied_nor_taken_for_unaligned():
    @gp.program
    def layers(x, weight, count):
        for _ in range(count):
            x = gp.rms_norm(x, weight, 0.0, provider="tma")
        return x

    x, weight = np.random.default_rng(0).random((2, 2, 3, 64), np.float32)
    wanted, weight = x, weight[0, 0]
    for _ in range(3):
        wanted = wanted / np.sqrt((wanted**2).mean(-1, keepdims=True)) * weight
    np.testing.assert_allclose(layers(x, weight, 3), wanted, rtol=1e-5)
    explanation = gp.explain(layers, x, weight, 3)
    assert sum(explanation.launches.values()) == 3
    assert "provider of norm.rms: tma" in str(explanation)


def test_a_carried_array_whose_layout_changes():
    @gp.program
    def layers(x, count):
        for _ in range(count):
            x = gp.rms_norm(x, None, 0.0)
        return x

    x = np.random.default_rng(0).random((3, 4, 9), np.float32)[:, :3, 1:]
    np.testing.assert_allclose(layers(x, 2), x / np.sqrt((x**2).mean(-1, keepdims=True)), rtol=1e-5)


def test_views_of_a_result_share_its_memory():
    @gp.program
    def three(x):
        out = gp.zeros((2, len(x)), x.dtype)
        out[1] = x
        return out, out[1], out

    for _ in range(3):
        whole, row, again = three(np.int32([4, 5]))
        assert row.tolist() == [4, 5]
        row[0] = 7
        assert whole.tolist() == again.tolist() == [[0, 0], [7, 5]]


@pytest.mark.parametrize("function", [np.sum, np.max, np.argmax])
def test_numpy_refuses_a_traced_array(function):
    with pytest.raises(gp.Error, match="NumPy's functions cannot take"):
        gp.program(lambda x: function(x))(np.ones(3))


def test_equal_keys_of_other_types_are_other_keys():
    product = gp.program(lambda table: [gp.int8(100) * key for key in table])
    assert [product({key: np.ones(1)}) for key in (2, 2, 2, 2.0)] == [[-56]] * 3 + [[200]]


def test_an_array_without_axes_can_be_assigned():
    @gp.program
    def reset(flag):
        flag[()] = 3

    reset(flag := np.array(0))
    assert flag == 3


def test_the_signs_of_results_are_in_the_ir(run_on):
    @gp.program
    def narrow(x):
        out = gp.empty(len(x), gp.int8)
        out[:] = x
        return out, x

    x = np.uint8([200, 1])
    assert [each.tolist() for each in run_on(narrow.compile(x).ir, x)] == [[-56, 1], [200, 1]]


@gp.kernel
def count_steps(start, stop, step, count):
    for _ in range(start, stop, step):
        count[0] += 1


@gp.program
def steps_on_the_host(start, stop, step):
    count = 0
    for _ in range(start, stop, step):
        count += 1
    return count


@pytest.mark.parametrize(
    "numbers", [(1, 10, 2**63 - 1), (2**63 - 3, 2**63 - 1, 5), (-2, -9, -(2**63))]
)
def test_a_step_past_the_end_does_not_wrap(numbers):
    count_steps[1, 1](*numbers, count := np.zeros(1, int))
    assert steps_on_the_host(*numbers) == count[0] == len(range(*numbers))


@gp.program
def launches_on_a_row(row, blocks):
    count_steps[blocks, 1](0, 1, 1, gp.zeros((3, 4), gp.int64)[row])


@pytest.mark.parametrize("run", [gp.explain, lambda program, *given: program(*given)])
@pytest.mark.parametrize(
    ("program", "arguments", "message"),
    [
        (launches_on_a_row, (3, 1), "axis 0"),
        (launches_on_a_row, (0, -1), "got -1 for count_steps"),
        (gp.program(lambda n: gp.zeros(n, gp.float32)), (2**62,), r"at most 2\^48 elements"),
        (gp.program(lambda x, n: gp.copyto(x, n)), (np.int8([0]), 300), "300 is out of bounds"),
        (gp.program(lambda x: gp.copyto(x, 300)), (np.int8([0]),), "300 is out of bounds"),
        (gp.program(lambda column: column), (codec.plain(np.arange(3)),), "a program returns"),
    ],
)
def test_a_call_and_its_explanation_raise_alike(run, program, arguments, message):
    with pytest.raises(gp.Error, match=message):
        run(program, *arguments)


def test_an_error_in_a_program_leaves_out_the_frames_of_the_tracer():
    @gp.program
    def bad(x):
        return x.missing

    with pytest.raises(gp.Error, match="missing") as caught:
        bad(noise(4))
    assert not [each for each in caught.traceback if "/gpucoop/builder/" in str(each.path)]
