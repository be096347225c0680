"""Builds and caches TensorRT's engines, which it calls plans. A plan holds a shipped graph, and nothing of an avatar.

Run as a program, it builds the plan for the `PlanSpec` that is given as JSON.
"""

import hashlib
import json
import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import onnx
from onnx import TensorProto, helper

from ...scene.errors import VisavisError
from ...scene.storage.files import cache_folder, read_cached, write_cached
from .cpu import Shapes

_ANY_SIZE = 2**40
MOST_PLANS = 64
_RECIPE = 1  # goes up when `build` or `lowered` would make another plan from the same spec


def precisions(path: Path) -> list[str]:
    """The precisions that are worth trying for a graph, the lowest first."""
    return ["float16"] * any(node.op_type == "Conv" for node in onnx.load(path).graph.node) + ["float32"]


def lowered(path: Path, shapes: Mapping[str, Sequence[int]], precision: str) -> onnx.ModelProto:
    """The graph with fixed input shapes and folded constants, which removes the operators that TensorRT lacks."""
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
    """Cast convolutions and the ReLUs between them to float16, in which they were trained. The rest keeps 32."""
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


@dataclass(frozen=True, slots=True)
class PlanSpec:
    """Everything that a TensorRT plan depends on, which is also its key in the cache."""

    graph: str  # its path
    shapes: Shapes
    precision: str
    machine: str  # the GPU, and TensorRT's version

    @property
    def path(self) -> Path:
        terms = json.dumps([_RECIPE, self.shapes, self.precision, self.machine], sort_keys=True)
        digest = hashlib.sha256(Path(self.graph).read_bytes() + terms.encode()).hexdigest()
        return plans_folder() / f"{Path(self.graph).stem}-{digest[:24]}.plan"


def plans_folder() -> Path:
    return cache_folder("engines")


def cached_plan(spec: PlanSpec) -> bytes | None:
    """The cached plan, or None if it is missing or damaged. TensorRT itself may crash on a damaged one."""
    if plan := read_cached(path := spec.path):
        with suppress(OSError):
            path.touch()
    return plan


def store_plan(spec: PlanSpec, plan: bytes) -> None:
    """Cache a plan, and delete the least recently used ones beyond MOST_PLANS."""
    write_cached(spec.path, plan)
    with suppress(OSError):  # another process may be doing the same
        for old in sorted(plans_folder().glob("[!.]*.plan"), key=lambda path: path.stat().st_mtime)[:-MOST_PLANS]:
            old.unlink()


def built_plan(spec: PlanSpec, stop: threading.Event) -> bytes:
    """Build a plan in a child process, which cannot stall or crash this one, and frees the builder's memory."""
    command = [sys.executable, "-P", "-m", __name__, json.dumps(asdict(spec))]
    # In a session of its own, it is spared the Ctrl-C that only asks us to finish.
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
    ) as builder:
        try:
            while builder.returncode is None and not stop.is_set():
                with suppress(subprocess.TimeoutExpired):
                    said = builder.communicate(timeout=0.2)[0].decode(errors="replace").strip().splitlines()
        finally:
            builder.kill()
    if stop.is_set():
        raise VisavisError("the build was stopped")
    if builder.returncode or (plan := cached_plan(spec)) is None:
        raise VisavisError(f"the build failed with status {builder.returncode}: {' '.join(said[-2:])}")
    return plan


def build(spec: PlanSpec) -> bytes:
    import tensorrt

    logger = tensorrt.Logger(tensorrt.Logger.Severity.ERROR)
    builder = tensorrt.Builder(logger)
    # Precision then comes from the graph alone, as it always does in version 11.
    network = builder.create_network(1 << int(tensorrt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = tensorrt.OnnxParser(network, logger)
    graph = lowered(Path(spec.graph), spec.shapes, spec.precision).SerializeToString()
    if not parser.parse(graph):
        raise VisavisError("; ".join(str(parser.get_error(index)) for index in range(parser.num_errors)))
    config = builder.create_builder_config()
    config.clear_flag(tensorrt.BuilderFlag.TF32)  # it rounds float32 products' inputs to 10 bits
    if (plan := builder.build_serialized_network(network, config)) is None:
        raise VisavisError("TensorRT made no engine")
    return bytes(plan)


def main() -> None:
    if sys.platform != "win32":
        os.nice(10)
    spec = PlanSpec(**json.loads(sys.argv[1]))
    try:
        store_plan(spec, build(spec))
    except (VisavisError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
