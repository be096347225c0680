"""Edits that make a .tflite graph faster. They are for MediaPipe's files, whose weights are in half precision."""

from collections.abc import Iterator, Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

_NARROW, _WIDE = 32, 80  # channels


def pruned(graph: bytes, outputs: Sequence[int]) -> bytes:
    """`graph` with only these of its outputs, by their order. They stay exactly as they were."""
    model = schema.ModelT.InitFromPackedBuf(graph, 0)
    layers = model.subgraphs[0]
    layers.outputs, model.signatureDefs = [layers.outputs[place] for place in outputs], None
    return _packed_needed(model)


def with_slopes_by_row(graph: bytes) -> bytes:
    """`graph` with the slopes of each narrow PReLU repeated for a whole row. Its answers stay exactly as they were.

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
    """The file for a table of the flatbuffers object interface."""
    builder = flatbuffers.Builder(2**22)
    builder.Finish(table.Pack(builder), identifier)
    return bytes(builder.Output())


def _packed_needed(model: Any) -> bytes:
    """The file, less the layers that no output needs."""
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
