"""Edits to a .tflite graph that make it faster and leave its answers exactly as they were."""

from collections.abc import Iterator, Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

_NARROW = 32  # channels


def pruned(graph: bytes, outputs: Sequence[int]) -> bytes:
    """`graph` with only these of its outputs, by their order, and only the layers that they need."""
    model = schema.ModelT.InitFromPackedBuf(graph, 0)
    layers = model.subgraphs[0]
    layers.outputs, model.signatureDefs = [layers.outputs[place] for place in outputs], None
    needed, kept = set(layers.outputs), []
    for operator in reversed(layers.operators):
        if needed.intersection(operator.outputs):
            kept.append(operator)
            needed.update(operator.inputs)
    layers.operators = kept[::-1]
    return packed(model)


def with_slopes_by_row(graph: bytes) -> bytes:
    """`graph` with the slopes of each narrow PReLU repeated for a whole row. They must be stored in half precision.

    XNNPACK calls a kernel for each repeat of the slopes, which with 8 channels costs far more than the arithmetic.
    """
    model = schema.ModelT.InitFromPackedBuf(graph, 0)
    tensors = model.subgraphs[0].tensors
    stored = {each.outputs[0]: each.inputs[0] for each in _operators(model, schema.BuiltinOperator.DEQUANTIZE)}
    for operator in _operators(model, schema.BuiltinOperator.PRELU):
        _, _, width, channels = tensors[operator.outputs[0]].shape
        if channels <= _NARROW:
            slopes, halves = tensors[operator.inputs[1]], tensors[stored[operator.inputs[1]]]
            model.buffers[halves.buffer].data = np.tile(model.buffers[halves.buffer].data, width)
            slopes.shape = halves.shape = [1, width, channels]
    return packed(model)


def packed(table: Any, identifier: bytes = b"TFL3") -> bytes:
    """The file for a table of the flatbuffers object interface."""
    builder = flatbuffers.Builder(2**22)
    builder.Finish(table.Pack(builder), identifier)
    return bytes(builder.Output())


def _operators(model: Any, code: int) -> Iterator[Any]:
    codes = [max(each.builtinCode, each.deprecatedBuiltinCode) for each in model.operatorCodes]
    return (operator for operator in model.subgraphs[0].operators if codes[operator.opcodeIndex] == code)
