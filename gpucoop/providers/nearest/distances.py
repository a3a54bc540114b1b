"""Measures again the distances that a fast search has left in doubt, to the winners it found."""

from gpucoop.builder import host, math
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop.groups import this_grid, this_warp
from gpucoop.builder.syntax.functions import func
from gpucoop.providers.matrices.base import ArgminOutputs, ProblemShape, part_of
from gpucoop.providers.matrices.vectors import distance_between
from gpucoop.providers.nearest.base import Inputs, Problem
from gpucoop.providers.nearest.redo_list import DISTANCES
from gpucoop.providers.nearest.workspace import Workspace
from gpucoop.rounding import ceil_divide

_THREADS, _BLOCKS_PER_PROCESSOR = 256, 4
_LANES_BY_ROW_BYTES = {128: 2, 256: 4, 512: 8}
_LANES_OF_LONG_ROWS = 16


def lanes_for(problem: Inputs) -> int:
    """How many threads measure a distance together."""
    row_bytes = (problem.most_features or math.inf) * max(
        each.dtype.itemsize for each in (problem.x, problem.centroids)
    )
    fitting = (lanes for most, lanes in _LANES_BY_ROW_BYTES.items() if row_bytes <= most)
    return next(fitting, _LANES_OF_LONG_ROWS)


def launch_remeasuring(problem: Problem, workspace: Workspace) -> None:
    size, outputs = problem.size, problem.outputs
    if outputs.distances is None:
        return
    lanes = lanes_for(problem)
    blocks = ceil_divide(size.batches * size.rows * lanes, _THREADS)
    blocks = math.minimum(blocks, host.processors() * _BLOCKS_PER_PROCESSOR)
    arguments = problem.metric, problem.x, problem.centroids, outputs, size, workspace, lanes
    host.launch(remeasure, blocks, _THREADS, *arguments)


@func
def remeasure(
    metric: str,
    x: Array,
    centroids: Array,
    outputs: ArgminOutputs,
    size: ProblemShape,
    workspace: Workspace,
    count: int,
) -> None:
    """Computes each distance that was left as NaN, with `count` lanes for a row."""
    if workspace.redo_list.flags[DISTANCES] == 0:
        return
    grid, lanes, distances = this_grid(), this_warp().group_by(count), outputs.distances
    assert distances is not None
    for place in range(grid.rank() // count, size.batches * size.rows, grid.count() // count):
        batch, row = divmod(place, size.rows)
        label = part_of(outputs.labels, batch, 1)[row]
        if (label >= 0) & math.isnan(part_of(distances, batch, 1)[row]):
            pair = part_of(x, batch)[row], part_of(centroids, batch)[label]
            distance = distance_between(lanes, metric, *pair)
            lanes.sync()  # All have read the NaN before it is replaced.
            if lanes.rank() == 0:
                part_of(distances, batch, 1)[row] = distance
