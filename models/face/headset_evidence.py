"""A camera's picture as evidence about a 3D face: the right latent moves each point to where it looks as it should.

How it should look comes from the avatar, if that was adapted to and resembles what the camera shows. Otherwise it comes
from the wearer's resting picture, for which nothing need be known of how skin looks in infrared.
"""

import cv2
import numpy as np

from ...scene.presence import LATENT_SIZE
from .headset_reader import Glimpse
from .headset_skin import Likeness, Sampler, Skin
from .headset_views import toward_camera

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


class Evidence:
    """One camera's, for one resting picture and its latent. It follows the headset's slip from frame to frame."""

    _changing: np.ndarray | None

    def __init__(self, skin: Skin, likeness: Likeness | None, rest: Glimpse, resting: np.ndarray) -> None:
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
        if likeness:
            self._use(skin.some(shown), likeness.some(shown), _AVATAR_NOISE, _PLACING_PX)
            wanted = likeness.at(resting)[0][shown]
            alike, slip = max((self._placed(resting, wanted, *start) for start in _TRIED), key=lambda each: each[0])
            if alike > _ALIKE[skin.camera]:
                sampler.to_pixels += slip
                self._use(self._skin, self._likeness, _AVATAR_NOISE, _SLIP_PX)
                return
        self._use(skin.some(on_skin), None, _RESTING_NOISE[skin.camera], _SLIP_PX)
        self._at_rest = sampler.at(points[on_skin])[0]

    def begin(self, now: Glimpse) -> None:
        """Take a new picture. The network's placement is coarse, so it only pulls hard on a slip far from it."""
        self._sampler.take(now.picture)
        told = self._sampler.half_px * (now.placement - self.rest.placement)[:8].reshape(4, 2) - self._slip
        self._slip += told * np.float32(max(_FOLLOWING, 1 - _FAR_PX / max(float(np.abs(told[3]).max()), 1e-6)))
        self._start, self._changing = self._slip.copy(), None

    def pull(self, latent: np.ndarray) -> np.ndarray:
        """Gauss-Newton's half Hessian by the latent with the half gradient beside it, the slip being at its best."""
        skin, rows, points = self._skin, self._rows, self._skin.at(latent)
        seen, spread = self._sampler.at(points, self._slip)
        if self._likeness:
            (wanted, shares), slopes = self._likeness.at(latent), seen[1:]
            if self._changing is None:  # the costliest product, and nearly the same at each step of a frame
                self._changing = shares @ self._likeness.changes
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
        """Move the slip with the latent's `change` since the last `pull`."""
        self._slip -= (self._follows[:, :-1] @ change + self._follows[:, -1]).reshape(4, 2)

    def _placed(self, resting: np.ndarray, wanted: np.ndarray, zoom: float, down_px: float) -> tuple[float, np.ndarray]:
        """How well the avatar can be laid on the resting picture, as a correlation, and the slip that does it."""
        self._slip = (zoom - 1) * self._sampler.to_pixels
        self._slip[3] = 0, down_px
        self._start = self._slip.copy()
        for _ in range(_PLACING_STEPS):
            self.pull(resting)
            self.stepped(0 * resting)
        seen = self._sampler.at(self._skin.at(resting), self._slip)[0][0]
        return float(seen @ wanted / (np.linalg.norm(seen) * np.linalg.norm(wanted) + 1e-6)), self._slip

    def _use(self, skin: Skin, likeness: Likeness | None, noise: float, slip_px: float) -> None:
        self._skin, self._likeness, self._noise = skin, likeness, noise
        self._changing = None
        self._iris = np.count_nonzero(~skin.on_iris)
        self._moves = np.ascontiguousarray((skin.basis @ self._sampler.to_pixels[:3]).transpose(2, 0, 1))
        self._slip, self._start = np.zeros((2, 4, 2), np.float32)
        self._firmness = np.eye(8, dtype=np.float32) / slip_px**2
        self._rows = np.empty((LATENT_SIZE + 9, len(skin.rest)), np.float32)


def _uncovered(skin: Skin, latent: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """How surely points of the iris at these heights lie between the lids, from 0 to 1."""
    lower, upper = skin.lids[0] + latent @ skin.lids[1:]
    return (20 * np.minimum(heights - lower, upper - heights)).clip(0, 1)
