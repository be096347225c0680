"""From a headset's readings to a latent: the flow prior's estimate, then Gauss-Newton against the pictures.

The expected contrast comes from the avatar, if it was adapted and resembles what the camera shows. Otherwise it comes
from the wearer's resting picture, which needs no model of how skin looks in infrared.
"""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from ...scene.avatar import Arrays, Avatar
from ...scene.face.arkit import ARKIT_NAMES
from ...scene.face.landmarks import IRISES
from ...scene.presence import LATENT_LIMIT, LATENT_SIZE
from ...scene.storage.containers import load_arrays
from ..engine import model_file
from ..face.arkit import GAZE_PITCH_DEG, GAZE_YAW_DEG, LOOKS, gazes
from ..face.calibration import openings
from ..face.fit import TRUST
from ..face.prior import FlowPrior
from .reader import FEATURES, READERS, CameraReading, Readings, observed, toward_camera
from .skin import ContrastModel, Sampler, SkinPoints

_LEAST_POINTS = 30
# The network can take a moustache for a lip, so the avatar is laid on the resting picture in several ways.
_TRIED = ((1.0, 0.0), (1.0, -3.0), (1.0, 3.0), (0.8, 0.0), (0.8, -3.0), (1.2, 0.0))  # zoom, and pixels down
_PLACING_PX, _PLACING_STEPS = 2.5, 4
_ALIKE = (0.9, 0.9, 0.75)  # the correlation from which the avatar is taken to resemble a camera's picture
# Neighbouring points err together, so each counts as this many times noisier than the misses say.
_AVATAR_NOISE, _RESTING_NOISE = 3.0, (6.0, 6.0, 4.5)
_LEAST_MISS, _OUTLIER = 0.15, 0.9  # in deviations of contrast
_SLIP_PX, _FOLLOWING, _FAR_PX = 0.5, 0.1, 3.0  # a frame's usual slip, and how the network's placement pulls it
_MISSES, _SLIP = LATENT_SIZE, slice(LATENT_SIZE + 1, None)  # rows, after the latent's
STEPS = 3
_OVERLAP_M = 0.0007  # of lids that are shut
_OF_EYES = np.array([name.startswith("eye") for name in ARKIT_NAMES])
_EMPHASIS = TRUST[:, None] * np.float32(1000 / len(TRUST) ** 0.5)
_EMPHASIS[IRISES] *= 2.5  # a glance is a small motion that everyone notices
_ZERO, _IDENTITY = np.zeros(LATENT_SIZE, np.float32), np.eye(LATENT_SIZE, dtype=np.float32)


