"""scikit-learn's own tests of its KMeans, from the installed package, with ours in its place."""

import importlib
import inspect
import itertools
from functools import partial
from types import SimpleNamespace

import pytest
from sklearn import cluster

import gpucoop as gp

theirs = importlib.import_module("sklearn.cluster.tests.test_k_means")

CANNOT_PASS = {
    "test_kmeans_init_auto_with_initial_centroids": "it reads the private _n_init",
    "test_n_init_auto": "it reads the private _n_init",
    "test_sample_weight_init": "it calls the private _init_centroids",
    "test_sample_weight_zero": "it calls the private _init_centroids",
    "test_kmeans_verbose": "it matches the wording of what verbose prints",
    "test_warning_elkan_1_cluster": "it matches a warning that Lloyd's iteration is run instead",
}
FIXTURES = {"global_random_seed": 42, "global_dtype": "float64"}


def cases_of(function):
    """The keywords of each call that uses KMeans."""
    axes = []
    for mark in getattr(function, "pytestmark", []):
        if mark.name == "parametrize":
            names, rows = mark.args[0].replace(" ", "").split(","), mark.args[1]
            rows = rows if len(names) > 1 else [[each] for each in rows]
            axes.append([dict(zip(names, row, strict=True)) for row in rows])
    for parts in itertools.product(*axes):
        case = {name: value for part in parts for name, value in part.items()}
        classes = [each for each in case.values() if inspect.isclass(each)]
        is_used = cluster.KMeans in classes or "KMeans" in function.__code__.co_names
        if is_used and cluster.MiniBatchKMeans not in classes:
            yield case


CASES = [
    pytest.param(function, case, id=f"{name.removeprefix('test_')}-{number}")
    for name, function in vars(theirs).items()
    if name.startswith("test_") and name not in CANNOT_PASS
    for number, case in enumerate(cases_of(function))
]


def test_the_suite_is_found():
    assert len(CASES) > 100


@pytest.mark.exhaustive
@pytest.mark.parametrize(("function", "case"), CASES)
def test_it_passes(device, monkeypatch, function, case):
    if device == "sim" and "5000" in inspect.getsource(function):
        pytest.skip("hundreds of iterations on 5,000 rows are for the GPU")
    monkeypatch.setenv("GPUCOOP_CHECK_RACES", "0")
    monkeypatch.setattr(theirs, "KMeans", gp.KMeans)
    # An error or a warning must be of their class, and is in our words.
    checks = {name: partial(_without_match, getattr(pytest, name)) for name in ("raises", "warns")}
    monkeypatch.setattr(theirs, "pytest", SimpleNamespace(approx=pytest.approx, **checks))
    wanted = inspect.signature(function).parameters
    fixtures = {name: value for name, value in FIXTURES.items() if name in wanted}
    function(**fixtures, **{n: gp.KMeans if v is cluster.KMeans else v for n, v in case.items()})


def _without_match(check, kind, match=None):
    return check(kind)
