"""The layers of a `.tflite` file, for the operators that BlazePose's networks use.

Shapes leave out the batch axis, and pictures are (height, width, channels).
"""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import tflite

Shape = tuple[int, ...]
UNLIMITED = -math.inf, math.inf
_ACTIVATION = tflite.ActivationFunctionType
LIMITS = {_ACTIVATION.NONE: UNLIMITED, _ACTIVATION.RELU: (0, math.inf), _ACTIVATION.RELU6: (0, 6)}
DTYPES = {
    tflite.TensorType.FLOAT32: "<f4",
    tflite.TensorType.FLOAT16: "<f2",
    tflite.TensorType.INT32: "<i4",
}
INDICES = {
    tflite.SparseIndexVector.Int32Vector: tflite.Int32Vector,
    tflite.SparseIndexVector.Uint16Vector: tflite.Uint16Vector,
    tflite.SparseIndexVector.Uint8Vector: tflite.Uint8Vector,
}


@dataclass(frozen=True, eq=False)
class Layer:
    """One operator and its result. `op` names a function in each engine."""

    op: str
    shape: Shape
    inputs: tuple["Layer", ...] = field(default=(), repr=False)
    limits: tuple[float, float] = UNLIMITED  # the result is clipped to these
    window: int = 1  # the side of the square that each result comes from
    stride: int = 1
    padding: tuple[int, int] = (0, 0)  # zeros before and after, along both axes
    weights: Any = field(default=None, repr=False)  # (outputs or 1, window, window, inputs)
    bias: Any = field(default=None, repr=False)


def read(data: bytes, shapes: Sequence[Shape]) -> list[Layer]:
    """The outputs that have these shapes. Raises ValueError for a file that cannot give them."""
    try:
        file = _File(data)
        outputs = {file.shape(index)[1:]: index for index in file.graph.OutputsAsNumpy()}
        return [file.layer(outputs[shape]) for shape in shapes]
    except (struct.error, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"an unknown kind of model: {error!r}") from None


def ordered(outputs: Sequence[Layer]) -> list[Layer]:
    """All that the outputs need, each after its own inputs. The picture is first."""
    done: dict[Layer, None] = {}
    waiting = list(outputs)
    while waiting:
        if missing := [layer for layer in waiting[-1].inputs if layer not in done]:
            waiting.append(missing[0])
        else:
            done[waiting.pop()] = None
    return list(done)