class PhotometricTerm:
    """One camera's term in the fit, for one resting picture. It also tracks how the headset slips."""

    _changing: np.ndarray | None

    def __init__(self, skin: SkinPoints, model: ContrastModel | None, rest: CameraReading, resting: np.ndarray) -> None:
        self.rest, self._sampler = rest, Sampler(skin.camera, len(rest.picture), rest.placement)
        sampler, points = self._sampler, skin.at(resting)
        sampler.take(rest.picture)
        pixels = sampler.foreshortened(points) @ sampler.to_pixels
        shown = np.abs(pixels + 0.5 - sampler.half_px).max(1) < sampler.half_px - 2
        shown &= skin.normals @ toward_camera(rest.placement) > 0.15
        on_skin = shown & ~skin.in_opening & (~skin.on_iris | (_uncovered(skin, resting, points[:, 1]) > 0.6))
        self.usable = np.count_nonzero(on_skin) >= _LEAST_POINTS
        if not self.usable:
            return
        if model:
            self._use(skin.some(shown), model.some(shown), _AVATAR_NOISE, _PLACING_PX)
            wanted = model.at(resting)[0][shown]
            alike, slip = max((self._placed(resting, wanted, *start) for start in _TRIED), key=lambda each: each[0])
            if alike > _ALIKE[skin.camera]:
                sampler.to_pixels += slip
                self._use(self._skin, self._model, _AVATAR_NOISE, _SLIP_PX)
                return
        self._use(skin.some(on_skin), None, _RESTING_NOISE[skin.camera], _SLIP_PX)
        self._at_rest = sampler.at(points[on_skin])[0]

    def begin(self, now: CameraReading) -> None:
        """Take a new picture, and move the slip towards the network's coarse estimate, firmly only if far off."""
        self._sampler.take(now.picture)
        told = self._sampler.half_px * (now.placement - self.rest.placement)[:8].reshape(4, 2) - self._slip
        self._slip += told * np.float32(max(_FOLLOWING, 1 - _FAR_PX / max(float(np.abs(told[3]).max()), 1e-6)))
        self._start, self._changing = self._slip.copy(), None

    def pull(self, latent: np.ndarray) -> np.ndarray:
        """The normal equations for the latent (half Hessian, then half gradient), with the slip eliminated."""
        skin, rows, points = self._skin, self._rows, self._skin.at(latent)
        seen, spread = self._sampler.at(points, self._slip)
        if self._model:
            (wanted, shares), slopes = self._model.at(latent), seen[1:]
            if self._changing is None:  # the costliest product, and nearly the same at each step of a frame
                self._changing = shares @ self._model.changes
        else:
            wanted, slopes = self._at_rest[0], (seen[1:] + self._at_rest[1:]) / 2
        np.einsum("aln,an->ln", self._moves, np.ascontiguousarray(slopes), out=rows[:LATENT_SIZE])
        if self._changing is not None:
            rows[:LATENT_SIZE] -= self._changing
        rows[_SLIP] = (spread.T[:, None] * slopes).reshape(8, -1)
        rows[_MISSES] = seen[0] - wanted
        squares = rows[_MISSES] ** 2
        trust = _OUTLIER**2 / (_OUTLIER**2 + squares)
        if self._iris < len(points):
            trust[self._iris :] *= _uncovered(skin, latent, points[self._iris :, 1])
        # A picture that matches badly has changed in ways that the model cannot explain, and says less.
        trust /= self._noise**2 * (float(squares @ trust) / float(trust.sum()) + _LEAST_MISS**2)
        sums = (rows * trust) @ rows.T
        sums[_SLIP, _MISSES] += self._firmness @ (self._slip - self._start).ravel()
        others = slice(_SLIP.start)
        self._follows = cv2.solve(sums[_SLIP, _SLIP] + self._firmness, sums[_SLIP, others], flags=cv2.DECOMP_LU)[1]
        return sums[:LATENT_SIZE, others] - sums[:LATENT_SIZE, _SLIP] @ self._follows

    def stepped(self, change: np.ndarray) -> None:
        """Update the slip for the latent's `change` since the last `pull`."""
        self._slip -= (self._follows[:, :-1] @ change + self._follows[:, -1]).reshape(4, 2)

    def _placed(self, resting: np.ndarray, wanted: np.ndarray, zoom: float, down_px: float) -> tuple[float, np.ndarray]:
        """Align the avatar to the resting picture from one start. Returns the correlation and the slip."""
        self._slip = (zoom - 1) * self._sampler.to_pixels
        self._slip[3] = 0, down_px
        self._start = self._slip.copy()
        for _ in range(_PLACING_STEPS):
            self.pull(resting)
            self.stepped(0 * resting)
        seen = self._sampler.at(self._skin.at(resting), self._slip)[0][0]
        return float(seen @ wanted / (np.linalg.norm(seen) * np.linalg.norm(wanted) + 1e-6)), self._slip

    def _use(self, skin: SkinPoints, model: ContrastModel | None, noise: float, slip_px: float) -> None:
        self._skin, self._model, self._noise = skin, model, noise
        self._changing = None
        self._iris = np.count_nonzero(~skin.on_iris)
        self._moves = np.ascontiguousarray((skin.basis @ self._sampler.to_pixels[:3]).transpose(2, 0, 1))
        self._slip, self._start = np.zeros((2, 4, 2), np.float32)
        self._firmness = np.eye(8, dtype=np.float32) / slip_px**2
        self._rows = np.empty((LATENT_SIZE + 9, len(skin.rest)), np.float32)


