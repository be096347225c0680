"""From an observation to a presence."""

import math

from ...scene.avatar import Avatar
from ...scene.camera import Camera
from ...scene.observation import Observation
from ...scene.presence import SHAPE_SIZE, Presence
from .calibration import Calibration
from .eye_reader import EyeReader
from .fit import Fitted, LatentFit
from .pixel_fit import PixelFit
from .relief import Relief
from .sighting import align

_RETRY_S = 0.5  # while the face is someone else's, the pixels are tried this seldom
_STEPS_AFRESH = 3


class FaceSolver:
    """Drives one avatar from one stream of observations."""

    def __init__(self, avatar: Avatar) -> None:
        self._neutral = avatar.landmarks["neutral"]
        self._calibration = Calibration(avatar)
        self._eyes = EyeReader()
        self._fit = LatentFit(avatar)
        self._pixels = PixelFit(avatar) if avatar.probes else None
        self._owner, self._tried_s = 0.0, -math.inf

    def solve(self, observation: Observation) -> Presence:
        """The presence, in the frame of `Camera.of_source`, for an observation that has landmarks."""
        camera = Camera.of_source(*observation.size)
        aligned, head = align(self._eyes.landmarks(observation), camera, self._neutral)
        aligned = self._calibration.retarget(observation.time_s, aligned, observation.face, observation.hidden)
        fitted = self._fit.fit(aligned, head)
        if self._pixels and observation.face:
            recent = 0 <= observation.time_s - self._tried_s < _RETRY_S
            if self._owner or not recent:
                self._tried_s = observation.time_s
                fitted = self._on_pixels(self._pixels, Relief(observation.face, camera), fitted, recent)
        return Presence(observation.time_s, fitted.latent, fitted.head)

    def recalibrate(self) -> None:
        """Forget the driver's resting face, and learn it again from the next observation on."""
        self._calibration.forget()

    def _on_pixels(self, pixels: PixelFit, relief: Relief, fitted: Fitted, recent: bool) -> Fitted:
        if not recent:
            pixels.forget()
        driver, stranger, hidden = self._calibration.driver, self._calibration.stranger, self._calibration.hidden
        correction = pixels.correction(relief, fitted, 1 if recent else _STEPS_AFRESH, stranger, hidden)
        sure, self._owner = pixels.ownership(driver.owner, self._owner if recent else 0.0)
        if not any(hidden):  # half a face is too little to know it by
            self._calibration.note_owner(sure)
        if not self._owner:
            return fitted
        fitted = pixels.corrected(relief, fitted, correction, self._owner)
        fitted.latent[SHAPE_SIZE:] *= 1 - hidden[2]
        return fitted
