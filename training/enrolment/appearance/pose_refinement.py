"""Refines the keyframes' poses against their pixels, and learns the probes that driving compares with the camera."""

from dataclasses import dataclass, field, replace

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from ....models.face.fit import Fitted
from ....models.face.pixel_fit import ContrastImage, PixelFit, clear_of_lids
from ....scene.avatar import Arrays, Avatar
from ....scene.camera import view_direction
from ....scene.face import landmarks as where
from ....scene.mesh import face_normals, vertex_normals
from ....scene.pose import RigidPose
from ....scene.presence import LATENT_SIZE, SHAPE_SIZE
from ...common.template import EYES, Part
from ..geometry.mesh_decoder import MeshDecoder
from .alignment import refit_mesh
from .atlas import PosedFrame
from .regions import MOUTH, region_shares

_CANDIDATES, _ON_SKIN, _ON_IRIS, _ROUND_MOUTH, _IN_MOUTH = 7000, 1400, 100, 130, 200
_IRIS_M = 0.0085
_MODES, _MODE_SPREAD, _GAIN_SPREAD = 10, 1.5, 0.3
_LEAST_NOISE = 0.012
# What a squared millimetre of correction costs at the eyes, which their reader has already set, and between the lips,
# where teeth that come and go would pull at the probes; and what a squared unit of the latent costs.
_EYE_COST, _LIP_COST, _LATENT_COST = 2.0, 20.0, 6.0
_MOUTH_RIDGE, _MOUTH_SPREAD = 0.3, 0.5
_MM_PER_RELIEF = 45.0  # to the texture branch, a change of the mouth's look is worth this much motion
_STEPS = 4  # a keyframe has no frame before it to start from


