"""From a capture's folder to an avatar, by the same training as from a video."""

from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from ...models.face.sighting import align
from ...scene.avatar import Avatar
from ...scene.bust import view_direction
from ...scene.errors import VisavisError
from ...scene.progress import Progress, Stages
from ..build import learn_avatar
from ..effort import Effort
from ..held_out import Stretch, compare_held_out, compare_learnt
from ..scoring import Comparison
from ..shapes import ShapeSpace
from ..template.value import load_template
from .capture import Capture
from .choosing import choose_cameras, choose_moments
from .frames import posed_frames, track_fronts
from .graft import graft
from .registration import register
from .space import fit_meshes
from .views import Views

_HELD_OUT, _MOMENTS_PER_HELD_OUT = 4, 20
_READING_COST = 5  # a rig's picture, in video frames
_NO_PHOTOGRAPHS = "No frame had both a head pose and pictures, so the average textures were used, which are softer."


def enrol_rig(
    name: str, folder: Path, effort: Effort, progress: Progress, height_m: float | None = None
) -> tuple[Avatar, list[Comparison], list[str]]:
    """The avatar, frames of the capture beside it, and what its user should know."""
    stages = Stages(effort.costs(_READING_COST * effort.keyframes) | {"Aligning": 0}, progress)
    report = stages.begin("Tracking")
    with closing(Capture(folder)) as capture:
        views = Views(capture)
        fronts = track_fronts(views, choose_moments(capture, views, effort.keyframes), report)
        if not fronts:
            raise VisavisError(f"{folder}: no face was found in the pictures from the front")
        # The last to be chosen are the most like others, so the avatar misses them least.
        held = [fronts.popitem()[1].keyframe() for _ in range(min(_HELD_OUT, len(fronts) // _MOMENTS_PER_HELD_OUT))]
        meshes, seen = np.array([capture.mesh(each) for each in fronts]), [(each, fronts[each].view) for each in fronts]
        for camera, moment in choose_cameras(views, list(fronts), effort.keyframes):
            if view := views.view(moment, camera):
                seen.append((moment, view))
            report(len(seen) / effort.keyframes)

    stages.begin("Fitting the face")
    torch.set_num_threads(1)
    resting = next(iter(fronts.values()))
    laid = register(load_template(), capture.topology, meshes[0], resting.landmarks, resting.view.camera, str(folder))
    template, rest = graft(load_template(), capture.topology, laid)
    meshes, neutral = laid.to_ours.apply(meshes).astype(np.float32), template.at_landmarks(rest)
    tracked = np.array([align(front.landmarks, front.view.camera, neutral)[0] for front in fronts.values()])
    shapes, amounts = fit_meshes(template, rest, meshes, tracked)
    whole = rest + np.tensordot(amounts, shapes, 1)
    whole[:, : meshes.shape[1]] = meshes
    nearer = (tracked - template.at_landmarks(whole))[..., 2].mean(0)
    template = replace(template, anchor_depth_bias=(nearer - nearer.mean()).astype(np.float32))

    rows = [list(fronts).index(moment) for moment, _ in seen]
    frames = posed_frames(template, whole[rows], [view for _, view in seen], laid.to_ours)
    toward = np.array([view_direction(frame.head) for frame in frames], np.float32)
    view_range = np.stack([toward[:, :2].min(0), toward[0, :2], toward[:, :2].max(0)])
    space = ShapeSpace(
        rest, shapes, np.zeros_like(shapes[:2]), view_range, template.anchor_depth_bias, amounts[rows], toward
    )
    avatar = learn_avatar(name, template, space, frames, effort, stages, height_m)
    notes = [] if views.photographed else [_NO_PHOTOGRAPHS]
    if held:
        return avatar, compare_held_out(avatar, [Stretch([], [keyframe]) for keyframe in held]), notes
    return avatar, compare_learnt(avatar, [front.keyframe() for front in islice(fronts.values(), _HELD_OUT)]), notes
