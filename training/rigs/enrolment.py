"""From a capture's folder to an avatar, by the same training as from a video."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch

from ...capture.face_tracker import FaceTracker
from ...models.face.eye_reader import EyeReader
from ...models.face.fit import view_from_origin
from ...models.face.sighting import align
from ...scene.avatar import Avatar
from ...scene.camera import SOURCE_FOCAL_PER_LONG_SIDE
from ...scene.errors import VisavisError
from ...scene.observation import Frame, Observation
from ...scene.pose import RigidPose
from ...scene.progress import Progress, Stages
from ..build import learn_avatar
from ..effort import Effort
from ..held_out import Stretch, compare_held_out, compare_learnt
from ..keyframes import Keyframe
from ..masks import MASK_SIZE, person_masks
from ..rasterise import in_picture
from ..scoring import Comparison
from ..shapes import ShapeSpace
from ..template.value import Part, Template, load_template
from ..unwrap import PosedFrame
from .capture import Capture
from .choosing import choose_cameras, choose_moments
from .graft import graft
from .layouts import Moment
from .registration import register
from .space import fit_meshes
from .views import View, Views

_HELD_OUT, _MOMENTS_PER_HELD_OUT = 4, 20
_READING_COST = 5  # a rig's picture, in video frames
_BASIS_STEP_M = 2**-17  # finer digits cannot be seen, and on a dense mesh they take a megabyte
_NO_PHOTOGRAPHS = "No frame had both a head pose and pictures, so the average textures were used, which are softer."


@dataclass(frozen=True, slots=True, eq=False)
class _Front:
    """A moment's frontal picture, as the tracker saw it."""

    view: View
    raw: np.ndarray  # (478, 3)
    landmarks: np.ndarray  # with the eyes corrected

    def keyframe(self) -> Keyframe:
        """As the middle of a frame so large that the lens which driving assumes is the true one."""
        keyframe = _keyframe(self.view, self.landmarks)
        margin = int(
            np.clip((keyframe.camera.focal_px / SOURCE_FOCAL_PER_LONG_SIDE - keyframe.camera.width) / 2, 0, 2000)
        )
        whole = cv2.copyMakeBorder(self.view.image, *[margin] * 4, cv2.BORDER_REPLICATE)
        shift, source = (
            np.array([margin, margin, 0], np.float32),
            keyframe.camera.cropped(-margin, -margin, *whole.shape[:2]),
        )
        observation = Observation.of(Frame(0.0, whole), self.raw + shift)
        return replace(keyframe, landmarks=self.landmarks + shift, source_camera=source, observation=observation)


def enrol_rig(
    name: str, folder: Path, effort: Effort, progress: Progress, height_m: float | None = None
) -> tuple[Avatar, list[Comparison], list[str]]:
    """The avatar, frames of the capture beside it, and what its user should know."""
    stages = Stages(effort.costs(_READING_COST * effort.keyframes) | {"Aligning": 0}, progress)
    report = stages.begin("Tracking")
    with closing(Capture(folder)) as capture:
        views = Views(capture)
        fronts = _track(views, choose_moments(capture, views, effort.keyframes), report)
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
    frames = [_posed(template, whole[row], view, laid.to_ours) for row, (_, view) in zip(rows, seen, strict=True)]
    masks = person_masks([frame.keyframe for frame in frames])
    for frame, mask, (_, view) in zip(frames, masks, seen, strict=True):
        # The segmenter finds the shoulders, which the mesh lacks, but may miss a head from behind or in the dark.
        filmed = cv2.resize(view.filmed.astype(np.float32), mask.shape, interpolation=cv2.INTER_AREA)
        frame.mask = np.maximum(frame.mask, mask) * filmed
    toward = np.array([view_from_origin(frame.head) for frame in frames], np.float32)
    view_range = np.stack([toward[:, :2].min(0), toward[0, :2], toward[:, :2].max(0)])
    space = ShapeSpace(
        rest, shapes, np.zeros_like(shapes[:2]), view_range, template.anchor_depth_bias, amounts[rows], toward
    )
    avatar = learn_avatar(name, template, space, frames, effort, stages, height_m)
    basis = np.round(avatar.look.decoder["mesh_basis"] / _BASIS_STEP_M) * _BASIS_STEP_M + 0  # no negative zeros
    avatar = replace(avatar, look=replace(avatar.look, decoder={**avatar.look.decoder, "mesh_basis": basis}))
    notes = [] if views.photographed else [_NO_PHOTOGRAPHS]
    if held:
        return avatar, compare_held_out(avatar, [Stretch([], [keyframe]) for keyframe in held]), notes
    return avatar, compare_learnt(avatar, [front.keyframe() for front in islice(fronts.values(), _HELD_OUT)]), notes


def _track(views: Views, moments: list[Moment], report: Callable[[float], None]) -> dict[Moment, _Front]:
    """The moments that show a face, in the order given."""
    tracker, eyes, fronts = FaceTracker(smooth=False, every_frame=True), EyeReader(), {}
    for done, moment in enumerate(sorted(moments, key=lambda moment: (views.fronts[moment], moment))):
        if view := views.view(moment, views.fronts[moment]):
            tracker.track(Frame(2 * done, view.image))  # finds the face, as the frame before would have
            observation = tracker.track(Frame(2 * done + 0.01, view.image))
            if observation.landmarks is not None:
                fronts[moment] = _Front(view, observation.landmarks, eyes.landmarks(observation))
        report(done / len(moments) / 3)
    return {moment: fronts[moment] for moment in moments if moment in fronts}


def _keyframe(view: View, landmarks: np.ndarray) -> Keyframe:
    camera = replace(view.camera, pose=RigidPose.identity())
    return Keyframe(0.0, view.image, camera, landmarks, camera, view.image)


def _posed(template: Template, vertices: np.ndarray, view: View, to_ours: RigidPose) -> PosedFrame:
    """A frame with the landmarks that a faultless tracker would give, even from behind."""
    head = (to_ours @ view.camera.pose).inverse()
    points = head.apply(template.at_landmarks(vertices))
    depths = -(points[:, 2] + template.anchor_depth_bias)
    camera = replace(view.camera, pose=RigidPose.identity())
    keyframe = _keyframe(view, np.c_[camera.project(points), camera.focal_px * (depths / depths.mean() - 1)])
    small = camera.cropped(0, 0, MASK_SIZE, MASK_SIZE, MASK_SIZE / camera.width)
    known = in_picture(template.faces[template.face_part != Part.TORSO], head.apply(vertices), vertices, small)[..., 3]
    return PosedFrame(keyframe, known, vertices, head, exact=True)
