"""From an observation to a presence."""

import math

import numpy as np

from ...scene.avatar import Avatar
from ...scene.camera import Camera
from ...scene.face.crops import part_shares
from ...scene.observation import Observation
from ...scene.presence import LATENT_LIMIT, LATENT_SIZE, NO_APPEARANCE, SHAPE_SIZE, Presence
from .appearance import AppearanceEncoder
from .calibration import RELAX_S, Calibration
from .eye_reader import EyeReader
from .fit import Fitted, LatentFit, align
from .pixel_fit import ContrastImage, PixelFit

_RETRY_S = 0.5  # while the face is someone else's, the pixels are tried this seldom
_STEPS_AFRESH = 3
_UNSEEN_M2 = 3e-6  # what moves no landmark, such as the tongue, rests with the mouth


class FaceSolver:
    """Drives one avatar from one stream of observations."""

    def __init__(self, avatar: Avatar) -> None:
        self._neutral, self._lens = avatar.landmarks["neutral"], avatar.look.lens
        self._calibration = Calibration(avatar)
        self._eyes = EyeReader()
        self._fit = LatentFit(avatar)
        self._pixels = PixelFit(avatar) if avatar.probes else None
        self._appearance = AppearanceEncoder(avatar) if avatar.appearance else None
        self._owner, self._tried_s = 0.0, -math.inf
        self._of_mouth = _mouth_projection(avatar)
        self._last: Presence | None = None

    def solve(self, observation: Observation) -> Presence:
        """The presence, in the frame of `Camera.of_source`, for an observation that has landmarks."""
        camera = Camera.of_source(*observation.size, self._lens)
        aligned, head = align(self._eyes.landmarks(observation), camera, self._neutral)
        aligned = self._calibration.retarget(observation.time_s, aligned, observation.face, observation.hidden)
        *eyes, mouth = self._calibration.hidden  # one hidden eye has been made to copy the other
        fitted, appearance = self._fit.fit(aligned, head, hidden=(min(eyes), min(eyes), mouth)), NO_APPEARANCE
        if self._pixels and observation.face:
            recent = 0 <= observation.time_s - self._tried_s < _RETRY_S
            if self._owner or not recent:
                self._tried_s, contrast = observation.time_s, ContrastImage(observation.face, camera)
                fitted = self._on_pixels(self._pixels, contrast, fitted, recent)
                if self._appearance and (share := self._owner * (1 - max(self._calibration.hidden))):
                    appearance = np.float32(share) * self._appearance.encode(contrast, fitted)
        latent = self._mouth_rested(observation.time_s, fitted.latent, mouth) if mouth else fitted.latent
        self._last = Presence(observation.time_s, latent, fitted.head, appearance=appearance)
        return self._last

    def recalibrate(self) -> None:
        """Forget the driver's resting face, and learn it again from the next observation on."""
        self._calibration.forget()

    def _on_pixels(self, pixels: PixelFit, contrast: ContrastImage, fitted: Fitted, recent: bool) -> Fitted:
        if not recent:
            pixels.forget()
        driver, stranger, hidden = self._calibration.driver, self._calibration.stranger, self._calibration.hidden
        correction = pixels.correction(contrast, fitted, 1 if recent else _STEPS_AFRESH, stranger, hidden)
        sure, self._owner = pixels.ownership(driver.owner, self._owner if recent else 0.0)
        if not any(hidden):  # half a face is too little to know it by
            self._calibration.note_owner(sure)
        return pixels.corrected(contrast, fitted, correction, self._owner) if self._owner else fitted

    def _mouth_rested(self, time_s: float, latent: np.ndarray, share: float) -> np.ndarray:
        """Ease a covered mouth to rest. The cover drags nearby landmarks, and the prior would invent a mouth."""
        eased = self._last.face * math.exp(-abs(time_s - self._last.time_s) / RELAX_S) if self._last else 0 * latent
        return (latent + share * self._of_mouth @ (eased - latent)).clip(-LATENT_LIMIT, LATENT_LIMIT)


def _mouth_projection(avatar: Avatar) -> np.ndarray:
    """The matrix that keeps the part of a latent change that moves the mouth and not the eyes."""
    moves, mouth = avatar.landmarks["basis"][:SHAPE_SIZE], part_shares(avatar.landmarks["neutral"])[2, :, None]
    lower, upper = (np.tensordot(moves * share, moves, ((1, 2), (1, 2))) for share in (mouth, 1 - mouth))
    lower += _UNSEEN_M2 * np.eye(SHAPE_SIZE)
    projection = np.eye(LATENT_SIZE, dtype=np.float32)
    projection[:SHAPE_SIZE, :SHAPE_SIZE] = np.linalg.solve(lower + upper, lower)
    return projection
