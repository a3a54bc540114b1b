"""Makes the file, once, in the folder for temporary files."""

import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pyarrow.parquet as pq
import vortex

SCALE = int(os.environ.get("TPCH_SCALE", 10))


@cache
def path() -> Path:
    file = Path(tempfile.gettempdir()) / f"gpucoop-lineitem-{SCALE}.vortex"
    if not file.exists():
        with tempfile.TemporaryDirectory() as folder:
            options = "--scale-factor", str(SCALE), "--tables", "lineitem", "--output-dir", folder
            subprocess.run(["tpchgen-cli", "parquet", *options], check=True)
            vortex.io.write(pq.read_table(f"{folder}/lineitem.parquet"), f"{folder}/whole")
            Path(folder, "whole").rename(file)
    return file


def with_vortex(columns: list[str] | None = None, keep: object = None):
    """The rows as Arrow's, which Vortex decodes on all cores."""
    return vortex.open(str(path())).to_arrow(columns, expr=keep).read_all()
