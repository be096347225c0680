"""The program that builds one plan. Its argument is an `Order`, as JSON."""

import json
import os
import sys
from pathlib import Path

import tensorrt

from ...scene.errors import VisavisError
from .lowering import lowered
from .plans import Order, store_plan


def build(order: Order) -> bytes:
    logger = tensorrt.Logger(tensorrt.Logger.Severity.ERROR)
    builder = tensorrt.Builder(logger)
    # Precision then comes from the graph alone, as it always does in version 11.
    network = builder.create_network(1 << int(tensorrt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = tensorrt.OnnxParser(network, logger)
    graph = lowered(Path(order.graph), order.shapes, order.precision).SerializeToString()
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
    order = Order(**json.loads(sys.argv[1]))
    try:
        store_plan(order, build(order))
    except (VisavisError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
