"""Where peers' bodies are heading, and sums on stacks of poses. A change of pose is one flat vector."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...models.motion.conventions import LONGEST_LEAD
from ...scene.body.joints import CHEST, HEAD, HIPS, NECK, SPINE, THIGHS
from ...scene.body.motion import MODEL_FPS
from ...scene.body.skeleton import JOINTS, BodyPose, in_room, resting_body, seated
from ...scene.mesh import smoothstep
from ...scene.pose import RigidPose, from_vectors, to_vectors
from ...scene.presence import Presence, stacked_poses
from ..easing import usual_place

LEADS = np.array([0, 1, 2, 3, 4, 6, 8, 11, 15, 20, 25, LONGEST_LEAD])  # frames
SLOWING_S = 0.6  # from this lead on, a body slows to a stop within the forecast
REST_AFTER_S, REST_S = 1.0, 1.2
_TURNS = 3 * len(JOINTS)
CHANGE_SIZE = _TURNS + 43
# How far a radian at each joint moves the furthest part that hangs from it; then a metre of the head's place.
LEVERS_M = np.array([0.7, 0.6, 0.6, 0.2, 0.2, *2 * [0.7, 0.55, 0.3, 0.15], *2 * [0.85, 0.45, 0.15], 1])
_NO_CHANGES = np.zeros((len(LEADS), len(LEVERS_M), 3))


@dataclass(frozen=True, slots=True, eq=False)
class WholePose:
    """A head and the body that hangs from it, or a stack of them."""

    rotations: np.ndarray  # (..., 19, 3, 3) as in `BodyPose`, but the head's is in the room
    numbers: np.ndarray  # (..., 43): the head's position, then the fingers

    @staticmethod
    def of(heads: RigidPose, bodies: BodyPose) -> "WholePose":
        rotations = bodies.rotations.copy()
        rotations[:, HEAD] = heads.rotation
        return WholePose(rotations, np.hstack([heads.position, bodies.fingers.reshape(len(rotations), -1)]))

    @staticmethod
    def stacked(poses: Sequence["WholePose"]) -> "WholePose":
        return WholePose(np.array([each.rotations for each in poses]), np.array([each.numbers for each in poses]))

    def unstacked(self) -> list["WholePose"]:
        return list(map(WholePose, self.rotations, self.numbers))

    def rows(self, rows: Sequence[int]) -> "WholePose":
        return WholePose(self.rotations.take(rows, axis=0), self.numbers.take(rows, axis=0))

    def plus(self, change: np.ndarray) -> "WholePose":
        return WholePose(from_vectors(parts(change)[..., :-1, :]) @ self.rotations, self.numbers + change[..., _TURNS:])

    def minus(self, other: "WholePose") -> np.ndarray:
        turns = to_vectors(self.rotations @ other.rotations.mT)
        return np.concatenate([turns.reshape(*turns.shape[:-2], -1), self.numbers - other.numbers], axis=-1)

    def poses(self) -> tuple[RigidPose, BodyPose]:
        """Split into heads and bodies: the inverse of `of`."""
        rotations, heads = self.rotations.copy(), RigidPose(self.rotations[:, HEAD], self.numbers[:, :3])
        necks = rotations[:, HIPS] @ rotations[:, SPINE] @ rotations[:, CHEST] @ rotations[:, NECK]
        rotations[:, HEAD] = necks.mT @ heads.rotation
        return heads, BodyPose(rotations, self.numbers[:, 3:].reshape(-1, 2, 5, 4))


def parts(change: np.ndarray) -> np.ndarray:
    """View a flat change of pose as (..., 20, 3): each joint's rotation vector, then the head's shift."""
    return change[..., : _TURNS + 3].reshape(*change.shape[:-1], -1, 3)


def reach_m(changes: np.ndarray) -> np.ndarray:
    """About how far each change moves any part of the body."""
    return np.linalg.norm(parts(changes) * LEVERS_M[:, None], axis=(-2, -1))


@dataclass(frozen=True, slots=True, eq=False)
class Trajectory:
    """A body from its newest packet on: as forecast, then slowing, and at last at rest."""

    start: WholePose
    start_s: float
    changes: np.ndarray  # the `parts` at each of `LEADS`; fingers are held
    heard_s: float


def poses_at(time_s: float, trajectories: Sequence[Trajectory | None], faces: Sequence[Presence]) -> WholePose:
    """Each body's pose along its trajectory at `time_s`. With None, it rests under its face's head."""
    loose = [face for trajectory, face in zip(trajectories, faces, strict=True) if not trajectory]
    resting = iter(WholePose.of(*stacked_poses(loose)).unstacked() if loose else ())
    whole = [trajectory or Trajectory(next(resting), time_s, _NO_CHANGES, time_s) for trajectory in trajectories]
    leads_s, spare_s = time_s - np.array([each.start_s for each in whole]), LONGEST_LEAD / MODEL_FPS - SLOWING_S
    leads_s = np.minimum(leads_s, SLOWING_S) - spare_s * np.expm1(-np.maximum(leads_s - SLOWING_S, 0) / spare_s)
    places = np.interp(leads_s * MODEL_FPS, LEADS, np.arange(len(LEADS)))
    knots = np.minimum(places.astype(int), len(LEADS) - 2)
    ends = np.array([each.changes[knot : knot + 2] for each, knot in zip(whole, knots.tolist(), strict=True)])
    changes = np.zeros((len(whole), CHANGE_SIZE))
    parts(changes)[:] = ends[:, 0] + (places - knots)[:, None, None] * (ends[:, 1] - ends[:, 0])
    starts = WholePose.stacked([each.start for each in whole])
    poses, silences_s = starts.plus(changes), time_s - np.array([each.heard_s for each in whole])
    if silences_s.max() <= REST_AFTER_S:
        return poses
    heads = usual_place(poses.numbers[:, :3])
    bodies = resting_body(heads, np.full(len(whole), time_s))
    sits = in_room(starts.rotations)[:, THIGHS, 1, 1].max(1) < 0.6
    bodies.rotations[sits] = seated(bodies).rotations[sits]
    rests = smoothstep(REST_AFTER_S, REST_AFTER_S + REST_S, silences_s)
    return poses.plus(rests[:, None] * WholePose.of(heads, bodies).minus(poses))
