"""Exports arrays, views, accesses and vectors."""

import hashlib
from collections.abc import Sequence

from llvmlite import ir
from xdsl.dialects import memref, vector
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Attribute, Operation, SSAValue

from gpucoop.backend.export.exporter import (
    I1,
    I8,
    I32,
    I64,
    LLVM,
    ArrayParts,
    Exported,
    Exporter,
    Rules,
    stored_type,
)
from gpucoop.backend.export.swizzles import swizzled_address, view_address
from gpucoop.dialects import kernel, types
from gpucoop.dialects.flow import array_roots
from gpucoop.dialects.locations import error_at
from gpucoop.dialects.tile.views import ViewOp
from gpucoop.dialects.views import Index, slices_of
from gpucoop.target import WIDEST_ACCESS_BYTES

rules = Rules()


def address(exporter: Exporter, array: SSAValue, indices: Sequence[Index]) -> LLVM:
    if types.swizzle_of(types.type_of_array(array)):
        return swizzled_address(exporter, array, *(exporter.number(each) for each in indices))
    parts, element = exporter[array], stored_type(types.element_of(array.type))
    pointer = parts.pointer
    for index, stride in zip(indices, parts.strides, strict=True):
        step = exporter.builder.mul(exporter.number(index), stride)
        pointer = exporter.offset(pointer, step, element)
    return pointer


def _from_memory(exporter: Exporter, value: LLVM, type_: Attribute) -> LLVM:
    is_bool = types.bits_of(type_) == 1
    return exporter.builder.icmp_unsigned("!=", value, I8(0)) if is_bool else value


def _to_memory(exporter: Exporter, value: LLVM) -> LLVM:
    return exporter.builder.zext(value, I8) if value.type == I1 else value


def _read(exporter: Exporter, array: SSAValue, pointer: LLVM, **how: object) -> LLVM:
    loaded = exporter.builder.load(pointer, **how)
    if all(
        isinstance(root.owner, kernel.ArrayAtOp | kernel.TableOp) for root in array_roots(array)
    ):
        loaded.set_metadata("invariant.load", exporter.module.add_metadata([]))
    return loaded


@rules(memref.LoadOp)
def _load(exporter: Exporter, op: memref.LoadOp) -> LLVM:
    pointer = address(exporter, op.memref, op.indices)
    exporter.before_access(op, pointer, types.bytes_of(op.res.type))
    loaded = _read(exporter, op.memref, pointer, typ=stored_type(op.res.type))
    return _from_memory(exporter, loaded, op.res.type)


@rules(memref.StoreOp)
def _store(exporter: Exporter, op: memref.StoreOp) -> None:
    pointer = address(exporter, op.memref, op.indices)
    stored = _to_memory(exporter, exporter[op.value])
    exporter.before_access(op, pointer, types.bytes_of(op.value.type), stored)
    exporter.builder.store(stored, pointer)


def _pieces(
    exporter: Exporter, op: vector.LoadOp | vector.StoreOp, length: int
) -> list[tuple[LLVM, range, int]]:
    """The address, the items and the size of each access that a vector access is split into."""
    type_ = types.type_of_array(op.base)
    element_bytes = types.bytes_of(type_.element_type)
    proved = op.attributes.get("alignment")
    is_wide = isinstance(proved, IntegerAttr) and types.strides_of(type_)[-1] == 1
    widest = min(proved.value.data, WIDEST_ACCESS_BYTES) // element_bytes if is_wide else 1  # type: ignore[union-attr]
    first, stride = address(exporter, op.base, op.indices), exporter[op.base].strides[-1]
    pieces, start = [], 0
    while start < length:
        count = 1 << max(min(widest, length - start), 1).bit_length() - 1
        if types.swizzle_of(type_):
            row, column = (exporter[each] for each in op.indices)
            column = exporter.builder.add(column, I64(start))
            pointer = swizzled_address(exporter, op.base, row, column)
        else:
            distance = exporter.builder.mul(I64(start), stride)
            pointer = exporter.offset(first, distance, stored_type(type_.element_type))
        pieces.append((pointer, range(start, start + count), count * element_bytes))
        start += count
    return pieces


