"""Gives a trained mesh its still texture, its texture branch and its clothes."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from ..scene.avatar import DETAIL_SIZE, Look
from ..scene.presence import LATENT_SIZE
from ..scene.progress import Stages
from .atlas import ATLAS_SIZE
from .average import Average
from .base_texture import complete_texture, sharpened
from .creases import creases
from .detail import DetailFit
from .effort import Effort
from .figure import dressed
from .regions import design_regions
from .samples import Samples
from .settling import Settled
from .trousers import trousers_colour
from .unwrap import PosedFrame, unwrap_frames


def painted_look(
    settled: Settled,
    moves: np.ndarray,
    frames: list[PosedFrame],
    effort: Effort,
    stages: Stages,
    height_m: float | None,
) -> Look:
    """`frames` hold meshes that lie on their pixels, and the code `moves` the landmarks, (code, 478, 3)."""
    mesh, codes, template = settled.mesh, settled.codes(), settled.mesh.template
    report, average = stages.begin("Unwrapping"), Average(ATLAS_SIZE)
    some = frames if frames[0].exact else frames[:: -(-len(frames) // effort.still_frames)]
    for index, unwrapped in enumerate(unwrap_frames(template, some, ATLAS_SIZE)):
        average.add(unwrapped)
        report(index / len(some))
    px_per_m = float(np.median([frame.px_per_m() for frame in frames]))
    texture, guessed = complete_texture(template, mesh.rest, average, px_per_m)
    samples, look = Samples(mesh, guessed, len(frames)), mesh.look(height_m)
    look = replace(look, texture=sharpened(texture, px_per_m), tiles=samples.tiles)
    keyframes, heads = [frame.keyframe for frame in frames], [frame.head for frame in frames]
    trousers = None if frames[0].exact else trousers_colour(look.figure, keyframes, heads)
    look = replace(look, figure=dressed(template, look, trousers))

    report = stages.begin("Painting")
    regions = design_regions(template.at_landmarks(template.vertices), moves, codes, settled.nuance_mm, effort.units)
    small = cv2.resize(texture, (DETAIL_SIZE,) * 2, interpolation=cv2.INTER_AREA)
    fit = DetailFit(samples, regions, codes, creases(template, small, moves[:LATENT_SIZE], codes[:, :LATENT_SIZE]))
    look = replace(look, decoder={**look.decoder, **fit.blank()})
    if not frames[0].exact:
        posed = zip(frames, mesh.meshes(codes), settled.fits, strict=True)
        frames = [replace(frame, vertices=vertices, head=each.head) for frame, vertices, each in posed]
    for done in range(effort.paintings):
        samples.compare(look, codes, frames, _part(report, done, effort.paintings, 0, 0.6))
        look = replace(look, decoder={**look.decoder, **fit.solved(_part(report, done, effort.paintings, 0.6, 1))})
    return look


def _part(report: Callable[[float], None], done: int, rounds: int, start: float, end: float) -> Callable[[float], None]:
    return lambda share: report((done + start + share * (end - start)) / rounds)