class _File:
    def __init__(self, data: bytes) -> None:
        self._model = tflite.Model.GetRootAs(data)
        _require(tflite.Model.ModelBufferHasIdentifier(data, 0))
        self.graph = self._model.Subgraphs(0)
        (first,) = self.graph.InputsAsNumpy()
        _, side, *_ = self.shape(first)
        _require(self.shape(first) == (1, side, side, 3))
        self._made: dict[int, Any] = {first: Layer("picture", (side, side, 3))}
        for number in range(self.graph.OperatorsLength()):
            self._add(self.graph.Operators(number))

    def shape(self, index: int) -> Shape:
        tensor = self.graph.Tensors(index)
        return tuple(map(tensor.Shape, range(tensor.ShapeLength())))

    def layer(self, index: int) -> Layer:
        _require(self._made[index].op != "pad")
        return self._made[index]

    def _add(self, operator: Any) -> None:
        name = tflite.opcode2name(self._model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
        inputs = [self._value(index) for index in operator.InputsAsNumpy()]
        (result,) = operator.OutputsAsNumpy()
        if name in ("DEQUANTIZE", "DENSIFY"):
            self._made[result] = inputs[0].astype(np.float32)
            return
        make, kind = OPERATORS[name]
        options = kind and _table(kind, operator.BuiltinOptions())
        layer = self._made[result] = make(options, self.shape(result)[1:], *inputs)
        _require(min(layer.shape) > 0 and (1, *layer.shape) == self.shape(result))
        _require(all(source.op != "pad" for source in layer.inputs))

    def _value(self, index: int) -> Any:
        if index in self._made:
            return self._made[index]
        tensor = self.graph.Tensors(index)
        values = self._model.Buffers(tensor.Buffer()).DataAsNumpy().view(DTYPES[tensor.Type()])
        if sparsity := tensor.Sparsity():
            return _densified(values, sparsity, self.shape(index))
        return values.reshape(self.shape(index))


def _densified(values: np.ndarray, sparsity: Any, shape: Shape) -> np.ndarray:
    """A tensor whose last axis is stored as compressed sparse rows."""
    _require(sparsity.TraversalOrderAsNumpy().tolist() == list(range(len(shape))))
    last = sparsity.DimMetadata(len(shape) - 1)
    starts = _table(INDICES[last.ArraySegmentsType()], last.ArraySegments()).ValuesAsNumpy()
    columns = _table(INDICES[last.ArrayIndicesType()], last.ArrayIndices()).ValuesAsNumpy()
    dense = np.zeros((math.prod(shape[:-1]), shape[-1]), values.dtype)
    dense[np.arange(len(dense)).repeat(np.diff(starts)), columns] = values
    return dense.reshape(shape)


def _table(kind: Any, union: Any) -> Any:
    table = kind()
    table.Init(union.Bytes, union.Pos)
    return table


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("a layer that BlazePose does not have")


def _sliding(op: str, options: Any, source: Layer, window: int, channels: int) -> Layer:
    """A window that slides over `source`. A layer of padding before it becomes part of it."""
    side, stride, (before, after) = source.shape[0], options.StrideW(), (0, 0)
    _require(stride == options.StrideH() > 0)
    if options.Padding() == tflite.Padding.SAME:
        total = max((-(-side // stride) - 1) * stride + window - side, 0)
        before, after = total // 2, total - total // 2
    side = (side + before + after - window) // stride + 1
    if source.op == "pad":
        before, after = before + source.padding[0], after + source.padding[1]
        (source,) = source.inputs
    limits = LIMITS[options.FusedActivationFunction()]
    return Layer(op, (side, side, channels), (source,), limits, window, stride, (before, after))


def _convolution(options: Any, _: Shape, source: Layer, weights: Any, bias: Any) -> Layer:
    window, depthwise = weights.shape[1], isinstance(options, tflite.DepthwiseConv2DOptions)
    channels = source.shape[2] if depthwise else len(weights)
    _require(weights.shape == (1 if depthwise else channels, window, window, source.shape[2]))
    _require(bias.shape == (channels,))
    _require(options.DilationWFactor() == options.DilationHFactor() == 1)
    layer = _sliding("depthwise" if depthwise else "convolution", options, source, window, channels)
    return replace(layer, weights=weights.astype(np.float32), bias=bias.astype(np.float32))


def _max_pool(options: Any, _: Shape, source: Layer) -> Layer:
    layer = _sliding("max_pool", options, source, options.FilterWidth(), source.shape[2])
    _require(layer.window == options.FilterHeight() > 0 and layer.padding == (0, 0))
    return layer


def _pad(_: None, shape: Shape, source: Layer, amounts: np.ndarray) -> Layer:
    batch, rows, columns, channels = amounts.tolist()
    side, depth = source.shape[0] + sum(rows), source.shape[2] + channels[1]
    _require(rows == columns and batch == [0, 0] and channels[0] == 0 and amounts.min() >= 0)
    _require(not (any(rows) and any(channels)))
    op = "deepened" if any(channels) else "pad"
    return Layer(op, (side, side, depth), (source,), padding=tuple(rows))


def _add(options: Any, _: Shape, first: Layer, second: Layer) -> Layer:
    _require(first.shape == second.shape)
    return Layer("add", first.shape, (first, second), LIMITS[options.FusedActivationFunction()])


def _doubled(options: Any, _: Shape, source: Layer, size: np.ndarray) -> Layer:
    side, channels = source.shape[1:]
    _require(options.HalfPixelCenters() and not options.AlignCorners())
    return Layer("doubled", (2 * side, 2 * side, channels), (source,))


def _depth_to_space(options: Any, _: Shape, source: Layer) -> Layer:
    side, channels = source.shape[1:]
    _require(options.BlockSize() == 2 and channels % 4 == 0)
    return Layer("depth_to_space", (2 * side, 2 * side, channels // 4), (source,))


def _sigmoid(_: None, shape: Shape, source: Layer) -> Layer:
    return Layer("sigmoid", source.shape, (source,))


def _reshape(_: None, shape: Shape, source: Layer, *wanted: np.ndarray) -> Layer:
    _require(len(shape) < 3 and math.prod(shape) == math.prod(source.shape))
    return Layer("joined", shape, (source,))


def _concatenate(options: Any, shape: Shape, *sources: Layer) -> Layer:
    _require(options.Axis() == 1 and options.FusedActivationFunction() == _ACTIVATION.NONE)
    _require(len(shape) < 3 and all(source.shape[1:] == shape[1:] for source in sources))
    return Layer("joined", (sum(source.shape[0] for source in sources), *shape[1:]), sources)


OPERATORS: dict[str, tuple[Any, Any]] = {
    "CONV_2D": (_convolution, tflite.Conv2DOptions),
    "DEPTHWISE_CONV_2D": (_convolution, tflite.DepthwiseConv2DOptions),
    "MAX_POOL_2D": (_max_pool, tflite.Pool2DOptions),
    "PAD": (_pad, None),
    "ADD": (_add, tflite.AddOptions),
    "RESIZE_BILINEAR": (_doubled, tflite.ResizeBilinearOptions),
    "DEPTH_TO_SPACE": (_depth_to_space, tflite.DepthToSpaceOptions),
    "LOGISTIC": (_sigmoid, None),
    "RESHAPE": (_reshape, None),
    "CONCATENATION": (_concatenate, tflite.ConcatenationOptions),
}
