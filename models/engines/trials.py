"""Moves graphs to TensorRT where it is faster. Each starts on the CPU, and is benchmarked once it is in steady use."""

import atexit
import logging
import queue
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from ...scene.avatar import Arrays
from .cpu import CpuGraph, Graph, shapes_of

# Of an output's range. TF32 misses the second, as it should: it would spoil the flow's finite differences.
TOLERANCES = {"float16": 1e-2, "float32": 1e-4}
_LAPS = 25
STEADY_CALLS, STEADY_S = 30, 2.0  # so a command that is soon over never pays for loading TensorRT
MOST_TRIALS, _MOST_SHAPES = 8, 256  # of one graph
_log = logging.getLogger("visavis")


class Accelerator(Protocol):
    def precisions(self, path: Path) -> list[str]:
        """The precisions that are worth trying for this graph, the lowest first."""

    def graph(self, cpu: CpuGraph, sample: Arrays, precision: str) -> Graph:
        """Build the same graph as `cpu`, for inputs shaped like `sample`."""


@dataclass(frozen=True, slots=True)
class TrialResult:
    text: str
    winner: Graph | None = None  # None leaves the graph on the CPU
    sound: bool = False  # whether the engine gave the right answer, however slowly


def race(cpu: CpuGraph, engine: Accelerator, sample: Arrays) -> TrialResult:
    expected, reasons, sound = cpu.run(**sample), [], False
    for precision in engine.precisions(cpu.path):
        try:
            graph = engine.graph(cpu, sample, precision)
            if not (miss := disagreement(graph.run(**sample), expected)) <= TOLERANCES[precision]:
                reasons.append(f"in {precision} it differs by {miss:.1e} of the range")
                continue
            cpu_ms, engine_ms = _lap_times_ms((cpu, graph), sample)
        except Exception as error:  # GPU libraries' errors have no common base, and the CPU can always go on
            reasons.append(f"in {precision}, {cause_of(error)}")
            continue
        text, sound = f"in {precision} it takes {engine_ms:.3f} ms to the CPU's {cpu_ms:.3f}", True
        if engine_ms < cpu_ms:
            return TrialResult(f"{text}, and differs by {miss:.1e}", graph, sound)
        reasons.append(text)
    return TrialResult("; ".join(reasons), None, sound)


def disagreement(given: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """The largest difference in any output, relative to that output's largest value or 1. NaN propagates."""
    if [each.shape for each in given] != [each.shape for each in expected]:
        return np.inf
    misses = [np.abs(a - b).max(initial=0) / np.abs(b).max(initial=1) for a, b in zip(given, expected, strict=True)]
    return float(np.max(misses))


def cause_of(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__


def _lap_times_ms(graphs: Sequence[Graph], sample: Arrays) -> list[float]:
    """Each graph's median run time. The runs are interleaved, so that other load slows all alike."""
    laps_s: list[list[float]] = [[] for _ in graphs]
    for _ in range(_LAPS):
        for graph, times_s in zip(graphs, laps_s, strict=True):
            start_s = time.perf_counter()
            graph.run(**sample)
            times_s.append(time.perf_counter() - start_s)
    return (1000 * np.median(laps_s, axis=1)).tolist()


@dataclass(slots=True, weakref_slot=True)
class _Use:
    """The usage count and the chosen engine of one graph with one set of input shapes."""

    cpu: CpuGraph
    since_s: float
    calls: int = 0
    sample: Arrays | None = None
    winner: Graph | None = None


class Trials:
    """Benchmarks graphs one at a time on a thread. `open_engine` takes an event that cancels a build."""

    def __init__(self, open_engine: Callable[[threading.Event], Accelerator]) -> None:
        self._waiting: queue.SimpleQueue[weakref.ref[_Use] | None] = queue.SimpleQueue()
        self._stop, self._said = threading.Event(), set[str]()
        self._thread = threading.Thread(target=self._hold, args=[open_engine], name="engines", daemon=True)
        self._thread.start()
        atexit.register(self.close)  # a thread that is inside a library when Python ends would abort the process

    def enter(self, use: _Use) -> None:
        self._waiting.put(weakref.ref(use))  # a peer who has left needs no engine

    def refuse(self, name: str, reason: str) -> None:
        if name not in self._said and not self._stop.is_set():
            self._said.add(name)
            _log.warning("TensorRT is not used for %s: %s", name, reason)

    def close(self) -> None:
        self._stop.set()
        self._waiting.put(None)
        self._thread.join()

    def _hold(self, open_engine: Callable[[threading.Event], Accelerator]) -> None:
        engine = None
        for entry in iter(self._waiting.get, None):
            try:
                engine = engine or open_engine(self._stop)
            except Exception as error:  # whatever a missing driver or library raises
                return self.refuse("any model", cause_of(error))
            if not self._stop.is_set():
                self._judge(entry(), engine)

    def _judge(self, use: _Use | None, engine: Accelerator) -> None:
        if use and use.sample is not None:
            result = race(use.cpu, engine, use.sample)
            if result.winner is None:
                self.refuse(use.cpu.path.stem, result.text)
            else:
                _log.info("TensorRT runs %s: %s", use.cpu.path.stem, result.text)
            use.winner = result.winner


class ChosenGraph:
    """A graph that runs each input shape on the engine that proved fastest for it."""

    def __init__(self, cpu: CpuGraph, trials: Trials, clock: Callable[[], float] = time.monotonic) -> None:
        self._cpu, self._trials, self._clock = cpu, trials, clock
        self._uses: dict[frozenset, _Use] = {}
        self._entered, self._lock = 0, threading.Lock()

    def run(self, **inputs: np.ndarray) -> list[np.ndarray]:
        shapes = frozenset(shapes_of(inputs).items())
        if (use := self._uses.get(shapes)) and (winner := use.winner):
            try:
                return winner.run(**inputs)
            except Exception as error:  # the driver was reset, say
                use.winner = None
                self._trials.refuse(self._cpu.path.stem, cause_of(error))
        outputs = self._cpu.run(**inputs)
        with self._lock:
            self._count(shapes, inputs)
        return outputs

    def _count(self, shapes: frozenset, inputs: Arrays) -> None:
        if shapes not in self._uses and len(self._uses) < _MOST_SHAPES:
            self._uses[shapes] = _Use(self._cpu, self._clock())
        if (use := self._uses.get(shapes)) and use.sample is None and self._entered < MOST_TRIALS:
            use.calls += 1
            if use.calls >= STEADY_CALLS and self._clock() - use.since_s >= STEADY_S:
                use.sample, self._entered = {name: array.copy() for name, array in inputs.items()}, self._entered + 1
                self._trials.enter(use)
