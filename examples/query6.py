"""TPC-H query 6 as one kernel, which decodes four compressed columns as it goes.

SELECT sum(l_extendedprice * l_discount) FROM lineitem
WHERE l_shipdate >= '1994-01-01' AND l_shipdate < '1995-01-01'
  AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24
"""

from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np

import gpucoop as gp
from gpucoop import coop

PATH = Path(__file__).parent / "data" / "lineitem.vortex"
COLUMNS = "l_shipdate", "l_discount", "l_quantity", "l_extendedprice"
THREADS, ITEMS = 128, 8


@gp.kernel
def revenue(shipdate, discount, quantity, price, out):
    block, grid, tile = coop.this_block(), coop.this_grid(), THREADS * ITEMS
    total = gp.int64(0)
    for start in range(gp.block_idx.x * tile, len(price), gp.grid_dim.x * tile):
        days, keep = coop.load(block, shipdate, ITEMS, offset=start)
        for i, day in enumerate(days):
            keep[i] &= shipdate.literal("1994-01-01") <= day < shipdate.literal("1995-01-01")
        counts, valid = coop.load(block, quantity, ITEMS, offset=start)
        for i, count in enumerate(counts):
            keep[i] &= valid[i] & (count < quantity.literal(24))
        rates, _ = coop.load(block, discount, ITEMS, offset=start, oob_default=0)
        prices, _ = coop.load(block, price, ITEMS, offset=start, oob_default=0)
        for i, rate in enumerate(rates):
            if keep[i] and discount.literal(0.05) <= rate <= discount.literal(0.07):
                total += prices[i] * rate
    total = coop.sum(grid, total, broadcast=False)
    if grid.rank() == 0:
        out[()] = total


def query6(lineitem, out):
    """`out` is a 0-d array of int64, of any library."""
    *_, discount, _, price = columns = [lineitem[name] for name in COLUMNS]
    most = revenue.resident_blocks(*columns, out, block=THREADS)
    revenue[min(most, len(price) // (THREADS * ITEMS) + 1), THREADS](*columns, out)
    return Decimal(out.item()).scaleb(-discount.type.scale - price.type.scale)


def with_pyarrow(table):
    import pyarrow.compute as pc

    day, rate, count = map(pc.field, COLUMNS[:3])
    wanted = (day >= date(1994, 1, 1)) & (day < date(1995, 1, 1)) & (count < Decimal(24))
    rows = table.filter(wanted & (rate >= Decimal("0.05")) & (rate <= Decimal("0.07")))
    return pc.sum(pc.multiply(rows["l_extendedprice"], rows["l_discount"])).as_py()


if __name__ == "__main__":
    import pyarrow as pa

    lineitem = gp.read_vortex(PATH)
    found = query6(lineitem, np.zeros((), np.int64))
    table = pa.table({name: lineitem[name].decode().to_arrow() for name in COLUMNS})
    assert found == with_pyarrow(table)
    print(f"revenue: {found}")
