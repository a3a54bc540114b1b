"""From a Vortex file of TPC-H's lineitem to an answer, beside Vortex's own reader and the bus."""

from benchmarks.tables import jobs, kernels

PARTS = {"jobs": jobs.run, "kernels": kernels.run}
