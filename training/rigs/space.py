"""A capture's tracked meshes as ARKit weights, and shapes of its own for all that those miss."""

import numpy as np

from ...scene.arkit import ARKIT_NAMES
from ...scene.landmarks import EYE_CORNERS, IRISES
from ...scene.mesh import smoothstep
from ...scene.pose import RigidPose
from ..shapes import own_mix
from ..template.value import Template
from ..tracking import TrackedFrame, fit_frames

_AHEAD = RigidPose(np.eye(3), np.array([0.0, 0, -1]))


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