class Probes:
    """Points on the face whose brightness driving compares with the camera's. Each is a weighted sum of vertices."""

    def __init__(self, mesh: MeshDecoder, frames: list[PosedFrame], reliefs: list[ContrastImage]) -> None:
        """Choose the probes and learn their appearance, from `frames` whose meshes are aligned to their pixels."""
        self._mesh, self._rng = mesh, np.random.default_rng(0)
        skin = self._skin()
        some = slice(None, None, 1 + len(frames) // 24)
        slopes = np.sqrt(np.square(_read(skin, frames[some], reliefs[some])[1][:, :2]).mean((0, 1)))
        chances = slopes + 0.1 * slopes.mean() + 1e-6
        round_mouth = np.flatnonzero(region_shares(skin @ mesh.template.vertices)[MOUTH] > 0.5)[:_ROUND_MOUTH]
        self._mouth = scipy.sparse.vstack([skin[round_mouth], self._between_lips()], "csr")
        skin = skin[np.sort(self._rng.choice(_CANDIDATES, _ON_SKIN, replace=False, p=chances / chances.sum()))]
        irises, *self._gaps = (scipy.sparse.vstack(two, "csr") for two in zip(*map(self._iris, (0, 1)), strict=True))
        self._places = scipy.sparse.vstack([skin, irises], "csr")
        normals = np.r_[skin @ vertex_normals(mesh.rest, mesh.template.faces), np.tile((0, 0, 1), (irises.shape[0], 1))]
        heights_mm = 1000 * np.array([frame.vertices[:, 1] for frame in frames]).T
        clear = clear_of_lids(np.array([gap @ heights_mm for gap in self._gaps])).T
        visible = np.pad(clear, ((0, 0), (_ON_SKIN, 0)), constant_values=1)
        self._learnt = _appearance(_read(self._places, frames, reliefs)[0], visible) | {"normals": normals.T}
        self._learnt["nuance"] = np.zeros((self._mouth.shape[0], LATENT_SIZE - SHAPE_SIZE))
        self._learnt["usual"] = np.zeros((1 + len(mesh.basis), LATENT_SIZE - SHAPE_SIZE))
        self.mouth_code_mm = np.zeros(LATENT_SIZE - SHAPE_SIZE)  # the motion that a unit of each is worth

    def learn_mouth_code(
        self, mesh: MeshDecoder, codes: np.ndarray, heads: list[RigidPose], reliefs: list[ContrastImage]
    ) -> None:
        """Learn the mouth code: how the mouth's look varies at one shape, with teeth, tongue and cheeks."""
        rest, basis = carried(self._mouth, mesh)
        seen = np.array([r.at(rest + c @ basis, head)[0] for c, head, r in zip(codes, heads, reliefs, strict=True)])
        moves_mm = 1000.0 * np.concatenate(basis[:2], 1)
        metric = moves_mm @ moves_mm.T / seen.shape[1] + np.diag(np.r_[np.zeros(LATENT_SIZE), 100, 100])
        inputs, changes = codes - codes.mean(0), seen - seen.mean(0)
        kernel = inputs @ metric @ inputs.T
        ridge = (_MOUTH_RIDGE * kernel.trace() / len(kernel) + 1e-6) * np.eye(len(kernel))
        by_shape = metric @ inputs.T @ np.linalg.solve(kernel + ridge, changes)
        left = np.pad(changes - inputs @ by_shape, ((0, len(self.mouth_code_mm)), (0, 0)))
        strengths, axes = (each[: len(self.mouth_code_mm)] for each in np.linalg.svd(left, full_matrices=False)[1:])
        spreads = strengths / len(seen) ** 0.5
        to_code = axes.T * _MOUTH_SPREAD * spreads / (spreads**2 + _LEAST_NOISE**2)
        usual = np.r_[[seen.mean(0) - codes.mean(0) @ by_shape], by_shape] @ to_code
        self._learnt |= {"nuance": to_code, "usual": usual}
        self.mouth_code_mm = _MM_PER_RELIEF * spreads / seen.shape[1] ** 0.5

    def arrays(self, mesh: MeshDecoder) -> Arrays:
        """The probes' arrays as they are stored in an avatar with this `mesh`."""
        arrays = dict(zip(("rest", "basis"), carried(self._places, mesh), strict=True))
        arrays |= zip(("mouth_rest", "mouth_basis"), carried(self._mouth, mesh), strict=True)
        gaps = [carried(1000 * gap, mesh) for gap in self._gaps]
        arrays |= {"gaps": np.array([rest[1] for rest, _ in gaps]), "gap_basis": np.array([b[1] for _, b in gaps])}
        moves_mm = 1000 * mesh.template.at_landmarks(mesh.basis[:SHAPE_SIZE])[..., :2]
        corners = moves_mm[:, where.EYE_CORNERS].mean(2, keepdims=True)
        arrays["stiffness"] = _LATENT_COST * np.eye(SHAPE_SIZE)
        for cost, motion in (
            (_EYE_COST, moves_mm[:, np.c_[where.IRISES[:, :1], where.UPPER_LIDS, where.LOWER_LIDS]] - corners),
            (_LIP_COST, moves_mm[:, where.UPPER_LIP] - moves_mm[:, where.LOWER_LIP]),
        ):
            arrays["stiffness"] += cost * np.tensordot(motion, motion, (range(1, motion.ndim),) * 2)
        return {name: array.astype(np.float32) for name, array in (arrays | self._learnt).items()}

    def _scattered(self, faces: np.ndarray, count: int) -> csr_array:
        """Random probes on `faces`, spread evenly over their area as seen from the front."""
        areas = face_normals(self._mesh.rest, faces)[:, 2].clip(0).astype(float)
        corners = faces[self._rng.choice(len(faces), count, p=areas / areas.sum())].ravel()
        entries = (self._rng.dirichlet(np.ones(3), count).ravel(), corners, np.arange(0, 3 * count + 1, 3))
        return csr_array(entries, (count, len(self._mesh.rest)), np.float32)

    def _skin(self) -> csr_array:
        template = self._mesh.template
        _, y, z = template.vertices[template.faces].mean(1).T
        on_face = (y < 0.085) & (y > -0.135) & (z > np.where(y > -0.11, -0.065, -0.04))
        return self._scattered(template.faces[on_face & (template.face_part == Part.SKIN)], _CANDIDATES)

    def _between_lips(self) -> csr_array:
        lip_m = self._mesh.template.at_landmarks(self._mesh.rest)[where.UPPER_LIP, 0]
        across, down = self._rng.random((2, _IN_MOUTH, 1), np.float32)
        x_m = lip_m.min() + across[:, 0] * np.ptp(lip_m)
        return csr_array(self._along(where.UPPER_LIP, x_m) * (1 - down) + self._along(where.LOWER_LIP, x_m) * down)

    def _iris(self, side: int) -> tuple[csr_array, csr_array, csr_array]:
        """Probes on and about an iris; and for each, its offset to the upper lid and from the lower one."""
        template, rest = self._mesh.template, self._mesh.rest
        ball = self._scattered(template.faces[template.face_part == EYES[side]], 8 * _ON_IRIS)
        x, y, _ = (ball @ rest - template.at_landmarks(rest)[where.IRISES[side, 0]]).T
        iris = ball[np.argsort(np.hypot(x, 1.3 * y) > _IRIS_M, stable=True)[:_ON_IRIS]]
        upper, lower = (self._along(lid[side], iris @ rest[:, 0]) for lid in (where.UPPER_LIDS, where.LOWER_LIDS))
        return iris, upper - iris, iris - lower

    def _along(self, line: np.ndarray, x_m: np.ndarray) -> csr_array:
        """Probes on a `line` of landmarks, at the resting x coordinates `x_m`."""
        anchors = self._mesh.template.anchors[line]
        order = np.argsort(line_m := anchors @ self._mesh.rest[:, 0])
        shares = np.array([np.interp(x_m, line_m[order], unit[order]) for unit in np.eye(len(line))], np.float32)
        return csr_array(shares.T) @ anchors


def carried(places: csr_array, mesh: MeshDecoder) -> tuple[np.ndarray, np.ndarray]:
    """The probes' resting positions, (3, N), and how each number of the code moves them, (3, code, N)."""
    moved = np.array([(places @ shape).T for shape in (mesh.rest, *mesh.basis)], np.float32)
    return moved[0], np.ascontiguousarray(moved[1:].swapaxes(0, 1))


def _read(places: csr_array, frames: list[PosedFrame], reliefs: list[ContrastImage]) -> tuple[np.ndarray, ...]:
    pairs = zip(frames, reliefs, strict=True)
    found = (relief.at((places @ frame.vertices).T.astype(np.float32), frame.head) for frame, relief in pairs)
    return tuple(np.array(each) for each in zip(*found, strict=True))


def _appearance(seen: np.ndarray, visible: np.ndarray) -> dict[str, np.ndarray]:
    """The probes' mean values, their principal modes of change, and the inverse spread of what those leave."""
    counts = visible.sum(0) + 1e-3
    mean = (visible * seen).sum(0) / counts
    changes = visible * (seen - mean)
    amounts = np.linalg.eigh(changes @ changes.T)[1][:, ::-1][:, : min(_MODES, len(seen) // 3)]
    modes = amounts.T @ changes
    # The modes fit these frames better than they will new ones, and a probe that was seldom seen is a guess.
    variances = 1.5 * np.square(visible * (changes - amounts @ modes)).sum(0) / counts + 0.01 / counts**2
    modes = np.r_[modes * _MODE_SPREAD / len(seen) ** 0.5, [_GAIN_SPREAD * mean]]
    return {"mean": mean, "modes": modes, "trust": (variances + _LEAST_NOISE**2) ** -0.5}


@dataclass(frozen=True, eq=False)
class KeyframeFits:
    mesh: MeshDecoder
    fits: list[Fitted]
    probes: Arrays = field(default_factory=dict)
    mouth_code_mm: np.ndarray = field(default_factory=lambda: np.zeros(LATENT_SIZE - SHAPE_SIZE))

    def codes(self) -> np.ndarray:
        views = [view_direction(fit.head) for fit in self.fits]
        return self.mesh.codes(np.array([fit.latent for fit in self.fits]), np.array(views))


def refine_poses(avatar: Avatar, start: KeyframeFits, frames: list[PosedFrame], refit: bool) -> KeyframeFits:
    """Correct the landmark fits `start` by the pixels of the aligned `frames`. With `refit`, the mesh follows too."""
    reliefs = [ContrastImage(frame.keyframe.face(), frame.keyframe.source_camera) for frame in frames]
    probes, mesh = Probes(start.mesh, frames, reliefs), start.mesh

    def fitted() -> KeyframeFits:
        arrays, fits = probes.arrays(mesh), []
        pixels = PixelFit(replace(avatar, probes=arrays))
        for relief, fit in zip(reliefs, start.fits, strict=True):
            pixels.forget()
            fits.append(pixels.corrected(relief, fit, pixels.correction(relief, fit, _STEPS), 1.0))
        return KeyframeFits(mesh, fits, arrays, probes.mouth_code_mm)

    settled = fitted()
    if refit:
        mesh = refit_mesh(mesh, settled.codes(), [fit.head for fit in settled.fits], frames)
        settled = fitted()
    probes.learn_mouth_code(mesh, settled.codes(), [fit.head for fit in settled.fits], reliefs)
    return fitted()
