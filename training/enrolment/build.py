"""From keyframes to an avatar."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
import torch

from ...models.face.calibration import habits
from ...models.face.fit import LatentFit, align
from ...scene.avatar import DETAIL_SIZE, Avatar, Look
from ...scene.presence import LATENT_SIZE
from ...scene.progress import Stages
from ..common.template import Template, load_template
from .appearance.alignment import align_to_pixels
from .appearance.atlas import ATLAS_SIZE, Average
from .appearance.base_texture import complete_texture, sharpened
from .appearance.creases import creases
from .appearance.detail import DetailFit, Samples
from .appearance.pose_refinement import Settled, settle
from .appearance.regions import design_regions
from .appearance.unwrap import PosedFrame, unwrap_frames
from .effort import Effort
from .frames.keyframe import Keyframe
from .frames.masks import person_masks
from .geometry.body import dressed, trousers_colour
from .geometry.head import whole_head
from .geometry.mesh_decoder import MeshDecoder
from .geometry.shapes import ShapeSpace, fit_shapes
from .geometry.tracking import start_tracking
from .latent import train_latent

_THUMBNAIL_SIZE = 96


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


def build_avatar(
    name: str, keyframes: list[Keyframe], effort: Effort, stages: Stages, height_m: float | None = None
) -> tuple[Avatar, ShapeSpace]:
    template, report = load_template(), stages.begin("Fitting the face")
    torch.set_num_threads(1)
    tracked = start_tracking(keyframes, template.at_landmarks(template.vertices))
    space = fit_shapes(template, tracked, np.array([keyframe.stands_for for keyframe in keyframes]))
    report(0.4)
    masks = person_masks(keyframes)
    template, space = whole_head(template, space, keyframes, masks, [frame.head for frame in tracked])
    report(0.7)
    frames = [PosedFrame(keyframes[i], masks[i], space.mesh(i), tracked[i].head) for i in range(len(tracked))]
    return learn_avatar(name, template, space, frames, effort, stages, height_m), space


def learn_avatar(
    name: str,
    template: Template,
    space: ShapeSpace,
    frames: list[PosedFrame],
    effort: Effort,
    stages: Stages,
    height_m: float | None = None,
) -> Avatar:
    """Train the face model on tracked `frames`, one for each row of `space`."""
    keyframes = [frame.keyframe for frame in frames]
    thumbnails = np.array(list(unwrap_frames(template, frames, _THUMBNAIL_SIZE)))
    neutral = space.resting_landmarks(template)
    placed = [align(keyframe.landmarks, keyframe.source_camera, neutral) for keyframe in keyframes]
    aligned = np.array([points for points, _ in placed], np.float32)
    model = train_latent(template, space, aligned, thumbnails, effort.steps, stages.begin("Training"))
    basis = np.r_[np.tensordot(model.shapes, space.shapes, 1), space.view_shapes]
    mesh = MeshDecoder(template, space.rest, basis, space.view_range, viewer_share=float(frames[0].exact))
    landmarks = {"rest": template.at_landmarks(mesh.rest), "basis": template.at_landmarks(mesh.basis)}
    landmarks |= {"neutral": neutral, "habits": habits(aligned - neutral), "depth_bias": space.depth_bias}
    avatar = Avatar(name, mesh.look(), model.encoder, model.flow, landmarks, model.arkit)

    # From here on the keyframes are posed as driving will pose them, so that the textures line up when driven.
    fit = LatentFit(avatar)
    settled = Settled(mesh, [fit.fit(points, head) for points, head in placed])
    if not frames[0].exact:
        for frame, each in zip(frames, settled.fits, strict=True):
            frame.head = each.head
        mesh = align_to_pixels(mesh, settled.codes(), frames, effort.alignments, stages.begin("Aligning"))
        settled = settle(avatar, replace(settled, mesh=mesh), frames, min(effort.alignments, 1))
    look = painted_look(settled, landmarks["basis"], frames, effort, stages, height_m)
    return replace(avatar, look=look, probes=settled.probes)
