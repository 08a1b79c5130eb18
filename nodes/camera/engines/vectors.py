"""Writes LLVM functions on AVX2 vectors. Python's loops are unrolled; those made here are not."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir

LANES = 8  # numbers of 32 bits in a vector
BYTE, SHORT, INT, LONG = (ir.IntType(bits) for bits in (8, 16, 32, 64))
FLOAT = ir.FloatType()
FLOATS, INTS = ir.VectorType(FLOAT, LANES), ir.VectorType(INT, LANES)
SHORTS = ir.VectorType(SHORT, 2 * LANES)
KERNEL = ir.FunctionType(ir.VoidType(), [BYTE.as_pointer()])

Value = Any  # one of LLVM's


class Address:
    """A place in memory. `address + n` is n bytes further on."""

    def __init__(self, code: "Code", pointer: Value) -> None:
        self._code, self.pointer = code, pointer

    def __add__(self, offset: Value) -> "Address":
        offset = LONG(offset) if isinstance(offset, int) else offset
        return Address(self._code, self._code.gep(self.pointer, [offset], inbounds=True))

    def at(self, index: Value, size: int) -> "Address":
        """Item `index` of an array here, whose items have `size` bytes."""
        return self + (
            index * size if isinstance(index, int) else self._code.mul(index, LONG(size))
        )

    def load(self, kind: ir.Type = FLOATS) -> Value:
        return self._code.load(self._as(kind), align=1)

    def store(self, value: Value) -> None:
        self._code.store(value, self._as(value.type), align=1)

    def _as(self, kind: ir.Type) -> Value:
        return self._code.bitcast(self.pointer, kind.as_pointer())


class Code(ir.IRBuilder):
    """The body of a function that takes an array of addresses."""

    def __init__(self, module: ir.Module, name: str) -> None:
        function = ir.Function(module, KERNEL, name)
        function.attributes.add("nounwind")
        super().__init__(function.append_basic_block())
        self.arguments = Address(self, function.args[0])

    def argument(self, number: int) -> Address:
        return Address(self, self.arguments.at(number, 8).load(BYTE.as_pointer()))

    def loop(self, count: int, step: int = 1) -> Iterator[Value]:
        """Repeats what is written in the body of a `for` over this, as `range(0, count, step)`."""
        before, body = self.block, self.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        index = self.phi(LONG)
        index.add_incoming(LONG(0), before)
        yield index
        following, after = self.add(index, LONG(step)), self.append_basic_block()
        index.add_incoming(following, self.block)
        self.cbranch(self.icmp_signed("<", following, LONG(count)), body, after)
        self.position_at_end(after)

    def tiles(self, count: int, size: int) -> Iterator[tuple[Value, int]]:
        """A loop in steps of `size`, and then the rest: where each tile starts, and its size."""
        rest = count % size
        if count > rest:
            yield from ((start, size) for start in self.loop(count - rest, size))
        if rest:
            yield count - rest, rest

    def fold(
        self, count: int, values: list[Value], step: Callable[[Value, list[Value]], list[Value]]
    ) -> list[Value]:
        """A loop that hands `values` on from each step to the next."""
        before = self.block
        for index in self.loop(count):
            carried = [self.phi(value.type) for value in values]
            results = step(index, list(carried))
            for phi, first, later in zip(carried, values, results, strict=True):
                phi.add_incoming(first, before)
                phi.add_incoming(later, self.block)
        return results

    def intrinsic(self, name: str, result: ir.Type, *values: Value) -> Value:
        kind = ir.FunctionType(result, [value.type for value in values])
        function = self.module.globals.get(name) or ir.Function(self.module, kind, name)
        return self.call(function, values)

    def pinned(self, vector: Value) -> Value:
        """The same, but made here and now. LLVM would regroup sums until the registers ran out."""
        kind = ir.FunctionType(vector.type, [vector.type])
        return self.asm(kind, "", "=x,0", [vector], side_effect=True)

    def lanes(self, vector: Value, which: Sequence[int]) -> Value:
        return self.shuffle_vector(vector, vector, ir.VectorType(INT, len(which))(list(which)))

    def spread(self, number: Value) -> Value:
        """A vector with `number` in every lane."""
        return self.lanes(self.bitcast(number, ir.VectorType(number.type, 1)), [0] * LANES)

    def multiply_add(self, a: Value, b: Value, c: Value) -> Value:
        return self.intrinsic("llvm.fma.v8f32", FLOATS, a, b, c)

    def maximum(self, a: Value, b: Value) -> Value:
        return self.intrinsic("llvm.x86.avx.max.ps.256", FLOATS, a, b)

    def clipped(self, vector: Value, low: float, high: float) -> Value:
        if low > -math.inf:
            vector = self.maximum(vector, floats(low))
        if high < math.inf:
            vector = self.intrinsic("llvm.x86.avx.min.ps.256", FLOATS, vector, floats(high))
        return vector

    def shorts(self, first: Value, second: Value) -> Value:
        """Two vectors of floats, rounded into one of 16-bit integers."""
        ints = (self.intrinsic("llvm.x86.avx.cvt.ps2dq.256", INTS, v) for v in (first, second))
        packed = self.intrinsic("llvm.x86.avx2.packssdw", SHORTS, *ints)
        return self.lanes(packed, [start + i for start in (0, 8, 4, 12) for i in range(4)])

    def paired_products(self, a: Value, b: Value) -> Value:
        """Each lane holds two 16-bit integers. Gives a[0] * b[0] + a[1] * b[1] in each."""
        a, b = self.bitcast(a, SHORTS), self.bitcast(b, SHORTS)
        return self.intrinsic("llvm.x86.avx2.pmadd.wd", INTS, a, b)


def floats(number: float) -> Value:
    return FLOATS([float(number)] * LANES)
