"""The decoder's texture branch: how the texture changes with the latent and the view."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import repeat

import cv2
import numpy as np
import torch
from torch import Tensor

from ....models.face.decoder import FaceDecoder
from ....models.face.networks import texture_features
from ....render.avatars.avatar import AvatarRenderer
from ....render.gl.objects import Target
from ....scene.avatar import DETAIL_SIZE, TILE_SIZE, TILES_PER_SIDE, Arrays, Look, ShellLayer
from ....scene.camera import Camera, view_direction
from ....scene.mesh import smoothstep, vertex_normals
from ....scene.presence import LATENT_SIZE
from ....scene.progress import Report
from ...common.template import EYES, MOUTH_PARTS, Part
from ..frames.keyframe import Keyframe
from ..frames.selection import FEWEST_FRAMES
from ..geometry.mesh_decoder import MeshDecoder
from .atlas import Atlas, PosedFrame, Unwrapper
from .regions import INSIDE, LOCAL, RIM, Creases, region_shares

_CRISPNESS = 0.08  # a regression over frames that are not quite aligned blurs, so it aims this much sharper
_FAINT = 24  # levels
_CLOSE_UP_M, _FACE_CENTRE_M = 0.28, np.array([0, -0.025, -0.03])
_MODES = 12
_ROUNDS = 8
# Choosing these for each video by cross-validation scored no better.
_RIDGE, _LINEAR = 0.12, 0.3
_FULLY_SEEN = 60  # of 255, the cosine from which a texel is wholly believed
_CREASE_FRAMES = 0.05  # in the choice of a tile's modes, a crease counts as this share of the keyframes
_FINEST = 0.35  # no mode is stored more finely than shows by this much, so that faint ones compress well


class DetailSamples:
    """Training targets for the detail texture: each frame's change of colour, by tile, in steps of two levels."""

    def __init__(self, mesh: MeshDecoder, guessed: np.ndarray, count: int) -> None:
        """Room for `count` frames. The rim region is the face's outline, and skin whose texture is `guessed`."""
        self._template, atlas = mesh.template, Atlas.of(mesh.template, DETAIL_SIZE)
        support = _support(atlas)
        self.tiles = np.flatnonzero(_tiled(support).mean(1) > 0.02).astype(np.int32)
        self._texels = _tiled(atlas.source)[self.tiles]
        on_skin = atlas.part == Part.SKIN
        guessed = cv2.resize(guessed, (DETAIL_SIZE,) * 2, interpolation=cv2.INTER_AREA) * on_skin
        # What was only ever seen edge-on takes the outline's pixels. In one photo they would be a halo.
        self._edge_on = guessed * (count >= FEWEST_FRAMES)
        rim = np.maximum(guessed, atlas.from_vertices(_on_outline(mesh)) * on_skin)
        shares, in_mouth = region_shares(atlas.rest), np.isin(atlas.part, MOUTH_PARTS)
        shares *= ~in_mouth * (1 - rim)
        shares[RIM], shares[INSIDE] = rim, in_mouth
        self.shares = np.stack([_tiled(share * support)[self.tiles] for share in shares])  # (regions, tiles, texels)
        # Each value about 128, then how well the texel was seen.
        self.values = np.zeros((count, *self._texels.shape, 4), np.uint8)

    def tiled(self, image: np.ndarray) -> np.ndarray:
        """Cut an image of the detail texture's size into the tiles in use: (tiles, texels, channels)."""
        return image.reshape(DETAIL_SIZE**2, -1)[self._texels]

    def compare(
        self, look: Look, codes: np.ndarray, frames: list[PosedFrame], progress: Report, glasses: bool = False
    ) -> None:
        """Render `look` for each of `frames`, and add what the render misses of the frame to that frame's target.

        If the frames show `glasses`, only a faint miss counts: their shadows and glints, and no second frame.
        """
        # The skin must not make up for a card, which other views lack.
        hidden = ShellLayer.CARDS, ShellLayer.TOP_CARDS, *[ShellLayer.GLASSES] * (not glasses)
        bare, most = look.shells and look.shells.without(*hidden), _FAINT // 2 if glasses else 127
        with ExitStack() as made:  # `progress` may raise, to abandon a draft
            made.callback((unwrapper := Unwrapper(self._template, DETAIL_SIZE, self._edge_on)).release)
            made.callback((renderer := AvatarRenderer(replace(look, shells=bare))).release)
            decoder, targets = FaceDecoder(look), dict[int, Target]()
            for index, (code, frame) in enumerate(zip(codes, frames, strict=True)):
                camera, surface = _face_camera(frame), decoder.decode(code[:LATENT_SIZE], view_direction(frame.head))
                if camera.width not in targets:
                    targets[camera.width] = Target((camera.width, camera.height))
                    made.callback(targets[camera.width].release)
                targets[camera.width].begin()
                frame.draw(self._template, renderer, surface, camera)
                misses = _residual_picture(frame.keyframe, camera, np.ascontiguousarray(targets[camera.width].read()))
                misses.image = misses.image.clip(128 - most, 128 + most)
                self._set(index, surface.detail, unwrapper.unwrap(frame, misses))
                progress(index / len(frames))

    def _set(self, index: int, detail: np.ndarray, missed: np.ndarray) -> None:
        # A fourth channel of 128 leaves how well each texel was seen as it is.
        padded = cv2.merge([*cv2.split(detail), np.full(detail.shape[:2], 128, np.uint8)])
        wanted = cv2.addWeighted(missed, 1, padded, 1, -128)
        self.values[index] = wanted.view(np.uint32).ravel()[self._texels][..., None].view(np.uint8)


