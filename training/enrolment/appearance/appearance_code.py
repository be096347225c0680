"""Learns the appearance code: the changes of texture that it stands for, and the weights that read it from a picture.

Its modes are the principal components of a covariance. That is the keyframes' own, cut into overlapping windows so that
each part of the face may vary by itself, plus smooth random fields for what the video never showed.
"""

from dataclasses import replace

import cv2
import numpy as np
import torch
from scipy.linalg import block_diag, hadamard
from scipy.ndimage import gaussian_filter
from torch import Tensor

from ....models.face.appearance import EYEBALL, IN_MOUTH, SKIN, AppearanceEncoder
from ....models.face.decoder import FaceMixer
from ....models.face.pixel_fit import ContrastImage
from ....scene.avatar import DETAIL_SIZE, TILE_SIZE, Arrays, Avatar, Look
from ....scene.camera import view_direction
from ....scene.mesh import face_normals, smoothstep, vertex_normals
from ....scene.presence import APPEARANCE_BITS, APPEARANCE_SIZE, NO_APPEARANCE
from ....scene.restyling import LUMA
from ...common.template import EYES, MOUTH_PARTS
from .atlas import Atlas, PosedFrame
from .detail import FULLY_SEEN, DetailSamples
from .pose_refinement import KeyframeFits, carried
from .regions import INSIDE, RIM

_SPOTS, _RANK = 4096, 48
_EMPHASIS = 4.0  # on the eyes and the mouth, where people look; they also get twice the spots for their weight
_SELDOM = 0.15  # what was hardly ever seen there, such as the tongue, counts as if seen in this share of the frames
_WINDOW_M, _LOCAL, _WHOLE = 0.018, 16, 0.7  # the windows' spacing, the modes in each, and the whole face's weight
_FIELDS, _WAVES = ((0.02, 0.3), (0.007, 0.33), (0.003, 0.33)), 32  # each field's scale in metres, and its strength
_LEAST_CHANGE = (1.0, 4.0)  # in steps of the detail texture: on the skin, and at the eyes and the mouth
_BLUR_TEXELS, _RIDGE = 1.3, 0.06
_PLASTIC = 1.324718  # its powers' reciprocals give an even dither


