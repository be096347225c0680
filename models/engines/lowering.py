"""Rewrites a graph for TensorRT: one set of shapes, constants worked out, and perhaps half precision."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx
from onnx import TensorProto, helper

_ANY_SIZE = 2**40


def precisions(path: Path) -> list[str]:
    """Those worth a try, the lowest first."""
    return ["float16"] * any(node.op_type == "Conv" for node in onnx.load(path).graph.node) + ["float32"]


def lowered(path: Path, shapes: Mapping[str, Sequence[int]], precision: str) -> onnx.ModelProto:
    """With its shapes fixed, a graph loses its arithmetic on them, and the sequences that TensorRT lacks."""
    from onnxscript.optimizer import optimize

    model = onnx.load(path)
    for given in model.graph.input:
        if given.name in shapes:
            given.CopyFrom(helper.make_tensor_value_info(given.name, TensorProto.FLOAT, list(shapes[given.name])))
    for made in model.graph.output:
        made.type.tensor_type.ClearField("shape")
    model = optimize(model, input_size_limit=_ANY_SIZE, output_size_limit=_ANY_SIZE)
    if precision == "float16":
        _halve_convolutions(model.graph)
        model = optimize(model, input_size_limit=_ANY_SIZE, output_size_limit=_ANY_SIZE)
    return model


def _halve_convolutions(graph: onnx.GraphProto) -> None:
    """They, and the ReLUs between them, are most of the work, and were trained in 16 bits. All else keeps 32."""
    nodes, halved = [], set[str]()
    for node in graph.node:
        if node.op_type == "Conv" or (node.op_type == "Relu" and node.input[0] in halved):
            fresh, made = [name for name in node.input if name and name not in halved], node.output[0]
            nodes += [helper.make_node("Cast", [name], [_half(name)], to=TensorProto.FLOAT16) for name in fresh]
            halved |= {*fresh, made}
            node.input[:], node.output[:] = [name and _half(name) for name in node.input], [_half(made)]
            nodes += [node, helper.make_node("Cast", [_half(made)], [made], to=TensorProto.FLOAT)]
        else:
            nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)


def _half(name: str) -> str:
    return f"{name}.float16"
