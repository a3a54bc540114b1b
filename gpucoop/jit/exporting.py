"""`export`: a header and an object file, with which a C program runs a host function."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import FunctionType, MemRefType, ModuleOp, NoneAttr
from xdsl.ir import BlockArgument, SSAValue

from gpucoop.backend.interface import Options
from gpucoop.backend.native.contexts import Build
from gpucoop.backend.native.entries import object_file
from gpucoop.backend.native.interface import Interface, Operand, header, identifiers
from gpucoop.builder import dtypes, nested
from gpucoop.builder import host as on_host
from gpucoop.builder.arrays import array_of
from gpucoop.builder.dtypes import DType
from gpucoop.dialects import host, types
from gpucoop.dialects.facts import Facts, argument_facts
from gpucoop.dialects.flow import terminator, written_arguments
from gpucoop.dialects.locations import error_at
from gpucoop.dialects.walks import find_ops, ops_in
from gpucoop.errors import FileError, InvalidTypeError, InvalidValueError, describe
from gpucoop.jit import lowering
from gpucoop.jit.arguments import Constant, ScalarKind
from gpucoop.jit.dispatch import Dispatcher
from gpucoop.jit.inspection import Compilation
from gpucoop.jit.specialization import as_specializer
from gpucoop.jit.tracing import name_hint
from gpucoop.locks import holding_off_forks
from gpucoop.passes.check_host_code import CheckHostCode
from gpucoop.passes.rewriting import before
from gpucoop.runtime.files import replacing
from gpucoop.runtime.views import ArrayKind, ArrayView, layout_of
from gpucoop.target import WIDEST_ACCESS_BYTES, Target, capabilities_of, target_named


class Source(NamedTuple):
    """A host function, and what its IR does not say."""

    module: ModuleOp
    main: func.FuncOp
    names: Sequence[str]
    """Of its arguments, and then of its results."""
    dtypes: Sequence[DType]
    """Of its arguments, with their signs."""
    packed: Sequence[bool]
    """Which arguments are packed in C order, whatever their types allow."""
    examples: Sequence[object]


def traced(program: Dispatcher, given: Sequence[Any], target: Target) -> Source:
    viewed, program = program._viewed(program._prepared(given)), as_specializer(program)
    if viewed.composites:
        raise InvalidTypeError("an exported program takes arrays and numbers, and no column")
    arguments = program._classified(Compilation(target, viewed.device), viewed.arguments)
    trace, names = program._trace(arguments), program._signature.names(arguments.leaves)
    paths = nested.paths(trace.contract.structure, "result")
    results = [
        x
        for x, kind in zip(paths, trace.contract.results, strict=True)
        if not isinstance(kind, Constant)
    ]
    return Source(
        trace.module,
        trace.main,
        [*(names[n] for n in arguments.origins), *results],
        [each.dtype for each in arguments.kinds if isinstance(each, ArrayKind | ScalarKind)],
        [
            isinstance(x, ArrayView) and x.strides == layout_of(x.dtype, x.shape).strides
            for x in arguments.values
        ],
        [getattr(each, "shape", each) for each in arguments.values],
    )


def source_of(module: ModuleOp, main: func.FuncOp) -> Source:
    """That of IR from a file, whose integers have no signs."""
    given, returned = main.body.block.args, terminator(main.body).operands
    names = [each.name_hint or f"argument{each.index}" for each in given]
    names += (each.name_hint or "result" for each in returned)
    kinds = [dtypes.from_ir(types.element_of(each.type)) for each in given]
    return Source(
        module,
        main,
        names,
        kinds,
        [isinstance(getattr(x.type, "layout", None), NoneAttr) for x in given],
        [None] * len(given),
    )


@holding_off_forks()
def export(
    folder: Any, name: Any, arch: Any, build: Callable[[Target], tuple[Interface, Build]]
) -> Path:
    """Writes the two files once both are made, and gives the header's path."""
    if not isinstance(folder, str | os.PathLike):
        raise InvalidTypeError(
            f"export takes a folder, and then the arguments; got {describe(folder)}"
        )
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise InvalidValueError(f"an export needs a name that C takes, so give name=; got {name!r}")
    wanted = set(map(target_named, arch if isinstance(arch, list | tuple) else [arch]))
    if not wanted:
        raise InvalidValueError("an export needs at least one architecture")
    newest_first = sorted(wanted, key=lambda x: (capabilities_of(x).start, x.name), reverse=True)
    interfaces, builds = zip(*map(build, newest_first), strict=True)
    interface = interfaces[0]._replace(name=name)
    code, text = object_file(interface, builds), header(interface, [x.name for x in newest_first])
    try:
        (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"cannot make {folder}: {error.strerror}") from None
    with (
        replacing(str(folder / f"{name}.o")) as first,
        replacing(str(folder / f"{name}.h")) as second,
    ):
        first.write(code)
        second.write(text.encode())
    return Path(folder, f"{name}.h")


