"""Where a peer's body is heading, and small sums on poses. A change of pose is one flat vector."""

from dataclasses import dataclass

import numpy as np

from ...models.motion.conventions import LONGEST_LEAD
from ...scene.mesh import smoothstep
from ...scene.motion import MODEL_FPS
from ...scene.pose import RigidPose
from ...scene.presence import Presence
from ...scene.resting import resting_body, seated
from ...scene.rotations import from_vectors, to_vectors
from ...scene.skeleton import HEAD, JOINTS, THIGHS, BodyPose, in_room
from ..easing import at_rest

LEADS = np.array([0, 1, 2, 3, 4, 6, 8, 11, 15, 20, 25, LONGEST_LEAD])  # frames
SLOWING_S = 0.6  # from this lead on, a body slows to a stop within the forecast
REST_AFTER_S, REST_S = 1.0, 1.2
_TURNS = 3 * len(JOINTS)
# How far a radian at each joint moves the furthest part that hangs from it; then a metre of the head's place.
LEVERS_M = np.array([0.7, 0.6, 0.6, 0.2, 0.2, *2 * [0.7, 0.55, 0.3, 0.15], *2 * [0.85, 0.45, 0.15], 1])


@dataclass(frozen=True, slots=True, eq=False)
class Stance:
    """A head and the body that hangs from it."""

    rotations: np.ndarray  # (19, 3, 3) as in `BodyPose`, but the head's is in the room
    numbers: np.ndarray  # (43,): the head's position, then the fingers

    @staticmethod
    def of(head: RigidPose, body: BodyPose) -> "Stance":
        rotations = body.rotations.copy()
        rotations[HEAD] = head.rotation
        return Stance(rotations, np.concatenate([head.position, body.fingers.ravel()]))

    def plus(self, change: np.ndarray) -> "Stance":
        return Stance(from_vectors(change[:_TURNS].reshape(-1, 3)) @ self.rotations, self.numbers + change[_TURNS:])

    def minus(self, other: "Stance") -> np.ndarray:
        return np.concatenate([to_vectors(self.rotations @ other.rotations.mT).ravel(), self.numbers - other.numbers])

    def under(self, face: Presence) -> Presence:
        rotations, head = self.rotations.copy(), RigidPose(self.rotations[HEAD], self.numbers[:3])
        rotations[HEAD] = np.linalg.multi_dot(list(rotations[:HEAD])).T @ head.rotation
        return Presence(face.time_s, face.face, head, BodyPose(rotations, self.numbers[3:].reshape(2, 5, 4)))


def parts(change: np.ndarray) -> np.ndarray:
    """(20, 3): each joint's turn in a change, then the head's shift."""
    return change[: _TURNS + 3].reshape(-1, 3)


def reach_m(change: np.ndarray) -> float:
    """About how far a change moves any part of the body."""
    return float(np.linalg.norm(parts(change) * LEVERS_M[:, None]))


class Course:
    """A body from its newest packet on: as forecast, then slowing, and at last at rest."""

    def __init__(self, start: Stance, start_s: float, changes: np.ndarray, heard_s: float) -> None:
        """`changes` are the `parts` at each of `LEADS`. Fingers are held."""
        self._start, self._start_s, self.heard_s = start, start_s, heard_s
        self._changes = np.zeros((len(LEADS), _TURNS + len(start.numbers)))
        self._changes[:, : _TURNS + 3] = changes.reshape(len(LEADS), -1)

    def at(self, time_s: float) -> Stance:
        lead_s, spare_s = time_s - self._start_s, LONGEST_LEAD / MODEL_FPS - SLOWING_S
        lead_s = min(lead_s, SLOWING_S) - spare_s * np.expm1(-max(lead_s - SLOWING_S, 0) / spare_s)
        index, share = divmod(float(np.interp(lead_s * MODEL_FPS, LEADS, range(len(LEADS)))), 1)
        before, after = self._changes[int(index)], self._changes[min(int(index) + 1, len(LEADS) - 1)]
        stance = self._start.plus(before + share * (after - before))
        if not (rest := smoothstep(REST_AFTER_S, REST_AFTER_S + REST_S, time_s - self.heard_s)):
            return stance
        head = at_rest(time_s, stance.numbers[:3]).head
        body, sits = resting_body(head, time_s), in_room(self._start.rotations)[THIGHS, 1, 1].max() < 0.6
        return stance.plus(rest * Stance.of(head, seated(body) if sits else body).minus(stance))
