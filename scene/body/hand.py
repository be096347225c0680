"""Fingers as twenty angles a hand: for thumb to little finger, the spread and the bend of its three joints.

A hand's frame is the T-pose's: the left hand's fingers point along +X and the right's along -X, the palm faces -Y
and the thumb is towards +Z. With no angle the hand is flat, with the thumb 45 degrees from the fingers.
A positive spread moves a finger away from the thumb's side, and a positive bend closes it.
"""

import numpy as np

from ..pose import CROSSED, from_vectors

POINTS = 21  # the wrist, then each finger's three joints and tip: MediaPipe's order
FINGERS = ("thumb", "index", "middle", "ring", "little")
_PARTS = [("Metacarpal", "Proximal", "Distal")] + 4 * [("Proximal", "Intermediate", "Distal")]  # as in VRM
FINGER_NAMES = [[finger.title() + part for part in parts] for finger, parts in zip(FINGERS, _PARTS, strict=True)]
RELAXED = np.array(
    [
        [0.15, 0.3, 0.2, 0.2],
        [-0.05, 0.25, 0.35, 0.15],
        [0, 0.3, 0.45, 0.2],
        [0.05, 0.35, 0.5, 0.2],
        [0.12, 0.4, 0.5, 0.2],
    ]
)
LEAST = np.array([[-0.8, -0.5, -0.4, -0.6]] + 4 * [[-0.45, -0.5, -0.1, -0.15]])
MOST = np.array([[0.9, 1.3, 1.2, 1.5]] + 4 * [[0.45, 1.65, 1.95, 1.5]])

# The left hand's fingers, each as (along it, out of its back, their cross product).
FINGER_FRAMES = from_vectors(np.array([[0, -np.pi / 4, 0]] + 4 * [[0, 0, 0]]))
# The thumb's outer joints bend across the palm more than away from it.
_HINGES = np.array([[0, np.sin(1.0), -np.cos(1.0)]] + 4 * [[0, 0, -1]])
_SIDES = np.array([[1, 1, 1], [-1, 1, 1]])
_OWN_AXES = np.stack([np.tile([0, 1, 0], (5, 1)), np.tile([0, 0, -1], (5, 1)), _HINGES, _HINGES], axis=1)
_FINGER_AXES = _OWN_AXES @ FINGER_FRAMES.mT * _SIDES[:, None, None] * _SIDES[:, :1, None, None]  # (2, 5, 4, 3)


def finger_rotations(fingers: np.ndarray) -> np.ndarray:
    """For both hands' angles, (..., 2, 5, 4), each joint's rotation in its parent's frame, (..., 2, 5, 3, 3, 3)."""
    turns = from_vectors(fingers[..., None] * _FINGER_AXES)
    # Bending before spreading keeps the two apart in a fist.
    turns[..., 1, :, :] = turns[..., 1, :, :] @ turns[..., 0, :, :]
    return turns[..., 1:, :, :]


def chained(turns: np.ndarray) -> np.ndarray:
    """Take fingers' joint rotations, (..., 3, 3, 3), from their parents' frames to the hand's, in place."""
    for joint in (1, 2):
        turns[..., joint, :, :] = turns[..., joint - 1, :, :] @ turns[..., joint, :, :]
    return turns


def finger_angles(points: np.ndarray, side: int) -> np.ndarray:
    """The angles, (..., 5, 4), of a hand's `points`, (..., 21, 3), in its own frame. `side` 0 is the left."""
    joints = (points[..., 1:, :] * _SIDES[side]).reshape(*points.shape[:-2], 5, 4, 3)
    bones = np.diff(joints, axis=-2) @ FINGER_FRAMES
    x, y, z = np.moveaxis(bones[..., 0, :], -1, 0)
    spread, bend = np.arctan2(-z, np.hypot(x, y)), np.arctan2(-y, x)
    base = from_vectors(bend[..., None] * (0, 0, -1)) @ from_vectors(spread[..., None] * (0, 1, 0))
    outer = bones[..., 1:, :] @ base
    middle, tip = np.moveaxis(np.arctan2((outer * np.cross(_HINGES, (1, 0, 0))[:, None]).sum(-1), outer[..., 0]), -1, 0)
    middle = (middle + 1) % (2 * np.pi) - 1  # a fist closes past half a turn, and no finger bends far back
    return np.stack([spread, bend, middle, (tip - middle + 2) % (2 * np.pi) - 2], axis=-1).clip(LEAST, MOST)


def hand_rotation(points: np.ndarray, side: int) -> np.ndarray:
    """The rotation, (..., 3, 3), from a hand's own frame to that of its `points`, (..., 21, 3)."""
    along = (points[..., 9, :] - points[..., 0, :]) * _SIDES[side, 0]
    crossed = (along @ CROSSED).reshape(*along.shape, 3)  # `np.cross` takes several times as long
    back = crossed @ (points[..., 5, :] - points[..., 17, :])[..., None]
    axes = np.concatenate([along[..., None], back, -crossed @ back], axis=-1)
    return axes / np.maximum(np.sqrt((axes * axes).sum(-2, keepdims=True)), 1e-12)
