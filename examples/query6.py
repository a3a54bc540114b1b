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
def add_revenue(shipdate, discount, quantity, price, out):
    block, start = coop.this_block(), gp.block_idx.x * THREADS * ITEMS
    columns = shipdate, discount, quantity, price
    tiles, flags = zip(*[coop.load(block, column, ITEMS, offset=start) for column in columns])
    total = gp.int64(0)
    for (day, rate, count, cents), valid in zip(zip(*tiles), zip(*flags)):
        if (
            all(valid)
            and shipdate.literal("1994-01-01") <= day < shipdate.literal("1995-01-01")
            and discount.literal(0.05) <= rate <= discount.literal(0.07)
            and count < quantity.literal(24)
        ):
            total += cents * rate
    total = coop.sum(block, total, broadcast=False)
    if block.rank() == 0:
        gp.atomic.add(out, (), total)


def query6(lineitem, zero):
    """`zero` is a 0-d array of int64, of any library."""
    _, discount, _, price = columns = [lineitem[name] for name in COLUMNS]
    add_revenue[-(-len(price) // (THREADS * ITEMS)), THREADS](*columns, zero)
    return Decimal(zero.item()).scaleb(-discount.type.scale - price.type.scale)


def with_pyarrow(table):
    import pyarrow.compute as pc

    day, rate, count = map(pc.field, COLUMNS[:3])
    wanted = (day >= date(1994, 1, 1)) & (day < date(1995, 1, 1)) & (count < Decimal(24))
    rows = table.select(COLUMNS).filter(
        wanted & (rate >= Decimal("0.05")) & (rate <= Decimal("0.07"))
    )
    return pc.sum(pc.multiply(rows["l_extendedprice"], rows["l_discount"])).as_py()


if __name__ == "__main__":
    import pyarrow as pa

    lineitem = gp.read_vortex(PATH)
    found = query6(lineitem, np.zeros((), np.int64))
    table = pa.table({name: lineitem[name].decode().to_arrow() for name in COLUMNS})
    assert found == with_pyarrow(table)
    print(f"revenue: {found}")
