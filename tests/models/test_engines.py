"""Choosing between engines, and all of the TensorRT engine that is ours. tests/standins plays NVIDIA's part."""

import gc
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from itertools import count

import engines
import numpy as np
import pytest
from support import ROOT
from visavis.models import engine
from visavis.models.engines import plans, trials
from visavis.models.engines.cpu import CpuGraph, onnx_runtime, shapes_of
from visavis.models.engines.plans import lowered, precisions
from visavis.models.engines.trials import TOLERANCES, disagreement, race
from visavis.runtime.cli import doctor
from visavis.scene.errors import VisavisError
from visavis.scene.storage.files import asset

# From onnx-tensorrt's docs/operators.md for TensorRT 10, without those whose limits are not checked here.
OPERATORS = """Abs Add And ArgMax ArgMin Asin Atan BatchNormalization Cast Ceil Clip Concat Constant ConstantOfShape
    Conv ConvTranspose Cos CumSum DepthToSpace Div Einsum Elu Equal Erf Exp Expand Flatten Floor Gather GatherElements
    GatherND Gemm GlobalAveragePool Greater GreaterOrEqual HardSigmoid HardSwish Identity LSTM LayerNormalization
    LeakyRelu Less LessOrEqual Log LogSoftmax MatMul Max Min Mod Mul Neg Not Or PRelu Pad Pow Range Reciprocal ReduceL1
    ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum ReduceSumSquare Relu Reshape Round Shape Sigmoid Sign Sin Slice
    Softmax Softplus SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh Tile Transpose Trilu Unsqueeze Where"""
NEED_CONSTANT_AXES = ("Reduce", "CumSum", "Squeeze", "Unsqueeze")
NOISE = {"noise": np.random.default_rng(0).standard_normal((4, 96), np.float32)}


@pytest.fixture(scope="module")
def samples():
    return engines.samples()


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.stem for path in asset(".").glob("*.onnx")))
def test_each_shipped_graph_lowers_to_what_tensorrt_supports_and_still_agrees(name, samples):
    path, (cpu, sample) = asset(f"{name}.onnx"), samples.get(name, (None, {}))
    given = {**cpu.weights, **sample} if cpu else {}
    for precision in precisions(path):
        model = lowered(path, shapes_of(given), precision)
        assert [(each.domain, 9 <= each.version <= 20) for each in model.opset_import] == [("", True)]
        assert {node.op_type for node in model.graph.node} <= set(OPERATORS.split())
        constants = {each.name for each in model.graph.initializer}
        for node in model.graph.node:
            settings = {each.name: each.i for each in node.attribute}
            assert not node.op_type.startswith(NEED_CONSTANT_AXES) or set(node.input[1:]) <= constants
            assert node.op_type != "LayerNormalization" or len(node.output) == 1
            assert node.op_type != "LSTM" or not (settings.get("layout") or settings.get("input_forget"))
        if cpu:
            answer = onnx_runtime().InferenceSession(model.SerializeToString()).run(cpu.outputs, given)
            assert disagreement(answer, cpu.run(**sample)) < TOLERANCES[precision]


def test_the_flow_keeps_float32_and_pictures_are_read_in_half():
    assert precisions(asset("face_flow.onnx")) == ["float32"]
    graph = lowered(asset("ink_reader.onnx"), {"pictures": (1, 32, 64, 8)}, "float16").graph
    kinds = {each.name: each.data_type for each in graph.initializer}
    assert {kinds[node.input[1]] for node in graph.node if node.op_type == "Conv"} == {10}


class Laggard(CpuGraph):
    """The CPU engine, made slow enough to lose."""

    def __init__(self):
        super().__init__(asset("ink_sketch_prior.onnx"), {})

    def run(self, **inputs):
        time.sleep(0.002)
        return super().run(**inputs)


class Contender:
    """A rival with a version for each precision, which is off by so much."""

    def __init__(self, delay_s=0.0, **errors):
        self._errors, self._delay_s, self.calls, self.fault = errors, delay_s, 0, None
        self._cpu = CpuGraph(asset("ink_sketch_prior.onnx"), {})

    def precisions(self, path):
        return list(self._errors)

    def graph(self, cpu, sample, precision):
        self._error = self._errors[precision]
        if self._error is None:
            raise VisavisError("the build failed")
        return self

    def run(self, **inputs):
        if self.fault:
            raise self.fault
        self.calls += 1
        if self._delay_s:
            time.sleep(self._delay_s)
        return [each * (1 + self._error) for each in self._cpu.run(**inputs)]


@pytest.mark.parametrize(
    ("rival", "wins", "words"),
    [
        ({"float16": 2e-3, "float32": 0}, True, "in float16 it takes"),
        ({"float16": 0.05, "float32": 0}, True, "in float32 it takes"),
        ({"float16": None, "float32": 0}, True, "in float32 it takes"),
        ({"float32": 1e-3}, False, "in float32 it differs by 1.0e-03"),
        ({"float32": np.nan}, False, "differs by nan"),
        ({"float32": 0, "delay_s": 0.02}, False, "ms to the CPU's"),
    ],
)
def test_a_rival_must_agree_and_be_faster(rival, wins, words):
    verdict = race(Laggard(), Contender(**rival), NOISE)
    assert (verdict.winner is not None) == wins and words in verdict.text


def until(condition, then=lambda: None):
    deadline_s = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline_s
        then()
        time.sleep(0.005)


def chosen(open_rival, tick_s=1.0):
    return trials.ChosenGraph(Laggard(), trials.Trials(open_rival), count(0, tick_s).__next__)


