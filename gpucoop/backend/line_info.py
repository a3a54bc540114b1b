"""Debug metadata that lets a profiler map PTX back to source lines."""

from pathlib import PurePath

from llvmlite import ir

from gpucoop.backend.export.exporter import I32, LLVM
from gpucoop.errors import Location

_FLAGS = "llvm.module.flags"


class LineInfo:
    def __init__(self, function: LLVM, start: Location) -> None:
        self._module = module = function.module
        file = self._file(start.file)
        unit = module.add_debug_info(
            "DICompileUnit",
            {
                "language": ir.DIToken("DW_LANG_Python"),
                "file": file,
                "isOptimized": True,
                "emissionKind": ir.DIToken("DebugDirectivesOnly"),
            },
            is_distinct=True,
        )
        signature = module.add_debug_info("DISubroutineType", {"types": module.add_metadata([])})
        fields = {"name": function.name, "file": file, "line": start.line, "type": signature}
        self._subprogram = module.add_debug_info(
            "DISubprogram", fields | {"unit": unit, "isDefinition": True}, is_distinct=True
        )
        function.set_metadata("dbg", self._subprogram)
        module.add_named_metadata("llvm.dbg.cu", unit)
        if _FLAGS not in module.namedmetadata:  # An earlier kernel has set them.
            module.add_named_metadata(_FLAGS, [I32(2), "Debug Info Version", I32(3)])

    def _file(self, name: str) -> LLVM:
        path = PurePath(name)
        return self._module.add_debug_info(
            "DIFile", {"filename": path.name, "directory": str(path.parent)}
        )

    def at(self, location: Location) -> LLVM:
        scope = self._module.add_debug_info(
            "DILexicalBlockFile",
            {"scope": self._subprogram, "file": self._file(location.file), "discriminator": 0},
        )
        return self._module.add_debug_info(
            "DILocation", {"line": location.line, "column": location.column, "scope": scope}
        )