def built(source: Source, target: Target) -> tuple[Interface, Build]:
    """The module is used up."""
    module, main = source.module, source.main
    _require_exportable(main)
    given, names = main.body.block.args, identifiers(source.names)
    results = _return_only_allocations(main, names[len(given) :])
    written, facts = written_arguments(main), argument_facts(main)
    arguments = [
        _operand(each, names[n], source.dtypes[n], source.packed[n])._replace(
            facts=facts[n], is_written=n in written, example=source.examples[n]
        )
        for n, each in enumerate(given)
    ]
    artifact = lowering.build("", module, main, Options(target), [CheckHostCode(target.name)])
    _require_exportable(main)
    return Interface("", arguments, results), Build(target, main, artifact.kernels)


def _operand(value: SSAValue, name: str, dtype: DType, is_packed: bool) -> Operand:
    value.name_hint = name_hint(name) or value.name_hint  # Messages call it so.
    if not isinstance(type_ := value.type, MemRefType):
        return Operand(name, dtype)
    return Operand(
        name, dtype, types.shape_of(type_), None if is_packed else types.strides_of(type_)
    )


def _require_exportable(main: func.FuncOp) -> None:
    for op in find_ops(main, memref.LoadOp, host.PackOp):
        raise error_at(
            op,
            "an exported program cannot wait for the device, as reading an element does; "
            "have it fill arrays of a known size, as `out=` does",
        )
    values = [*main.body.block.args, *(result for op in ops_in(main) for result in op.results)]
    if any(types.is_on_host(each.type) for each in values):
        raise error_at(main, "the arrays of an exported program are all on the device")
    ending = terminator(main.body)
    if not all(isinstance(each, MemRefType) for each in ending.operand_types):
        raise error_at(ending, "an exported program returns arrays, and no number")


def _return_only_allocations(main: func.FuncOp, names: Sequence[str]) -> list[Operand]:
    """The caller gives each result its memory, so a view is copied, and an argument left out."""
    ending, returned, results = terminator(main.body), list[SSAValue](), []
    signs = main.attributes.pop(host.UNSIGNED_RESULTS, None)
    for number, (value, name) in enumerate(zip(ending.operands, names, strict=True)):
        if isinstance(value, BlockArgument):
            continue
        if not isinstance(value.owner, host.AllocOp) or value in returned:
            with before(ending):
                view = array_of(value)
                (copy := on_host.allocate(view.shape, view.dtype)).assign(view)
            value = copy.ssa
        dtype = array_of(value).dtype
        if signs and signs.data[number].value.data:  # type: ignore[attr-defined]
            dtype = dtypes.integer(dtype.bits, signed=False)
        facts = Facts(WIDEST_ACCESS_BYTES, disjoint=True)
        results.append(_operand(value, name, dtype, True)._replace(facts=facts, is_written=True))
        returned.append(value)
    ending.operands = returned
    main.function_type = FunctionType.from_lists(
        main.function_type.inputs.data, ending.operand_types
    )
    return results
