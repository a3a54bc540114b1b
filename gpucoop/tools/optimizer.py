"""The work of `gpucoop-opt`, as an xDSL opt tool."""

import argparse
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import IO, Any

from xdsl.context import Context
from xdsl.dialects.builtin import DenseArrayBase, ModuleOp, StringAttr
from xdsl.utils.exceptions import ArgSpecParseError
from xdsl.utils.target import Target as OutputFormat
from xdsl.xdsl_opt_main import xDSLOptMain

from gpucoop.backend.ptx import GpuModule
from gpucoop.dialects.kernel import BLOCK_AXES, GRID_AXES, kernels_of
from gpucoop.dialects.remarks import remarks_of, strings_from_attribute
from gpucoop.dialects.verify import verify
from gpucoop.errors import Error, InvalidValueError
from gpucoop.jit.lazy import exporting
from gpucoop.passes.launch_shape import LaunchShape
from gpucoop.passes.pipeline import ALL_PASSES
from gpucoop.runtime.files import replacing
from gpucoop.target import DEFAULT_ARCHITECTURE, Target, target_named
from gpucoop.tools import text
from gpucoop.tools.files import read_text

_SEPARATOR = "// -----"
_WITHOUT_EFFECT = ("frontend", "allow_unregistered_dialect", "no_implicit_module", "shrink")
"""Options of xDSL's that are accepted, for the scripts that pass them."""


@dataclass(frozen=True)
class _DeviceCode(OutputFormat):
    arch: str | None = None
    """The architecture, by default the one that `compile` was given."""
    line_info: bool = False

    def exported(self, module: ModuleOp) -> GpuModule:
        noted = module.attributes.get("kernel.arch")
        compiled_for = noted.data if isinstance(noted, StringAttr) else DEFAULT_ARCHITECTURE
        target = target_named(self.arch or compiled_for)
        return GpuModule(kernels_of(module), target, line_info=self.line_info)


@dataclass(frozen=True)
class _Llvm(_DeviceCode):
    name = "llvm"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        print(self.exported(module).llvm, file=output)


@dataclass(frozen=True)
class _Ptx(_DeviceCode):
    name = "ptx"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        output.write(self.exported(module).ptx().decode())


@dataclass(frozen=True)
class _LaunchShape(OutputFormat):
    """Each kernel's parallel dimension map, its shapes and its remarks."""

    name = "launch-shape"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        LaunchShape().apply(ctx, module)  # It leaves alone the kernels that it has settled before.
        for function in kernels_of(module):
            found = strings_from_attribute(function.attributes["dimensions"])
            lines = [f"{axis}: {found.get(axis, 'unused')}" for axis in GRID_AXES + BLOCK_AXES]
            if isinstance(compute := function.attributes.get("compute_block"), DenseArrayBase):
                lines.append(f"compute block: {list(compute.get_values())}")
            lines.append(f"launched block: {list(function.block) or 'unknown'}")
            report = "\n".join([*lines, *map(str, remarks_of(function))])
            print(f"@{function.sym_name.data}\n{textwrap.indent(report, '  ')}", file=output)


class OptTool(xDSLOptMain):
    def __init__(self, description: str, arguments: Sequence[str] | None) -> None:
        try:
            super().__init__(description, arguments)
        except ArgSpecParseError as error:  # It is no Exception.
            raise InvalidValueError(str(error).strip()) from None

    def register_all_dialects(self) -> None:
        self.ctx = text.make_context()

    def register_all_passes(self) -> None:
        for each in ALL_PASSES:
            self.register_pass(each.name, lambda each=each: each)  # type: ignore[misc]

    def register_all_targets(self) -> None:
        super().register_all_targets()  # type: ignore[no-untyped-call]
        self.available_targets = {
            "mlir": self.available_targets["mlir"],
            "llvm": lambda: _Llvm,
            "ptx": lambda: _Ptx,
            "launch-shape": lambda: _LaunchShape,
        }

    def register_all_arguments(self, arg_parser: argparse.ArgumentParser) -> None:
        try:
            self.version_format = f"gpucoop {metadata.version('gpucoop')} on xDSL {{xdsl_version}}"  # type: ignore[misc]
        except metadata.PackageNotFoundError:
            self.version_format = "gpucoop, not installed, on xDSL {xdsl_version}"  # type: ignore[misc]
        super().register_all_arguments(arg_parser)
        arg_parser.add_argument(
            "--export", metavar="FOLDER", help="write a C header and an object file for @main"
        )
        arg_parser.add_argument(
            "--arch", action="append", help="an architecture to export for; give it once for each"
        )
        arg_parser.add_argument(
            "--name", help="the name of the export; by default that of the file"
        )
        for action in arg_parser._actions:
            if action.dest in _WITHOUT_EFFECT:
                action.help = argparse.SUPPRESS

    def setup_pipeline(self) -> None:
        try:
            super().setup_pipeline()  # type: ignore[no-untyped-call]
        except (ValueError, ArgSpecParseError) as error:
            names = ", ".join(self.available_passes)
            raise InvalidValueError(f"{str(error).strip()}\nThe passes are {names}") from None

    def run(self) -> None:
        """Runs like xDSL's tool, but errors name a source line, and no output is half written."""
        source, name = read_text(self.args.input_file)
        if self.args.export is not None:
            return self._export(text.parse(source, name))
        if self.args.arch or self.args.name:
            raise InvalidValueError(
                "--arch and --name go with --export; else use -p 'compile{arch=...}'"
            )
        outputs, lines_before = [], 0
        for chunk in source.split(_SEPARATOR) if self.args.split_input_file else [source]:
            try:
                outputs.append(self._process(text.parse(chunk, name, lines_before)))
            except Error as error:
                if not (self.args.verify_diagnostics or self.args.parsing_diagnostics):
                    raise
                # Without the source line, which would let a check match its own text.
                outputs.append(f"{error.location}: error: {error.message}\n")
            lines_before += chunk.count("\n")
        result = f"{_SEPARATOR}\n".join(outputs)
        if self.args.output_file is None:
            sys.stdout.write(result)
        else:
            with replacing(self.args.output_file) as file:
                file.write(result.encode())

    def _export(self, module: ModuleOp) -> None:
        self.apply_passes(module)

        def build(target: Target) -> Any:
            own = module.clone()
            return exporting.built(
                exporting.source_of(own, text.host_function(own, "main")), target
            )

        name = self.args.name or Path(self.args.input_file or "main").stem
        print(
            exporting.export(self.args.export, name, self.args.arch or DEFAULT_ARCHITECTURE, build)
        )

    def _process(self, module: ModuleOp) -> str:
        self.apply_passes(module)
        verify(module)
        try:
            return self.output_resulting_program(module)
        except ValueError as error:
            raise InvalidValueError(str(error)) from None
