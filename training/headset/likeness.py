"""Learns how an avatar looks at the points that the headset's fit compares."""

from dataclasses import asdict

import numpy as np
from scipy.spatial.distance import cdist

from ...models.face.headset_skin import Likeness, Sampler, Skin
from ...models.face.headset_views import READERS
from ...scene.avatar import Avatar
from ...scene.pose import RigidPose
from ...scene.presence import LATENT_SIZE
from .avatar_sitters import AvatarSitters
from .drawing import Darkroom
from .rigs import Rig

_CENTRES, _RIDGE = 128, 0.03
_DISTANCE_MM, _SPANS_MM = 500.0, (56, 56, 110)


def fit_likeness(avatar: Avatar, sitters: AvatarSitters, latents: np.ndarray) -> dict[str, np.ndarray]:
    """The arrays that `Likeness.among` reads, from the avatar seen from ahead with each of `latents`."""
    rng, darkroom, arrays = np.random.default_rng(0), Darkroom(), dict[str, np.ndarray]()
    for camera, sitter in enumerate(sitters.of(latents, False, rng)):
        ahead = RigidPose(np.eye(3), sitter.origin + np.array([0, 0, _DISTANCE_MM]))
        rig, skin = (
            Rig(ahead, 2 * _DISTANCE_MM / _SPANS_MM[camera], 0.0, np.zeros((2, 3)), {}, 0),
            Skin.of(avatar, camera),
        )
        sampler, seen = Sampler(camera, READERS[camera].side_px, rig.placement(sitter).astype(np.float32)), []
        pictures = darkroom.pictures(sitter, [rig] * len(latents), READERS[camera].side_px, rng)
        for picture, latent in zip(pictures, latents, strict=True):
            sampler.take(picture)
            seen.append(sampler.at(skin.at(latent))[0][0])
        likeness = _radial_fit(skin, latents, np.array(seen))
        arrays |= {f"{name}_{camera}": array.astype(np.float32) for name, array in asdict(likeness).items()}
    darkroom.release()
    return arrays


def _radial_fit(skin: Skin, latents: np.ndarray, seen: np.ndarray) -> Likeness:
    """Kernel ridge regression, on the first _CENTRES examples' units."""
    moves = skin.basis[..., :2].reshape(LATENT_SIZE, -1).astype(np.float64)
    metric = np.linalg.cholesky(moves @ moves.T + 1e-6 * np.eye(LATENT_SIZE))
    metric /= np.sqrt((latents @ metric).var(0).sum())
    places, usual = latents @ metric, seen.mean(0)
    units = np.exp(-0.5 * cdist(places, places[:_CENTRES], "sqeuclidean"))
    cost = _RIDGE * (units[:_CENTRES] + 0.03 * np.eye(units.shape[1]))
    return Likeness(metric, places[:_CENTRES], usual, np.linalg.solve(units.T @ units + cost, units.T @ (seen - usual)))
