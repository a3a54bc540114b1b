"""An artifact, loaded on one device."""

import struct
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

from gpucoop.backend.interface import Artifact, KernelImage
from gpucoop.errors import CompileError
from gpucoop.runtime import host_library

Launcher: TypeAlias = Callable[[int, int, int, int, bytes], object]
"""Takes the stream, the three extents of the grid, and the packed parameters."""
BatchLauncher: TypeAlias = Callable[[int, bytes], object]
"""Takes the stream, and the packed parameters of several kernels, one after the other."""
Grid: TypeAlias = tuple[int, int, int]


class LoadedKernel(NamedTuple):
    image: KernelImage
    launch: Launcher
    pack: Callable[..., bytes]


class Executable:
    """A host function with its kernels, which stay loaded while it or a recording of it lives."""

    def __init__(self, artifact: Artifact, launchers: list[Launcher]) -> None:
        self.artifact, self.written = artifact, artifact.written
        kernels = {
            f"kernel_{n}": LoadedKernel(image, launch, struct.Struct(image.parameters).pack)
            for n, (image, launch) in enumerate(zip(artifact.kernels, launchers, strict=True))
        }
        self.main = host_function(artifact.host_source, kernels)
        self.rest = (
            host_function(artifact.after_waiting, kernels) if artifact.after_waiting else None
        )
        """If the host function waits, what goes on from there with the list that `main` gave."""


def host_function(source: str, names: dict[str, Any]) -> Callable[..., Any]:
    """The function `main` of some host code, which may use these names and the host library."""
    namespace = host_library.NAMES | names
    exec(_compiled(source), namespace)
    main: Callable[..., Any] = namespace.pop("main")
    return main


def _compiled(source: str) -> CodeType:
    try:
        return compile(source, "<gpucoop host function>", "exec")
    except SyntaxError as error:
        if not error.msg.startswith("too many"):  # Python's words for each limit on nesting.
            raise
        raise CompileError(f"the host function is nested too deeply: {error.msg}") from None
