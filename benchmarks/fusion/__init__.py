"""Computing on compressed columns, beside torch on decoded ones."""

from benchmarks.fusion import query6, sums

PARTS = {"sums": sums.run, "query6": query6.run}
