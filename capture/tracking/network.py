"""Runs one picture network on LiteRT, after edits to its .tflite graph that make it faster and are cached."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from ...scene.errors import VisavisError, native_logs_hidden
from ...scene.storage.files import cache_folder, read_cached, write_cached

_NARROW, _WIDE = 32, 80  # channels


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """The logistic function, in a form that cannot overflow."""
    return 0.5 + 0.5 * np.tanh(logits / 2)


class Network:
    """A .tflite graph that takes one square RGB picture, with 0..255 mapped to `darkest`..1. It uses one thread."""

    def __init__(self, graph: bytes, darkest: float = 0.0) -> None:
        with native_logs_hidden():
            self._interpreter = Interpreter(model_content=graph, num_threads=1)
            self._interpreter.allocate_tensors()
        (picture,) = self._interpreter.get_input_details()
        self.side = int(picture["shape"][1])
        self._input = self._interpreter.tensor(picture["index"])
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]
        self._gain, self._darkest = np.float32((1 - darkest) / 255), np.float32(darkest)

    def run(self, image: np.ndarray) -> list[np.ndarray]:
        """The graph's outputs for `image`, (side, side, 3) uint8."""
        # Written straight into LiteRT's buffer. It refuses to run while a view of that is alive, so none is kept.
        np.multiply(image, self._gain, out=self._input()[0])
        if self._darkest:
            np.add(self._input(), self._darkest, out=self._input())
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index) for index in self._outputs]


def pruned(graph: bytes, outputs: Sequence[int]) -> bytes:
    """`graph` with only the outputs at these indices, and only the layers that they need."""
    model = schema.ModelT.InitFromPackedBuf(graph, 0)
    layers = model.subgraphs[0]
    layers.outputs, model.signatureDefs = [layers.outputs[place] for place in outputs], None
    return _packed_needed(model)


def with_slopes_by_row(graph: bytes) -> bytes:
    """`graph` with each narrow PReLU's slopes repeated for a whole row, which is faster and exact.

    XNNPACK calls a kernel for each repeat of the slopes, which with 8 channels costs far more than the arithmetic.
    """
    model = schema.ModelT.InitFromPackedBuf(graph, 0)
    tensors, stored = model.subgraphs[0].tensors, _stored(model)
    for operator in _operators(model, schema.BuiltinOperator.PRELU):
        _, _, width, channels = tensors[operator.outputs[0]].shape
        if channels <= _NARROW:
            slopes, halves = tensors[operator.inputs[1]], tensors[stored[operator.inputs[1]]]
            model.buffers[halves.buffer].data = np.tile(model.buffers[halves.buffer].data, width)
            slopes.shape = halves.shape = [1, width, channels]
    return packed(model)


def with_wide_layers_in_int8(graph: bytes) -> bytes:
    """`graph` with 8-bit weights in its wide convolutions. XNNPACK rounds their inputs by each picture's own range."""
    model = schema.ModelT.InitFromPackedBuf(graph, 0)
    tensors, stored = model.subgraphs[0].tensors, _stored(model)
    for operator in _operators(model, schema.BuiltinOperator.CONV_2D):
        picture, *constants = operator.inputs
        if tensors[picture].shape[3] >= _WIDE:
            operator.inputs = [picture, *(stored[each] for each in constants)]
            weights, biases = (tensors[each] for each in operator.inputs[1:])
            rows, offsets = (model.buffers[each.buffer].data.view("<f2").astype("<f4") for each in (weights, biases))
            rows = rows.reshape(len(offsets), -1)
            steps = np.abs(rows).max(1) / 127 + 1e-12
            weights.type, biases.type = schema.TensorType.INT8, schema.TensorType.FLOAT32
            weights.quantization = schema.QuantizationParametersT(scale=steps, zeroPoint=np.zeros(len(steps), np.int64))
            model.buffers[weights.buffer].data = (rows / steps[:, None]).round().astype(np.int8).view(np.uint8).ravel()
            model.buffers[biases.buffer].data = offsets.view(np.uint8)
    return _packed_needed(model)


def packed(table: Any, identifier: bytes = b"TFL3") -> bytes:
    """Serialise a table of the flatbuffers object interface."""
    builder = flatbuffers.Builder(2**22)
    builder.Finish(table.Pack(builder), identifier)
    return bytes(builder.Output())


def _packed_needed(model: Any) -> bytes:
    """Serialise a model without the layers that no output needs."""
    layers = model.subgraphs[0]
    needed, kept = set(layers.outputs), []
    for operator in reversed(layers.operators):
        if needed.intersection(operator.outputs):
            kept.append(operator)
            needed.update(operator.inputs)
    layers.operators = kept[::-1]
    return packed(model)


def _stored(model: Any) -> dict[int, int]:
    """For each tensor of weights, the half-precision one that it is made from."""
    return {each.outputs[0]: each.inputs[0] for each in _operators(model, schema.BuiltinOperator.DEQUANTIZE)}


def _operators(model: Any, code: int) -> Iterator[Any]:
    codes = [max(each.builtinCode, each.deprecatedBuiltinCode) for each in model.operatorCodes]
    return (operator for operator in model.subgraphs[0].operators if codes[operator.opcodeIndex] == code)


def edited(graph: bytes, edit: Callable[..., bytes], *settings: Any) -> bytes:
    """The cached result of `edit(graph, *settings)`. A damaged or read-only cache only costs time."""
    recipe = hashlib.sha256(graph + Path(__file__).read_bytes() + repr(settings).encode()).hexdigest()
    path = cache_folder("graphs") / f"{edit.__name__}-{recipe[:16]}"
    if (result := read_cached(path)) is None:
        result = edit(graph, *settings)
        with suppress(VisavisError):
            write_cached(path, result)
    return result
