"""The ops on whole matrices, in hand-written IR."""

import numpy as np
import pytest
from searching import METRICS, all_distances, normal, whole_numbers
from support import ROOT

PAIR = """func.func @main(%x: memref<?x8xf32>, %c: memref<20x8xf32>) -> (memref<?xi64>, memref<?xf32>{kept}) {{
  %zero = arith.constant 0 : index
  %rows = memref.dim %x, %zero : memref<?x8xf32>
  %scores = host.alloc(%rows) : memref<?x20xf32>
  %labels = host.alloc(%rows) : memref<?xi64>
  %best = host.alloc(%rows) : memref<?xf32>
  tile.pairwise "{metric}" %x, %c to %scores : memref<?x8xf32>, memref<20x8xf32> to memref<?x20xf32>
  tile.row_argmin %scores to %labels, %best {flag} : memref<?x20xf32> to memref<?xi64>, memref<?xf32>
  func.return %labels, %best{scores} : memref<?xi64>, memref<?xf32>{kept}
}}"""  # noqa: E501


def test_the_example(run_on):
    x, centroids = whole_numbers((200, 64)), whole_numbers((150, 64))
    labels, largest = run_on(ROOT / "examples" / "nearest.mlir", x, centroids)
    products = all_distances(x, centroids, "inner_product")
    assert (labels == products.argmax(1)).all() and (largest == products.max(1)).all()


@pytest.mark.parametrize("is_fused", [True, False])
@pytest.mark.parametrize(
    ("metric", "largest"), list(zip(METRICS[1:], [True, True, False], strict=True))
)
@pytest.mark.sampled(12)
def test_the_other_direction_fused_and_not(run_on, metric, largest, is_fused):
    """Returning the scores keeps the ops apart."""
    x, centroids = normal((70, 8), np.float32), normal((20, 8), np.float32)
    parts = (
        {"kept": "", "scores": ""}
        if is_fused
        else {"kept": ", memref<?x20xf32>", "scores": ", %scores"}
    )
    program = PAIR.format(metric=metric, flag="{largest}" * largest, **parts)
    labels, best, *scores = run_on(program, x, centroids)
    exact = all_distances(x, centroids, metric)
    np.testing.assert_array_equal(labels, exact.argmax(1) if largest else exact.argmin(1))
    np.testing.assert_allclose(best, exact[np.arange(70), labels], atol=1e-5)
    for each in scores:
        np.testing.assert_allclose(each, exact, atol=1e-5)


@pytest.mark.parametrize("is_fused", [True, False])
@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.sampled(8)
def test_roots_whose_squares_are_out_of_range(run_on, largest, is_fused):
    x, centroids = normal((70, 8), np.float32), normal((20, 8), np.float32)
    for vectors in x, centroids:
        vectors[::3] *= np.float32(1e-30)
        vectors[1::3] *= np.float32(1e30)
    kept, scores = ("", "") if is_fused else (", memref<?x20xf32>", ", %scores")
    program = PAIR.format(metric="euclidean", flag="{largest}" * largest, kept=kept, scores=scores)
    labels, best, *scores = run_on(program, x, centroids)
    exact = all_distances(x, centroids, "euclidean")
    for found in best, exact[np.arange(70), labels]:
        np.testing.assert_allclose(found, exact.max(1) if largest else exact.min(1), rtol=1e-6)
    for each in scores:
        np.testing.assert_allclose(each, exact, rtol=1e-6)


@pytest.mark.exhaustive
def test_constant_extents_of_zero(run_on):
    program = """func.func @main(%x: memref<5x0xf32>, %none: memref<0x0xf32>) -> memref<5xi32> {
      %labels = host.alloc : memref<5xi32>
      tile.nearest "euclidean" %x, %x to %labels : memref<5x0xf32>, memref<5x0xf32> to memref<5xi32>
      %scores = host.alloc : memref<0x5xf32>
      %unused = host.alloc : memref<0xi32>
      tile.pairwise "cosine" %none, %x to %scores {provider = "fma"}
        : memref<0x0xf32>, memref<5x0xf32> to memref<0x5xf32>
      tile.row_argmin %scores to %unused : memref<0x5xf32> to memref<0xi32>
      func.return %labels : memref<5xi32>
    }"""
    assert run_on(program, np.zeros((5, 0), "f4"), np.zeros((0, 0), "f4"))[0].tolist() == [0] * 5


@pytest.mark.parametrize(
    ("attributes", "shapes", "message"),
    [
        ("", [(5, 8), (3, 7), 5], "x has 8 features, and the centroids have 7"),
        ("", [(5, 8), (3, 8), 4], r"the labels have the shape \(5,\); got \(4,\)"),
        ("", [(5, 8), (0, 8), 5], "at least one centroid"),
        (", most_features = 4", [(5, 8), (3, 8), 5], "most_features is 4; got 8"),
        (", most_centroids = 2", [(5, 8), (3, 8), 5], "most_centroids is 2; got 3"),
    ],
)
@pytest.mark.sampled(4)
def test_extents_are_checked_when_the_op_executes(run_on, attributes, shapes, message):
    program = f"""func.func @main(%x: memref<?x?xf32>, %c: memref<?x?xf32>, %l: memref<?xi32>) {{
      tile.nearest "cosine" %x, %c to %l {{provider = "unfused"{attributes}}}
        : memref<?x?xf32>, memref<?x?xf32> to memref<?xi32>
      func.return
    }}"""
    with pytest.raises(SystemExit, match=message):
        run_on(program, *map(np.zeros, shapes, ["f4", "f4", "i4"]))
