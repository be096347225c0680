"""A person at rest, and easing to rest while nothing is tracked. Time is always an argument."""

from dataclasses import replace

import numpy as np

from ..scene.mesh import smoothstep
from ..scene.pose import RigidPose, facing
from ..scene.presence import LATENT_SIZE, Presence

HOLD_S = 0.15  # a frame or two without a face should not show
EASE_S = 0.7
RESUME_SHARES = (0.5, 0.85)  # the third frame back is the tracked one itself
USUAL_PLACE_M = np.array([0.0, 0.0, -0.7])


def usual_place(eyes: np.ndarray) -> RigidPose:
    """The head pose at `eyes`, (..., 3), that is upright and faces the source camera."""
    return RigidPose(facing(-eyes), eyes)


def at_rest(time_s: float, position: np.ndarray = USUAL_PLACE_M) -> Presence:
    """A resting face at `position`, turned to the source camera."""
    return Presence(time_s, np.zeros(LATENT_SIZE, np.float32), usual_place(position))


class RestEasing:
    """Passes a tracked presence through; while there is none, eases from the last one to rest."""

    def __init__(self) -> None:
        self._last: Presence | None = None  # as shown at the last tracked frame
        self._shown: Presence | None = None
        self._resume: list[float] = []

    def step(self, time_s: float, tracked: Presence | None) -> Presence:
        if tracked is not None:
            resuming = self._shown.toward(tracked, self._resume.pop(0)) if self._shown and self._resume else tracked
            self._shown = self._last = replace(resuming, time_s=time_s)
            return self._shown
        if self._last is None:
            return at_rest(time_s)
        share = float(smoothstep(HOLD_S, HOLD_S + EASE_S, time_s - self._last.time_s))
        if share > 0:
            self._resume = list(RESUME_SHARES)
        self._shown = replace(self._last.toward(at_rest(time_s, self._last.head.position), share), time_s=time_s)
        return self._shown
