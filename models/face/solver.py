"""From an observation to a presence."""

from ...scene.avatar import Avatar
from ...scene.camera import Camera
from ...scene.observation import Observation
from ...scene.presence import Presence
from .calibration import Calibration
from .eye_reader import EyeReader
from .fit import LatentFit
from .sighting import align


class FaceSolver:
    """Drives one avatar from one stream of observations."""

    def __init__(self, avatar: Avatar) -> None:
        self._neutral = avatar.landmarks["neutral"]
        self._calibration = Calibration(avatar)
        self._eyes = EyeReader()
        self._fit = LatentFit(avatar)

    def solve(self, observation: Observation) -> Presence:
        """The presence, in the frame of `Camera.of_source`, for an observation that has landmarks."""
        aligned, head = align(self._eyes.landmarks(observation), Camera.of_source(*observation.size), self._neutral)
        fitted = self._fit.fit(self._calibration.retarget(observation.time_s, aligned), head)
        return Presence(observation.time_s, fitted.latent, fitted.head)

    def recalibrate(self) -> None:
        """Forget the driver's resting face, and learn it again from the next observation on."""
        self._calibration.forget()
