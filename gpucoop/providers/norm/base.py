"""What both providers of `norm.rms` share."""

from abc import abstractmethod

from xdsl.ir import SSAValue

from gpucoop.builder import dtypes, host
from gpucoop.builder.arrays import array_of
from gpucoop.builder.values import Condition, Value
from gpucoop.dialects import types
from gpucoop.dialects.arrays import facts_of
from gpucoop.dialects.norm import RmsOp
from gpucoop.providers.provider import Provider, configuration_of
from gpucoop.target import WIDEST_ACCESS_BYTES, Target


class Norm:
    def __init__(self, op: RmsOp) -> None:
        self.x, self.out = array_of(op.input), array_of(op.output)
        self.weight = None if op.weight is None else array_of(op.weight)
        self.config = configuration_of(op)
        self.eps = Value(op.eps, dtypes.from_ir(op.eps.type))
        self.vector = WIDEST_ACCESS_BYTES // self.x.dtype.itemsize
        """How many elements of x make one access."""
        length = types.shape_of(self.x.type)[1]
        self.longest = length or (None if op.longest is None else op.longest.value.data)
        self.has_whole_vectors = op.whole_vectors is not None or (length or 1) % self.vector == 0
        self.has_rows_alike = op.rows_alike is not None

    @property
    def is_aligned(self) -> bool:
        """Whether every row of x starts and ends at a multiple of 16 bytes."""
        pitch, step = types.strides_of(self.x.type)
        starts = (
            facts_of(self.x.ssa).align >= WIDEST_ACCESS_BYTES and not (pitch or 0) % self.vector
        )
        return starts and step == 1 and self.has_whole_vectors

    def start_alike(self) -> Condition:
        """Whether the rows of x and of out are contiguous, and equally far from being aligned."""
        (pitch, step), (out_pitch, out_step) = map(host.strides_of, (self.x, self.out))
        distance = host.address(self.x) - host.address(self.out)
        is_like = (distance % WIDEST_ACCESS_BYTES == 0) & ((pitch - out_pitch) % self.vector == 0)
        return self.x.dtype.bits == self.out.dtype.bits and is_like & (step == 1) & (out_step == 1)

    def check(self) -> None:
        (rows, length), (out_rows, out_length) = self.x.shape, self.out.shape
        message = "the output has the input's shape, ", (rows, length), "; got ", self.out.shape
        host.require((rows == out_rows) & (length == out_length), *message)
        if self.weight is not None:
            (given,) = self.weight.shape
            host.require(
                given == length, "the weight has a row's length, ", length, "; got ", given
            )
        if self.longest is not None:
            host.require(length <= self.longest, f"longest is {self.longest}; got rows of ", length)
        if self.has_whole_vectors:
            host.require(length % self.vector == 0, "rows of ", length, " are no whole vectors")
        if self.has_rows_alike:
            host.require(
                self.start_alike(), "the rows of the input and the output do not start alike"
            )


class NormProvider(Provider[RmsOp]):
    @abstractmethod
    def launch(self, norm: Norm) -> None: ...

    def emit(self, op: RmsOp, target: Target) -> list[SSAValue]:
        norm = Norm(op)
        norm.check()
        self.launch(norm)
        return []