def _face_camera(frame: PosedFrame) -> Camera:
    """The keyframe's camera, cut to the face along whole pixels. Few sizes occur, so that targets can be kept."""
    camera, side = frame.keyframe.camera, 32 * int(np.ceil(_CLOSE_UP_M * frame.px_per_m() / 32))
    left, top = (camera.project(frame.head.apply(_FACE_CENTRE_M)) - side / 2).round().tolist()
    return camera.cropped(left, top, side, side)


def _residual_picture(keyframe: Keyframe, camera: Camera, drawn: np.ndarray) -> Keyframe:
    """`keyframe` with its image replaced by 128 plus half its difference from the RGBA render `drawn`."""
    place = np.c_[np.eye(2), np.subtract(camera.centre_px, keyframe.camera.centre_px)]
    real = cv2.warpAffine(keyframe.image, place, drawn.shape[1::-1], flags=cv2.INTER_NEAREST)
    real = cv2.addWeighted(real, 1 + _CRISPNESS, cv2.GaussianBlur(real, (0, 0), 1.3), -_CRISPNESS, 0)
    missed = cv2.addWeighted(real, 0.5, cv2.cvtColor(drawn, cv2.COLOR_RGBA2RGB), -0.5, 128)
    missed[drawn[..., 3] == 0] = 128
    return replace(keyframe, image=missed, camera=camera)


def _on_outline(mesh: MeshDecoder) -> np.ndarray:
    """How much each vertex, (V,), is on a side of the face that the single camera usually saw edge-on."""
    (x, y, _), usual = mesh.template.vertices.T, mesh.view_range[1]
    facing = vertex_normals(mesh.rest, mesh.template.faces) @ np.append(usual, np.sqrt(1 - usual @ usual))
    outer = np.maximum(smoothstep(0.042, 0.052, np.abs(x)), smoothstep(-0.1, -0.112, y))
    return outer * smoothstep(0.55, 0.35, facing) * (1 - mesh.viewer_share)


def _support(atlas: Atlas) -> np.ndarray:
    """Where on the atlas an expression may change the texture, from 0 to 1."""
    _, y, z = np.moveaxis(atlas.rest, -1, 0)
    face = smoothstep(-0.078, -0.058, z) * smoothstep(0.098, 0.078, y) * smoothstep(-0.15, -0.128, y)
    inside = np.where(np.isin(atlas.part, EYES), z > 0.002, z > -0.045) & (atlas.part != Part.TORSO)
    return np.where(atlas.part == Part.SKIN, face, inside).astype(np.float32)


def _tiled(image: np.ndarray) -> np.ndarray:
    grid = image.reshape(TILES_PER_SIDE, TILE_SIZE, TILES_PER_SIDE, TILE_SIZE).swapaxes(1, 2)
    return grid.reshape(TILES_PER_SIDE**2, TILE_SIZE**2)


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
        mix = np.zeros((regions * size + len(self._creases), tiles), np.float16)
        return self._weights | {"tile_mix": mix, "tile_basis": np.zeros((tiles, 1, 3 * TILE_SIZE**2), np.int8)}

    def solved(self, progress: Report, coarser: float = 1.0) -> dict[str, np.ndarray]:
        """The texture branch's weights, fitted to the present targets. `coarser` ones compress better."""
        tiles, found = range(len(self._samples.tiles)), list[tuple[Tensor, Tensor]]()
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            for result in pool.map(self._tile, tiles, repeat(coarser * _FINEST)):
                progress(len(found) / len(tiles))
                found.append(result)
        mixes, bases = zip(*found, strict=True)
        mix, basis = torch.cat(mixes, 1).half().numpy(), torch.stack(bases).numpy()
        return self._weights | {"tile_mix": mix, "tile_basis": basis}

    def _tile(self, tile: int, finest: float) -> tuple[Tensor, Tensor]:
        """Fit one tile. Gives the map from features to modes, (features, modes), and the modes, (modes, values)."""
        values = torch.from_numpy(self._samples.values[:, tile]).mT.contiguous().float()
        changes, believed = values[:, :3] - 128, (values[:, 3] / _FULLY_SEEN).clamp(max=1)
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
        emphasis = (_CREASE_FRAMES * len(inputs)) ** 0.5
        inputs = torch.block_diag(inputs, emphasis * torch.eye(len(creased)))
        mix, basis = _compressed(inputs, torch.cat([output.mT.flatten(2).flatten(0, 1), creases[creased]]), finest)
        rows = torch.cat([(active[:, None] * size + torch.arange(size)).flatten(), regions * size + creased])
        return torch.zeros(regions * size + len(creases), _MODES).index_copy(0, rows, mix), basis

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
