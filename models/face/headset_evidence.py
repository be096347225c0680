"""A camera's picture as evidence about a 3D face.

Points on the avatar's face take their brightness from the wearer's resting picture. The right latent moves each to
where the present picture has that brightness. Both pictures come from one camera, so nothing need be known of how
skin looks in infrared.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from ...scene import landmarks as where
from ...scene.avatar import Avatar
from ...scene.presence import LATENT_SIZE
from .headset_reader import Glimpse, Reading
from .headset_views import MIRRORS, foreshortened, local_frame, toward_camera

_REACH_M, _MOST_POINTS = (0.034, 0.034, 0.06), (150, 150, 300)
_NEIGHBOURS = 4
_LOG_LEVELS = np.log(np.arange(256, dtype=np.float32) + 24)


class T:
    fine, wide = 1.3, 13
    noise = (4.0, 4.0, 4.0)
    floor = 0.15
    robust = 0.5
    slip = 0.5
    slip_lin = 0.7
    follow = 0.3
    dead = 1.0
    iris = 1.0


def _detail(picture: np.ndarray) -> np.ndarray:
    """Contrast against the surroundings, which lamps and exposure hardly change, and its slopes: (side, side, 3)."""
    levels = cv2.GaussianBlur(cv2.LUT(picture, _LOG_LEVELS), (0, 0), T.fine)
    detail = levels - cv2.blur(levels, (T.wide, T.wide))
    return cv2.merge([detail, cv2.Sobel(detail, -1, 1, 0, ksize=1), cv2.Sobel(detail, -1, 0, 1, ksize=1)])


def _sampled(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    return cv2.remap(image, pixels[None], None, cv2.INTER_LINEAR)[0]  # type: ignore[call-overload]


@dataclass(frozen=True, eq=False)
class Skin:
    """Points on the part of an avatar's face that one camera sees, in `headset_views.local_frame`."""

    rest: np.ndarray  # (N, 3)
    basis: np.ndarray  # (LATENT_SIZE, N, 3)
    normals: np.ndarray  # (N, 3), roughly
    on_iris: np.ndarray  # (N,) bool
    lids: np.ndarray  # (1 + LATENT_SIZE, 2): the heights of the lower and upper lid at rest, then by the latent

    @staticmethod
    def of(avatar: Avatar, camera: int) -> "Skin":
        marks = np.concatenate([avatar.landmarks["rest"][None], avatar.landmarks["basis"][:LATENT_SIZE]])
        origin, unit_m = local_frame(marks[0], camera)
        marks = marks * MIRRORS[camera]
        marks[0] -= origin
        near = np.flatnonzero(np.linalg.norm(marks[0], axis=1) < _REACH_M[camera])
        near = np.setdiff1d(near, where.IRISES)
        # Landmarks are sparse, so points go between those that are near and move alike: not across lips or lids.
        traits = (marks[:, near] * np.r_[1, np.full(LATENT_SIZE, 3)][:, None, None]).transpose(1, 0, 2)
        traits = traits.reshape(len(near), -1)
        apart = (traits**2).sum(1) - 2 * traits @ traits.T
        pairs = np.stack(np.broadcast_arrays(near[:, None], near[apart.argsort(1)[:, : _NEIGHBOURS + 1]]), -1)
        points = marks[:, np.unique(np.sort(pairs.reshape(-1, 2)), axis=0)].mean(2)
        side, count = min(camera, 1), points.shape[1]
        if camera < 2:
            centre, ring = marks[:, where.IRISES[side, :1]], marks[:, where.IRISES[side, 1:3]]
            across, up = ((ring - marks[:, where.IRISES[side, 3:]]) / 2).transpose(1, 0, 2)[:, :, None]
            spots = (np.array([[0.3], [0.55], [0.8], [1.05]]) * np.exp(1j * np.arange(14) * np.pi / 7)).reshape(-1, 1)
            points = np.concatenate([points, centre + spots.real * across + spots.imag * up], 1)
        outward = (points[0] + origin) * (1, 0.5, 1) + (0, 0.01, 0.07)
        lids = marks[:, [where.LOWER_LIDS[side, 3], where.UPPER_LIDS[side, 3]], 1]
        normals = outward / np.linalg.norm(outward, axis=1, keepdims=True)
        points = (points / unit_m).astype(np.float32)
        return Skin(points[0], points[1:], normals, np.arange(len(outward)) >= count, lids / unit_m)


