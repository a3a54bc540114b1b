"""Makes the file, once, in the folder for temporary files."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pyarrow.parquet as pq
import vortex


@cache
def path(scale: int) -> Path:
    file = Path(tempfile.gettempdir()) / f"gpucoop-lineitem-{scale}.vortex"
    if not file.exists():
        with tempfile.TemporaryDirectory() as folder:
            options = "--scale-factor", str(scale), "--tables", "lineitem", "--output-dir", folder
            subprocess.run(["tpchgen-cli", "parquet", *options], check=True)
            vortex.io.write(pq.read_table(f"{folder}/lineitem.parquet"), f"{folder}/whole")
            Path(folder, "whole").rename(file)
    return file


def with_vortex(file: Path, columns: list[str] | None = None, keep: object = None):
    """The rows as Arrow's, which Vortex decodes on all cores."""
    return vortex.open(str(file)).to_arrow(columns, expr=keep).read_all()
