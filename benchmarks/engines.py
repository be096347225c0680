"""The hardware test of TensorRT: builds every graph, checks it against the CPU engine on real inputs, and races them.

    python benchmarks/engines.py [GRAPH...]

It needs an NVIDIA GPU and the `tensorrt` extra, but no camera or footage. Its status is 1 if any graph fails.
"""

import os
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from unittest import mock

import numpy as np
from visavis.models.engine import open_tensorrt, why_no_tensorrt
from visavis.models.engines.cpu import CpuGraph, shapes_of
from visavis.models.engines.trials import TOLERANCES, cause_of, disagreement, race
from visavis.runtime import cli, save_motion
from visavis.scene.body.skeleton import JOINTS, MODEL_FPS, USUAL_SKELETON, Motion
from visavis.scene.pose import from_vectors
from visavis.scene.storage.files import asset

COMMANDS = (
    "demo --headless --seconds 0.2 --size 64x64 --out face.png",
    "demo --headless --seconds 0.2 --headset",
    *(
        f"motion {task} sway.bvh --model {model} -o out.bvh"
        for task in ("predict", "continue --seconds 1", "complete")
        for model in ("rnn", "transformer")
    ),
    "ink write Visavis -o word.ink",
    "ink beautify word.ink -o out.ink",
    "ink complete word.ink --strokes 1 -o out.ink",
    "ink sample --count 1 -o glyph.png",
    "ink sample --count 4 --like word.ink -o out.ink",
    "ink trace glyph.png -o out.ink",
)


def samples():
    """For each graph that the commands run, its CPU version and its last inputs of the shapes that it had most."""
    counts, last, run = defaultdict(Counter), {}, CpuGraph.run

    def noted(graph, **inputs):
        shapes = tuple(shapes_of(inputs).items())
        counts[graph.path.stem][shapes] += all(array.size for array in inputs.values())
        last[graph.path.stem, shapes] = graph, {name: array.copy() for name, array in inputs.items()}
        return run(graph, **inputs)

    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        mock.patch.dict(os.environ, VISAVIS_CPU="1"),
        mock.patch.object(CpuGraph, "run", noted),
        redirect_stderr(said := StringIO()),
        redirect_stdout(said),
    ):
        sway = 0.2 * np.sin(np.arange(120)[:, None, None] / 9 + np.arange(3 * len(JOINTS)).reshape(-1, 3))
        save_motion(Path("sway.bvh"), Motion(USUAL_SKELETON, MODEL_FPS, from_vectors(sway), sway[:, 0] + (0, 1, 0)))
        failed = [command for command in COMMANDS if cli.main(command.split())]
    if failed:
        sys.exit(said.getvalue())
    return {name: last[name, shapes.most_common(1)[0][0]] for name, shapes in sorted(counts.items())}


def holds_under_threads(cpu, engine, sample):
    """Whether each of many calls at once, in float32, gets the answer to its own inputs."""
    graph = engine.graph(cpu, sample, "float32")
    first = next(iter(sample))
    calls = [sample | {first: np.roll(sample[first], shift, -1)} for shift in range(64)]
    alone = [graph.run(**inputs) for inputs in calls]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda inputs: graph.run(**inputs), calls))
    return all(disagreement(*pair) <= TOLERANCES["float32"] for pair in zip(together, alone, strict=True))


def main(names):
    if reason := why_no_tensorrt():
        sys.exit(f"TensorRT cannot be tested: {reason}. See docs/start.md.")
    try:
        engine = open_tensorrt()
    except Exception as error:
        sys.exit(f"TensorRT cannot start: {cause_of(error)}")
    print(f"TensorRT {engine.name}. A graph's first build may take a minute.")
    found, failures = samples(), 0
    for name in names or sorted(path.stem for path in asset(".").glob("*.onnx")):
        if name not in found:
            print(f"{'':5}{name:22}not run by the commands here")
            continue
        cpu, sample = found[name]
        verdict = race(cpu, engine, sample)
        passed = verdict.sound and holds_under_threads(cpu, engine, sample)
        failures += not passed
        print(
            f"{'ok' if passed else 'FAIL':5}{name:22}{'GPU' if verdict.winner else 'CPU'}: {verdict.text}", flush=True
        )
    sys.exit(f"{failures} failed." if failures else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
