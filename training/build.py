"""From keyframes to an avatar."""

from dataclasses import replace

import numpy as np
import torch

from ..models.face.calibration import habits
from ..models.face.fit import LatentFit
from ..models.face.sighting import align
from ..scene.avatar import Avatar
from ..scene.progress import Stages
from .alignment import align_to_pixels
from .effort import Effort
from .head.shape import whole_head
from .keyframe import Keyframe
from .latent import train_latent
from .masks import person_masks
from .mesh_decoder import MeshDecoder
from .painting import painted_look
from .settling import Settled, settle
from .shapes import ShapeSpace, fit_shapes
from .template.value import Template, load_template
from .tracking import start_tracking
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
    settled = Settled(mesh, [fit.fit(points, head) for points, head in placed])
    if not frames[0].exact:
        for frame, each in zip(frames, settled.fits, strict=True):
            frame.head = each.head
        mesh = align_to_pixels(mesh, settled.codes(), frames, effort.alignments, stages.begin("Aligning"))
        settled = settle(avatar, replace(settled, mesh=mesh), frames, min(effort.alignments, 1))
    look = painted_look(settled, landmarks["basis"], frames, effort, stages, height_m)
    return replace(avatar, look=look, probes=settled.probes)
