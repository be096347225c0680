"""From a capture's folder to an avatar: turns its views into posed frames, and trains on those as on a video's."""

from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch

from ....capture.tracking.face_tracker import FaceTracker
from ....models.face.eye_reader import EyeReader
from ....models.face.fit import align
from ....render.avatars.avatar import AvatarRenderer
from ....scene.avatar import Avatar, Surface
from ....scene.camera import SOURCE_FOCAL_PER_LONG_SIDE, Camera, view_direction
from ....scene.errors import VisavisError
from ....scene.face.arkit import ARKIT_NAMES
from ....scene.face.landmarks import EYE_CORNERS, IRISES
from ....scene.mesh import smoothstep
from ....scene.observation import Frame, Observation
from ....scene.pose import RigidPose
from ....scene.progress import Progress, Report, Stages
from ...common.rasterise import in_picture
from ...common.rig_formats import Moment
from ...common.template import EYES, Part, Template, load_template
from ..appearance.atlas import PosedFrame
from ..build import learn_avatar, still_texture, textured, with_still
from ..effort import Effort
from ..frames.keyframe import Keyframe
from ..frames.masks import MASK_SIZE, person_masks
from ..geometry.shapes import ShapeSpace, TrackedFrame, fit_frames, own_mix
from ..held_out import Excerpt, compare_held_out, compare_learnt
from ..report import Findings
from .capture import Capture, CloseUp, Views, choose_cameras, choose_moments
from .registration import Registration, graft

_WIDEST_MARGIN_PX = 2000
_AHEAD = RigidPose(np.eye(3), np.array([0.0, 0, -1]))
_HELD_OUT, _MOMENTS_PER_HELD_OUT = 4, 20
_READING_COST = 5  # a rig's picture, in video frames
_NO_PHOTOGRAPHS = "No frame had both a head pose and pictures, so the average textures were used, which are softer."


@dataclass(frozen=True, slots=True, eq=False)
class FrontView:
    """One frame's picture from the front, with the landmarks that the tracker found in it."""

    view: CloseUp
    raw: np.ndarray  # (478, 3)
    landmarks: np.ndarray  # with the eyes corrected

    def keyframe(self) -> Keyframe:
        """The picture as a keyframe, padded until the focal length that driving assumes is the true one."""
        keyframe = _keyframe(self.view, self.landmarks)
        camera = keyframe.camera
        margin = int(np.clip((camera.focal_px / SOURCE_FOCAL_PER_LONG_SIDE - camera.width) / 2, 0, _WIDEST_MARGIN_PX))
        whole = np.pad(self.view.image, ((margin, margin), (margin, margin), (0, 0)), "edge")
        shift, source = np.array([margin, margin, 0], np.float32), camera.cropped(-margin, -margin, *whole.shape[:2])
        observation = Observation.of(Frame(0.0, whole), self.raw + shift)
        return replace(keyframe, landmarks=self.landmarks + shift, source_camera=source, observation=observation)


class _RigFrame(PosedFrame):
    """Its mesh is measured, and is posed rigidly: skinning would take a side camera's view for a turned neck."""

    def in_room(self, template: Template) -> tuple[np.ndarray, np.ndarray]:
        posed, facing = super().in_room(replace(template, head_share=np.ones_like(template.head_share)))
        # The eyeballs' depth is not measured, so views from aside would smear the iris.
        facing[template.vertices_of(*EYES)] *= 0.25 + 0.75 * smoothstep(0.88, 0.97, view_direction(self.head)[2])
        return posed, facing

    def draw(self, template: Template, renderer: AvatarRenderer, surface: Surface, camera: Camera) -> None:
        measured = replace(surface, vertices=self.vertices[template.seams[1]])
        renderer.draw(measured, RigidPose.identity(), camera.within(self.head))


def track_fronts(views: Views, moments: list[Moment], report: Report) -> dict[Moment, FrontView]:
    """Track each frame's frontal picture. Gives those in which a face is found, in the order given."""
    tracker, eyes, fronts = FaceTracker(smooth=False, every_frame=True), EyeReader(), {}
    for done, moment in enumerate(sorted(moments, key=lambda moment: (views.fronts[moment], moment))):
        if view := views.view(moment, views.fronts[moment]):
            tracker.track(Frame(2 * done, view.image))  # finds the face, as the frame before would have
            observation = tracker.track(Frame(2 * done + 0.01, view.image))
            if observation.landmarks is not None:
                fronts[moment] = FrontView(view, observation.landmarks, eyes.landmarks(observation))
        report(done / len(moments) / 3)
    return {moment: fronts[moment] for moment in moments if moment in fronts}


