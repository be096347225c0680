"""A capture's views as the frames that training takes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ....capture.tracking.face_tracker import FaceTracker
from ....models.face.eye_reader import EyeReader
from ....render.avatars.avatar import AvatarRenderer
from ....scene.avatar import Surface
from ....scene.camera import SOURCE_FOCAL_PER_LONG_SIDE, Camera, view_direction
from ....scene.mesh import smoothstep
from ....scene.observation import Frame, Observation
from ....scene.pose import RigidPose
from ...common.rasterise import in_picture
from ...common.rig_formats import Moment
from ...common.template import EYES, Part, Template
from ..appearance.unwrap import PosedFrame
from ..frames.keyframe import Keyframe
from ..frames.masks import MASK_SIZE, person_masks
from .views import CloseUp, Views

_WIDEST_MARGIN_PX = 2000


@dataclass(frozen=True, slots=True, eq=False)
class Front:
    """A moment's frontal picture, as the tracker saw it."""

    view: CloseUp
    raw: np.ndarray  # (478, 3)
    landmarks: np.ndarray  # with the eyes corrected

    def keyframe(self) -> Keyframe:
        """As the middle of a frame so large that the lens which driving assumes is the true one."""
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


def track_fronts(views: Views, moments: list[Moment], report: Callable[[float], None]) -> dict[Moment, Front]:
    """The moments that show a face, in the order given."""
    tracker, eyes, fronts = FaceTracker(smooth=False, every_frame=True), EyeReader(), {}
    for done, moment in enumerate(sorted(moments, key=lambda moment: (views.fronts[moment], moment))):
        if view := views.view(moment, views.fronts[moment]):
            tracker.track(Frame(2 * done, view.image))  # finds the face, as the frame before would have
            observation = tracker.track(Frame(2 * done + 0.01, view.image))
            if observation.landmarks is not None:
                fronts[moment] = Front(view, observation.landmarks, eyes.landmarks(observation))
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
    """A frame with the landmarks that a faultless tracker would give, even from behind."""
    head = (to_ours @ view.camera.pose).inverse()
    points = head.apply(template.at_landmarks(vertices))
    depths = -(points[:, 2] + template.anchor_depth_bias)
    camera = replace(view.camera, pose=RigidPose.identity())
    keyframe = _keyframe(view, np.c_[camera.project(points), camera.focal_px * (depths / depths.mean() - 1)])
    small = camera.cropped(0, 0, MASK_SIZE, MASK_SIZE, MASK_SIZE / camera.width)
    measured = np.tile(~template.vertices_of(Part.TORSO)[:, None], 3).astype(np.float32)
    mask = in_picture(template.faces, head.apply(vertices), measured, small)[..., 0]
    return _RigFrame(keyframe, mask, vertices, head)
