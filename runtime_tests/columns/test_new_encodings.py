"""One class is all that an encoding takes: the manual's example, and one that is no mapping."""

import pickle
import re
import runpy

import numpy as np
import pytest
from support import ROOT

import gpucoop as gp
from gpucoop import coop
from gpucoop.encodings.base import Column
from gpucoop.encodings.declarations import child, encoding, size
from gpucoop.encodings.dialect import dialect
from gpucoop.encodings.nodes import KINDS
from gpucoop.encodings.rules import at_least
from gpucoop.ops.column import operands
from gpucoop.ops.column.building import _column
from gpucoop.tools import text
from gpucoop.trees import SAME

VALUES = np.random.default_rng(0).integers(-1000, 1000, 700, np.int32)


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    before, page = dict(KINDS), (ROOT / "docs" / "architecture.md").read_text()
    script = tmp_path_factory.mktemp("manual") / "scaled.py"
    script.write_text(re.search(r"## Adding an encoding.*?```python(.*?)```", page, re.DOTALL)[1])

    @encoding("pairs")
    class Pairs(Column):
        values: Column = child(SAME, is_lookup=True)
        length: int = size()

        def rules(self):
            yield at_least(self.values.num_rows, (self.length + 1) // 2, "values")

        def decode_row(self, row):
            return self.values.row_at(row // 2)

    yield runpy.run_path(str(script))["Scaled"], Pairs
    KINDS.clear()
    KINDS.update(before)


def build(kinds, length=1399):
    (scaled, pairs), given = kinds, operands.Operand(VALUES, "values")
    (patches,) = operands.patches((np.uint32([3, 900]), np.int32([7, 8])), given.type)
    tree = pairs(given.bits, scaled(given.bits, given.tree(), 3), length, patches=patches)
    wanted = np.repeat(3 * VALUES, 2)[:length]
    wanted[[3, 900]] = 7, 8
    return _column(given.type, tree), wanted


@gp.kernel
def load(column, out):
    coop.store(coop.this_block(), out, coop.load(coop.this_block(), column, 8)[0])


def test_they_decode_slice_reduce_load_and_pickle(kinds, device):
    column, wanted = build(kinds)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(column))[2:].decode(), wanted[2:])
    assert column.sum() == wanted.sum()
    load[1, 128](column, out := np.zeros(1024, np.int32))
    np.testing.assert_array_equal(out, wanted[:1024])


def test_their_rules_and_their_syntax(kinds, simulator, monkeypatch):
    with pytest.raises(ValueError, match=r"codec\.pairs: its rows take 701 values; got 700"):
        build(kinds, 1401)
    others = [each for each in text.OWN_DIALECTS if each.name != "codec"]
    monkeypatch.setattr(text, "OWN_DIALECTS", [*others, dialect()])
    module = text.parse(gp.explain(build(kinds)[0].decode).ir)
    assert {"codec.pairs", "codec.scaled"} <= {op.name for op in module.walk()}
