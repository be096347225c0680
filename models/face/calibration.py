"""Lets anyone drive an avatar, by learning their resting face while they use it."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from ...scene.avatar import HABITS, Avatar
from ...scene.face.arkit import ARKIT_NAMES
from ...scene.face.crops import NONE_HIDDEN, FaceCrop, Hidden, part_shares
from ...scene.face.landmarks import EYE_CORNERS, IRISES, LOWER_LIDS, LOWER_LIP, MOUTH_CORNERS, UPPER_LIDS, UPPER_LIP
from ...scene.mesh import smoothstep
from ...scene.presence import LATENT_SIZE

_MEMORY_S = 120.0  # so long that a held smile does not fade
_GAZE_PATIENCE_S = 30.0
_QUICK_S, _LEARN_EVERY_S = 0.3, 0.09  # at first every frame counts in full; later, about ten a second
_LARGEST_PULL_M = 0.003
_SHUT_LIPS_M = 0.0015  # the tracker gives some shut mouths a gap of up to this
# How far a resting face lies from any expression of the avatar: its owner's below the first, others' above the second.
_OWNER_M, _STRANGER_M = 0.0002, 0.0003
_SURELY_OWNER_M, _RECOGNISED_S, _OWNER_WEIGHT = 0.00014, 0.15, 10.0
_FIRST_S, _NEARER = 6.0, (0.8, 0.65)  # a mere squint can bring a face 15% nearer to the avatar's
_LOOK_SIZE, _LOOKS, _LOOK_EVERY_S = 16, 64, 0.4
_SAME_LOOK = 0.86  # a correlation; two people in the test clips reach 0.83
_UNKNOWN_S, _NEW_S, _REMEMBERED = 0.4, 10.0, 4  # a new driver may yet prove to be one of those remembered
RELAX_S = 0.2
_HIDE_S, _RETURN_S = 0.07, 0.12  # a part that shows again waits for the second, and takes as long to return

_UPPER = np.array([*UPPER_LIDS[:, 2:5], UPPER_LIP[3:6]])
_LOWER = np.array([*LOWER_LIDS[:, 2:5], LOWER_LIP[3:6]])


def habits(displacements: np.ndarray) -> np.ndarray:
    """The principal directions, (HABITS, 478, 2), of the owner's landmark `displacements`, (N, 478, 3), from rest."""
    flat = np.pad(displacements[..., :2].reshape(len(displacements), -1), ((0, HABITS), (0, 0)))
    return np.linalg.svd(flat, full_matrices=False)[2][:HABITS].reshape(HABITS, -1, 2)


def openings(points: np.ndarray) -> np.ndarray:
    """How far the left eye, the right eye and the mouth are open, (..., 3), from landmarks, (..., 478, 3)."""
    heights = points[..., 1]
    return (heights[..., _UPPER] - heights[..., _LOWER]).sum(-1) / 3


@dataclass(slots=True, eq=False)
class Driver:
    """What has been learnt of one person in front of the camera."""

    offset: np.ndarray  # their resting landmarks, less the avatar's
    age_s: float = 0.0
    watched_s: float = 0.0  # the weight behind `offset`
    owner: float = 0.0  # from 0 to 1, how surely the fit to pixels has ever recognised them
    looks: np.ndarray = field(default_factory=lambda: np.zeros((_LOOKS, _LOOK_SIZE**2), np.float32))

    def resembles(self, look: np.ndarray) -> bool:
        return bool((self.looks @ look).max() > _SAME_LOOK)