class AppearanceModes:
    def __init__(
        self, samples: DetailSamples, fitted: KeyframeFits, frames: list[PosedFrame], still: np.ndarray
    ) -> None:
        """`samples` hold the targets for `frames`. `still` is the still texture at the detail texture's size."""
        self._samples, self._fitted, self._frames, self._still = samples, fitted, frames, still
        self._atlas, rng = Atlas.of(fitted.mesh.template, DETAIL_SIZE), np.random.default_rng(0)
        x, y, _ = np.moveaxis(samples.tiled(self._atlas.rest), -1, 0)
        eyes, lips = np.hypot((np.abs(x) - 0.032) / 0.021, y / 0.012), np.hypot(x / 0.032, (y + 0.07) / 0.017)
        looked_at = np.maximum(smoothstep(1.25, 0.85, np.minimum(eyes, lips)), samples.shares[INSIDE] > 0)
        support, some = samples.shares.sum(0), samples.values[:: 1 + len(frames) // 32]
        believed = (some[..., 3] / np.float32(FULLY_SEEN)).clip(0, 1)
        self._inner = (support - samples.shares[RIM]).clip(0)
        self._choose_spots(self._inner * (believed.mean(0) + _SELDOM * looked_at), looked_at)

        # The fields are strongest where the video changed most, and have the colour of what they lie on.
        energy = samples.untiled(np.square((some[..., 1] - np.float32(128)) * believed).mean(0))
        change = np.sqrt(samples.tiled(cv2.GaussianBlur(energy, (0, 0), 6))[..., 0])
        change, tint = np.hypot(change, np.interp(looked_at, (0, 1), _LEAST_CHANGE)), samples.tiled(still) + 30.0
        self._tints = torch.tensor((change * support / (tint @ LUMA))[..., None] * tint).float()
        self._places = torch.tensor(np.stack([0.7 * x, y], -1))
        self._waves = torch.tensor(np.hstack([rng.normal(0, 1 / size, (2, _WAVES)) for size, _ in _FIELDS])).float()
        self._heights = torch.tensor([height / _WAVES**0.5 for _, height in _FIELDS]).repeat_interleave(_WAVES)
        self._centres = torch.cartesian_prod(
            torch.arange(-0.045, 0.05, _WINDOW_M), torch.arange(-0.135, 0.08, _WINDOW_M)
        )

        texels = np.divmod(self._spots, TILE_SIZE**2)
        lumas = self._changes(*texels) @ torch.tensor(LUMA).float() * torch.tensor(self._weights).sqrt()
        windows = self._windows(*texels)
        self._local = torch.stack([_principal(lumas[:, w > 0.05] * w[w > 0.05], _LOCAL)[0] for w in windows])
        mix, spreads = _principal(((self._local @ lumas) * windows[:, None]).flatten(0, 1), APPEARANCE_SIZE)
        # A packet gives each number of a block the same bits, so a rotation evens out their spreads.
        size = APPEARANCE_SIZE // len(APPEARANCE_BITS)
        turn = torch.tensor(block_diag(*[hadamard(size) / size**0.5] * len(APPEARANCE_BITS))).float()
        self._mix, self.usual = turn / spreads @ mix, spreads[:, None] * turn  # the root of the code's covariance

    def changes(self, tile: int) -> Tensor:
        """How a unit of each number of the code changes a tile: (APPEARANCE_SIZE, texels x 3)."""
        changes, windows = self._changes(tile, slice(None)).flatten(1), self._windows(tile, slice(None))
        near = (windows.amax(1) > 0.05).nonzero()[:, 0]
        local = (self._local[near].flatten(0, 1) @ changes).view(len(near), _LOCAL, -1, 3)
        local *= windows[near, None, :, None]
        return self._mix.view(APPEARANCE_SIZE, -1, _LOCAL)[:, near].flatten(1) @ local.view(len(near) * _LOCAL, -1)

    def encoder(self, avatar: Avatar) -> Arrays:
        """The weights with which `AppearanceEncoder` reads the code, for an `avatar` whose decoder has these modes."""
        mesh, fits, moved = self._fitted.mesh, self._fitted.fits, self._at_spots(avatar.look)
        by_code, texels = moved[-APPEARANCE_SIZE:], self._samples.texels.ravel()[self._spots]
        gram = (weighed := by_code * self._weights) @ by_code.T
        to_code = np.linalg.solve(gram + _RIDGE * gram.trace() / len(gram) * np.eye(len(gram)), weighed).T
        # The map from features to spots is kept at a low rank, which serves the keyframes and each ARKit shape.
        faces = [(fit.latent, view_direction(fit.head)) for fit in fits] + [(z, np.eye(3)[2]) for z in avatar.arkit]
        mixer = FaceMixer([avatar.look])
        features = [mixer.mix(z[None], view[None], view[None], NO_APPEARANCE[None])[0][1][0] for z, view in faces]
        mixes, lengths = _principal(shown := torch.tensor(np.array(features) @ moved), _RANK)
        wide = (mixes @ shown / lengths.clamp(min=1)[:, None]).numpy()
        places, still = self._atlas.shares[texels], gaussian_filter(self._still @ LUMA, _BLUR_TEXELS).ravel()[texels]
        normals = np.where(
            self._kinds == SKIN, (places @ vertex_normals(mesh.rest, mesh.template.faces)).T, [[0], [0], [1]]
        )
        arrays = dict(zip(("rest", "basis"), carried(places, mesh), strict=True)) | {"kinds": self._kinds}
        arrays |= {"normals": normals, "still": still, "thin": moved @ wide.T, "wide": wide, "to_code": to_code}
        # Glasses, hair and a camera's blur change what a spot shows in every frame.
        reader, keyframes = AppearanceEncoder(replace(avatar, appearance=arrays)), [f.keyframe for f in self._frames]
        pictures = (ContrastImage(keyframe.face(), keyframe.source_camera) for keyframe in keyframes)
        seen, wanted, sure = np.swapaxes([*map(reader.compared, pictures, fits)], 0, 1)
        return arrays | {"still": still + (sure * (seen - wanted)).sum(0) / (sure.sum(0) + 2)}

    def _choose_spots(self, shown: np.ndarray, looked_at: np.ndarray) -> None:
        """Dither spots over the texels, by how much of the pictures each covers. They are sorted by kind."""
        samples, atlas, faces = self._samples, self._atlas, self._fitted.mesh.template.faces
        some = self._frames[:: 1 + len(self._frames) // 24]
        areas = np.mean([(face_normals(f.vertices, faces) @ view_direction(f.head)).clip(0) for f in some], 0)
        areas = samples.tiled((areas / np.bincount(atlas.face.ravel(), minlength=len(faces)).clip(1))[atlas.face])
        worth = (areas[..., 0] * shown * (1 + _EMPHASIS * looked_at)).ravel()
        chances = worth * (1 + looked_at.ravel())
        chances, (rows, columns) = _SPOTS * chances / chances.sum(), np.divmod(samples.texels.ravel(), DETAIL_SIZE)
        spots = np.flatnonzero((columns / _PLASTIC + rows / _PLASTIC**2) % 1 < chances)
        parts = samples.tiled(atlas.part).ravel()[spots]
        kinds = np.select([np.isin(parts, MOUTH_PARTS), np.isin(parts, EYES)], [IN_MOUTH, EYEBALL], SKIN)
        self._kinds, self._spots = np.sort(kinds), spots[np.argsort(kinds, stable=True)]
        self._weights = (worth[self._spots] / chances[self._spots].clip(max=1) / worth.sum()).astype(np.float32)

    def _at_spots(self, look: Look) -> np.ndarray:
        """How each of the decoder's features changes each spot's brightness, as a camera blurs it."""
        (tiles, modes, _), (tile, texel) = look.decoder["tile_basis"].shape, np.divmod(self._spots, TILE_SIZE**2)
        lumas = look.decoder["tile_basis"].reshape(tiles, modes, TILE_SIZE, TILE_SIZE, 3) @ (2 * LUMA).astype("f4")
        lumas = gaussian_filter(lumas, _BLUR_TEXELS, axes=(2, 3)).reshape(tiles, modes, -1)[tile, :, texel]
        mixes = look.decoder["tile_mix"].astype(np.float32).reshape(-1, tiles, modes)
        return np.asarray(sum(mixes[..., mode].take(tile, 1) * lumas[:, mode] for mode in range(modes)))

    def _changes(self, tiles: np.ndarray | int, texels: np.ndarray | slice) -> Tensor:
        """The keyframes' changes of these texels and then the fields', scaled as a covariance's root: (rows, n, 3)."""
        values = torch.from_numpy(self._samples.values[:, tiles, texels]).float()
        inner = torch.tensor(self._inner[tiles, texels, None]) / len(values) ** 0.5
        phases = (self._places[tiles, texels] @ self._waves).T
        fields = torch.cat([self._heights[:, None] * wave(phases) for wave in (torch.cos, torch.sin)])
        own = (values[..., :3] - 128) * ((values[..., 3:] / FULLY_SEEN).clamp(max=1) * inner)
        return torch.cat([own, fields[..., None] * self._tints[tiles, texels]])

    def _windows(self, tiles: np.ndarray | int, texels: np.ndarray | slice) -> Tensor:
        """The weight of each window at these texels, (windows, n). The first is the whole face."""
        near = torch.exp(-((torch.cdist(self._centres, self._places[tiles, texels]) / _WINDOW_M) ** 2)) + 1e-12
        return torch.cat([torch.full_like(near[:1], _WHOLE), near / near.norm(dim=0)])


def _principal(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The mixes of `rows`, (count, rows), that give their strongest components, and those components' lengths."""
    padded = torch.nn.functional.pad(rows, (0, max(2 * count - rows.shape[1], 0)))
    sketch = padded @ torch.randn(padded.shape[1], count + count // 4, generator=torch.Generator().manual_seed(0))
    for _ in range(2):
        sketch = torch.linalg.qr(padded @ (padded.T @ torch.linalg.qr(sketch)[0]))[0]
    turn, lengths, _ = torch.linalg.svd(sketch.T @ padded, full_matrices=False)
    return (sketch @ turn).T[:count], lengths[:count]
