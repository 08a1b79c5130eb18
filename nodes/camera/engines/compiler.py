"""Turns a network into machine code, and a list of calls that each make one row of one layer.

Large layers are made only a few rows ahead of those that read them, so they never leave the cache.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from llvmlite import binding, ir

from nodes.camera.engines.avx2 import LINE, MAIN, Program, machine
from nodes.camera.engines.graph import UNLIMITED, Layer, ordered
from nodes.camera.engines.kernels import Kernel, Row, constants
from nodes.camera.engines.vectors import KERNEL, LANES, Code

SMALL = 2**17  # bytes: a layer this small is made whole, which keeps its weights in the cache

Line = tuple[Layer, int]  # a layer, and one of its rows


def compiled(outputs: Sequence[Layer], mean: Sequence[float], scale: Sequence[float]) -> Program:
    """Raises ValueError for layers that there is no kernel for."""
    plan = _Plan(outputs, mean, scale)
    longest = max(map(len, plan.calls))
    calls = [call + [0] * (longest - len(call)) for call in plan.calls]
    module, names = ir.Module(), [f"{kernel.op}{number}" for kernel, number in plan.kernels.items()]
    for kernel, name in zip(plan.kernels, names, strict=True):
        kernel.write(Code(module, name))
    _write_main(Code(module, MAIN), calls)
    code = machine().emit_object(binding.parse_assembly(str(module)))
    places = plan.size, plan.picture.shape[0], plan.input, plan.outputs
    return Program(code, names, bytes(plan.constants), calls, *places)


def _write_main(code: Code, calls: list[list[int]]) -> None:
    for index in code.loop(len(calls)):
        call = code.arguments.at(index, 8 * len(calls[0]))
        code.call(call.load(KERNEL.as_pointer()), [call.pointer])
    code.ret_void()


class _Plan:
    """Where everything lies, in bytes from the start of the constants or of the workspace."""

    def __init__(self, outputs: Sequence[Layer], mean: Sequence[float], scale: Sequence[float]):
        parts = [list(_parts(output)) for output in outputs]
        layers = ordered([part for pieces in parts for part in pieces])
        self.picture, self._rows = layers[0], _rows(layers)
        self.kernels: dict[Kernel, int] = {}
        self.calls: list[list[int]] = []
        self.constants, self.size = bytearray(), 0
        self._constants = {layer: self._keep(constants(layer)) for layer in layers}
        terms = np.zeros((2, LANES), np.float32)
        terms[0, :3], terms[1, :3] = np.divide(1, scale), -np.divide(mean, scale)
        self._constants[self.picture] = self._keep(terms.tobytes())
        widest = max(row.size for row in self._rows.values())
        self._zeros = self._reserve(widest)
        self._scratch = self._reserve(widest * max(layer.window for layer in layers))
        self.input = self._reserve(math.prod(self.picture.shape) + LANES)  # read in whole vectors
        self.outputs = [self._reserve(4 * math.prod(output.shape)) for output in outputs]
        self._targets: dict[Layer, list[int]] = defaultdict(list)
        for start, pieces in zip(self.outputs, parts, strict=True):
            for part in pieces:
                self._targets[part].append(start)
                start += 4 * math.prod(part.shape)
        self._place(self._order(layers))

    def _keep(self, data: bytes) -> int:
        start = len(self.constants)
        self.constants += data + bytes(-len(data) % LINE)
        return start

    def _reserve(self, size: int) -> int:
        start = self.size
        self.size += size + -size % LINE
        return start

    def _order(self, layers: list[Layer]) -> list[Line]:
        done: dict[Line, None] = {}

        def make(line: Line) -> None:
            if _exists(line) and line not in done:
                for source in _sources(*line):
                    make(source)
                done[line] = None

        for layer in layers:
            if layer in self._targets or layer.shape[0] * self._rows[layer].size <= SMALL:
                for y in range(layer.shape[0]):
                    make((layer, y))
        return list(done)

    def _place(self, order: list[Line]) -> None:
        """A row's place is free after its last reader, for rows whose margins lie the same way."""
        last = {source: line for line in order for source in [line, *_sources(*line)]}
        places: dict[Line, int] = {}
        free: dict[Row, list[int]] = defaultdict(list)
        for line in order:
            row, sources = self._rows[line[0]], _sources(*line)
            places[line] = free[row].pop() if free[row] else self._reserve(row.size)
            self._call(*line, places[line], [places.get(each, self._zeros) for each in sources])
            for each in [line, *sources]:
                if last[each] == line and each in places:
                    free[self._rows[each[0]]].append(places.pop(each))

    def _call(self, layer: Layer, y: int, place: int, sources: list[int]) -> None:
        made, (_, width, channels) = self._rows[layer], layer.shape
        read = tuple(self._rows[source] for source, _ in _sources(layer, y))
        if layer is self.picture:
            read, sources = (made,), [self.input + y * width * channels]
        elif layer.op == "depth_to_space":
            sources = [sources[0] + y % 2 * 2 * made.blocks * read[0].pitch]
        bound = max((abs(limit) for source in layer.inputs for limit in source.limits), default=0)
        kernel = Kernel(layer.op, made, read, layer.limits, layer.stride, layer.padding[0], bound)
        self._emit(kernel, place, self._constants[layer], sources)
        for start in self._targets.get(layer, ()):
            kernel = Kernel("output", made, (made,), UNLIMITED, 1, 0)
            self._emit(kernel, start + 4 * y * width * channels, 0, [place])

    def _emit(self, kernel: Kernel, result: int, constants: int, sources: list[int]) -> None:
        number = self.kernels.setdefault(kernel, len(self.kernels))
        self.calls.append([number, result, constants, self._scratch, *sources])


def _parts(output: Layer) -> Iterator[Layer]:
    """The pictures whose numbers, one after another, are an output."""
    if output.op != "joined":
        yield output
        return
    for source in output.inputs:
        yield from _parts(source)


def _rows(layers: list[Layer]) -> dict[Layer, Row]:
    margins = dict.fromkeys(layers, 0)
    for layer in layers:
        if len(layer.shape) != 3 or _splits_a_block(layer):
            raise ValueError(f"no kernel for {layer}")
        for source in layer.inputs:
            margins[source] = max(margins[source], *layer.padding)
    return {layer: Row(layer.shape[1], layer.shape[2], margins[layer]) for layer in layers}


def _splits_a_block(layer: Layer) -> bool:
    regrouped = layer.op in ("depth_to_space", "deepened")
    return regrouped and any(each.shape[2] % LANES for each in (layer, *layer.inputs))


def _sources(layer: Layer, y: int) -> list[Line]:
    """The rows that row `y` is made from. Those beyond the edge are zeros."""
    if layer.op == "doubled":
        rows = [y // 2, min(max(y // 2 + (1 if y % 2 else -1), 0), layer.shape[0] // 2 - 1)]
    elif layer.op == "depth_to_space":
        rows = [y // 2]
    else:
        rows = [y * layer.stride - layer.padding[0] + i for i in range(layer.window)]
    return [(source, row) for source in layer.inputs for row in rows]


def _exists(line: Line) -> bool:
    return 0 <= line[1] < line[0].shape[0]
