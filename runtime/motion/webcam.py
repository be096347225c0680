"""From what a webcam saw to a presence."""

from ...models.face.solver import FaceSolver
from ...scene.avatar import Avatar
from ...scene.observation import Observation
from ...scene.presence import Presence


class WebcamSolver:
    def __init__(self, avatar: Avatar) -> None:
        self._face = FaceSolver(avatar)

    def solve(self, observation: Observation) -> Presence | None:
        return None if observation.landmarks is None else self._face.solve(observation)

    def recalibrate(self) -> None:
        self._face.recalibrate()
