"""A person's presence in the terms that other programs share: ARKit weights, and a body on a floor."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ...models.face.arkit import LOOKS
from ...models.face.arkit_map import ArkitMap
from ...scene.avatar import Avatar
from ...scene.character.face import unfolded
from ...scene.character.value import Character
from ...scene.errors import VisavisError
from ...scene.presence import LATENT_SIZE, Presence
from ...scene.recording import Person
from ...scene.skeleton import ANKLES, HIPS, BodyPose


class Subject:
    """One person, from frame to frame."""

    def __init__(self, person: Person) -> None:
        self.person, self.weights_of = person, _weights_reader(person)
        self._origin: np.ndarray | None = None

    def standing(self, body: BodyPose, presence: Presence) -> tuple[np.ndarray, np.ndarray]:
        """As `Skeleton.hung`, on a floor at y = 0 whose middle is where the person began."""
        skeleton = self.person.look.figure.skeleton
        turned, joints = skeleton.hung(body, presence.head)
        if not self.person.on_floor:
            self._origin = joints[HIPS].copy() if self._origin is None else self._origin
            self._origin[1] = min(joints[ANKLES[0], 1], joints[ANKLES[1], 1]) - skeleton.ankle_m
            joints -= self._origin
        return turned, joints


class Pose:
    """One frame. Each part is worked out once, for the first output that wants it."""

    def __init__(self, subject: Subject, presence: Presence) -> None:
        self.subject, self.presence = subject, presence

    @cached_property
    def weights(self) -> np.ndarray:
        return self.subject.weights_of(self.presence.face)

    @cached_property
    def looks(self) -> np.ndarray:
        """(2, 2): how far the left and the right eye look to the person's left, and up, from -1 to 1."""
        ways = self.weights[LOOKS]
        return ways[:, :2] - ways[:, 2:]

    @cached_property
    def body(self) -> BodyPose:
        return self.presence.whole_body()

    @cached_property
    def standing(self) -> tuple[np.ndarray, np.ndarray]:
        return self.subject.standing(self.body, self.presence)


def _weights_reader(person: Person) -> Callable[[np.ndarray], np.ndarray]:
    if isinstance(person.look, Character):
        return unfolded
    if person.shapes is None:
        raise VisavisError(f"{person.name}: the recording does not hold this face's ARKit shapes")
    try:
        weights = ArkitMap(Avatar(person.name, person.look, {}, {}, person.shapes, person.shapes["arkit"])).weights
        weights(np.zeros(LATENT_SIZE))
    except (ValueError, RuntimeError) as error:
        raise VisavisError(f"{person.name}: the face's ARKit shapes are damaged") from error
    return weights
