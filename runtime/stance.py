"""Keeps the feet of a resting body planted while its head moves."""

import math

import numpy as np

from ..models.motion.footing import Foot
from ..models.motion.ik import Limb
from ..scene.presence import Presence
from ..scene.skeleton import THIGHS, BodyPose, Skeleton, in_parents

LONGEST_STEP_S = 0.5


class Stance:
    def __init__(self, skeleton: Skeleton) -> None:
        self._skeleton, self._time_s = skeleton, math.inf
        self._legs = [Limb(skeleton, thigh) for thigh in THIGHS]

    def body(self, presence: Presence) -> BodyPose:
        """A tracked body as it is, since its own solver has planted it."""
        if presence.body:
            self._time_s = math.inf
            return presence.body
        step_s, self._time_s = presence.time_s - self._time_s, presence.time_s
        if not 0 <= step_s < LONGEST_STEP_S:
            self._feet, step_s = [Foot(), Foot()], 0.0
        turned, joints = self._skeleton.hung(presence.whole_body(), presence.head)
        for leg, foot, other in zip(self._legs, self._feet, self._feet[::-1], strict=True):
            ankle, turned[leg.end] = foot.step(
                step_s, (joints[leg.end], turned[leg.end]), 0, 1, None, not other.stepping
            )
            span = ankle - joints[leg.socket]
            turned[leg.socket], turned[leg.middle] = leg.bent(span, turned[leg.socket] @ np.array([0, 0, 1.0]))
        return BodyPose(in_parents(turned))
