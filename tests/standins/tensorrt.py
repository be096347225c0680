"""Stands in for TensorRT. A plan is the graph itself, which ONNX Runtime runs from and to the buffers it is given."""

import ctypes
import os
import time
from types import SimpleNamespace

import numpy as np
from visavis.models.engines.cpu import onnx_runtime

__version__ = "0.0"
NetworkDefinitionCreationFlag, BuilderFlag = SimpleNamespace(STRONGLY_TYPED=1), SimpleNamespace(TF32="TF32")


class Logger:
    Severity = SimpleNamespace(ERROR=1)

    def __init__(self, severity):
        pass


class Builder(Logger):
    def create_network(self, flags):
        assert flags == 2
        return SimpleNamespace()

    def create_builder_config(self):
        flags = {BuilderFlag.TF32}
        return SimpleNamespace(flags=flags, clear_flag=flags.remove)

    def build_serialized_network(self, network, config):
        assert not config.flags
        time.sleep(float(os.environ.get("STANDIN_BUILD_S", 0)))
        return memoryview(network.graph)


class OnnxParser:
    num_errors = 1

    def __init__(self, network, logger):
        self._network = network

    def parse(self, graph):
        self._network.graph = graph
        return "STANDIN_ERROR" not in os.environ

    def get_error(self, index):
        return os.environ["STANDIN_ERROR"]


class Runtime(Logger):
    def deserialize_cuda_engine(self, plan):
        return None if plan == b"of another driver" else ICudaEngine(plan)


class ICudaEngine:
    def __init__(self, plan):
        self.session = onnx_runtime().InferenceSession(plan)
        self._shapes = {each.name: each.shape for each in (*self.session.get_inputs(), *self.session.get_outputs())}
        self.num_io_tensors = len(self._shapes)

    def get_tensor_name(self, index):
        return list(self._shapes)[index]

    def get_tensor_shape(self, name):
        return self._shapes[name]

    def create_execution_context(self):
        return _Context(self)


class _Context:
    def __init__(self, engine):
        self._engine, self._tensors = engine, {}

    def set_tensor_address(self, name, address):
        shape = self._engine.get_tensor_shape(name)
        self._tensors[name] = np.ndarray(
            shape, np.float32, (ctypes.c_float * int(np.prod(shape))).from_address(address)
        )
        return address % 256 == 0

    def execute_async_v3(self, stream):
        stream.work.append(self._execute)
        return True

    def _execute(self):
        session = self._engine.session
        outputs = session.run(None, {each.name: self._tensors[each.name] for each in session.get_inputs()})
        for each, values in zip(session.get_outputs(), outputs, strict=True):
            self._tensors[each.name][...] = values
