"""From a capture's folder to an avatar, by the same training as from a video."""

from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from ....models.face.fit import align
from ....scene.avatar import Avatar
from ....scene.camera import view_direction
from ....scene.errors import VisavisError
from ....scene.face.arkit import ARKIT_NAMES
from ....scene.face.landmarks import EYE_CORNERS, IRISES
from ....scene.mesh import smoothstep
from ....scene.pose import RigidPose
from ....scene.progress import Progress, Stages
from ...common.template import Template, load_template
from ..build import learn_avatar, still_texture, textured
from ..effort import Effort
from ..geometry.shapes import ShapeSpace, own_mix
from ..geometry.tracking import TrackedFrame, fit_frames
from ..held_out import Stretch, compare_held_out, compare_learnt
from ..report import Findings
from .capture import Capture
from .frames import posed_frames, track_fronts
from .graft import graft
from .registration import register
from .views import Views, choose_cameras, choose_moments

_AHEAD = RigidPose(np.eye(3), np.array([0.0, 0, -1]))

_HELD_OUT, _MOMENTS_PER_HELD_OUT = 4, 20
_READING_COST = 5  # a rig's picture, in video frames
_NO_PHOTOGRAPHS = "No frame had both a head pose and pictures, so the average textures were used, which are softer."


def fit_meshes(
    template: Template, rest: np.ndarray, meshes: np.ndarray, tracked: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The shapes, (S, V, 3), and each mesh's amounts of them, (meshes, S).

    `meshes` hold the first of the template's vertices. They have no eyeballs, so gaze is read from `tracked`: the
    tracker's aligned landmarks in a frontal picture of each.
    """
    count, resting = meshes.shape[1], template.at_landmarks(rest)
    marks = np.array([template.at_landmarks(np.r_[mesh, rest[count:]]) for mesh in meshes])
    for iris, corners in zip(IRISES, EYE_CORNERS, strict=True):
        glances = tracked[:, iris[0], :2] - tracked[:, corners, :2].mean(1) + marks[:, corners, :2].mean(1)
        marks[:, iris, :2] += (glances - resting[iris[0], :2])[:, None]
    frames = [TrackedFrame(_AHEAD.apply(each), _AHEAD, np.zeros(len(ARKIT_NAMES))) for each in marks]
    fit_frames(frames, resting, template.at_landmarks(template.expression), np.zeros(len(resting)), steps=2)
    weights = np.array([frame.weights for frame in frames], np.float32)

    left = meshes - rest[:count] - np.tensordot(weights, template.expression[:, :count], 1)
    # The neck's own motion is that of the head's pose, which the body's skinning gives back.
    left *= smoothstep(0.3, 0.9, template.head_share[:count])[:, None]
    mix = own_mix(left.reshape(len(left), -1)).astype(np.float32)
    own = np.pad(np.tensordot(mix.T, left, 1), ((0, 0), (0, len(rest) - count), (0, 0)))
    return np.r_[template.expression, own].astype(np.float32), np.c_[weights, mix]


def enrol_rig(
    name: str, folder: Path, effort: Effort, progress: Progress, height_m: float | None = None
) -> tuple[Avatar, Findings]:
    """The avatar from a capture's `folder`, and what its report is to say."""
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
    depth_bias = (nearer - nearer.mean()).astype(np.float32)
    template = replace(template, anchor_depth_bias=depth_bias)

    rows = [list(fronts).index(moment) for moment, _ in seen]
    frames = posed_frames(template, whole[rows], [view for _, view in seen], laid.to_ours)
    toward = np.array([view_direction(frame.head) for frame in frames], np.float32)
    view_range = np.stack([toward[:, :2].min(0), toward[0, :2], toward[:, :2].max(0)])
    space = ShapeSpace(rest, shapes, np.zeros_like(shapes[:2]), view_range, depth_bias, amounts[rows], toward)
    # Mesh and pose are measured here, so nothing is aligned. Several cameras also tell a view from a turn of the head.
    avatar, fitted = learn_avatar(name, template, space, frames, effort, stages)
    fitted = replace(fitted, mesh=replace(fitted.mesh, viewer_share=1.0))
    still = still_texture(fitted.mesh, frames, len(frames), stages)
    avatar = textured(replace(avatar, look=fitted.mesh.look(height_m)), fitted, still, frames, effort, stages)
    notes = [] if views.photographed else [_NO_PHOTOGRAPHS]
    if held:
        return avatar, Findings(compare_held_out(avatar, [Stretch([], [keyframe]) for keyframe in held]), notes)
    learnt = [front.keyframe() for front in islice(fronts.values(), _HELD_OUT)]
    return avatar, Findings(compare_learnt(avatar, learnt), notes)