def test_a_graph_goes_on_during_its_trial_then_moves_and_comes_back_after_a_fault(caplog):
    rival, built, expected = Contender(float32=5e-5), threading.Event(), Laggard().run(**NOISE)
    graph = chosen(lambda stop: built.wait() and rival)
    assert all(disagreement(graph.run(**NOISE), expected) == 0 for _ in range(trials.STEADY_CALLS + 3))
    built.set()
    until(lambda: disagreement(graph.run(**NOISE), expected) > 0)
    calls = rival.calls
    graph.run(noise=NOISE["noise"][:2])
    assert rival.calls == calls and not caplog.messages
    rival.fault = RuntimeError("the GPU fell\noff the bus")
    assert disagreement(graph.run(**NOISE), expected) == 0
    assert caplog.messages == ["TensorRT is not used for ink_sketch_prior: the GPU fell off the bus"]


def test_a_brief_use_never_loads_tensorrt_and_a_missing_driver_is_said_once(caplog):
    def no_driver(stop):
        opened.append(True)
        raise RuntimeError("cuInit failed: no CUDA-capable device is detected")

    opened, brief, steady = [], chosen(no_driver, tick_s=0.01), chosen(no_driver)
    for _ in range(trials.STEADY_CALLS + 1):
        brief.run(**NOISE), steady.run(**NOISE), steady.run(noise=NOISE["noise"][:1])
    until(lambda: caplog.messages)
    assert len(opened) == 1 and len(caplog.messages) == 1 and "any model: cuInit failed" in caplog.text


@pytest.fixture
def standins(monkeypatch, tmp_path):
    folder = ROOT / "tests/standins"
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("VISAVIS_CPU", raising=False)
    yield import_module("pycuda.driver")
    gc.collect()
    for name in (
        "tensorrt",
        "pycuda",
        "pycuda.driver",
        "visavis.models.engines.nvidia",
        "visavis.models.engines.nvidia",
    ):
        sys.modules.pop(name, None)


def test_tensorrt_is_tried_when_present_unless_the_cpu_is_asked_for(standins, monkeypatch):
    assert isinstance(engine.load_graph("ink_reader"), trials.ChosenGraph)
    assert isinstance(engine.load_graph("ink_reader", cpu_only=True), CpuGraph)
    monkeypatch.setenv("VISAVIS_CPU", "1")
    assert isinstance(engine.load_graph("ink_reader"), CpuGraph)


@pytest.mark.slow
def test_weights_go_up_once_and_threads_get_their_own_answers(standins, samples):
    cpu, sample = samples["face_flow"]
    graph = engine.open_tensorrt().graph(cpu, sample, "float32")
    assert standins.uploaded_bytes.pop() >= sum(each.nbytes for each in cpu.weights.values())
    allocations, calls = len(standins.allocations), [sample | {"base": sample["base"] + n} for n in range(40)]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda inputs: graph.run(**inputs), calls))
        assert max(disagreement(got, cpu.run(**inputs)) for got, inputs in zip(answers, calls, strict=True)) < 1e-5
    assert len(standins.allocations) == allocations and len(standins.uploaded_bytes) == len(calls)
    assert max(standins.uploaded_bytes) <= sum(each.nbytes + 256 for each in sample.values())


@pytest.mark.slow
def test_doctor_builds_once_and_again_for_a_plan_that_will_not_load(standins, monkeypatch):
    def findings():
        return [(each.level, each.text) for each in doctor._tensorrt()]

    order = plans.PlanSpec(
        str(asset("ink_sketch_prior.onnx")), {"noise": (1024, 96)}, "float32", engine.open_tensorrt().name
    )
    plans.store_plan(order, b"of another driver")
    assert [level for level, _ in findings()] == ["ok", "ok"]
    monkeypatch.setenv("STANDIN_ERROR", "no importer for Foo")
    assert findings()[-1][0] == "ok"
    order.path.write_bytes(order.path.read_bytes()[:-9])
    assert findings()[-1] == ("warn", "A sample graph: in float32, the build failed with status 1: no importer for Foo")


def test_plans_are_kept_apart_by_graph_shape_precision_and_machine_and_old_ones_go(standins, tmp_path, monkeypatch):
    (graph := tmp_path / "net.onnx").write_bytes(b"one")
    first = plans.PlanSpec(str(graph), {"x": (1, 2)}, "float32", "10.1 on A")
    others = [replace(first, **change) for change in ({"shapes": {}}, {"precision": "float16"}, {"machine": "11 on A"})]
    plans.store_plan(first, b"plan")
    assert [plans.cached_plan(each) for each in (first, *others)] == [b"plan", None, None, None]
    os.utime(oldest := first.path, (0, 0))
    graph.write_bytes(b"two")
    assert plans.cached_plan(first) is None
    monkeypatch.setattr(plans, "MOST_PLANS", 3)
    for each in others:
        plans.store_plan(each, b"plan")
    assert len(list(plans.plans_folder().iterdir())) == 3 and not oldest.exists()


@pytest.mark.slow
def test_stopping_ends_a_long_build_and_leaves_nothing(standins, monkeypatch):
    monkeypatch.setenv("STANDIN_BUILD_S", "3600")
    threading.Timer(0.3, (stop := threading.Event()).set).start()
    with pytest.raises(VisavisError, match="stopped"):
        engine.open_tensorrt(stop).graph(Laggard(), NOISE, "float32")
    assert not plans.plans_folder().exists()
