"""The decoder's texture branch: how the texture changes with the latent and the view."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import Tensor

from ..models.face.networks import texture_features
from ..scene.avatar import DETAIL_SIZE, TILE_SIZE, TILES_PER_SIDE
from ..scene.mesh import smoothstep
from .atlas import Atlas
from .regions import INSIDE, LOCAL, RIM, design_regions, region_shares
from .template.value import EYES, MOUTH_PARTS, Part

_MODES = 12
_ROUNDS = 6
# Choosing these for each video by cross-validation scored no better.
_RIDGE, _LINEAR = 0.12, 0.3


def _support(atlas: Atlas) -> np.ndarray:
    """Where the texture may change, from 0 to 1."""
    _, y, z = np.moveaxis(atlas.rest, -1, 0)
    face = smoothstep(-0.078, -0.058, z) * smoothstep(0.098, 0.078, y) * smoothstep(-0.15, -0.128, y)
    inside = np.where(np.isin(atlas.part, EYES), z > 0.002, z > -0.045) & (atlas.part != Part.TORSO)
    return np.where(atlas.part == Part.SKIN, face, inside).astype(np.float32)


def _tiled(image: np.ndarray) -> np.ndarray:
    grid = image.reshape(TILES_PER_SIDE, TILE_SIZE, TILES_PER_SIDE, TILE_SIZE, -1).swapaxes(1, 2)
    return grid.reshape(TILES_PER_SIDE**2, TILE_SIZE**2, -1)


class Samples:
    """The changing part of each unwrapped frame, at the detail texture's size, tile by tile."""

    def __init__(self, atlas: Atlas, count: int) -> None:
        support = _tiled(_support(atlas))[..., 0]
        self.tiles = np.flatnonzero(support.mean(1) > 0.02).astype(np.int32)
        self.texels = _tiled(atlas.source)[self.tiles, :, 0]
        self._atlas, self._support = atlas, support[self.tiles]
        self.values = np.zeros((count, *self.texels.shape, 4), np.uint8)

    def shares(self, guessed: np.ndarray) -> np.ndarray:
        """Each region's share of each texel, (regions, tiles, texels). The rim is where the texture is `guessed`."""
        shares, in_mouth = region_shares(self._atlas.rest), np.isin(self._atlas.part, MOUTH_PARTS)
        rim = cv2.resize(guessed, (DETAIL_SIZE,) * 2, interpolation=cv2.INTER_AREA) * (self._atlas.part == Part.SKIN)
        shares *= ~in_mouth * (1 - rim)
        shares[RIM], shares[INSIDE] = rim, in_mouth
        return np.stack([_tiled(share)[self.tiles, :, 0] for share in shares]) * self._support

    def set(self, frame: int, unwrapped: np.ndarray) -> None:
        # Colours outside the islands are blank, so texels at their rims are averaged by weight.
        small = cv2.resize(unwrapped, (DETAIL_SIZE,) * 2, interpolation=cv2.INTER_AREA)
        whole = cv2.erode(cv2.extractChannel(unwrapped, 3), np.ones((2, 2)), anchor=(0, 0))[::2, ::2]
        small[whole == 0] = unwrapped[1::2, 1::2][whole == 0]
        self.values[frame] = small.view(np.uint32).ravel()[self.texels][..., None].view(np.uint8)

    def changes(self, base: np.ndarray, tile: int) -> tuple[Tensor, Tensor]:
        """Each frame's difference from `base`, (tiles, texels, 3), and how far it can be believed: (frames, values)."""
        values = torch.from_numpy(self.values[:, tile]).float()
        believed = (values[..., 3:] / 70).clamp(max=1).expand(-1, -1, 3)
        return (values[..., :3] - torch.from_numpy(base[tile])).flatten(1), believed.flatten(1)


def _features_and_costs(regions: dict[str, np.ndarray], codes: np.ndarray) -> tuple[Tensor, Tensor]:
    """The hidden layer, (regions, frames, F), and the cost of output weights that makes their ridge a kernel's."""
    weights = {name: torch.from_numpy(array).double() for name, array in regions.items()}
    features = texture_features(weights, torch.from_numpy(codes).double()).transpose(0, 1)
    centres = weights["region_centres"]
    kernels = torch.exp(-0.5 * torch.cdist(centres, centres) ** 2) + 1e-3 * torch.eye(centres.shape[1])
    plain = torch.diag(torch.tensor([1e-3] + [1 / _LINEAR] * LOCAL, dtype=torch.float64))
    costs = torch.stack([torch.block_diag(plain, kernel) for kernel in kernels])
    costs[INSIDE].diagonal()[: len(plain)] = 1e9
    return features, costs


def fit_detail(
    samples: Samples,
    texture: np.ndarray,
    guessed: np.ndarray,
    rest: np.ndarray,
    moves: np.ndarray,
    codes: np.ndarray,
    progress: Callable[[float], None],
) -> dict[str, np.ndarray]:
    """The texture branch's weights, solved by least squares on the keyframes' `codes`, (frames, 34)."""
    base = cv2.resize(texture, (DETAIL_SIZE,) * 2, interpolation=cv2.INTER_AREA).reshape(-1, 3)[samples.texels]
    regions = design_regions(rest, moves, codes)
    features, costs = _features_and_costs(regions, codes)
    solver, features = (
        torch.linalg.solve(features.mT @ features + _RIDGE * costs, features.mT).float(),
        features.float(),
    )
    without_rim = features[:, :: 1 + len(codes) // 40] * (torch.arange(len(features)) != RIM)[:, None, None]
    # In these coordinates the frames' features are orthonormal, so a plain SVD keeps what matters most.
    whiten = torch.linalg.qr(torch.cat([features, without_rim], 1).transpose(0, 1).flatten(1), mode="r")[1]
    all_shares, mixes, bases = samples.shares(guessed), [], []
    for tile in range(len(samples.tiles)):
        change, believed = samples.changes(base, tile)
        shares = torch.from_numpy(all_shares[:, tile]).repeat_interleave(3, 1)
        output = torch.zeros(len(features), features.shape[2], change.shape[1])
        for region in shares.any(1).nonzero()[:, 0]:
            # A hidden texel takes the model's own answer, starting from no change.
            weights = solver[region] @ (believed * change)
            for _ in range(_ROUNDS - 1):
                weights = solver[region] @ torch.lerp(features[region] @ weights, change, believed)
            output[region] = weights * shares[region] / 2
        output = output.flatten(0, 1)
        pictures = whiten @ output
        basis = torch.linalg.qr(pictures.T @ _leading(pictures))[0].T
        step = basis.abs().amax(1, keepdim=True) / 127
        mixes.append(output @ basis.T * step.T)
        bases.append((basis / step).round().to(torch.int8))
        progress(tile / len(samples.tiles))
    return regions | {"tile_mix": torch.cat(mixes, 1).half().numpy(), "tile_basis": torch.stack(bases).numpy()}


def _leading(pictures: Tensor) -> Tensor:
    """The _MODES strongest left singular vectors; fewer frames than that leave the rest zero."""
    vectors = torch.linalg.eigh((pictures @ pictures.T).double())[1].flip(1)[:, :_MODES].float()
    return torch.nn.functional.pad(vectors, (0, _MODES - vectors.shape[1]))
