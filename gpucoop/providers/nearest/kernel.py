"""The fused search: a persistent, warp-specialized kernel.

The loaders stream tiles of centroids past the groups. Each group multiplies them with its own rows,
and scans the scores where they are, in its registers. `gp.knn` runs it with another scanner.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from gpucoop.builder import host, math
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop import reduce
from gpucoop.builder.coop.groups import Group, this_warp
from gpucoop.builder.dtypes import bfloat16, int32, int64
from gpucoop.builder.roles import roles
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tiles.accesses import full, load
from gpucoop.builder.tiles.arithmetic import map as elementwise
from gpucoop.builder.tiles.values import Tile
from gpucoop.builder.values import Integer, Value
from gpucoop.providers.nearest import numerics
from gpucoop.providers.nearest.centroids import Centroids
from gpucoop.providers.nearest.loaders import Norms, PreparedLoader, RawLoader
from gpucoop.providers.nearest.plan import Plan
from gpucoop.providers.nearest.points import DensePoints, Points, TiledPoints
from gpucoop.providers.nearest.results import ArgminScanner, Results
from gpucoop.providers.nearest.scheduler import TileScheduler, WorkTile
from gpucoop.rounding import ceil_divide
from gpucoop.target import WARP_SIZE, WARPGROUP_SIZE


class Scanner(Protocol):
    """What a group does with its scores. It has a state for each m-tile, which it may change."""

    def start(self, group: Group) -> Any: ...

    def with_squares(self, state: Any, work: WorkTile, place: Integer, squares: Tile) -> Any:
        """Takes in the squared norms of the rows that start at this place of the work tile."""

    def scan(
        self,
        state: Any,
        work: WorkTile,
        place: Integer,
        column: Integer,
        products: Tile,
        biases: Tile,
    ) -> Any:
        """Takes in their products with the n-tile that starts at this column of it."""

    def finish(
        self, states: list[Any], work: WorkTile, rank: Value, max_bias: Value | None
    ) -> None:
        """Ends the work tile. The rank is among all threads that search."""


def launch_search(
    function: Callable[..., None],
    x: Array,
    centroids: Centroids,
    output: object,
    scheduler: TileScheduler,
    plan: Plan,
    blocks: Integer,
) -> None:
    """Launches a function that calls `search`, on at most so many blocks."""
    points = DensePoints.of(x) if plan.has_dense_points else TiledPoints(x)
    shape = math.minimum(scheduler.total_tiles, blocks), plan.groups * WARPGROUP_SIZE
    arguments = points, centroids, output, scheduler, plan
    host.launch(function, *shape, *arguments, occupancy=plan.occupancy)


def nearest(
    points: Points, centroids: Centroids, results: Results, scheduler: TileScheduler, plan: Plan
) -> None:
    search(points, centroids, ArgminScanner(results, scheduler.size.rows), scheduler, plan)


def search(
    points: Points, centroids: Centroids, scanner: Scanner, scheduler: TileScheduler, plan: Plan
) -> None:
    own = _Search(points, centroids, scanner, scheduler, plan)
    roles(own.load, own.compute, registers=plan.registers)


class _Sums(NamedTuple):
    """What is summed over the features of streamed rows."""

    products: Tile
    norms: Norms
    squares: Tile
    """The rows' squared norms, which are summed along with the first n-tile."""


