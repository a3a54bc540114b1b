"""Arguments that `gp.nearest` refuses, before it writes anything."""

import numpy as np
import pytest

import gpucoop as gp

X, CENTROIDS = np.zeros((6, 4), np.float32), np.zeros((3, 4), np.float32)
LABELS, DISTANCES = np.zeros(6, np.int32), np.zeros(6, np.float32)
COUNTLESS = np.broadcast_to(np.float32(0), (2**31 + 1, 4))


@pytest.mark.parametrize(
    ("changes", "kind", "message"),
    [
        ({"x": [[1.0]]}, TypeError, "argument 'x' of nearest: expected an array"),
        ({"x": X.astype(int)}, TypeError, "x is float16, .*int8 or uint8; got int64"),
        (
            {"x": X[0]},
            ValueError,
            r"an axis of rows and then one of features; got an array of rank 1",
        ),
        ({"x": X[:, :3]}, ValueError, "as many features; got 3 and 4"),
        (
            {"x": X.reshape(2, 3, 4), "centroids": X.reshape(3, 2, 4)},
            ValueError,
            "do not broadcast",
        ),
        ({"metric": "l1"}, ValueError, "the metric is one of sqeuclidean, .*; got 'l1'"),
        ({"precision": "fp8"}, ValueError, "precision is None or 'tf32'; got 'fp8'"),
        ({"provider": "cublas"}, ValueError, "one of direct, wgmma, mma, unfused; got 'cublas'"),
        ({"workspace_limit": 100}, ValueError, "in bytes, is at least 1024; got 100"),
        ({"workspace_limit": "1 GB"}, TypeError, "in bytes, is an integer"),
        ({"distances": DISTANCES}, TypeError, "'distances' of nearest: .* no array"),
        ({"label_dtype": np.int16}, TypeError, "labels are int32 or int64; got int16"),
        ({"label_dtype": np.int32, "centroids": COUNTLESS}, ValueError, "cannot tell 2147483649"),
        ({"out": LABELS}, TypeError, r"out is a pair of arrays, \(labels, distances\)"),
        ({"out": (LABELS[1:], None)}, ValueError, r"labels must have the shape \(6,\); got \(5,\)"),
        ({"out": (None, LABELS)}, TypeError, "distances must be of float32; got an array of int32"),
        ({"out": (LABELS, None), "label_dtype": np.int64}, TypeError, "labels must be of int64"),
        ({"out": (LABELS, DISTANCES), "distances": False}, ValueError, r"out is \(labels, None\)"),
        (
            {"out": (LABELS, LABELS.view(np.float32))},
            ValueError,
            "distances must not overlap the labels",
        ),
        ({"out": (np.broadcast_to(LABELS[0], 6), None)}, ValueError, "read-only"),
    ],
)
def test_refusals(simulator, changes, kind, message):
    for call in gp.nearest, lambda **given: gp.explain(gp.nearest, **given):
        with pytest.raises(kind, match=message) as caught:
            call(**{"x": X, "centroids": CENTROIDS} | changes)
        assert isinstance(caught.value, gp.Error)
