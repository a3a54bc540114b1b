"""`gpucoop-opt`: runs passes on a file, and prints the result as IR, LLVM IR or PTX."""

from collections.abc import Sequence

from gpucoop.tools.endings import ending_cleanly


def main(arguments: Sequence[str] | None = None) -> None:
    with ending_cleanly("gpucoop-opt"):
        # The compiler is slow to import, so Ctrl-C may well come now.
        from gpucoop.tools.optimizer import OptTool

        OptTool(__doc__ or "", arguments).run()


if __name__ == "__main__":
    main()
