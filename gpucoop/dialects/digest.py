"""Hashes all that some IR says, for the disk cache, in less time than printing it takes."""

import hashlib

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Attribute, Block, Operation, SSAValue


def digest_of(root: Operation) -> str:
    """It is the same in every process. Locations and the names of values count."""
    writer = _Writer()
    writer.add_op(root)
    return hashlib.sha256(repr(writer.parts).encode()).hexdigest()


class _Writer:
    """Lists the IR as numbers and strings, with a count before whatever varies in length."""

    def __init__(self) -> None:
        self.parts: list[object] = []
        self._numbers: dict[SSAValue | Block, int] = {}
        # Ops share their types and locations, which are slow both to print and to hash.
        self._texts: dict[int, str] = {}

    def add_op(self, op: Operation) -> None:
        uses: list[SSAValue | Block] = [*op.operands, *op.successors]
        self.parts += op.name, list(map(self._number, uses)), len(op.results), len(op.regions)
        self._add_attribute(op.location)
        for named in op.properties, op.attributes:
            self.parts.append(list(named))
            for attribute in named.values():
                self._add_attribute(attribute)
        for result in op.results:
            self._add_value(result)
        for region in op.regions:
            self.parts.append(len(region.blocks))
            for block in region.blocks:
                self._add_block(block)

    def _add_block(self, block: Block) -> None:
        ops = list(block.ops)
        self.parts += self._number(block), len(block.args), len(ops)
        for argument in block.args:
            self._add_value(argument)
        for op in ops:
            self.add_op(op)

    def _add_value(self, value: SSAValue) -> None:
        self.parts += self._number(value), value.name_hint
        self._add_attribute(value.type)

    def _number(self, thing: SSAValue | Block) -> int:
        return self._numbers.setdefault(thing, len(self._numbers))

    def _add_attribute(self, attribute: Attribute) -> None:
        if (text := self._texts.get(id(attribute))) is None:
            text = self._texts[id(attribute)] = _text_of(attribute)
        self.parts.append(text)


def _text_of(attribute: Attribute) -> str:
    if isinstance(attribute, FileLineColLoc):  # xDSL prints a file's name letter by letter.
        return repr((attribute.filename.data, attribute.line.data, attribute.column.data))
    return str(attribute)
