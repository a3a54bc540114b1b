"""Whatever the commands are given, they work, or say briefly what is wrong with it."""

import io
import random
import re

import numpy as np
import pytest
from support import ROOT

from gpucoop.tools import opt, optimizer, run

EXAMPLE = (ROOT / "examples" / "reduce.mlir").read_text()
DEEP = 5000
TRUE = "%true = arith.constant true\n"
BOUNDS = "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n"


def host(body="", parameters="", attributes=""):
    return f"func.func @main({parameters}) attributes {{{attributes}}} {{\n{body}\nfunc.return\n}}"


def doubling(count):
    aliases = "".join(f"!t{n + 1} = tuple<!t{n}, !t{n}>\n" for n in range(count))
    return f"!t0 = i32\n{aliases}" + host(parameters=f"%x: !t{count}")


def brief(ending):
    """The message with which a command has ended."""
    message = ending.code
    assert re.match("gpucoop-(opt|run): error: ", message)
    assert len(message) < 1000
    assert message.replace("\n", "").isprintable()
    assert "bug in gpucoop" not in message
    return message


@pytest.fixture
def optimize(tmp_path):
    def optimize(content, *options):
        path, output = tmp_path / "in.mlir", tmp_path / "out.mlir"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        opt.main([str(path), "-o", str(output), *options])
        return output.read_text()

    return optimize


MALFORMED = {
    "empty": ("", "Could not parse"),
    "one name twice": (f"{host()}\n{host()}", "5:1: @main is defined twice"),
    "first character": ("`", "1:1: Unexpected character"),
    "binary": (bytes(range(250, 0, -1)), "is not text: byte 0 is no UTF-8"),
    "NUL": (EXAMPLE + "\0", "is not text: .* is NUL"),
    "cut UTF-16": (EXAMPLE.encode("utf-16")[:-1], "is no UTF-16"),
    "terminal commands": ('"\x1b[2J"() : () -> ()', r"\?\[2J"),
    "regions": (host(TRUE + "scf.if %true {" * DEEP + "}" * DEEP), "3:.* nested too deeply"),
    "types": (host(parameters=f"%x: {'tuple<' * DEEP}{'>' * DEEP}"), "nested too deeply"),
    "attributes": (host(attributes=f"a.b = {'[' * DEEP}{']' * DEEP}"), "nested too deeply"),
    "locations": (host(f"{TRUE} loc({'fused[' * DEEP}unknown{']' * DEEP})"), "nested too deeply"),
    "aliases": (doubling(60), "an alias stands for at most"),
    "long type": (doubling(10), "is not supported"),
    "long name": (host("x" * 10**5), "xxx ... xxx"),
    "digits": (host(f"%x = arith.constant {'9' * DEEP} : i32"), "too many digits"),
    "width": (host("%x = arith.constant 1 : i99999999999"), "at most 64 bits"),
    "literal": (host(attributes="a.b = dense<0> : tensor<99999999999xi8>"), "at most .* elements"),
    "extent": (host(parameters=f"%x: memref<{2**63}xi8>"), "must fit 64 bits"),
    "vector": (host(parameters="%x: vector<9999999999xi8>"), "a vector has 1 to"),
    "far column": (host(f'%x = ub.poison : f80 loc("{__file__}":1:{10**15})'), "not supported"),
}


@pytest.mark.parametrize(("content", "message"), MALFORMED.values(), ids=MALFORMED)
def test_malformed_ir(optimize, content, message):
    with pytest.raises(SystemExit) as ending:
        optimize(content)
    assert re.search(message, brief(ending.value))


def test_a_host_function_deeper_than_python_allows(run_on):
    loops = "".join(f"scf.for %i{n} = %c0 to %c1 step %c1 {{\n" for n in range(30))
    body = f'{BOUNDS}{TRUE}{loops}host.assert %true, "no"\n{"}" * 30}'
    with pytest.raises(SystemExit, match="the host function is nested too deeply"):
        run_on(host(body))


