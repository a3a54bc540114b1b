"""Random collectives, in control flow that is uniform in their groups.

`key` is a number that the members of a group agree on, and its siblings do not.
"""

from dataclasses import dataclass

from hypothesis import strategies as st
from random_expressions import (
    EVERYTHING,
    FLOAT_TYPES,
    INTEGER_TYPES,
    fill,
    indented,
    one_of,
    some,
)

BLOCKS = [(32,), (64,), (96,), (128,), (192,), (288,), (16, 4), (8, 4, 4), (1,), (20,), (7, 11)]

# Both are associative, and neither commutes.
FIRST_NONZERO = "lambda a, b: a or b"
COMPOSITION = "lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1])"

# An operator, its types, and items that it folds to the same bits however they are grouped.
# Most of them are chosen so that the fold does not soon reach a value that it keeps.
FOLDS = [
    ("'sum'", INTEGER_TYPES, "{integer}"),
    ("'sum'", FLOAT_TYPES, "gp.int8({integer})"),
    ("'multiplies'", INTEGER_TYPES, "{integer} | 1"),
    ("'bit_xor'", INTEGER_TYPES, "{integer}"),
    ("'bit_or'", INTEGER_TYPES, "{integer} & gp.int64(1) << thread % 64"),
    ("'bit_and'", INTEGER_TYPES, "{integer} | ~(gp.int64(1) << thread % 64)"),
    ("'{extreme}'", INTEGER_TYPES, "{integer} ^ thread"),
    ("'{extreme}'", FLOAT_TYPES, "gp.math.nan if thread == 45 else gp.int8({integer}) / 2"),
    ("'f{extreme}'", FLOAT_TYPES, "gp.float16({floating}) + 0.0"),
    (FIRST_NONZERO, INTEGER_TYPES, "{integer} * (thread % 13 == 9)"),
    ("lambda a, b: b", FLOAT_TYPES, "{floating}"),
    (COMPOSITION, INTEGER_TYPES, "{integer} | 1"),
]
SURROUNDINGS = [
    None,
    None,
    "if key % 3 != 1:",
    "for _ in range(0, key % 3 + 1):",
    "for _ in gp.unroll(2):",
]


@dataclass(frozen=True)
class Group:
    source: str
    size: int

    @property
    def has_whole_warps(self):
        return self.size % 32 == 0


def _groups(block_size):
    groups = [Group("coop.this_block()", block_size)] * 3 + [Group("coop.this_thread()", 1)]
    if block_size % 32:
        return groups
    cuts = [("warp", 32, lanes, lanes) for lanes in (2, 7, 8, 16, 20)]
    cuts += [("block", block_size, n, 32 * n) for n in (1, 2, 3, 4) if 32 * n <= block_size]
    for parent, parent_size, count, size in cuts:
        option = ", exhaustive=False" if parent_size % size else ""
        groups.append(Group(f"coop.this_{parent}().group_by({count}{option})", size))
    return [*groups, *[Group("coop.this_warp()", 32)] * 2]


@dataclass(frozen=True)
class Payload:
    """`items` is None for a number, and `fields` is 2 for a tuple."""

    dtype: str
    items: int | None
    fields: int = 1

    @property
    def count(self):
        return self.items or 1

    def of(self, item):
        number = f"gp.{self.dtype}({item})"
        field = (
            f"coop.ThreadData.of([{', '.join([number] * self.count)}])" if self.items else number
        )
        return field if self.fields == 1 else f"({field}, {field})"

    def stores(self, dtype, is_defined="True"):
        """`PLACE` in the condition is the item's number in the tile."""
        lines = []
        for item in range(self.count):
            place = f"group.rank() * {self.count} + {item}"
            fields = ["result"] if self.fields == 1 else ["result[0]", "result[1]"]
            stores = [_store(dtype, f"{name}[{item}]" if self.items else name) for name in fields]
            condition = is_defined.replace("PLACE", place)
            lines += stores if condition == "True" else [f"if {condition}:", *indented(stores)]
        return lines


def _store(dtype, value):
    """A wide array shows a result that is wider than it should be."""
    return f"out_{'float64' if dtype in FLOAT_TYPES else 'int64'}[ROW, thread] = {value}"


