"""Between an avatar's latent and the 52 ARKit weights, in the order of `scene.arkit.ARKIT_NAMES`."""

import numpy as np

from ...scene.arkit import ARKIT_NAMES
from ...scene.avatar import Avatar
from ...scene.landmarks import IRISES
from ...scene.presence import LATENT_LIMIT, LATENT_SIZE

# How far an eye turns for a weight of 1. Live Link Face's own eye angles follow its weights at about these rates.
GAZE_YAW_DEG, GAZE_PITCH_DEG = 35.0, 30.0
# For each eye, the weights that look to the subject's left, up, right and down.
LOOKS = np.array([
    [ARKIT_NAMES.index(f"eyeLook{way}{side}") for way in ways]
    for side, ways in (("Left", ("Out", "Up", "In", "Down")), ("Right", ("In", "Up", "Out", "Down")))
])  # fmt: skip


def gaze_weights(yaw_rad: float, pitch_rad: float) -> np.ndarray:
    """The weights, (52,), that turn both eyes to the subject's left and up. All others are NaN."""
    shares = np.degrees([yaw_rad, pitch_rad]) / (GAZE_YAW_DEG, GAZE_PITCH_DEG)
    weights = np.full(len(ARKIT_NAMES), np.nan, np.float32)
    weights[LOOKS] = np.r_[shares, -shares].clip(0, 1)
    return weights


def gazes(avatar: Avatar, latent: np.ndarray) -> np.ndarray:
    """Where each of the avatar's irises points, (..., 2, 2): radians to the subject's left, and up."""
    rest, decoder = avatar.landmarks["rest"][IRISES[:, 0]], avatar.look.decoder
    on_ball = decoder["orbit_radii"][:, 0] == decoder["orbit_radii"][:, 1]
    balls = np.flatnonzero(on_ball == on_ball.max())  # a file may have no eyeballs
    nearest = balls[np.linalg.norm(decoder["mesh_rest"][balls] - rest[:, None], axis=2).argmin(1)]
    moved = rest + np.tensordot(latent, avatar.landmarks["basis"][:LATENT_SIZE, IRISES[:, 0]], 1)
    x, y, z = np.moveaxis(moved - decoder["orbit_centres"][nearest], -1, 0)
    return np.stack([np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))], -1)


def from_arkit(avatar: Avatar, weights: np.ndarray) -> np.ndarray:
    """The latent for `weights`, (52,), each from 0 to 1."""
    return (np.asarray(weights, np.float32).clip(0, 1) @ avatar.arkit).clip(-LATENT_LIMIT, LATENT_LIMIT)
