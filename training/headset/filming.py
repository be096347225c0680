"""Films heads through simulated headsets: short sessions to train on, and whole takes for benchmarks and the demo.

`python -m visavis.training.headset.filming DATA` makes the demo's three videos again.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...models.engine import load_graph
from ...models.headset.reader import FEATURES, MOUTH_CAMERA, PICTURE_PX, PLACEMENT_SIZE, READERS, observed
from ...scene.progress import Report
from ...scene.storage.files import asset
from ..common.flow_prior import Batches
from ..common.template import GAZE_SHAPES, load_template, sample_expressions, weights_of
from ..studio import TAKES
from ..studio.renderer import write_video
from ..studio.takes import looking, speech
from .cameras import random_camera, through_sensor
from .drawing import HeadsetRenderer
from .heads import HELD_OUT, HeadRegion, StudioHeads

FRAMES = 8  # the first is the face at rest
_MOUNTS = {"wide": 0.42, "usual": 0.3, "distant": 0.28}
_LOW_EVERY = 6  # these sessions look from far below at an eye that strains, whose pupil the lower lid often hides
_SHUT = weights_of(eyeBlink=1)
CODE_NOISE_MM = 0.03
_BATCH, _FAILING = 256, 0.12
_HARSHNESS, _DEMO_SEED = 0.6, 3


@dataclass(frozen=True, eq=False)
class Sessions:
    pictures: list[np.ndarray]  # for each camera, (sessions, FRAMES, side, side) uint8
    placements: np.ndarray  # (3, sessions, FRAMES, PLACEMENT_SIZE)


def expressions(sessions: int, rng: np.random.Generator) -> np.ndarray:
    """Random ARKit weights, (sessions, FRAMES, 52), with extra speech, glances and blinks. Each first frame rests."""
    count, template = sessions * FRAMES, load_template()
    weights = sample_expressions(template, count, rng)
    weights += (rng.random((count, 1)) < 0.2) * sample_expressions(template, count, rng) * ~GAZE_SHAPES * (1 - _SHUT)
    line = "".join(rng.choice(list("aaeeioouwbmfst "), 400))
    talk = speech(np.linspace(0, 38, 2000), 0, line, rng)[rng.integers(2000, size=count)]
    weights += talk * rng.uniform(0.4, 1.6, (count, 1)) * (rng.random((count, 1)) < 0.3)
    glances = looking(rng.normal(0, (16, 12), (count, 2)))
    weights[:, GAZE_SHAPES] = np.where(rng.random((count, 1)) < 0.5, glances, weights)[:, GAZE_SHAPES]
    weights += _SHUT * (rng.random((count, 1)) < 0.07)
    weights = weights.clip(0, 1).reshape(sessions, FRAMES, -1)
    low = weights[_LOW_EVERY - 1 :: _LOW_EVERY]
    count = low.shape[0] * FRAMES
    far = rng.uniform(15, 46, count) * np.exp(1j * rng.vonmises(np.pi / 2, 0.4, count))
    strained = looking(np.c_[far.real, far.imag]).reshape(low.shape)
    low[:] = np.where(GAZE_SHAPES, strained, low) * np.where(_SHUT, low > 0.6, 1)
    weights[:, 0] = 0
    return weights


def simulate(
    regions_of: Callable, count: int, rng: np.random.Generator, progress: Report, mounts: dict[str, float] = _MOUNTS
) -> Sessions:
    """Render `count` sessions from random headsets. `regions_of(session)` gives its head in FRAMES expressions."""
    sides = [reader.side_px * 9 // 8 for reader in READERS]  # the sensor's shifts and turns need a margin
    pictures = [np.empty((count, FRAMES, side, side), np.uint8) for side in sides]
    placements, renderer = np.empty((len(READERS), count, FRAMES, PLACEMENT_SIZE), np.float32), HeadsetRenderer()
    for session in range(count):
        mount = str(rng.choice(list(mounts), p=list(mounts.values())))
        mount = "low" if (session + 1) % _LOW_EVERY == 0 else mount
        slip = rng.random((FRAMES, 1)) ** 1.5 * (np.arange(FRAMES) > 0)[:, None]
        shifts_mm, turns = slip * rng.normal(0, (3, 4, 2), (FRAMES, 3)), slip * rng.normal(0, 0.03, (FRAMES, 3))
        if mount == "distant":  # there it is the head that turns
            turns[:, :2] *= 5
        for camera, region in enumerate(regions_of(session)):
            device = random_camera(camera, region, mount, rng)
            devices = [device.slipped(camera, shift, turn) for shift, turn in zip(shifts_mm, turns, strict=True)]
            pictures[camera][session] = renderer.pictures(region, devices, sides[camera], rng)
            placements[camera, session] = [each.placement(region) for each in devices]
        progress(session / count)
    renderer.release()
    return Sessions(pictures, placements)


def read_sessions(
    sessions: Sessions, chosen: Sequence[int], rng: np.random.Generator, folder: Path | None, harshest: float = 1.1
) -> list[np.ndarray]:
    """Run the readers on the `chosen` sessions. For each camera, a row a frame, as `reader.observed` takes them."""
    outputs = []
    for camera, reader in enumerate(READERS):
        graph, rows = load_graph(f"headset_{reader.name}", folder=folder), []
        for session in chosen:
            drawn, placed = sessions.pictures[camera][session], sessions.placements[camera, session]
            pictures = through_sensor(drawn, placed, reader.side_px, rng, rng.uniform(0.2, harshest))[0].astype("f4")
            rest = graph.run(pictures=pictures[:1], rest=np.zeros((1, FEATURES), np.float32))[-1]
            values, log_spread, *_, features = graph.run(pictures=pictures, rest=rest.repeat(FRAMES, 0))
            rows.append(np.c_[values, log_spread, features])
        outputs.append(np.concatenate(rows))
    return outputs


def batches_of(outputs: list[np.ndarray], codes: np.ndarray) -> Batches:
    """A sampler of training batches from the readers' `outputs`, in which any camera may be missing."""

    def batches(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        rows, present = rng.integers(len(codes), size=_BATCH), rng.random((_BATCH, len(READERS))) > _FAILING
        present &= (rng.random((_BATCH, 1)) > _FAILING) | (rng.random(present.shape) < 0.5)
        return observed([each[rows] for each in outputs], present), codes[rows]

    return batches


def film_headset(
    regions: list[HeadRegion], seed: int, slips_mm: np.ndarray | None = None, sides_px: tuple[int, ...] = PICTURE_PX
) -> list[np.ndarray]:
    """Each camera's pictures, (N, side, side) uint8, of the regions' N shapes. `slips_mm`, (N, 3), move the headset."""
    renderer, films = HeadsetRenderer(), []
    slips_mm = np.zeros((len(regions[0].shapes), 3)) if slips_mm is None else slips_mm
    for camera, (region, side_px) in enumerate(zip(regions, sides_px, strict=True)):
        rng = np.random.default_rng([seed, camera == MOUTH_CAMERA])  # both eyes are of one person, and one headset
        device = random_camera(camera, region, "usual", rng)
        devices = [device.slipped(camera, slip, np.zeros(3)) for slip in slips_mm]
        drawn = renderer.pictures(region, devices, side_px, rng)
        unused = np.zeros((len(drawn), PLACEMENT_SIZE))
        pictures = through_sensor(drawn, unused, side_px, np.random.default_rng([seed, 2 + camera]), _HARSHNESS)[0]
        films.append(np.ascontiguousarray(pictures[..., ::-1]) if camera == 1 else pictures)
    renderer.release()
    return films


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds studio/ and performances/")
    data = parser.parse_args().data
    take = TAKES["demo"](data / "performances/livelinkface_rom")
    regions = StudioHeads(data / "studio", HELD_OUT[0]).regions(take.weights, np.random.default_rng(0))
    films = film_headset(regions, _DEMO_SEED, sides_px=(144, 144, 192))
    for name, pictures in zip(("left_eye", "right_eye", "mouth"), films, strict=True):
        write_video(pictures, pictures.shape[:0:-1], asset(f"headset_{name}.mp4"), quality=24)


if __name__ == "__main__":
    main()
