"""Decoding beside its limit: the compressed and the decoded bytes at the speed of a memcpy."""

from benchmarks.decode import files, synthetic

PARTS = {"synthetic": synthetic.run, "bytes": synthetic.run_bytes, "files": files.run}