def _fold(draw, group):
    """The payload, the type of the result, and the arguments that reductions and scans share."""
    operator, types, item = draw(one_of(FOLDS))
    dtype, items = draw(one_of(types)), draw(one_of([None, None, 1, 2, 3]))
    payload = Payload(dtype, items, 2 if operator == COMPOSITION else 1)
    arguments, length = f"group, {payload.of(item)}, {operator}", group.size * payload.count
    if payload.fields == 1 and draw(one_of(range(4))) == 3:
        dtype = draw(one_of(types))
        arguments += f", dtype=gp.{dtype}"
    valid = draw(one_of([None, None, length // 2 + 1, f"(key * 7 + {{small}}) % {length} + 1"]))
    if valid is None:
        return payload, dtype, arguments, []
    return payload, dtype, f"{arguments}, valid_items=valid", [f"valid = {valid}"]


def _algorithm(draw, names):
    name = draw(one_of([None, *names]))
    return f", algorithm='{name}'" if name else ""


def _reduction(draw, group):
    payload, dtype, arguments, lines = _fold(draw, group)
    is_defined = draw(one_of(["True", "True", "group.rank() == 0"]))
    arguments += "" if is_defined == "True" else ", broadcast=False"
    names = ["warp_reductions", "raking"] + ["raking_commutative_only"] * (
        "lambda" not in arguments
    )
    arguments += _algorithm(draw, names if group.size > 32 else [])
    stores = Payload(dtype, None, payload.fields).stores(dtype, is_defined)
    return [*lines, f"result = coop.reduce({arguments})"], stores


def _scan_options(draw, start, *, needs_start, is_tuple):
    """`carried` is a `ThreadData` of the start."""
    choices = [[f"initial_value={start}"]] + [[]] * (not needs_start)
    if not is_tuple:
        choices += [[*each, "aggregate_output=carried"] for each in choices]
        choices += [["running_prefix=carried"]] * 2
    options = [*draw(one_of(choices)), f"reverse={draw(st.booleans())}"]
    return "".join(f", {option}" for option in options)


def _scan(draw, group):
    payload, dtype, arguments, lines = _fold(draw, group)
    kind = draw(one_of(["inclusive", "exclusive"]))
    stores = payload.stores(dtype, "PLACE < valid" if "valid_items" in arguments else "True")
    start = Payload(dtype, None, payload.fields).of("key % 5 + 1")
    needs_start = kind == "exclusive" and "'sum'" not in arguments
    arguments += _scan_options(draw, start, needs_start=needs_start, is_tuple=payload.fields > 1)
    if "carried" in arguments:
        lines.append(f"carried = coop.ThreadData.of([{start}])")
        stores.append(_store(dtype, "carried[0]"))
    can_rake = group.has_whole_warps and group.size > 32
    arguments += _algorithm(draw, ["warp_scans", "raking"] if can_rake else [])
    return [*lines, f"result = coop.{kind}_scan({arguments})"], stores


def _any_payload(draw, counts):
    return Payload(draw(one_of([*INTEGER_TYPES, *FLOAT_TYPES, "bool"])), draw(one_of(counts)))


def _exchange(draw, group):
    payload = _any_payload(draw, [1, 2, 3, 4])
    modes = ["striped_to_blocked", "blocked_to_striped", "scatter_to_blocked", "scatter_to_striped"]
    modes += ["warp_striped_to_blocked", "blocked_to_warp_striped"] * group.has_whole_warps
    mode = draw(one_of(modes))
    arguments, length = f"group, {payload.of('{number}')}, '{mode}'", group.size * payload.count
    if "scatter" in mode:
        # 37 divides no length, so the ranks are distinct.
        places = [f"group.rank() * {payload.count} + {item}" for item in range(payload.count)]
        ranks = ", ".join(f"(({place}) * 37 + key) % {length}" for place in places)
        arguments += f", ranks=coop.ThreadData.of([{ranks}])"
    return [f"result = coop.exchange({arguments})"], payload.stores(payload.dtype)


def _shuffle(draw, group):
    payload = _any_payload(draw, [None, None, 1, 3])
    if payload.items:
        distance = draw(one_of(range(1, payload.items + 1)))
        last = group.size * payload.items - distance
        modes = [("down", f"PLACE < {last}"), ("up", f"PLACE >= {distance}")]
    else:
        distance = draw(one_of([1, -1, 0, 5, -33, 32, "key % 9 - 4", "key * 11 - 40"]))
        modes = [("offset", "True"), ("rotate", "True")]
    mode, is_defined = draw(one_of(modes))
    call = f"coop.shuffle(group, {payload.of('{number}')}, '{mode}', distance={distance})"
    return [f"result = {call}"], payload.stores(payload.dtype, is_defined)


@st.composite
def _collectives(draw, blocks, block_size):
    kind = draw(one_of([_reduction, _reduction, _scan, _scan, _exchange, _shuffle]))
    grid = [Group("coop.this_grid()", blocks * block_size)] * (kind is _reduction)
    group = draw(one_of(_groups(block_size) + grid))
    calls, stores = kind(draw, group)
    if "exhaustive" in group.source:
        stores = ["if group.is_member():", *indented(stores)]
    lines = calls + stores
    if header := draw(one_of(SURROUNDINGS)):
        lines = [header, *indented(lines)]
    key = f"key = gp.int32(thread - group.rank()) // {group.size}"
    return [fill(draw, line, EVERYTHING, 0) for line in (f"group = {group.source}", key, *lines)]


@st.composite
def collective_bodies(draw, blocks, block_size):
    return some(draw, 6, _collectives(blocks, block_size))
