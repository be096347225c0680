"""From a headset's readings to a latent: the flow prior's guess, then Gauss-Newton against the pictures."""

from pathlib import Path

import cv2
import numpy as np

from ...scene.arkit import ARKIT_NAMES
from ...scene.avatar import Arrays, Avatar
from ...scene.landmarks import IRISES
from ...scene.presence import LATENT_LIMIT, LATENT_SIZE
from ..engine import model_file
from .arkit import GAZE_PITCH_DEG, GAZE_YAW_DEG, LOOKS, gazes
from .calibration import openings
from .headset_evidence import Evidence
from .headset_reader import Reading, Readings, observed
from .headset_skin import Likeness, Skin
from .headset_views import FEATURES, READERS
from .prior import FlowPrior, load_arrays
from .sighting import TRUST

STEPS = 3
_OVERLAP_M = 0.0007  # of lids that are shut
_OF_EYES = np.array([name.startswith("eye") for name in ARKIT_NAMES])
_EMPHASIS = TRUST[:, None] * np.float32(1000 / len(TRUST) ** 0.5)
_EMPHASIS[IRISES] *= 2.5  # a glance is a small motion that everyone notices
_ZERO, _IDENTITY = np.zeros(LATENT_SIZE, np.float32), np.eye(LATENT_SIZE, dtype=np.float32)


def shipped_prior(avatar: Avatar, weights_folder: Path | None = None) -> dict[str, np.ndarray]:
    """The prior that pretraining made, whose `to_latent` leads from its own space to this avatar's."""
    arrays = load_arrays(model_file("headset_prior.npz", weights_folder))
    return arrays | {"to_latent": arrays["to_weights"] @ shape_latents(avatar, arrays["moves"])}


def landmark_moves(avatar: Avatar) -> np.ndarray:
    """How the latent moves the face, as `weighed` gives it."""
    return weighed(avatar.landmarks["basis"][:LATENT_SIZE])


def shape_latents(avatar: Avatar, moves: np.ndarray) -> np.ndarray:
    """The latent, (52, LATENT_SIZE), of each ARKit shape as the pretraining heads make it: by `moves`, (52, 478, 3).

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
    """How far `latents`, (N, LATENT_SIZE), turn each eye from rest, to first order: (N, 2, 2) radians."""
    return (gazes(avatar, 0.3 * latents) - gazes(avatar, -0.3 * latents)) / 0.6


def with_gaze(avatar: Avatar, latents: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """`latents`, with the eyes turned so that their `glances` are those `wanted`."""
    turners = (avatar.arkit[LOOKS[:, :2]] - avatar.arkit[LOOKS[:, 2:]]).reshape(4, -1)
    amounts = (wanted - glances(avatar, latents)).reshape(-1, 4) @ np.linalg.pinv(
        glances(avatar, turners).reshape(4, 4)
    )
    return (latents + amounts @ turners).astype(np.float32)


def weighed(moves: np.ndarray) -> np.ndarray:
    """Moves of the landmarks, (N, 478, 3), as rows whose lengths are about millimetres RMS."""
    return (moves * _EMPHASIS).reshape(len(moves), -1)


class HeadsetFit:
    """For one avatar and one wearer's frames, in order."""

    def __init__(self, avatar: Avatar, prior: Arrays) -> None:
        self._prior, self._to_latent, self._inputs = FlowPrior(prior, prior), prior["to_latent"], len(prior["summary"])
        self._skins = [Skin.of(avatar, camera) for camera in range(len(READERS))]
        self._likenesses = [Likeness.among(prior, camera) for camera in range(len(READERS))]
        self._evidence: list[Evidence | None] = [None] * len(READERS)
        self._blank = [np.zeros(2 * reader.readings + FEATURES, np.float32) for reader in READERS]

    def fit(self, readings: Readings, steps: int = STEPS, start: np.ndarray = _ZERO) -> np.ndarray:
        """The latent. With no steps it is the encoder's answer. `start` is in the prior's standard deviations."""
        normal, (latent, chain) = start, self._guess(readings, start)
        cameras = self._begin(readings) if steps else []
        # Over the few deviations that a fit moves, the flow is as good as linear.
        for _ in range(steps if cameras else 0):
            pulls = chain @ sum(each.pull(latent) for each in cameras)
            system, pull = pulls[:, :-1] @ chain.T + _IDENTITY, pulls[:, -1] + normal
            change = -cv2.solve(system, pull[:, None], flags=cv2.DECOMP_CHOLESKY)[1][:, 0]
            normal, latent = normal + change, latent + change @ chain
            for each in cameras:
                each.stepped(change @ chain)
        return latent.clip(-LATENT_LIMIT, LATENT_LIMIT)

    def _guess(self, readings: Readings, normal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        said = [
            np.concatenate([each.values, each.log_spread, each.now.features]) if each else blank
            for each, blank in zip(readings, self._blank, strict=True)
        ]
        seen = observed(said, np.array([each is not None for each in readings]))
        code, chain = self._prior.given(seen[: self._inputs]).at(normal)
        return code @ self._to_latent, chain @ self._to_latent

    def _begin(self, readings: Readings) -> list[Evidence]:
        cameras = []
        for camera, (reading, evidence) in enumerate(zip(readings, self._evidence, strict=True)):
            if reading is None:
                continue
            if evidence is None or evidence.rest is not reading.rest:
                # An adapted encoder can tell that the wearer's rest is not quite the avatar's.
                still = [each and Reading(each.rest, each.rest, 0 * each.values, each.log_spread) for each in readings]
                resting = self._guess(still, _ZERO)[0]
                evidence = self._evidence[camera] = Evidence(
                    self._skins[camera], self._likenesses[camera], reading.rest, resting
                )
            if evidence.usable:
                evidence.begin(reading.now)
                cameras.append(evidence)
        return cameras
