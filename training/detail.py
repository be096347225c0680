"""The decoder's texture branch: how the texture changes with the latent and the view."""

import itertools
from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import Tensor

from ..models.face.networks import texture_features
from ..scene.avatar import DETAIL_SIZE, TILE_SIZE, TILES_PER_SIDE
from ..scene.mesh import smoothstep
from .atlas import Atlas
from .regions import LOCAL, design_regions, region_shares
from .template.value import EYES, MOUTH_PARTS, Part

_MODES = 12
_FOLDS = 6
_ROUNDS = 3
# Tried for each region: millimetres of motion that a radian of view is worth, the kernel's width, and the ridge.
_VIEW_MM, _WIDTHS, _RIDGES = (3.0, 10.0, 30.0), (1.0, 2.0), (0.03, 0.1, 0.3, 1.0, 3.0)
_LINEAR = 0.3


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
        shares, in_mouth = region_shares(atlas.rest), np.isin(atlas.part, MOUTH_PARTS)
        shares[:-1] *= ~in_mouth
        shares[-1] = in_mouth
        shares = np.stack([_tiled(share)[self.tiles, :, 0] for share in shares])
        self.shares = shares * support[self.tiles]  # (regions, tiles, texels)
        self.values = np.zeros((count, *self.texels.shape, 4), np.uint8)

    def set(self, frame: int, unwrapped: np.ndarray) -> None:
        # Colours outside the islands are blank, so texels at their rims are averaged by weight.
        small = cv2.resize(unwrapped, (DETAIL_SIZE,) * 2, interpolation=cv2.INTER_AREA)
        whole = cv2.erode(cv2.extractChannel(unwrapped, 3), np.ones((2, 2)), anchor=(0, 0))[::2, ::2]
        small[whole == 0] = unwrapped[1::2, 1::2][whole == 0]
        self.values[frame] = small.view(np.uint32).ravel()[self.texels][..., None].view(np.uint8)

    def changes(self, base: np.ndarray, tile: int | slice, texels: slice = slice(None)) -> tuple[Tensor, Tensor]:
        """Each frame's difference from `base`, (tiles, texels, 3), and how far it can be believed."""
        values = torch.from_numpy(self.values[:, tile, texels]).float()
        return values[..., :3] - torch.from_numpy(base[tile, texels]), (values[..., 3:] / 70).clamp(max=1)


def _features_and_costs(regions: dict[str, np.ndarray], codes: np.ndarray) -> tuple[Tensor, Tensor]:
    """The hidden layer, (regions, frames, F), and the cost of output weights that makes their ridge a kernel's."""
    weights = {name: torch.from_numpy(array).double() for name, array in regions.items()}
    features = texture_features(weights, torch.from_numpy(codes).double()).transpose(0, 1)
    centres = weights["region_centres"]
    kernels = torch.exp(-0.5 * torch.cdist(centres, centres) ** 2) + 1e-3 * torch.eye(centres.shape[1])
    plain = torch.diag(torch.tensor([1e-3] + [1 / _LINEAR] * LOCAL, dtype=torch.float64))
    costs = torch.stack([torch.block_diag(plain, kernel) for kernel in kernels])
    costs[-1].diagonal()[: len(plain)] = 1e9
    return features, costs


def _solver(features: Tensor, costs: Tensor, ridge: Tensor | float) -> Tensor:
    return torch.linalg.solve(features.mT @ features + ridge * costs, features.mT)


def fit_detail(
    samples: Samples,
    texture: np.ndarray,
    rest: np.ndarray,
    moves: np.ndarray,
    codes: np.ndarray,
    progress: Callable[[float], None],
) -> dict[str, np.ndarray]:
    """The texture branch's weights, solved by least squares on the keyframes' `codes`, (frames, 34)."""
    base = cv2.resize(texture, (DETAIL_SIZE,) * 2, interpolation=cv2.INTER_AREA).reshape(-1, 3)[samples.texels]
    view_mm, widths, ridges = _cross_validate(samples, base, rest, moves, codes)
    regions = design_regions(rest, moves, codes, view_mm, widths)
    features, costs = _features_and_costs(regions, codes)
    solver, features = _solver(features, costs, torch.from_numpy(ridges)[:, None, None]).float(), features.float()
    # In these coordinates the frames' features are orthonormal, so a plain SVD keeps what matters most.
    whiten = torch.linalg.qr(features.transpose(0, 1).flatten(1), mode="r")[1]
    mixes, bases = [], []
    for tile in range(len(samples.tiles)):
        change, believed = samples.changes(base, tile)
        change, believed = change.flatten(1), believed.expand(-1, -1, 3).flatten(1)
        shares = torch.from_numpy(samples.shares[:, tile]).repeat_interleave(3, 1)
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


def _cross_validate(
    samples: Samples, base: np.ndarray, rest: np.ndarray, moves: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    """For each region, the settings, (3, regions), that best predict one stretch of the video from the others."""
    some = slice(None, None, 13)
    change, believed = samples.changes(base, slice(None), some)
    shares = torch.from_numpy(samples.shares[:, :, some, None]).sqrt()
    flat = [(change * believed * share).flatten(1) for share in shares]
    products = torch.stack([values @ values.T for values in flat]).double()
    count, folds = len(shares), torch.arange(len(codes)) * _FOLDS // len(codes)
    errors = {}
    for view_mm, width in itertools.product(_VIEW_MM, _WIDTHS):
        regions = design_regions(rest, moves, codes, np.full(count, view_mm), np.full(count, width))
        features, costs = _features_and_costs(regions, codes)
        for ridge in _RIDGES:
            left = torch.eye(len(codes), dtype=torch.float64).repeat(count, 1, 1)
            for fold in range(_FOLDS):
                out = folds == fold
                left[:, out] -= features[:, out] @ _solver(features * ~out[:, None], costs, ridge)
            errors[view_mm, width, ridge] = (left @ products * left).sum((1, 2)).numpy()
    return np.array(list(errors))[np.argmin(list(errors.values()), axis=0)].T
