"""Writes a torch module as an ONNX graph, and reads its weights back."""

import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, load, numpy_helper
from torch import Tensor

from ...scene.storage.files import write_file

_LEAST_HALVED = 256  # smaller constants are shapes, limits and the like
Shapes = Mapping[str, tuple[int, ...]]


class Free(int):
    """In a shape, an axis that may take any size. Trace with a size above one, which the exporter would fix."""


class _Wrapper(torch.nn.Module):
    def __init__(self, inner: Callable) -> None:
        super().__init__()
        self.inner, self.arguments = inner, torch.nn.ModuleList(inner.args if isinstance(inner, partial) else ())

    def forward(self, *tensors: Tensor) -> Any:
        return self.inner(*tensors)


def export_graph(
    network: Callable, inputs: Shapes, outputs: Sequence[str], path: Path, halve: bool = True, folded: bool = True
) -> None:
    """Write a module, a function, or a `partial` whose arguments are modules. `inputs` are its arguments, in order.

    With `halve`, weights are stored in float16; an engine still computes in float32.
    Unless `folded`, weights keep their names and shapes, so that `load_weights` can read them back.
    """
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", ".*(LeafSpec|_check_is_size|_flat_weights)")  # torch warns of its own code
    shapes = inputs.values()
    free = tuple({i: torch.export.Dim.AUTO for i, size in enumerate(each) if isinstance(size, Free)} for each in shapes)
    examples = tuple(torch.zeros([int(size) for size in each]) for each in shapes)
    program = torch.onnx.export(
        _Wrapper(network).eval(), examples, input_names=list(inputs), output_names=list(outputs),
        dynamic_shapes=(free,), opset_version=18, verbose=False, optimize=folded,
    )  # fmt: skip
    assert program is not None
    model: Any = program.model_proto
    graph = model.graph
    # The exporter notes source paths and stack traces, which are no part of the graph.
    for item in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del item.metadata_props[:]
    del graph.value_info[:]
    if halve:
        _halve(graph)
    write_file(path, model.SerializeToString())


def load_weights(module: torch.nn.Module, path: Path) -> None:
    """Load into `module` the weights of an ONNX graph that was exported from the same class with `folded=False`."""
    stored = {each.name.removeprefix("inner.").removesuffix(".half"): each for each in load(path).graph.initializer}
    for name, value in module.state_dict().items():
        if value.is_floating_point():
            value.copy_(torch.tensor(numpy_helper.to_array(stored[name])))


def _halve(graph: Any) -> None:
    for stored in graph.initializer:
        values, name = numpy_helper.to_array(stored), stored.name
        if values.dtype == np.float32 and values.size >= _LEAST_HALVED and np.abs(values).max() < 6e4:
            stored.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            graph.node.insert(0, helper.make_node("Cast", [stored.name], [name], to=TensorProto.FLOAT))