@rules(vector.LoadOp)
def _load_vector(exporter: Exporter, op: vector.LoadOp) -> tuple[LLVM, ...]:
    element, items = types.element_of(op.result.type), []
    for pointer, positions, size in _pieces(exporter, op, types.length_of(op.result.type)):
        stored, count = stored_type(element), len(positions)
        in_words = _moves_in_words(stored, count)
        type_ = ir.VectorType(I32, count // 4) if in_words else ir.VectorType(stored, count)
        exporter.before_access(op, pointer, size)
        piece = _read(exporter, op.base, pointer, typ=type_, align=size)
        parts = _unpacked(exporter, piece)
        if in_words:
            fours = [exporter.builder.bitcast(word, ir.VectorType(I8, 4)) for word in parts]
            parts = [byte for four in fours for byte in _unpacked(exporter, four)]
        items += parts
    return tuple(_from_memory(exporter, item, element) for item in items)


@rules(vector.StoreOp)
def _store_vector(exporter: Exporter, op: vector.StoreOp) -> None:
    items = [_to_memory(exporter, item) for item in exporter[op.vector]]
    for pointer, positions, size in _pieces(exporter, op, len(items)):
        piece = [items[position] for position in positions]
        if _moves_in_words(piece[0].type, len(piece)):
            fours = (_packed(exporter, piece[at : at + 4]) for at in range(0, len(piece), 4))
            piece = [exporter.builder.bitcast(each, I32) for each in fours]
        exporter.before_access(op, pointer, size, stored := _packed(exporter, piece))
        exporter.builder.store(stored, pointer, align=size)


def _moves_in_words(element: LLVM, count: int) -> bool:
    """Whether to move bytes as words: NVPTX takes a longer vector of bytes apart."""
    return element == I8 and count > 4


def _unpacked(exporter: Exporter, packed: LLVM) -> list[LLVM]:
    return [exporter.builder.extract_element(packed, I32(n)) for n in range(packed.type.count)]


def _packed(exporter: Exporter, items: Sequence[LLVM]) -> LLVM:
    packed = ir.Constant(ir.VectorType(items[0].type, len(items)), ir.Undefined)
    for lane, item in enumerate(items):
        packed = exporter.builder.insert_element(packed, item, I32(lane))
    return packed


@rules(vector.BroadcastOp)
def _broadcast(exporter: Exporter, op: vector.BroadcastOp) -> tuple[LLVM, ...]:
    if not types.is_scalar(op.source.type):
        raise error_at(op, f"vector.broadcast takes a scalar; got {op.source.type}")
    return (exporter[op.source],) * types.length_of(op.vector.type)


@rules(vector.ExtractOp)
def _extract(exporter: Exporter, op: vector.ExtractOp) -> LLVM:
    return exporter[op.vector][op.static_position.get_values()[0]]


@rules(vector.InsertOp)
def _insert(exporter: Exporter, op: vector.InsertOp) -> tuple[LLVM, ...]:
    items = list(exporter[op.dest])
    items[op.static_position.get_values()[0]] = exporter[op.source]
    return tuple(items)


@rules(vector.BitcastOp)
def _bitcast(exporter: Exporter, op: vector.BitcastOp) -> tuple[LLVM, ...]:
    length = types.length_of(op.result.type)
    type_ = ir.VectorType(stored_type(types.element_of(op.result.type)), length)
    cast = exporter.builder.bitcast(_packed(exporter, exporter[op.source]), type_)
    return tuple(_unpacked(exporter, cast))


@rules(memref.DimOp)
def _extent(exporter: Exporter, op: memref.DimOp) -> LLVM:
    return exporter[op.source].shape[types.constant_integer(op.index)]


@rules(memref.ExtractAlignedPointerAsIndexOp)
def _address(exporter: Exporter, op: memref.ExtractAlignedPointerAsIndexOp) -> LLVM:
    return exporter.builder.ptrtoint(exporter[op.source].pointer, I64)


@rules(memref.CastOp, kernel.AlignedOp)
def _cast(exporter: Exporter, op: Operation) -> Exported:
    return exporter[op.operands[0]]


@rules(memref.SubviewOp)
def _subview(exporter: Exporter, op: memref.SubviewOp) -> ArrayParts:
    slices = slices_of(op)
    view = ArrayParts(address(exporter, op.source, [each.offset for each in slices]), [], [])
    for each, stride in zip(slices, exporter[op.source].strides, strict=True):
        if each.is_kept:
            view.shape.append(exporter.number(each.size))
            view.strides.append(exporter.builder.mul(stride, exporter.number(each.step)))
    return view


@rules(kernel.TransposeOp)
def _transpose(exporter: Exporter, op: kernel.TransposeOp) -> ArrayParts:
    pointer, *numbers = exporter[op.source]
    return ArrayParts(pointer, *([*each[:-2], each[-1], each[-2]] for each in numbers))


@rules(ViewOp)
def _swizzled_view(exporter: Exporter, op: ViewOp) -> ArrayParts:
    pointer = view_address(exporter, op.source, exporter[op.row], exporter[op.column])
    return exporter.array(pointer, types.type_of_array(op.result), iter(()))


@rules(memref.AllocaOp)
def allocate_local(exporter: Exporter, op: memref.AllocaOp) -> ArrayParts:
    slot = exporter.stack_slot(op, types.bytes_of(op.memref.type))
    return exporter.array(slot, types.type_of_array(op.memref), iter(()))


@rules(kernel.ArrayAtOp)
def _array_at(exporter: Exporter, op: kernel.ArrayAtOp) -> ArrayParts:
    pointer = exporter.builder.inttoptr(exporter[op.address], exporter.pointer_type(types.GLOBAL))
    return ArrayParts(pointer, [exporter[op.length]], [I64(1)])


@rules(kernel.TableOp)
def _table(exporter: Exporter, op: kernel.TableOp) -> ArrayParts:
    data = bytearray.fromhex(op.data.data)
    name = f"{exporter.symbol}_table_{hashlib.sha256(data).hexdigest()[:16]}"
    if op.result in exporter.written_roots:
        raise error_at(op, "a table is read-only; a kernel writes to arrays that are passed to it")
    if name not in exporter.module.globals:
        pointer, type_ = exporter.pointer_type(types.GLOBAL), ir.ArrayType(I8, len(data))
        table = ir.GlobalVariable(exporter.module, type_, name, pointer.addrspace)
        table.initializer, table.type = ir.Constant(type_, data), pointer
        table.linkage, table.global_constant, table.align = "private", True, WIDEST_ACCESS_BYTES
    return exporter.array(exporter.module.globals[name], types.type_of_array(op.result), iter(()))


@rules(kernel.SharedOp)
def _shared(exporter: Exporter, op: kernel.SharedOp) -> ArrayParts:
    if op.offset is None:
        raise error_at(op, "this shared array has no place yet; run the `compile` pass first")
    pointer = exporter.offset(exporter.shared_base(), exporter[op.offset])
    return exporter.array(pointer, types.type_of_array(op.result), iter(()))
