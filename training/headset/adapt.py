"""Adapts the headset's prior to one avatar, on simulated views of that avatar."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from scipy.linalg import block_diag
from threadpoolctl import threadpool_limits

from ...models.face.headset_fit import landmark_moves, shape_latents, shipped_prior
from ...models.face.headset_views import FEATURES
from ...scene.avatar import Arrays, Avatar
from ...scene.presence import LATENT_SIZE
from ..flow_prior import Kind, train_prior
from .avatar_sitters import AvatarSitters, filmed_latents
from .labels import as_shown
from .priors import CODE_NOISE_MM, batches_of, read_sessions
from .sessions import FRAMES, expressions, simulate

SESSIONS = 300
_STEPS, _RATE = 600, 2e-3
_TRAITS = 64  # of each camera's features, which tell how this face looks and so are of use only once it is known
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
        with threadpool_limits(1):
            drawn = simulate(
                lambda i: sitters.of(latents[i], lit[i], rng),
                sessions,
                rng,
                lambda s: progress("Rendering", 0.8 * s),
                _MOUNTS,
            )
            progress("Training", 0.8)
            said = read_sessions(drawn, [*range(sessions)] * 2, rng, weights_folder, harshest=0.7)
            self._traits = [_whitening(each[:, -FEATURES:]) for each in said]
        said = [np.c_[each[:, :-FEATURES], each[:, -FEATURES:] @ t] for each, t in zip(said, self._traits, strict=True)]
        # The prior's space is turned onto the avatar's whole latent, as near to where it was as can be.
        moves = landmark_moves(avatar).astype(np.float64)
        metric = np.linalg.cholesky(moves @ moves.T + 1e-4 * np.eye(LATENT_SIZE))
        left, _, right = np.linalg.svd(shipped["to_latent"] @ metric)
        self._to_latent = (left @ right @ np.linalg.inv(metric)).astype(np.float32)
        codes = latents.reshape(-1, LATENT_SIZE) @ np.linalg.inv(self._to_latent)
        self._batches = batches_of(said, np.tile(codes, (2, 1)))

    def adapted(self, prior: Arrays, kind: Kind = Kind.FLOW) -> dict[str, np.ndarray]:
        torch.set_num_threads(1)
        added = _TRAITS * len(self._traits)
        start = {**prior, **{name: np.pad(prior[name], ((0, added), (0, 0))) for name in ("hidden", "direct")}}
        start["summary"] = np.eye(len(start["hidden"]))
        trained = train_prior(start, self._batches, CODE_NOISE_MM, _STEPS, _RATE, kind)
        return trained | {"summary": block_diag(prior["summary"], *self._traits), "to_latent": self._to_latent}


def _whitening(features: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(features.T @ features / len(features))
    return (0.3 * axes / np.sqrt(variances + 1e-3 * variances[-1]))[:, -_TRAITS:]