class Evidence:
    """One camera's, for one resting picture and its latent. It follows the headset's slip from frame to frame."""

    def __init__(self, skin: Skin, camera: int, rest: Glimpse, resting: np.ndarray) -> None:
        self.rest, self._camera, self._lids, half = rest, camera, skin.lids, len(rest.picture) / 2
        self._to_pixels = np.float32(half)
        self._placed = half * rest.placement[:8].reshape(4, 2) + np.float32(half - 0.5) * np.eye(4, 1, -3, np.float32)
        pixels = foreshortened(skin.rest + np.tensordot(resting, skin.basis, 1), rest.placement) @ self._placed
        seen = _sampled(_detail(rest.picture), pixels)
        usable = (np.abs(pixels - half).max(1) < half - 3) & (skin.normals @ toward_camera(rest.placement) > 0.15)
        usable &= ~skin.on_iris | (np.abs(skin.rest[:, 1] - skin.lids[0].mean()) < np.ptp(skin.lids[0]) / 2 - 0.03)
        slopes = usable * np.hypot(seen[:, 1], seen[:, 2])
        kept = np.argsort(-slopes)[: min(_MOST_POINTS[camera], np.count_nonzero(slopes))]
        self.usable = len(kept) >= 20
        self._points, self._iris = skin.rest[kept], np.flatnonzero(skin.on_iris[kept])
        self._basis = np.ascontiguousarray(skin.basis[:, kept])
        self._flat = self._basis.reshape(LATENT_SIZE, -1)
        self._moves = np.ascontiguousarray((self._basis @ self._placed[:3]).transpose(2, 0, 1))  # (2, latent, N)
        self._gain = np.float32(1 / (seen[kept, 0].std() + 1e-3) if self.usable else 1)
        self._wanted = seen[kept] * self._gain
        self._slip = np.zeros((4, 2), np.float32)
        self._firmness = np.diag(np.array([T.slip_lin] * 6 + [T.slip] * 2, np.float32) ** -2)
        self._rows = np.empty((LATENT_SIZE + 9, len(kept)), np.float32)

    def begin(self, reading: Reading) -> None:
        """Take a new picture. The network's placement is coarse, so it only pulls a slip that is far from it."""
        self._detail = _detail(reading.now.picture)
        told = self._to_pixels * (reading.now.placement - self.rest.placement)[:8].reshape(4, 2) - self._slip
        far = float(np.abs(told[3]).max())
        self._slip += told * np.float32(max(T.follow * 0.2, 1 - 2 * T.dead / max(far, 1e-6)))
        self._start = self._slip.copy()

    def pull(self, latent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gauss-Newton's half Hessian and half gradient by the latent, with the slip at its best for each."""
        points = self._points + (latent @ self._flat).reshape(-1, 3)
        spread = foreshortened(points, self.rest.placement)
        seen = _sampled(self._detail, spread @ (self._placed + self._slip)) * self._gain
        misses = seen[:, 0] - self._wanted[:, 0]
        # Half of each picture's slope, whose differences span two pixels.
        slopes = (0.25 * (seen[:, 1:] + self._wanted[:, 1:])).T
        squares = misses * misses
        trust = 1 / (1 + squares / np.float32(T.robust**2))
        if len(self._iris):
            lower, upper = self._lids[0] + latent @ self._lids[1:]
            heights = points[self._iris, 1]
            trust[self._iris] *= T.iris * (20 * np.minimum(heights - lower, upper - heights)).clip(0, 1)
        # A picture that matches badly has changed in ways that moving points cannot explain, and says less.
        variance = T.noise[self._camera] ** 2 * (float(squares @ trust) / (float(trust.sum()) + 1) + T.floor**2)
        rows = self._rows
        rows[:LATENT_SIZE] = self._moves[0] * slopes[0] + self._moves[1] * slopes[1]
        rows[LATENT_SIZE:-1] = (spread.T[:, None] * slopes).reshape(8, -1)
        rows[-1] = misses
        sums = (rows * (trust / np.float32(variance))) @ rows.T
        slip = slice(LATENT_SIZE, -1)
        sums[slip, -1] += self._firmness @ (self._slip - self._start).ravel()
        self._follows = cv2.solve(sums[slip, slip] + self._firmness, sums[slip], flags=cv2.DECOMP_CHOLESKY)[1]
        reduced = sums[:LATENT_SIZE] - sums[:LATENT_SIZE, slip] @ self._follows
        return reduced[:, :LATENT_SIZE], reduced[:, -1]

    def stepped(self, change: np.ndarray) -> None:
        """Move the slip with the latent's `change` since the last `pull`."""
        self._slip -= (self._follows[:, :LATENT_SIZE] @ change + self._follows[:, -1]).reshape(4, 2)