class _Search:
    def __init__(
        self,
        points: Points,
        centroids: Centroids,
        scanner: Scanner,
        scheduler: TileScheduler,
        plan: Plan,
    ) -> None:
        self.points, self.centre, self.scanner = points, centroids.centre, scanner
        self.scheduler, self.plan, self.dtype = scheduler, plan, plan.numerics.sums
        self.ring = points.ring(plan)
        self.loader = RawLoader(centroids, plan) if plan.is_raw else PreparedLoader(centroids, plan)
        self.k_tiles = int32(ceil_divide(points.x.shape[-1], plan.tile_k))

    @func
    def load(self, loaders: Group) -> None:
        plan = self.plan
        for work_index in range(self.scheduler.count_in_this_block()):
            work = self.scheduler.work_tile(work_index, plan)
            if plan.is_resident:
                self.points.fill(self.ring, plan, work.batch, work.row, 0)
            for n_tile in range(work.n_tiles):
                first = work.first_centroid + n_tile * plan.tile_n
                for k_tile in [0] if plan.is_resident else range(self.k_tiles):
                    feature = int64(k_tile) * plan.tile_k
                    if not plan.is_resident:
                        self.points.fill(self.ring, plan, work.batch, work.row, feature)
                    self.loader.fill(work.batch, first, feature)
                self.loader.fill_biases(work.batch, first)

    @func
    def compute(self, role: Group) -> None:
        plan = self.plan
        group = role if plan.groups == 1 else role.group_by(WARPGROUP_SIZE // WARP_SIZE)
        scan = self._with_resident_rows if plan.is_resident else self._with_streamed_rows
        for work_index in range(self.scheduler.count_in_this_block()):
            work = self.scheduler.work_tile(work_index, plan)
            states, max_bias = scan(role, group, work)
            max_bias = reduce.reduce(this_warp(), max_bias, "fmax") if plan.has_max_bias else None
            self.scanner.finish(states, work, role.rank(), max_bias)

    @func
    def _with_resident_rows(
        self, role: Group, group: Group, work: WorkTile
    ) -> tuple[list[Any], Value]:
        """Gives the state of each m-tile, and the greatest bias that this lane has seen."""
        plan, loader, max_bias = self.plan, self.loader, self.dtype(0)
        rows, states = self._take_rows(role, group, work)
        # Outside of a loop, a scan knows that it is the first, which makes it shorter.
        for n_tile in [0] if plan.has_one_n_tile else range(work.n_tiles):
            column = n_tile * plan.tile_n
            right, norms = loader.take(role, work.batch, 0, self._no_norms(group))
            biases = loader.take_biases(role, work.batch, work.first_centroid + column, norms)
            states = [
                self._scan(
                    states[m_tile],
                    role,
                    work,
                    m_tile,
                    column,
                    numerics.product(plan, group, left, right),
                    biases,
                )
                for m_tile, left in enumerate(rows)
            ]
            max_bias = self._update_max_bias(max_bias, biases)
            loader.release(role)
            loader.release_biases(role)
        return states, max_bias

    def _take_rows(
        self, role: Group, group: Group, work: WorkTile
    ) -> tuple[list[list[Tile]], list[Any]]:
        """Takes the rows out of their stage, and gives each m-tile's operands and state."""
        plan, scanner = self.plan, self.scanner
        states = [scanner.start(group)] * plan.m_tiles
        centre = numerics.load_centre(group, self.centre, work.batch, 0, plan.tile_k)
        stage = self.ring.take(group)
        items = [self._items(group, stage, work, m_tile, centre) for m_tile in range(plan.m_tiles)]
        self.ring.release(group)
        for m_tile, each in enumerate(items if plan.has_squares else []):
            squares = numerics.squares_of(plan.numerics, each)
            states[m_tile] = scanner.with_squares(
                states[m_tile], work, plan.first_row(role.rank(), m_tile), squares
            )
        return [numerics.operands(plan.numerics, each) for each in items], states

    @func
    def _with_streamed_rows(
        self, role: Group, group: Group, work: WorkTile
    ) -> tuple[list[Any], Value]:
        plan, loader, state, max_bias = (
            self.plan,
            self.loader,
            self.scanner.start(group),
            self.dtype(0),
        )
        for n_tile in range(work.n_tiles):
            zeros = full(group, (plan.tile_m, plan.tile_n), 0, plan.numerics.products)
            squares = full(group, (plan.tile_m, 1), 0, self.dtype)
            sums = self._over_features(
                role, work, n_tile, _Sums(zeros, self._no_norms(group), squares)
            )
            if plan.has_squares and n_tile == 0:
                state = self.scanner.with_squares(
                    state, work, plan.first_row(role.rank(), 0), sums.squares
                )
            column = n_tile * plan.tile_n
            biases = loader.take_biases(role, work.batch, work.first_centroid + column, sums.norms)
            state = self._scan(state, role, work, 0, column, sums.products, biases)
            max_bias = self._update_max_bias(max_bias, biases)
            loader.release_biases(role)
        return [state], max_bias

    @func
    def _over_features(self, role: Group, work: WorkTile, n_tile: Integer, sums: _Sums) -> _Sums:
        """Sums one n-tile over all features, and promotes the sums at intervals.

        What tensor cores truncate grows with the sum that they add to. So its leading bits are
        moved out of their way, as bfloat16 to take half the registers.
        """
        interval = self.plan.promotion_interval
        if interval is None:
            total: _Sums = self._over_k_tiles(role, work, n_tile, sums, int32(0), self.k_tiles)
            return total
        promoted = sums.products.astype(bfloat16)
        for first in range(int32(0), self.k_tiles, interval):
            if first > 0:
                promoted, rest = elementwise(numerics.promote, promoted, sums.products)
                sums = sums._replace(products=rest)
            end = min(first + interval, self.k_tiles)
            sums = self._over_k_tiles(role, work, n_tile, sums, first, end)
        return sums._replace(products=sums.products + promoted)

    @func
    def _over_k_tiles(
        self,
        role: Group,
        work: WorkTile,
        n_tile: Integer,
        sums: _Sums,
        first: Integer,
        end: Integer,
    ) -> _Sums:
        plan, how, (products, norms, squares) = self.plan, self.plan.numerics, sums
        group = products.group
        for k_tile in range(first, end):
            feature = int64(k_tile) * plan.tile_k
            centre = numerics.load_centre(group, self.centre, work.batch, feature, plan.tile_k)
            stage = self.ring.take(group)
            if plan.has_squares and n_tile == 0:
                squares += numerics.squares_of(how, self._items(group, stage, work, 0, centre))
            left = [stage]  # The tensor cores can read what need not be changed.
            if how.changes(plan.point_type):
                left = numerics.operands(how, self._items(group, stage, work, 0, centre))
            right, norms = self.loader.take(role, work.batch, feature, norms)
            products = numerics.product(plan, group, left, right, products)
            self.ring.release(group)
            self.loader.release(role)
        return _Sums(products, norms, squares)

    def _items(
        self, group: Group, stage: Array, work: WorkTile, m_tile: int, centre: Tile | None
    ) -> Tile:
        items = self.points.load(self.plan, group, stage, work.batch, m_tile)
        return numerics.centred(self.plan.numerics, items, centre)

    def _no_norms(self, group: Group) -> Norms:
        return full(group, (self.plan.tile_n, 1), 0, self.dtype) if self.plan.is_raw else None

    def _scan(
        self,
        state: Any,
        role: Group,
        work: WorkTile,
        m_tile: int,
        column: Integer,
        products: Tile,
        biases: Array,
    ) -> Any:
        place, row = (
            self.plan.first_row(role.rank(), m_tile),
            load(products.group, biases, like=products),
        )
        return self.scanner.scan(state, work, place, column, products.astype(self.dtype), row)

    def _update_max_bias(self, max_bias: Value, biases: Array) -> Value:
        """Takes an n-tile's biases into the maximum. The lanes of a warp share them out."""
        columns = self.plan.tile_n
        for first in range(0, columns if self.plan.has_max_bias else 0, WARP_SIZE):
            own = min(first, columns - WARP_SIZE) + this_warp().rank()
            max_bias = math.fmax(max_bias, biases[own])
        return max_bias
