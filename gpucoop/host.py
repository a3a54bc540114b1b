"""What a program can ask in order to choose its kernels and their shapes."""

from gpucoop.builder.host import as_rows, choose_provider, guard, overlap, processors, size_class

__all__ = ["as_rows", "choose_provider", "guard", "overlap", "processors", "size_class"]