def _uncovered(skin: SkinPoints, latent: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """How surely points of the iris at these heights lie between the lids, from 0 to 1."""
    lower, upper = skin.lids[0] + latent @ skin.lids[1:]
    return (20 * np.minimum(heights - lower, upper - heights)).clip(0, 1)


def shipped_prior(avatar: Avatar, weights_folder: Path | None = None) -> dict[str, np.ndarray]:
    """The pretrained prior's arrays, with the matrix `to_latent` from its space to this avatar's latent."""
    arrays = load_arrays(model_file("headset_prior.npz", weights_folder))
    return arrays | {"to_latent": arrays["to_weights"] @ shape_latents(avatar, arrays["moves"])}


def landmark_moves(avatar: Avatar) -> np.ndarray:
    """How each latent dimension moves the avatar's landmarks, as rows from `weighed`."""
    return weighed(avatar.landmarks["basis"][:LATENT_SIZE])


def shape_latents(avatar: Avatar, moves: np.ndarray) -> np.ndarray:
    """The avatar's latent, (52, LATENT_SIZE), for each ARKit shape, fitted to its `moves`, (52, 478, 3).

    Lids and irises follow the avatar's own shapes instead, so that shut is shut and a degree is a degree.
    """
    basis, wanted, own = landmark_moves(avatar), weighed(moves), avatar.arkit
    # A little pull towards the avatar's own shapes keeps what landmarks do not show, such as the teeth.
    hold = 1e-3 * np.eye(LATENT_SIZE)
    fitted = np.linalg.solve(basis @ basis.T + hold, basis @ wanted.T + hold @ own.T).T
    latents, gaps_m = np.where(_OF_EYES[:, None], own, fitted), openings(avatar.landmarks["rest"])
    for side, blink in enumerate(map(ARKIT_NAMES.index, ("eyeBlinkLeft", "eyeBlinkRight"))):
        closing_m = -openings(np.tensordot(own[blink], avatar.landmarks["basis"][:LATENT_SIZE], 1))[side]
        latents[blink] *= np.clip((gaps_m[side] + _OVERLAP_M) / max(closing_m, 1e-6), 0.3, 1.5)
    looking, ways = np.zeros((len(own), 2, 2)), np.diag(np.radians([GAZE_YAW_DEG, GAZE_PITCH_DEG]))
    looking[LOOKS, [[0], [1]]] = np.r_[ways, -ways]
    return with_gaze(avatar, latents, looking)


def glances(avatar: Avatar, latents: np.ndarray) -> np.ndarray:
    """How far `latents`, (N, LATENT_SIZE), turn each eye from rest, to first order: (N, eye, axis) radians."""
    return (gazes(avatar, 0.3 * latents) - gazes(avatar, -0.3 * latents)) / 0.6


def with_gaze(avatar: Avatar, latents: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """`latents`, with the eyes turned so that their `glances` are those `wanted`."""
    turners = (avatar.arkit[LOOKS[:, :2]] - avatar.arkit[LOOKS[:, 2:]]).reshape(4, -1)
    inverse = np.linalg.pinv(glances(avatar, turners).reshape(4, 4))
    amounts = (wanted - glances(avatar, latents)).reshape(-1, 4) @ inverse
    return (latents + amounts @ turners).astype(np.float32)


def weighed(moves: np.ndarray) -> np.ndarray:
    """Flatten landmark moves, (N, 478, 3), to weighted rows whose norms are about millimetres RMS."""
    return (moves * _EMPHASIS).reshape(len(moves), -1)


class HeadsetFit:
    """Fits one avatar's latent to one wearer's frames, which must come in order."""

    def __init__(self, avatar: Avatar, prior: Arrays) -> None:
        self._prior, self._to_latent, self._inputs = FlowPrior(prior, prior), prior["to_latent"], len(prior["summary"])
        self._skins = [SkinPoints.of(avatar, camera) for camera in range(len(READERS))]
        self._models = [ContrastModel.among(prior, camera) for camera in range(len(READERS))]
        self._terms: list[PhotometricTerm | None] = [None] * len(READERS)
        self._blank = [np.zeros(2 * reader.readings + FEATURES, np.float32) for reader in READERS]

    def fit(self, readings: Readings, steps: int = STEPS, normal: np.ndarray = _ZERO) -> np.ndarray:
        """The latent after so many Gauss-Newton `steps`, which start `normal` deviations from the encoder's answer."""
        latent, chain = self._guess(readings)
        latent, cameras = latent + normal @ chain, self._begin(readings) if steps else []
        # Over the few deviations that a fit moves, the flow is as good as linear.
        for _ in range(steps if cameras else 0):
            pulls = chain @ sum(each.pull(latent) for each in cameras)
            system, pull = pulls[:, :-1] @ chain.T + _IDENTITY, pulls[:, -1] + normal
            change = -cv2.solve(system, pull[:, None], flags=cv2.DECOMP_CHOLESKY)[1][:, 0]
            normal, latent = normal + change, latent + change @ chain
            for each in cameras:
                each.stepped(change @ chain)
        return latent.clip(-LATENT_LIMIT, LATENT_LIMIT)

    def _guess(self, readings: Readings) -> tuple[np.ndarray, np.ndarray]:
        said = [
            np.concatenate([each.values, each.log_spread, each.now.features]) if each else blank
            for each, blank in zip(readings, self._blank, strict=True)
        ]
        seen = observed(said, np.array([each is not None for each in readings]))
        code, chain = self._prior.given(seen[: self._inputs]).at(_ZERO)
        return code @ self._to_latent, chain @ self._to_latent

    def _begin(self, readings: Readings) -> list[PhotometricTerm]:
        cameras = []
        for camera, (reading, term) in enumerate(zip(readings, self._terms, strict=True)):
            if reading is None:
                continue
            if term is None or term.rest is not reading.rest:
                # An adapted encoder can tell that the wearer's rest is not quite the avatar's.
                still = [each and replace(each, now=each.rest, values=0 * each.values) for each in readings]
                resting = self._guess(still)[0]
                term = PhotometricTerm(self._skins[camera], self._models[camera], reading.rest, resting)
                self._terms[camera] = term
            if term.usable:
                term.begin(reading.now)
                cameras.append(term)
        return cameras
