"""Solves the decoder's texture branch: how the texture changes with the latent, the view and the appearance code."""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import numpy as np
import torch
from torch import Tensor

from ....models.face.networks import texture_features
from ....scene.avatar import TILE_SIZE, Arrays
from ....scene.presence import APPEARANCE_SIZE
from ....scene.progress import Report
from .appearance_code import AppearanceModes
from .detail import FULLY_SEEN, DetailSamples
from .regions import INSIDE, LOCAL, RIM, Creases

_MODES = 12
_ROUNDS = 8
# Choosing these for each video by cross-validation scored no better.
_RIDGE, _LINEAR = 0.12, 0.3
_CREASE_FRAMES = 0.05  # in the choice of a tile's modes, a crease counts as this share of the keyframes
_CODE_FRAMES = 0.5  # and the appearance code as this share
_FINEST = 0.45  # no mode is stored more finely than shows by this much, so that faint ones compress well


class DetailFit:
    """Solves the texture branch's last layer by ridge regression on the keyframes' `codes`, (frames, 34)."""

    def __init__(self, samples: DetailSamples, regions: Arrays, codes: np.ndarray, creases: Creases) -> None:
        self._samples, self._creases = samples, np.array([samples.tiled(each / 2) for each in creases.changes])
        self._weights = {**regions, "crease_directions": creases.directions.T, "crease_starts": creases.starts}
        features, costs = _features_and_costs(regions, codes)
        self._solver = torch.linalg.solve(features.mT @ features + _RIDGE * costs, features.mT).float()
        self._features = features.float()
        # The rim fades for a viewer who stands elsewhere, so the modes must also serve without it.
        without_rim = self._features[:, :: 1 + len(codes) // 40] * (torch.arange(len(features)) != RIM)[:, None, None]
        self._inputs = torch.cat([self._features, without_rim], 1)

    def blank(self) -> dict[str, np.ndarray]:
        """Weights for the texture branch that leave the still texture unchanged."""
        (regions, _, size), tiles = self._features.shape, len(self._samples.tiles)
        mix = np.zeros((regions * size + len(self._creases) + APPEARANCE_SIZE, tiles), np.float16)
        return self._weights | {"tile_mix": mix, "tile_basis": np.zeros((tiles, 1, 3 * TILE_SIZE**2), np.int8)}

    def solved(
        self, progress: Report, appearance: AppearanceModes | None = None, coarser: float = 1.0
    ) -> dict[str, np.ndarray]:
        """The texture branch's weights, fitted to the present targets. `coarser` ones compress better."""
        tiles, found = range(len(self._samples.tiles)), list[tuple[Tensor, Tensor]]()
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            for result in pool.map(self._tile, tiles, repeat(coarser * _FINEST), repeat(appearance)):
                progress(len(found) / len(tiles))
                found.append(result)
        mixes, bases = zip(*found, strict=True)
        mix, basis = torch.cat(mixes, 1).half().numpy(), torch.stack(bases).numpy()
        return self._weights | {"tile_mix": mix, "tile_basis": basis}

    def _tile(self, tile: int, finest: float, appearance: AppearanceModes | None) -> tuple[Tensor, Tensor]:
        """Fit one tile. Gives the map from features to modes, (features, modes), and the modes, (modes, values)."""
        values = torch.from_numpy(self._samples.values[:, tile]).mT.contiguous().float()
        changes, believed = values[:, :3] - 128, (values[:, 3] / FULLY_SEEN).clamp(max=1)
        shares, (regions, _, size) = torch.from_numpy(self._samples.shares[:, tile]), self._features.shape
        active = (shares.amax(1) > 0.01).nonzero()[:, 0]
        output = torch.zeros(len(active), size, 3, TILE_SIZE**2)
        for weights, region in zip(output, active, strict=True):
            texels = ((shares[region] > 0.01) & believed.any(0)).nonzero()[:, 0]
            weights[..., texels] = self._regressed(region, changes[..., texels], believed[:, texels])
            weights *= shares[region]
        creases = torch.from_numpy(self._creases[:, tile]).flatten(1)
        creased = (creases.abs().amax(1) > 0.5).nonzero()[:, 0]
        inputs = self._inputs[active].transpose(0, 1).flatten(1)
        frames, mix = len(inputs), torch.zeros(regions * size + len(creases) + APPEARANCE_SIZE, _MODES)
        inputs = torch.block_diag(inputs, (_CREASE_FRAMES * frames) ** 0.5 * torch.eye(len(creased)))
        outputs = [output.mT.flatten(2).flatten(0, 1), creases[creased]]
        rows = [(active[:, None] * size + torch.arange(size)).flatten(), regions * size + creased]
        if appearance:
            inputs = torch.block_diag(inputs, (_CODE_FRAMES * frames) ** 0.5 * appearance.usual)
            outputs.append(appearance.changes(tile))
            rows.append(torch.arange(-APPEARANCE_SIZE, 0))
        mix[torch.cat(rows)], basis = _compressed(inputs, torch.cat(outputs), finest)
        fractions, exponents = mix[-APPEARANCE_SIZE:].frexp()  # these rows need few digits, and then compress
        mix[-APPEARANCE_SIZE:] = ((32 * fractions).round() / 32).ldexp(exponents)
        return mix, basis

    def _regressed(self, region: Tensor, changes: Tensor, believed: Tensor) -> Tensor:
        """One region's output weights, (features, 3, texels), for colour `changes`, (frames, 3, texels)."""
        solver, features = self._solver[region], self._features[region]
        weights = torch.tensordot(solver, believed[:, None] * changes, 1)
        hidden = (believed.amin(0) < 1).nonzero()[:, 0]
        changes, believed, part = changes[..., hidden], believed[:, None, hidden], weights[..., hidden]
        for _ in range(_ROUNDS - 1):  # a hidden texel takes the model's own answer
            part = torch.tensordot(solver, torch.lerp(torch.tensordot(features, part, 1), changes, believed), 1)
        return weights.index_copy(2, hidden, part)


def _features_and_costs(regions: Arrays, codes: np.ndarray) -> tuple[Tensor, Tensor]:
    """The hidden layer, (regions, frames, F), and the penalty matrices that make the fit kernel ridge regression."""
    weights = {name: torch.from_numpy(array).double() for name, array in regions.items()}
    features = texture_features(weights, torch.from_numpy(codes).double()).transpose(0, 1)
    centres = weights["region_centres"]
    kernels = torch.exp(-0.5 * torch.cdist(centres, centres) ** 2) + 1e-3 * torch.eye(centres.shape[1])
    plain = torch.diag(torch.tensor([1e-3] + [1 / _LINEAR] * LOCAL, dtype=torch.float64))
    costs = torch.stack([torch.block_diag(plain, kernel) for kernel in kernels])
    costs[INSIDE].diagonal()[: len(plain)] = 1e9
    return features, costs


def _compressed(inputs: Tensor, output: Tensor, finest: float) -> tuple[Tensor, Tensor]:
    """Factor the weights `output` into a mix and 8-bit modes, keeping what matters most for `inputs`."""
    gram, square = (inputs.T @ inputs).double(), (output @ output.T).double()
    mix = gram @ torch.randn(len(gram), _MODES + 4, generator=torch.Generator().manual_seed(0)).double()
    for _ in range(3):
        mix = torch.linalg.qr(gram @ (square @ mix))[0]
    basis = torch.linalg.qr(output.T @ mix.float())[0]
    basis = basis @ torch.linalg.svd(inputs @ (output @ basis), full_matrices=False)[2][:_MODES].T
    basis = torch.nn.functional.pad(basis, (0, _MODES - basis.shape[1]))
    mix = output @ basis
    step = torch.maximum(basis.abs().amax(0) / 127, finest / ((inputs @ mix).abs().amax(0) + 1e-3))
    modes = (basis / step).round().T.to(torch.int8)
    return mix * step * (modes != 0).any(1), modes  # an empty mode's step is so large that its mix would overflow
