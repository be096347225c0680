"""Adapts the headset's prior to one avatar, on simulated views of that avatar."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from ...models.face.prior import FlowPrior
from ...models.headset.fit import glances, landmark_moves, shape_latents, shipped_prior, with_gaze
from ...models.headset.reader import FEATURES, READERS, observed
from ...models.headset.skin import ContrastModel, Sampler, SkinPoints
from ...scene.avatar import Arrays, Avatar
from ...scene.pose import RigidPose
from ...scene.presence import LATENT_SIZE, SHAPE_SIZE
from ...scene.progress import Progress
from ..common.flow_prior import Kind, train_prior
from .avatar_heads import AvatarSitters, filmed_latents
from .cameras import SimulatedCamera
from .drawing import Darkroom
from .heads import as_shown
from .patches import Sitter
from .sessions import CODE_NOISE_MM, FRAMES, batches_of, expressions, read_sessions, simulate

_CENTRES, _RIDGE = 128, 0.03
_DISTANCE_MM, _SPANS_MM = 500.0, (56, 56, 110)

SESSIONS = 300
_STEPS, _RATE, _LOOKS = 400, 2e-3, 320
_TRAITS = 64  # of the mouth's features, which tell how this face looks and so are of use only once it is known
_GAZE_DOUBT_RAD = 0.025
_MOUNTS = {"wide": 0.2, "usual": 0.4, "distant": 0.4}


def fit_likeness(avatar: Avatar, sitters: AvatarSitters, latents: np.ndarray) -> dict[str, np.ndarray]:
    """The arrays that `ContrastModel.among` reads, from the avatar seen from ahead with each of `latents`."""
    rng, darkroom, arrays = np.random.default_rng(0), Darkroom(), dict[str, np.ndarray]()
    for camera, sitter in enumerate(sitters.of(latents, False, rng)):
        ahead = RigidPose(np.eye(3), sitter.origin + np.array([0, 0, _DISTANCE_MM]))
        rig = SimulatedCamera(ahead, 2 * _DISTANCE_MM / _SPANS_MM[camera], 0.0, np.zeros((2, 3)), {}, 0)
        skin = SkinPoints.of(avatar, camera)
        sampler, seen = Sampler(camera, READERS[camera].side_px, rig.placement(sitter).astype(np.float32)), []
        pictures = darkroom.pictures(sitter, [rig] * len(latents), READERS[camera].side_px, rng)
        for picture, latent in zip(pictures, latents, strict=True):
            sampler.take(picture)
            seen.append(sampler.at(skin.at(latent))[0][0])
        likeness = _radial_fit(skin, latents, np.array(seen))
        arrays |= {f"{name}_{camera}": array.astype(np.float32) for name, array in asdict(likeness).items()}
    darkroom.release()
    return arrays


def _radial_fit(skin: SkinPoints, latents: np.ndarray, seen: np.ndarray) -> ContrastModel:
    """Kernel ridge regression, on the first _CENTRES examples' units."""
    moves = skin.basis[..., :2].reshape(LATENT_SIZE, -1).astype(np.float64)
    metric = np.linalg.cholesky(moves @ moves.T + 1e-6 * np.eye(LATENT_SIZE))
    metric /= np.sqrt((latents @ metric).var(0).sum())
    places, usual = latents @ metric, seen.mean(0)
    units = np.exp(-0.5 * cdist(places, places[:_CENTRES], "sqeuclidean"))
    cost = _RIDGE * (units[:_CENTRES] + 0.03 * np.eye(units.shape[1]))
    return ContrastModel(
        metric, places[:_CENTRES], usual, np.linalg.solve(units.T @ units + cost, units.T @ (seen - usual))
    )


