"""No call uses the numbers that a mask hides."""

import numpy as np
import pytest

import gpucoop as gp
from gpucoop import codec

da = pytest.importorskip("dask.array")

X = np.float32([[1], [2], [-999]])
MASKED = np.ma.masked_less(X, 0)


class Convertible:
    """NumPy's conversion of it drops the mask."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


ROW = MASKED[:, 0]


@gp.kernel
def first(x, out):
    out[0] = x[0]


class Variable:
    """As one of netCDF, it shows its mask only once it is read."""

    shape, dtype, __array__ = X.shape, X.dtype, X.__array__

    def __getitem__(self, rows):
        return MASKED[rows]


def fitted():
    model = gp.KMeans(1)
    model.cluster_centers_ = X[:1]
    return model


CALLS = {
    "kernel": lambda: first[1, 1](ROW, np.zeros(1)),
    "kernel's result": lambda: first[1, 1](np.zeros(1), ROW),
    "source that converts itself": lambda: gp.copyto(np.zeros(X.shape), Convertible(MASKED)),
    "X that converts itself": lambda: gp.KMeans(1).fit(Convertible(MASKED)),
    "weights that convert themselves": lambda: gp.KMeans(1).fit(X, None, Convertible(MASKED[:, 0])),
    "weights in Dask": lambda: gp.KMeans(1).fit(
        X, None, pytest.importorskip("dask.array").from_array(MASKED[:, 0])
    ),
    "masked number": lambda: first[1, 1](np.ma.masked, np.zeros(1)),
    "compile": lambda: first.compile(ROW, ROW, block=1),
    "copyto": lambda: gp.copyto(X.copy(), MASKED),
    "copyto's result": lambda: gp.copyto(MASKED, X),
    "copyto of lists": lambda: gp.copyto(np.zeros((1, 2, 3)), [[ROW, ROW]]),
    "rms_norm": lambda: gp.rms_norm(X.T, ROW),
    "nearest": lambda: gp.nearest(X, MASKED),
    "kmeans": lambda: gp.kmeans(MASKED, 1),
    "kmeans' weights": lambda: gp.kmeans(X, 1, weights=ROW),
    "explain": lambda: gp.explain(gp.kmeans, X, 3, init=MASKED),
    "fit": lambda: gp.KMeans(1).fit(MASKED),
    "fit of a list": lambda: gp.KMeans(1).fit(list(MASKED)),
    "fit of a file": lambda: gp.KMeans(1).fit(Variable()),
    "sample_weight": lambda: gp.KMeans(1).fit(X, sample_weight=abs(ROW)),
    "init": lambda: gp.KMeans(3, init=MASKED).fit(X),
    "predict": lambda: fitted().predict(MASKED),
    "Dask fit": lambda: gp.KMeans(1).fit(da.from_array(MASKED)),
    "Dask weights": lambda: gp.KMeans(1).fit(da.from_array(X), None, da.from_array(abs(ROW))),
    "Dask nearest": lambda: gp.nearest(da.from_array(MASKED), X),
    "plain": lambda: codec.plain(ROW),
    "dictionary": lambda: codec.dictionary(np.uint8([0]), ROW),
    "concatenate": lambda: codec.concatenate([ROW]),
    "decode": lambda: codec.plain(X[:, 0]).decode(out=ROW),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_masked_array_is_refused(simulator, name):
    with pytest.raises(gp.Error, match="is masked, and its mask would be ignored"):
        CALLS[name]()
    assert MASKED.data.tolist() == [[1], [2], [-999]]
