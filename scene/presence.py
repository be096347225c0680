"""The one value that is sent, recorded and drawn."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .body.skeleton import BodyPose, resting_body
from .pose import RigidPose

LATENT_SIZE = 32
SHAPE_SIZE = 29  # of those move the mesh; the rest are nuances of the mouth that only its texture shows
# A latent is scaled so that zero is the face at rest and every expression lies within this.
LATENT_LIMIT = 4.0


@dataclass(frozen=True, slots=True)
class Presence:
    """One person at one instant."""

    time_s: float
    face: np.ndarray  # (LATENT_SIZE,) float32
    head: RigidPose  # in the room's frame
    body: BodyPose | None = None  # None while only the face is tracked

    def toward(self, other: "Presence", share: float) -> "Presence":
        """The presence `share` of the way to `other`."""
        tracked = self.body or other.body
        return Presence(
            self.time_s + share * (other.time_s - self.time_s),
            self.face + np.float32(share) * (other.face - self.face),
            self.head.toward(other.head, share),
            self.whole_body().toward(other.whole_body(), share) if tracked and share != 1 else other.body,
        )

    def moved(self, frame: RigidPose) -> "Presence":
        """The same person, taken through `frame`."""
        return Presence(self.time_s, self.face, frame @ self.head, self.body and self.body.turned(frame.rotation))

    def whole_body(self) -> BodyPose:
        """The tracked body, or else one at rest under the head."""
        return self.body or resting_body(self.head, self.time_s)


def stacked_poses(presences: Sequence[Presence]) -> tuple[RigidPose, BodyPose]:
    """The heads and the whole bodies of one or more, as stacks."""
    heads = RigidPose.stacked([each.head for each in presences])
    if all(each.body for each in presences):
        return heads, BodyPose.stacked([each.whole_body() for each in presences])
    bodies = resting_body(heads, np.array([each.time_s for each in presences]))
    for row, each in enumerate(presences):
        if each.body:
            bodies.rotations[row], bodies.fingers[row] = each.body.rotations, each.body.fingers
    return heads, bodies
