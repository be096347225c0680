"""From keyframes to an avatar."""

from dataclasses import replace

import numpy as np
import torch

from ..models.face.calibration import habits
from ..models.face.fit import LatentFit, view_from_origin
from ..models.face.sighting import align
from ..scene.avatar import DETAIL_SIZE, Avatar
from ..scene.progress import Stages
from .alignment import align_to_pixels
from .atlas import ATLAS_SIZE, Atlas
from .average import Average
from .base_texture import complete_texture, sharpened
from .detail import Samples, fit_detail
from .effort import Effort
from .figure import dressed
from .head.shape import whole_head
from .keyframes import Keyframe
from .latent import train_latent
from .masks import person_masks
from .mesh_decoder import MeshDecoder
from .shapes import ShapeSpace, fit_shapes
from .template.value import Template, load_template
from .tracking import start_tracking
from .trousers import trousers_colour
from .unwrap import PosedFrame, unwrap_frames

_THUMBNAIL_SIZE = 96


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
    fitted = [fit.fit(points, head) for points, head in placed]
    codes = mesh.codes(np.array([f.latent for f in fitted]), np.array([view_from_origin(f.head) for f in fitted]))
    if not frames[0].exact:
        for frame, each in zip(frames, fitted, strict=True):
            frame.head = each.head
        mesh = align_to_pixels(mesh, codes, frames, effort.alignments, stages.begin("Aligning"))
    return _painted(replace(avatar, look=mesh.look(height_m)), template, mesh.rest, frames, codes, stages)


def _painted(
    avatar: Avatar, template: Template, rest: np.ndarray, frames: list[PosedFrame], codes: np.ndarray, stages: Stages
) -> Avatar:
    report = stages.begin("Unwrapping")
    average, samples = Average(ATLAS_SIZE), Samples(Atlas.of(template, DETAIL_SIZE), len(frames))
    for index, unwrapped in enumerate(unwrap_frames(template, frames, ATLAS_SIZE)):
        average.add(unwrapped)
        samples.set(index, unwrapped)
        report(index / len(frames))
    report = stages.begin("Painting")
    px_per_m = float(np.median([frame.px_per_m() for frame in frames]))
    texture, guessed = complete_texture(template, rest, average, px_per_m)
    places = template.at_landmarks(template.vertices)
    detail = fit_detail(samples, texture, guessed, places, avatar.landmarks["basis"], codes, report)
    texture = sharpened(texture, px_per_m)
    look = replace(avatar.look, texture=texture, tiles=samples.tiles, decoder={**avatar.look.decoder, **detail})
    keyframes, heads = [frame.keyframe for frame in frames], [frame.head for frame in frames]
    trousers = None if frames[0].exact else trousers_colour(look.figure, keyframes, heads)
    return replace(avatar, look=replace(look, figure=dressed(template, look, trousers)))
