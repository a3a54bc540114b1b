"""`gpucoop-opt`: runs passes on a file, and prints the result as IR, LLVM IR or PTX."""

from collections.abc import Sequence

from gpucoop.runtime.collector import importing_for_a_command
from gpucoop.tools.error_reporting import reporting_errors


def main(arguments: Sequence[str] | None = None) -> None:
    with reporting_errors("gpucoop-opt"):
        # The compiler is slow to import, so Ctrl-C may well come now.
        with importing_for_a_command():
            from gpucoop.tools.optimizer import OptTool

        OptTool(__doc__ or "", arguments).run()


if __name__ == "__main__":
    main()
