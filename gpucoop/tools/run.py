"""`gpucoop-run`: runs a file's host function on arrays from .npy and .npz files."""

import argparse
from collections.abc import Sequence
from contextlib import suppress

from gpucoop.runtime.collector import importing_for_a_command
from gpucoop.tools.error_reporting import reporting_errors


def _parse_arguments(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpucoop-run", description=__doc__)
    parser.add_argument("program", help="a .mlir file")
    parser.add_argument("inputs", nargs="*", help=".npy or .npz files; a scalar is a 0-d array")
    parser.add_argument("-o", "--output", help="a .npz file for the results; else they are printed")
    parser.add_argument("--function", default="main", help="the host function (default: main)")
    parser.add_argument(
        "--block", type=_extents, default=(), help="x,y,z for kernels that state no block shape"
    )
    return parser.parse_intermixed_args(arguments)


def _extents(given: str) -> tuple[int, ...]:
    with suppress(ValueError):
        if min(extents := tuple(map(int, given.split(",")))) > 0 and len(extents) <= 3:
            return extents
    raise argparse.ArgumentTypeError(f"expected up to three positive integers; got {given!r}")


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parse_arguments(arguments)
    with reporting_errors("gpucoop-run"):
        # The compiler is slow to import, so Ctrl-C may well come now.
        with importing_for_a_command():
            from gpucoop.tools.runner import run

        run(options)


if __name__ == "__main__":
    main()
