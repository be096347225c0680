"""A motion as the presences of one person, and a recorded person as a motion."""

import math
from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np

from ...scene.motion import Motion
from ...scene.presence import LATENT_SIZE, Presence
from ...scene.refit import at_frames, grounded, on_skeleton
from ...scene.rotations import about_up, heading_rad
from ...scene.skeleton import HIPS, BodyPose, Skeleton

MOST_FPS = 60
STAGE_RADIUS_M = 6.0  # a packet's positions end at 8 m


class MotionTrack:
    """A motion on a figure's skeleton, in the middle of the floor, and turned to face +Z most of the time."""

    def __init__(self, motion: Motion, skeleton: Skeleton) -> None:
        motion = on_skeleton(motion, skeleton)
        turn = about_up(-np.angle(np.exp(1j * heading_rad(motion.rotations[:, HIPS])).sum()))
        rotations, hips = motion.rotations.copy(), motion.hips @ turn.T
        rotations[:, HIPS] = turn @ rotations[:, HIPS]
        path = hips * (1, 0, 1)
        middle = (path.min(0) + path.max(0)) / 2
        # A longer journey is shortened as on a treadmill, which leaves the body's own sway as it was.
        excess = 1 - STAGE_RADIUS_M / max(float(np.abs(path - middle).max()), STAGE_RADIUS_M)
        steady = cv2.blur(path - middle, (1, math.ceil(motion.fps / 3)), borderType=cv2.BORDER_REPLICATE)
        hips -= middle + excess * steady
        self._motion = replace(motion, rotations=rotations, hips=hips)
        self.times_s = (np.arange(0, len(hips), math.ceil(motion.fps / MOST_FPS)) / motion.fps).round(3)

    def at(self, time_s: float) -> Presence:
        pose = at_frames(self._motion, np.array([time_s * self._motion.fps]))
        body = BodyPose(pose.rotations[0]) if pose.fingers is None else BodyPose(pose.rotations[0], pose.fingers[0])
        return Presence(
            time_s, np.zeros(LATENT_SIZE, np.float32), pose.skeleton.head(body.rotations, pose.hips[0]), body
        )


def motion_of(presences: Iterable[Presence], skeleton: Skeleton, fps: float) -> Motion:
    """Evenly spaced presences, stood on the floor. An untracked body rests."""
    frames = []
    for presence in presences:
        body = presence.whole_body()
        frames.append((body.rotations, skeleton.hung(body, presence.head)[1][HIPS], body.fingers))
    return grounded(Motion(skeleton, fps, *map(np.array, zip(*frames, strict=True))))
