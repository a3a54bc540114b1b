"""TPC-H query 1 as one kernel, which groups by two columns of strings as the file has them."""

from decimal import Decimal
from pathlib import Path

import numpy as np

import gpucoop as gp
from gpucoop import coop

PATH = Path(__file__).parent / "data" / "lineitem.vortex"
KEYS = "l_returnflag", "l_linestatus"
NUMBERS = "l_shipdate", "l_quantity", "l_extendedprice", "l_discount", "l_tax"
SQL = """
SELECT l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice),
  sum(l_extendedprice * (1 - l_discount)), sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)),
  round(avg(l_quantity), 6), round(avg(l_extendedprice), 6), round(avg(l_discount), 6), count(*)
FROM lineitem WHERE l_shipdate <= '1998-09-02'
GROUP BY ALL ORDER BY ALL
"""
THREADS, ITEMS, TILES, SUMS = 128, 8, 64, 6


@gp.kernel
def add_up(columns, totals, groups: gp.Const):
    """Each thread has sums of its own for each pair of codes. Each block leaves their totals."""
    block, (flag, _, shipdate, _, _, _, tax) = coop.this_block(), columns
    sums = gp.shared_array((groups[0] * groups[1], SUMS, THREADS), gp.int64)
    for group in range(len(sums)):
        for n in gp.unroll(SUMS):
            sums[group, n, block.rank()] = 0
    first = gp.block_idx.x * TILES * THREADS * ITEMS
    for start in range(first, min(first + TILES * THREADS * ITEMS, len(flag)), THREADS * ITEMS):
        tiles, flags = zip(*[coop.load(block, column, ITEMS, offset=start) for column in columns])
        for (code, state, day, count, cents, rate, duty), valid in zip(zip(*tiles), zip(*flags)):
            if all(valid) and day <= shipdate.literal("1998-09-02"):
                net = cents * (tax.literal(1) - rate)
                for n, term in enumerate(
                    [count, cents, net, net * (tax.literal(1) + duty), rate, 1]
                ):
                    sums[code * groups[1] + state, n, block.rank()] += term
    for group in range(len(sums)):
        for n in gp.unroll(SUMS):
            total = coop.sum(block, sums[group, n, block.rank()], broadcast=False)
            if block.rank() == 0:
                totals[gp.block_idx.x, group, n] = total


@gp.program
def block_totals(columns, groups: gp.Const):
    blocks = gp.ceil_divide(len(columns[0]), TILES * THREADS * ITEMS)
    totals = gp.empty((blocks, groups[0] * groups[1], SUMS), gp.int64)
    add_up[blocks, THREADS](columns, totals, groups)
    return totals


def query1(lineitem):
    flags, states = (np.asarray(lineitem[name].dictionary().values) for name in KEYS)
    totals = block_totals([lineitem[name] for name in KEYS + NUMBERS], (len(flags), len(states)))
    rows = []
    # A large table's sums outgrow 64 bits, so Python adds up the blocks.
    for group, (*sums, count) in enumerate(np.asarray(totals).sum(axis=0, dtype=object)):
        if count:
            *sums, rates = (Decimal(x).scaleb(-n) for x, n in zip(sums, (2, 2, 4, 6, 2)))
            means = (round(float(x / count), 6) for x in (*sums[:2], rates))
            rows.append(
                (flags[group // len(states)], states[group % len(states)], *sums, *means, count)
            )
    return rows


def with_duckdb(lineitem):
    import duckdb

    return duckdb.from_arrow(lineitem).query("lineitem", SQL).fetchall()


if __name__ == "__main__":
    found = query1(gp.read_vortex(PATH))
    assert found == with_duckdb(gp.read_vortex(PATH).scan())
    for row in found:
        print(*row)
