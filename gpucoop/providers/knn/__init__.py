"""The providers of `tile.knn`, the preferred first. docs/knn.md describes them."""

from gpucoop.builder import host
from gpucoop.dialects.attributes import to_attributes
from gpucoop.dialects.tile.searches import KnnOp
from gpucoop.providers.knn.base import KnnProvider, Unfused
from gpucoop.providers.knn.direct import Direct
from gpucoop.providers.knn.fused import Mma, Wgmma
from gpucoop.providers.knn.problem import Problem
from gpucoop.providers.knn.ranking import NEIGHBOR_CLASSES
from gpucoop.providers.nearest import classes

PROVIDERS: tuple[type[KnnProvider], ...] = (Direct, Wgmma, Mma, Unfused)


def by_preference(op: KnnOp) -> list[KnnProvider]:
    return [provider() for provider in PROVIDERS]


def specialize(op: KnnOp) -> None:
    problem = Problem(op)
    most_features, room = classes.class_of_features(problem), problem.workspace_limit // 2
    op.attributes |= to_attributes(
        {
            "most_neighbors": host.size_class(problem.k, NEIGHBOR_CLASSES),
            "most_features": most_features,
            "dense_rows": classes.has_dense_rows(problem.x),
            "many_centroids": classes.has_many_centroids(problem, most_features, room),
        }
    )
