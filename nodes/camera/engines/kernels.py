"""For each kind of layer, the code that makes one row of its result.

Convolutions multiply 16-bit integers, of which AVX2 does twice as many as of floats. Each row is
scaled to fit, so nothing is calibrated and nothing can overflow. All else is float32.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
from llvmlite import ir

from nodes.camera.engines.graph import Layer
from nodes.camera.engines.vectors import (
    BYTE,
    FLOATS,
    INT,
    INTS,
    LANES,
    LONG,
    Address,
    Code,
    Value,
    floats,
)

VECTOR = 4 * LANES  # bytes
# Sums that are kept in registers, of which there are 16.
PIXELS, BLOCKS = 4, 2  # a convolution's
RUN = 8  # a depthwise one's


@dataclass(frozen=True)
class Row:
    """How a layer's rows are stored: blocks of `LANES` channels, each of them pixel by pixel."""

    width: int
    channels: int
    margin: int  # pixels of zeros before and after each block, for windows that overhang

    @property
    def blocks(self) -> int:
        return -(-self.channels // LANES)

    @property
    def pitch(self) -> int:
        """Bytes from one block to the next."""
        return (self.width + self.margin) * VECTOR

    @property
    def size(self) -> int:
        """Bytes in all, in whole fours of vectors."""
        return -(-(self.blocks * self.pitch + self.margin * VECTOR) // (4 * VECTOR)) * 4 * VECTOR

    def at(self, start: Address, block: Value, x: Value) -> Address:
        return start.at(block, self.pitch).at(x, VECTOR) + self.margin * VECTOR


@dataclass(frozen=True)
class Kernel:
    """All that a layer's code depends on, so that layers which are alike share it."""

    op: str
    made: Row
    read: tuple[Row, ...]  # each of the rows that it is given
    limits: tuple[float, float]
    stride: int
    overhang: int  # pixels by which the first window starts before the row
    bound: float = math.inf  # on the magnitudes in the rows that it is given

    def write(self, code: Code) -> None:
        """Its arguments are its own address, the result, constants, scratch and the rows."""
        result, constants, scratch, *rows = map(code.argument, range(1, 4 + len(self.read)))
        getattr(_Writer(code, self, result, constants, scratch, rows), self.op)()
        code.ret_void()


def constants(layer: Layer) -> bytes:
    """The layer's weights, in the order in which its kernel reads them."""
    if layer.op == "depthwise":
        terms = np.vstack([layer.bias, layer.weights.reshape(-1, layer.shape[2])])
        return _blocked(terms.T).swapaxes(1, 2).tobytes()
    if layer.op != "convolution":
        return b""
    weights, steps = _quantized(layer.weights)
    weights = np.pad(weights, [(0, 0)] * 3 + [(0, -weights.shape[3] % LANES)])
    pairs = _blocked(weights.reshape(len(weights), -1, 2)).swapaxes(1, 2)
    terms = _blocked(np.column_stack([steps, layer.bias])).swapaxes(1, 2)
    groups = (pairs[i : i + BLOCKS].swapaxes(0, 1) for i in range(0, len(pairs), BLOCKS))
    return terms.tobytes() + b"".join(group.tobytes() for group in groups)


def _blocked(array: np.ndarray) -> np.ndarray:
    """(channels, ...) as (blocks, LANES, ...), filled up with zeros."""
    filled = np.pad(array, [(0, -len(array) % LANES)] + [(0, 0)] * (array.ndim - 1))
    return filled.reshape(-1, LANES, *array.shape[1:])


def _levels(terms: int) -> int:
    """The largest integer that an input becomes. Inputs and weights share a sum's 31 bits."""
    return min(round(2**17 / math.sqrt(terms)), 2**15 - 2)


def _quantized(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """16-bit weights whose sums fit 32 bits whatever the input, and each output's step."""
    sizes = np.abs(weights.reshape(len(weights), -1)).astype(float)
    terms = sizes.shape[1]
    room = 2**31 // (_levels(terms) + 1) - terms  # less what rounding may add
    steps = np.maximum(np.maximum(sizes.max(1) / (2**15 - 1), sizes.sum(1) / room), 1e-20)
    return np.rint(weights / steps[:, None, None, None]).astype(np.int16), steps.astype(np.float32)


@dataclass(frozen=True)
class _Writer:
    code: Code
    kernel: Kernel
    result: Address
    constants: Address
    scratch: Address
    rows: list[Address]

    def picture(self) -> None:
        """From RGB bytes. The constants are a gain and an offset."""
        code, gain, offset = self.code, self.constants.load(), (self.constants + VECTOR).load()
        for x in code.loop(self.kernel.made.width):
            pixel = code.uitofp(self.rows[0].at(x, 3).load(ir.VectorType(BYTE, LANES)), FLOATS)
            self._put(0, x, code.multiply_add(pixel, gain, offset))

    def output(self) -> None:
        """To plain (width, channels)."""
        code, row = self.code, self.kernel.made
        for x in code.loop(row.width):
            for block in range(row.blocks):
                values = code.lanes(
                    self._get(0, block, x), range(row.channels - block * LANES)[:LANES]
                )
                self.result.at(x, 4 * row.channels).at(block, VECTOR).store(values)

    def add(self) -> None:
        for block, x in self._each():
            self._put(block, x, self.code.fadd(self._get(0, block, x), self._get(1, block, x)))

    def deepened(self) -> None:
        """With further channels, which are zeros."""
        for x in self.code.loop(self.kernel.made.width):
            for block in range(self.kernel.made.blocks):
                kept = block < self.kernel.read[0].blocks
                self._put(block, x, self._get(0, block, x) if kept else floats(0))

    def sigmoid(self) -> None:
        """Within 1e-4, with exp(x) as (1 + x / 4096) ** 4096."""
        code, one = self.code, floats(1)
        for block, x in self._each():
            power = code.multiply_add(
                code.clipped(self._get(0, block, x), -20, 20), floats(-(2**-12)), one
            )
            for _ in range(12):
                power = code.fmul(power, power)
            self._put(block, x, code.fdiv(one, code.fadd(one, power)))

    def max_pool(self) -> None:
        window = range(len(self.rows))
        for block, x in self._each():
            values = [
                (self._corner(y, block, x) + i * VECTOR).load() for y in window for i in window
            ]
            self._put(block, x, reduce(self.code.maximum, values))

    def doubled(self) -> None:
        """Bilinear, from the nearer row and the further one."""
        code, last = self.code, LONG(self.kernel.read[0].width - 1)

        def blend(near: Value, far: Value) -> Value:
            return code.multiply_add(code.fsub(far, near), floats(0.25), near)

        for block, x in self._each(self.kernel.read[0].width):
            left = code.intrinsic("llvm.smax.i64", LONG, code.sub(x, LONG(1)), LONG(0))
            right = code.intrinsic("llvm.smin.i64", LONG, code.add(x, LONG(1)), last)
            near, *sides = (
                blend(self._get(0, block, i), self._get(1, block, i)) for i in (x, left, right)
            )
            for i, far in enumerate(sides):
                self._put(block, code.add(x, x), blend(near, far), i)

    def depth_to_space(self) -> None:
        """The row that it is given starts at the half of the channels that it needs."""
        code = self.code
        for block, x in self._each(self.kernel.read[0].width):
            for i in range(2):
                source = code.add(block, LONG(i * self.kernel.made.blocks))
                self._put(block, code.add(x, x), self._get(0, source, x), i)

    def depthwise(self) -> None:
        code, window, stride = self.code, len(self.rows), self.kernel.stride
        for block in code.loop(self.kernel.made.blocks):
            terms = self.constants.at(block, (1 + window**2) * VECTOR)
            for x, count in code.tiles(self.kernel.made.width, RUN):
                sums = [terms.load()] * count
                for y in range(window):
                    weights = [terms.at(1 + y * window + i, VECTOR).load() for i in range(window)]
                    corner = self._corner(y, block, x)
                    for at in range((count - 1) * stride + window):
                        pixel = corner.at(at, VECTOR).load()
                        for n in range(count):
                            if 0 <= (i := at - n * stride) < window:
                                sums[n] = code.multiply_add(pixel, weights[i], sums[n])
                for n, total in enumerate(sums):
                    self._put(block, x, total, n)

    def convolution(self) -> None:
        code, made, step = self.code, self.kernel.made, self._quantize()
        per_block = len(self.rows) ** 2 * self.kernel.read[0].blocks * LANES // 2 * VECTOR
        for first, blocks in code.tiles(made.blocks, BLOCKS):
            weights = (self.constants + 2 * made.blocks * VECTOR).at(first, per_block)
            for x, count in code.tiles(made.width, PIXELS * BLOCKS // blocks):
                sums = self._sums(weights, blocks, x, count)
                for b in range(blocks):
                    terms = self.constants.at(first, 2 * VECTOR).at(b, 2 * VECTOR)
                    gain, bias = code.fmul(terms.load(), step), (terms + VECTOR).load()
                    for n in range(count):
                        total = code.sitofp(sums[n * blocks + b], FLOATS)
                        self._put(first, x, code.multiply_add(total, gain, bias), n, b)

    def _quantize(self) -> Value:
        """Put the rows into the scratch space as 16-bit integers. Gives the size of their step."""
        code, read = self.code, self.kernel.read[0]
        top = floats(self.kernel.bound) if self.kernel.bound < math.inf else self._largest()
        levels = floats(_levels(len(self.rows) ** 2 * read.channels))
        gain = code.fdiv(levels, top)
        for y, row in enumerate(self.rows):
            for i in code.loop(read.size // (4 * VECTOR)):
                scaled = [
                    code.fmul(row.at(i, 4 * VECTOR).at(n, VECTOR).load(), gain) for n in range(4)
                ]
                place = self.scratch.at(y, read.size // 2).at(i, 2 * VECTOR)
                place.store(code.shorts(*scaled[:2]))
                (place + VECTOR).store(code.shorts(*scaled[2:]))
        return code.fdiv(top, levels)

    def _largest(self) -> Value:
        """The largest magnitude in the rows, in every lane."""
        code = self.code

        def step(i: Value, tops: list[Value]) -> list[Value]:
            for row in self.rows:
                values = (row.at(i, 4 * VECTOR).at(n, VECTOR).load() for n in range(4))
                sizes = (code.intrinsic("llvm.fabs.v8f32", FLOATS, value) for value in values)
                tops = list(map(code.maximum, tops, sizes))
            return tops

        fours = self.kernel.read[0].size // (4 * VECTOR)
        top = reduce(code.maximum, code.fold(fours, [floats(1e-6)] * 4, step))
        for apart in (4, 2, 1):
            top = code.maximum(top, code.lanes(top, [lane ^ apart for lane in range(LANES)]))
        return top

    def _sums(self, weights: Address, blocks: int, x: Value, count: int) -> list[Value]:
        """The integer sums for `count` pixels from `x` on, each with `blocks` vectors."""
        code, kernel, read, window = self.code, self.kernel, self.kernel.read[0], len(self.rows)
        pixel, per_block = VECTOR // 2, blocks * LANES // 2 * VECTOR

        def step(weights: Address, inputs: Address, block: Value, sums: list[Value]) -> list[Value]:
            weights, inputs = weights.at(block, per_block), inputs.at(block, read.pitch // 2)
            for pair in range(-(-min(read.channels, LANES) // 2)):
                factors = [weights.at(pair * blocks + b, VECTOR).load(INTS) for b in range(blocks)]
                for n in range(count):
                    both = code.spread(inputs.at(n, kernel.stride * pixel).at(pair, 4).load(INT))
                    for at, factor in enumerate(factors, n * blocks):
                        sums[at] = code.pinned(
                            code.add(sums[at], code.paired_products(both, factor))
                        )
            return sums

        sums = [INTS(None)] * (count * blocks)
        start = self.scratch.at(x, kernel.stride * pixel).at(read.margin - kernel.overhang, pixel)
        for tap in range(window**2):
            inputs = start.at(tap // window, read.size // 2).at(tap % window, pixel)
            sums = code.fold(
                read.blocks, sums, partial(step, weights.at(tap, read.blocks * per_block), inputs)
            )
        return sums

    def _each(self, width: int = 0) -> Iterator[tuple[Value, Value]]:
        for block in self.code.loop(self.kernel.made.blocks):
            for x in self.code.loop(width or self.kernel.made.width):
                yield block, x

    def _get(self, row: int, block: Value, x: Value) -> Value:
        return self.kernel.read[row].at(self.rows[row], block, x).load()

    def _corner(self, row: int, block: Value, x: Value) -> Address:
        """Where the window of the result's pixel `x` starts in one of the rows."""
        start = self.kernel.read[row].at(self.rows[row], block, -self.kernel.overhang)
        return start.at(x, self.kernel.stride * VECTOR)

    def _put(self, block: Value, x: Value, value: Value, right: int = 0, deeper: int = 0) -> None:
        made = self.kernel.made
        place = made.at(self.result, block, x) + (right * VECTOR + deeper * made.pitch)
        place.store(self.code.clipped(value, *self.kernel.limits))
