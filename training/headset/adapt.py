"""Adapts the headset's prior to one avatar, on simulated views of that avatar."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from scipy.linalg import block_diag
from threadpoolctl import threadpool_limits

from ...models.face.headset_fit import glances, landmark_moves, shape_latents, shipped_prior, with_gaze
from ...models.face.headset_reader import observed
from ...models.face.headset_views import FEATURES
from ...models.face.prior import FlowPrior
from ...scene.avatar import Arrays, Avatar
from ...scene.presence import LATENT_SIZE, SHAPE_SIZE
from ..flow_prior import Kind, train_prior
from .avatar_sitters import AvatarSitters, filmed_latents
from .labels import as_shown
from .likeness import fit_likeness
from .patches import Sitter
from .priors import CODE_NOISE_MM, batches_of, read_sessions
from .sessions import FRAMES, expressions, simulate

SESSIONS = 300
_STEPS, _RATE, _LOOKS = 400, 2e-3, 320
_TRAITS = 64  # of the mouth's features, which tell how this face looks and so are of use only once it is known
_GAZE_DOUBT_RAD = 0.025
_MOUNTS = {"wide": 0.2, "usual": 0.4, "distant": 0.4}


class Adaptation:
    """Renders the avatar and reads the pictures, which is most of the work."""

    def __init__(
        self,
        avatar: Avatar,
        weights_folder: Path | None = None,
        progress: Callable[[str, float], None] = lambda stage, share: None,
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
