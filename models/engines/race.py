"""Whether another engine may run a graph: on a sample, it must agree with the CPU engine and beat it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from ...scene.avatar import Arrays
from .cpu import CpuGraph
from .graph import Graph

# Of an output's range. TF32 misses the second, as it should: it would spoil the flow's finite differences.
TOLERANCES = {"float16": 1e-2, "float32": 1e-4}
_LAPS = 25


class Rival(Protocol):
    def precisions(self, path: Path) -> list[str]:
        """Those that are worth a try, the lowest first."""

    def graph(self, cpu: CpuGraph, sample: Arrays, precision: str) -> Graph:
        """The same graph, for inputs shaped as `sample`."""


@dataclass(frozen=True, slots=True)
class Verdict:
    text: str
    winner: Graph | None = None  # None leaves the graph on the CPU
    sound: bool = False  # whether the rival gave the right answer, however slowly


def race(cpu: CpuGraph, rival: Rival, sample: Arrays) -> Verdict:
    expected, reasons, sound = cpu.run(**sample), [], False
    for precision in rival.precisions(cpu.path):
        try:
            graph = rival.graph(cpu, sample, precision)
            if not (miss := disagreement(graph.run(**sample), expected)) <= TOLERANCES[precision]:
                reasons.append(f"in {precision} it differs by {miss:.1e} of the range")
                continue
            cpu_ms, rival_ms = _lap_times_ms((cpu, graph), sample)
        except Exception as error:  # GPU libraries' errors have no common base, and the CPU can always go on
            reasons.append(f"in {precision}, {cause_of(error)}")
            continue
        text, sound = f"in {precision} it takes {rival_ms:.3f} ms to the CPU's {cpu_ms:.3f}", True
        if rival_ms < cpu_ms:
            return Verdict(f"{text}, and differs by {miss:.1e}", graph, sound)
        reasons.append(text)
    return Verdict("; ".join(reasons), None, sound)


def disagreement(given: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """The largest difference in any output, over that output's largest value or 1. NaN if any is."""
    if [each.shape for each in given] != [each.shape for each in expected]:
        return np.inf
    misses = [np.abs(a - b).max(initial=0) / np.abs(b).max(initial=1) for a, b in zip(given, expected, strict=True)]
    return float(np.max(misses))


def cause_of(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__


def _lap_times_ms(graphs: Sequence[Graph], sample: Arrays) -> list[float]:
    """They take turns, so that whatever else the machine does slows all alike."""
    laps_s: list[list[float]] = [[] for _ in graphs]
    for _ in range(_LAPS):
        for graph, times_s in zip(graphs, laps_s, strict=True):
            start_s = time.perf_counter()
            graph.run(**sample)
            times_s.append(time.perf_counter() - start_s)
    return (1000 * np.median(laps_s, axis=1)).tolist()