class Calibration:
    """Moves a driver's expression onto the avatar's face. The avatar's owner passes through untouched."""

    def __init__(self, avatar: Avatar) -> None:
        self._neutral, basis = avatar.landmarks["neutral"], avatar.landmarks["basis"]
        shapes = avatar.arkit[[ARKIT_NAMES.index(name) for name in ("eyeBlinkLeft", "eyeBlinkRight", "jawOpen")]]
        moves = np.tensordot(shapes, basis[:LATENT_SIZE], 1)
        # Row i widens opening i by one metre and leaves the other two.
        self._widen = np.linalg.pinv(openings(moves)) @ moves.reshape(3, -1)
        self._rest_openings = openings(self._neutral)
        flat = self._neutral[:, :2]
        rigid = [np.broadcast_to(axis, flat.shape) for axis in np.eye(2)] + [flat, flat[:, ::-1] * (1, -1)]
        rigid += [self._neutral[:, 2:] * axis for axis in np.eye(2)]
        span = np.concatenate([basis[..., :2], avatar.landmarks["habits"], rigid]).reshape(-1, flat.size)
        self._expressible = np.linalg.qr(span.T)[0].astype(np.float32)
        self._parts = part_shares(self._neutral)
        self._shown, self._time_s, self._hiding = self._neutral, -math.inf, [0.0] * 3
        self.hidden = [0.0] * 3  # from 0 to 1, how far each part is being held at rest
        self.forget()

    def forget(self) -> None:
        self.driver = Driver(np.zeros_like(self._neutral))
        self._drivers = [self.driver]
        self._look: np.ndarray | None = None
        self._newcomer: Driver | None = None  # learnt since the picture last jumped, in case it shows nobody known
        self._unknown_s, self._learnt_s = 0.0, -math.inf
        self.stranger, self._resting = 0.0, self._rest_openings  # the first runs from 0 to 1

    def retarget(
        self, time_s: float, aligned: np.ndarray, face: FaceCrop | None = None, hidden: Hidden = NONE_HIDDEN
    ) -> np.ndarray:
        """Map the driver's `aligned` landmarks, (478, 3), onto the avatar's face, and learn from them."""
        step_s, self._time_s = abs(time_s - self._time_s), time_s
        if any(hidden) or any(self._hiding):
            rise = step_s / np.where(hidden, _HIDE_S, -_RETURN_S)
            self._hiding = (rise + self._hiding).clip(0, 2).tolist()
            self.hidden = [min(each, 1.0) for each in self._hiding]
        if face:
            before, self._look = self._look, _thumbnail(face)
            if before is not None and before @ self._look < _SAME_LOOK:
                self._newcomer, self._unknown_s, self._learnt_s = Driver(np.zeros_like(self._neutral)), 0.0, -math.inf
        if (self._newcomer or self.driver).age_s < _QUICK_S or not 0 <= time_s - self._learnt_s < _LEARN_EVERY_S:
            self._learn(min(max(time_s - self._learnt_s, 0.001), 0.1), aligned)
            self.stranger = float(smoothstep(_OWNER_M, _STRANGER_M, self._strangeness_m(self.driver.offset)))
            self._learnt_s, self._resting = time_s, self._rest_openings + openings(self.driver.offset)
        if self.stranger:
            # Shut is shut on every face, so lids scale with the size of the eye, and lips keep their own gap.
            gaps, extra = openings(aligned), self._resting - self._rest_openings
            wanted = gaps * self._rest_openings / np.maximum(self._resting, 0.004)
            wanted[2] = gaps[2] - min(max(extra[2], -_SHUT_LIPS_M), _SHUT_LIPS_M)
            change = ((wanted - gaps + extra) @ self._widen).reshape(-1, 3) - self.driver.offset
            aligned = aligned + self.stranger * change
        self._shown = self._rested(step_s, aligned) if any(self.hidden) else aligned
        return self._shown

    def note_owner(self, sure: float) -> None:
        """Record the pixel fit's confidence, from 0 to 1, that the last picture showed the avatar's owner."""
        if sure > 0.5 and (known := next((each for each in self._drivers if each.owner > 0.5), None)):
            self.driver, self._newcomer = known, None
        driver = self._newcomer or self.driver
        driver.owner = max(driver.owner, sure)

    def _rested(self, step_s: float, aligned: np.ndarray) -> np.ndarray:
        """`aligned`, with its hidden parts easing from where they were last seen to rest."""
        eased = self._neutral + (self._shown - self._neutral) * math.exp(-step_s / RELAX_S)
        if bool(self.hidden[0]) != bool(self.hidden[1]):  # it copies the other eye, or each blink would be a wink
            eye = int(self.hidden[1] > 0)
            wanted_m = (openings(aligned) / self._rest_openings)[1 - eye] * self._rest_openings[eye]
            eased = eased + ((wanted_m - openings(eased)[eye]) * self._widen[eye]).reshape(-1, 3)
        return aligned + (self.hidden @ self._parts)[:, None] * (eased - aligned)

    def _strangeness_m(self, offset: np.ndarray) -> float:
        """The RMS of the part of a landmark `offset` that none of the avatar's expressions explains."""
        flat = offset[:, :2].ravel()
        explained = flat @ self._expressible
        return math.sqrt(max(flat @ flat - explained @ explained, 0) / len(offset))

    def _identify(self, counted_s: float) -> Driver:
        """Switch to the remembered driver whom the face's thumbnail matches, or in time add a newcomer.

        `counted_s` is how much this frame adds to the time without a match. Landmarks would not do: they differ more
        between expressions than between people.
        """
        if (look := self._look) is None:
            return self.driver
        unsure = self._newcomer or self.driver.age_s < _NEW_S
        if unsure and (known := next((each for each in self._drivers if each.resembles(look)), None)):
            self.driver, self._newcomer = known, None
        self._unknown_s += counted_s
        if self._newcomer and self._unknown_s > _UNKNOWN_S:
            if len(self._drivers) == _REMEMBERED:
                self._drivers.remove(min(self._drivers, key=lambda each: each.age_s))
            self.driver, self._newcomer = self._newcomer, None
            self._drivers.append(self.driver)
        driver = self._newcomer or self.driver
        driver.looks[int(driver.age_s / _LOOK_EVERY_S) % _LOOKS] = look
        return driver

    def _learn(self, step_s: float, aligned: np.ndarray) -> None:
        # An open mouth, a shut eye, a smile or a covered face says little about the resting one.
        left, right, mouth = openings(aligned).tolist()
        calm, covered = _within(1.3 - mouth / 0.006) * _within(min(left, right) / 0.003 - 1), any(self.hidden)
        offset = (aligned - self._neutral).astype(np.float32)
        owner = float(smoothstep(_OWNER_M, _SURELY_OWNER_M, self._strangeness_m(offset)))
        driver = self._identify(step_s * (0.05 if covered else max(calm, owner, 0.35)))
        driver.age_s += 0 if covered else step_s
        if owner:  # only their face is fully explained, so whatever was learnt against that was a disturbance
            driver.offset *= np.float32(math.exp(-owner * step_s / _RECOGNISED_S))
            driver.watched_s += owner * step_s * _OWNER_WEIGHT
        if driver.age_s < _FIRST_S and not covered:  # a face much nearer the avatar's means that a grimace was learnt
            nearer = smoothstep(*_NEARER, cv2.norm(offset[:, :2]) / (cv2.norm(driver.offset[:, :2]) + 1e-9))
            driver.watched_s *= math.exp(-nearer * calm * step_s / _RECOGNISED_S)
        pull = offset - driver.offset
        if covered:
            calm, pull = 0.01 * calm, pull * (1 - self.hidden @ self._parts)[:, None]
        counted_s = step_s * calm * _within(1.5 - float(np.subtract(*pull[MOUTH_CORNERS, 0])) / 0.003)
        if driver.watched_s > _QUICK_S:  # a bounded pull makes the estimate a median rather than a mean
            pull = 2 * pull.clip(-_LARGEST_PULL_M, _LARGEST_PULL_M)
            # A glance can last for seconds, so the resting gaze is learnt more slowly than the eye around it.
            with_eye = pull[EYE_CORNERS].mean(1, keepdims=True)
            share = driver.watched_s / (driver.watched_s + _GAZE_PATIENCE_S)
            pull[IRISES] = with_eye + share * (pull[IRISES] - with_eye)
        driver.watched_s = min(driver.watched_s + counted_s, _MEMORY_S)
        driver.offset += np.float32(counted_s / driver.watched_s) * pull


def _within(calm: float) -> float:
    return min(1.0, max(0.05, calm))


def _thumbnail(face: FaceCrop) -> np.ndarray:
    """A small grey picture as a zero-mean unit vector, so that the dot product of two is their correlation."""
    grey = cv2.resize(face.image, (_LOOK_SIZE, _LOOK_SIZE), interpolation=cv2.INTER_AREA).astype(np.float32).ravel()
    grey -= grey.sum() / len(grey)
    return grey / (math.sqrt(grey @ grey) + 1e-6)