class Adaptation:
    """Renders the avatar and reads the pictures, which is most of the work."""

    def __init__(
        self,
        avatar: Avatar,
        weights_folder: Path | None = None,
        progress: Progress = lambda stage, share: None,
        sessions: int = SESSIONS,
    ) -> None:
        rng, shipped, sitters = np.random.default_rng(0), shipped_prior(avatar, weights_folder), AvatarSitters(avatar)
        made_up = as_shown(expressions(sessions, rng)) @ shape_latents(avatar, shipped["moves"])
        filmed = filmed_latents(avatar, made_up.reshape(-1, LATENT_SIZE), rng).reshape(made_up.shape)
        lit = np.arange(sessions) % 5 < 2
        latents = np.where(rng.random((sessions, FRAMES, 1)) < np.where(lit, 0.3, 0.7)[:, None, None], filmed, made_up)
        latents[:, 0] = filmed[:, 0] * rng.uniform(-0.3, 0.6, (sessions, 1)).clip(0)  # nobody rests exactly

        def sitters_of(session: int) -> list[Sitter]:
            return sitters.of(latents[session], lit[session], rng)

        with threadpool_limits(1):
            drawn = simulate(sitters_of, sessions, rng, lambda share: progress("Rendering", 0.6 * share), _MOUNTS)
            progress("Training", 0.6)
            looks = rng.permutation(latents[~lit, 1:].reshape(-1, LATENT_SIZE))[:_LOOKS]
            self._likeness = fit_likeness(avatar, sitters, looks)
            *eyes, mouth = read_sessions(drawn, [*range(sessions)] * 2, rng, weights_folder, harshest=0.7)
            self._traits = _whitening(mouth[:, -FEATURES:])
            taught = _with_pretrained_gaze(avatar, shipped, [*eyes, mouth], np.concatenate([*latents] * 2), rng)
        # The prior's space is turned onto the avatar's whole latent, as near to where it was as can be.
        moves = landmark_moves(avatar).astype(np.float64)
        metric = np.linalg.cholesky(moves @ moves.T + 1e-4 * np.eye(LATENT_SIZE))
        left, _, right = np.linalg.svd(shipped["to_latent"] @ metric)
        self._to_latent = (left @ right @ np.linalg.inv(metric)).astype(np.float32)
        said = [*eyes, np.c_[mouth[:, :-FEATURES], mouth[:, -FEATURES:] @ self._traits]]
        self._batches = batches_of(said, taught @ np.linalg.inv(self._to_latent))
        self._to_latent[:, SHAPE_SIZE:] = 0  # nuances move nothing, so the slightest error in them would be huge

    def adapted(self, prior: Arrays, kind: Kind = Kind.FLOW) -> dict[str, np.ndarray]:
        torch.set_num_threads(1)
        start = {**prior, **{name: np.pad(prior[name], ((0, _TRAITS), (0, 0))) for name in ("hidden", "direct")}}
        start["summary"] = np.eye(len(start["hidden"]))
        trained = train_prior(start, self._batches, CODE_NOISE_MM, _STEPS, _RATE, kind) | self._likeness
        return trained | {"summary": block_diag(prior["summary"], self._traits), "to_latent": self._to_latent}


def _with_pretrained_gaze(
    avatar: Avatar, shipped: Arrays, said: list[np.ndarray], latents: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """An avatar's irises are painted on, and follow only the glances that were filmed, so they teach gaze badly."""
    prior, rows = FlowPrior(shipped, shipped), observed(said, np.ones((len(latents), len(said))))[:, :-FEATURES]
    guesses = np.array([prior.given(row).at(np.zeros(LATENT_SIZE, np.float32))[0] for row in rows])
    doubt = rng.normal(0, _GAZE_DOUBT_RAD, (len(latents), 1, 2))
    return with_gaze(avatar, latents, glances(avatar, guesses @ shipped["to_latent"]) + doubt)


def _whitening(features: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(features.T @ features / len(features))
    return (0.3 * axes / np.sqrt(variances + 1e-3 * variances[-1]))[:, -_TRAITS:]
