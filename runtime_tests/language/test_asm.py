"""`gp.asm`. On a GPU, these also hold each function to its instruction."""

import numpy as np
import pytest
from support import assemble, on_device, random_bits

import gpucoop as gp


@gp.asm("brev.b32")
def reversed_bits(x: gp.uint32) -> gp.uint32:
    result = 0
    for bit in range(32):
        result = result << 1 | x >> bit & 1
    return result


@gp.asm("lop3.b32")
def logic(a: gp.uint32, b: gp.uint32, c: gp.uint32, table: gp.uint32 = 0xE8) -> gp.uint32:
    assert table == 0xE8
    return a & b | a & c | b & c


@gp.asm("mul.wide.s16")
def wide_product(a: gp.int16, b: gp.int16) -> gp.int32:
    return gp.int32(a) * b


@gp.asm("testp.infinite.f64")
def is_infinite(x: gp.float64) -> gp.bool:
    return abs(x) == np.inf


def all_four(a, b, c):
    return reversed_bits(a), logic(a, b, c), wide_product(a, b), is_infinite(1 / gp.float64(c % 2))


def test_instructions(device):
    a, b, c = (random_bits(np.uint32, 200, seed) for seed in range(3))
    found = on_device(all_four, np.int64, a, b, c, results=4)
    assert found[0].tolist() == [int(f"{each:032b}"[::-1], 2) for each in a]
    bits = sum(np.unpackbits(each.view(np.uint8)) for each in (a, b, c))
    np.testing.assert_array_equal(found[1], np.packbits(bits >= 2).view(np.uint32))
    np.testing.assert_array_equal(found[2], a.astype(np.int16).astype(int) * b.astype(np.int16))
    np.testing.assert_array_equal(found[3], c % 2 == 0)


def test_the_ptx_has_the_instruction_and_not_the_function(ptxas, tmp_path):
    @gp.kernel
    def majority(x):
        x[0] = logic(x[0], x[1], x[2])

    ptx = majority.compile(np.zeros(3, np.uint32), block=1).ptx
    assert ", 232;" in ptx and "lop3.b32" in ptx and "atom" not in ptx
    assemble(ptxas, ptx, "sm_90a", tmp_path)
    assert logic(1, 3, 6) == 3


@pytest.mark.parametrize("opcode", ["add.s32 $0, $1", "exit; add.s32", "add{", "", "a\nb", None])
def test_an_opcode_is_no_further_text(opcode):
    with pytest.raises(gp.Error, match="an opcode is like"):
        gp.asm(opcode)


def test_refusals(simulator):
    with pytest.raises(gp.Error, match="'x' is not"):
        gp.asm("not.b32")(lambda x: ~x)

    @gp.asm("not.b16")
    def inverted(x: gp.uint8) -> gp.uint8:
        return ~x

    with pytest.raises(gp.Error, match="registers of 1, 16, 32 and 64 bits"):
        on_device(lambda x: inverted(x), np.uint8, np.zeros(1, np.uint8))
    with pytest.raises(gp.Error, match="'x' is declared uint32"):
        on_device(lambda x: reversed_bits(x), np.uint8, np.zeros(1))