@pytest.mark.parametrize("shape", [f"{2**40}x{2**40}", f"{2**55}", "1x" * 70 + "1"], ids=len)
def test_an_array_that_cannot_be_made(run_on, shape):
    array = f"memref<{shape}xi8>"
    body = f"%x = host.alloc : {array} func.return %x : {array}"
    with pytest.raises(SystemExit, match=r"@main failed|at most 2\^48 elements") as ending:
        run_on(f"func.func @main() -> {array} {{ {body} }}")
    brief(ending.value)


def mutated(source, chance):
    start = chance.randrange(len(source))
    number = chance.choice(list(re.finditer(rb"(?<![%\w])\d+|\?", source)))
    power = b"%d" % 2 ** chance.choice([0, 31, 63, 99])
    return chance.choice([
        source[:start],
        source[:start] + bytes([chance.randrange(128)]) + source[start + 1 :],
        source[:start] + source[start + chance.randrange(1, 40) :],
        source[: number.start()] + power + source[number.end() :],
    ])  # fmt: skip


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.mlir")), ids=lambda p: p.name)
def test_mutated_examples(optimize, example):
    chance, source = random.Random(0), re.sub(rb"//.*\n", b"\n", example.read_bytes())
    messages = []
    for _ in range(10):
        try:
            optimize(mutated(source, chance), "-p", "simplify,launch-shape")
        except SystemExit as ending:
            messages.append(brief(ending))
    assert messages


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_marks_and_line_ends_change_nothing(optimize, encoding):
    def outcomes(save):
        with pytest.raises(SystemExit) as ending:
            optimize(save(EXAMPLE.replace("kernel.return", "kernel.leave")))
        return optimize(save(EXAMPLE), "--print-debuginfo"), brief(ending.value)

    plain = outcomes(str.encode)
    assert plain[1].endswith("\n    kernel.leave\n    ^")
    assert outcomes(lambda source: source.replace("\n", "\r\n").encode(encoding)) == plain


def saved(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def with_header(**fields):
    header = {"descr": "|b1", "fortran_order": False, "shape": (2, 3)} | fields
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue() + bytes(6)


GOOD = saved(np.ones((2, 3), bool))
DAMAGED = {
    "empty": b"",
    "cut header": GOOD[:40],
    "cut data": GOOD[:-1],
    "version": GOOD[:6] + b"\x09" + GOOD[7:],
    "header length": GOOD[:8] + b"\xff\xff" + GOOD[10:],
    "syntax": GOOD.replace(b"}", b"("),
    "neither true nor false": GOOD[:-1] + b"\x07",
    "huge": with_header(shape=(2**40, 2**40)),
    "negative": with_header(shape=(-2, 3)),
    "countless empty items": with_header(descr="|V0", shape=(2**30, 2**30)),
    "long dtype": with_header(descr="x" * 5000),
    "cut archive": b"PK\3\4" + GOOD,
    "objects": saved(np.array([[None]])),
}


@pytest.mark.parametrize("content", DAMAGED.values(), ids=DAMAGED)
def test_damaged_arrays(run_on, content):
    with pytest.raises(SystemExit, match=r"input0\.npy") as ending:
        run_on(host(parameters="%x: memref<?x?xi1>"), content)
    brief(ending.value)


@pytest.mark.parametrize("options", [("-t", "ptx{"), ("-t", ""), ("-f", "{"), ("-p", "compile{")])
def test_a_malformed_option(optimize, options):
    with pytest.raises(SystemExit) as ending:
        optimize(EXAMPLE, *options)
    brief(ending.value)


@pytest.mark.parametrize("block", ["a", "0,1", "1,1,1,1"])
def test_a_malformed_block(block, capsys):
    with pytest.raises(SystemExit):
        run.main(["program.mlir", "--block", block])
    assert f"up to three positive integers; got '{block}'" in capsys.readouterr().err


def test_a_bug_of_ours_is_named_as_one(optimize, monkeypatch):
    monkeypatch.setattr(optimizer, "verify", lambda module: {}["key"])
    with pytest.raises(SystemExit, match=r"KeyError at test_bad_input.*\nThis is a bug in gpucoop"):
        optimize(EXAMPLE)