def posed_frames(template: Template, meshes: np.ndarray, views: list[CloseUp], to_ours: RigidPose) -> list[PosedFrame]:
    frames = [_posed(template, mesh, view, to_ours) for mesh, view in zip(meshes, views, strict=True)]
    masks = person_masks([frame.keyframe for frame in frames])
    for index, (mask, view) in enumerate(zip(masks, views, strict=True)):
        # The segmenter finds the shoulders, which the mesh lacks, but may miss a head from behind or in the dark.
        filmed = cv2.resize(view.filmed.astype(np.float32), mask.shape, interpolation=cv2.INTER_AREA)
        frames[index] = replace(frames[index], mask=np.maximum(frames[index].mask, mask * view.shows_body) * filmed)
    return frames


def _keyframe(view: CloseUp, landmarks: np.ndarray) -> Keyframe:
    camera = replace(view.camera, pose=RigidPose.identity())
    return Keyframe(0.0, view.image, camera, landmarks, camera, view.image)


def _posed(template: Template, vertices: np.ndarray, view: CloseUp, to_ours: RigidPose) -> PosedFrame:
    """A rig's view as a frame, with landmarks projected from the mesh, so that even a view from behind has them."""
    head = (to_ours @ view.camera.pose).inverse()
    points = head.apply(template.at_landmarks(vertices))
    depths = -(points[:, 2] + template.anchor_depth_bias)
    camera = replace(view.camera, pose=RigidPose.identity())
    keyframe = _keyframe(view, np.c_[camera.project(points), camera.focal_px * (depths / depths.mean() - 1)])
    small = camera.cropped(0, 0, MASK_SIZE, MASK_SIZE, MASK_SIZE / camera.width)
    measured = np.tile(~template.vertices_of(Part.TORSO)[:, None], 3).astype(np.float32)
    mask = in_picture(template.faces, head.apply(vertices), measured, small)[..., 0]
    return _RigFrame(keyframe, mask, vertices, head)


def fit_meshes(
    template: Template, rest: np.ndarray, meshes: np.ndarray, tracked: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Blendshapes, (S, V, 3), that reproduce the capture's `meshes`, and each mesh's amounts of them, (meshes, S).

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
    resting, template = next(iter(fronts.values())), load_template()
    match = Registration(template, capture.topology, meshes[0], resting.landmarks, resting.view.camera, str(folder))
    template, rest = graft(template, capture.topology, match)
    meshes, neutral = match.to_ours.apply(meshes).astype(np.float32), template.at_landmarks(rest)
    tracked = np.array([align(front.landmarks, front.view.camera, neutral)[0] for front in fronts.values()])
    shapes, amounts = fit_meshes(template, rest, meshes, tracked)
    whole = rest + np.tensordot(amounts, shapes, 1)
    whole[:, : meshes.shape[1]] = meshes
    nearer = (tracked - template.at_landmarks(whole))[..., 2].mean(0)
    depth_bias = (nearer - nearer.mean()).astype(np.float32)
    template = replace(template, anchor_depth_bias=depth_bias)

    rows = [list(fronts).index(moment) for moment, _ in seen]
    frames = posed_frames(template, whole[rows], [view for _, view in seen], match.to_ours)
    toward = np.array([view_direction(frame.head) for frame in frames], np.float32)
    view_range = np.stack([toward[:, :2].min(0), toward[0, :2], toward[:, :2].max(0)])
    space = ShapeSpace(rest, shapes, np.zeros_like(shapes[:2]), view_range, depth_bias, amounts[rows], toward)
    # Mesh and pose are measured here, so nothing is aligned. Several cameras also tell a view from a turn of the head.
    avatar, fitted = learn_avatar(name, template, space, frames, effort, stages)
    fitted = replace(fitted, mesh=replace(fitted.mesh, viewer_share=1.0))
    still = still_texture(fitted.mesh, frames, len(frames), stages)
    look = with_still(template, fitted.mesh.look(height_m), still)
    avatar = textured(replace(avatar, look=look), fitted, still, frames, effort, stages)
    notes = [] if views.photographed else [_NO_PHOTOGRAPHS]
    if held:
        return avatar, Findings(compare_held_out(avatar, [Excerpt([], [keyframe]) for keyframe in held]), notes)
    learnt = [front.keyframe() for front in islice(fronts.values(), _HELD_OUT)]
    return avatar, Findings(compare_learnt(avatar, learnt), notes)
