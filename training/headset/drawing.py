"""Draws what headset cameras see, many small pictures to a sheet."""

import cv2
import numpy as np
from OpenGL import GL

from ...render.gl.context import make_headless_current
from ...render.gl.objects import Mesh, Program, Target, Texture
from ...scene.mesh import smoothstep
from . import patches as shaders
from .cameras import SimulatedCamera
from .patches import LOWER, UPPER, Sitter

_FINE, _SHEET = 2, 8  # samples along a pixel, and pictures that are read back at once
_LASHES = np.array([56, 24])  # on the upper and the lower lid
_RINGS, _SPOKES = 10, 18


def _eyeball() -> tuple[np.ndarray, np.ndarray]:
    """The front of a unit sphere: vertices and faces."""
    out, around = np.meshgrid(np.linspace(0, 1.9, _RINGS), np.arange(_SPOKES) * 2 * np.pi / _SPOKES, indexing="ij")
    points = np.stack([np.sin(out) * np.cos(around), np.sin(out) * np.sin(around), np.cos(out)], -1)
    here = np.arange(_RINGS * _SPOKES).reshape(_RINGS, _SPOKES)
    beside = np.roll(here, -1, 1)
    faces = np.stack([here[:-1], here[1:], beside[1:], here[:-1], beside[1:], beside[:-1]], -1)
    return points.reshape(-1, 3), faces.reshape(-1, 3)


_BALL, _BALL_FACES = _eyeball()


class Darkroom:
    """Works on the thread that made it. Free it with `release`."""

    def __init__(self) -> None:
        make_headless_current()
        self._lit, self._as_filmed = (Program(shaders.VERTEX, each) for each in (shaders.FRAGMENT, shaders.AS_FILMED))
        self._targets, self._skin = dict[int, Target](), Texture(np.zeros((1, 1, 1), np.uint8))
        noise = np.random.default_rng(0).standard_normal((3, 512, 512), np.float32)
        layers = [cv2.GaussianBlur(layer, (0, 0), width) for layer, width in zip(noise, (9, 0.9, 0.5), strict=True)]
        self._grain = Texture(np.dstack([128 + 50 * layer / layer.std() for layer in layers]).clip(0, 255))

    def pictures(
        self, sitter: Sitter, rigs: list[SimulatedCamera], side_px: int, rng: np.random.Generator
    ) -> np.ndarray:
        """One for each of the sitter's shapes and its rig, (N, side_px, side_px) uint8, before any sensor."""
        make_headless_current()
        side, rig, program = _FINE * side_px, rigs[0], self._lit if sitter.filmed is None else self._as_filmed
        if side not in self._targets:
            self._targets[side] = Target((side, side * _SHEET))
        faces, positions, normals, rest, surface = _dressed(sitter, rig.lashes_mm, rng)
        mesh, target, sheets = Mesh(faces, positions[0], normals[0], rest, surface), self._targets[side], []
        self._skin.write(sitter.skin)
        program.use(grain=self._grain, skin=self._skin, lens=(rig.focal, rig.bend), **rig.uniforms)
        GL.glDisable(GL.GL_CULL_FACE)
        GL.glDisable(GL.GL_BLEND)
        reach = rng.uniform(0.6, 1.8)
        for first in range(0, len(rigs), _SHEET):
            target.begin()
            for row, index in enumerate(range(first, min(first + _SHEET, len(rigs)))):
                GL.glViewport(0, side * (_SHEET - 1 - row), side, side)
                mesh.write(0, positions[index])
                mesh.write(1, normals[index])
                if sitter.filmed is not None:
                    self._skin.write(sitter.filmed[index])
                program.use(**_moment(sitter, index, rigs[index], reach))
                mesh.draw()
            sheets.append(cv2.resize(target.read(), (side_px, side_px * _SHEET), interpolation=cv2.INTER_AREA))
        mesh.release()
        drawn = np.concatenate(sheets).reshape(-1, side_px, side_px, 4)[: len(rigs)]
        behind = cv2.resize(rng.random((5, 5), np.float32) ** 2 * rng.uniform(0, 0.7), (side_px, side_px))
        return (drawn[..., 0] + (255 - drawn[..., 1]) * behind).clip(0, 255).astype(np.uint8)

    def release(self) -> None:
        make_headless_current()
        for parts in ((self._lit, self._as_filmed), (self._grain, self._skin), self._targets.values()):
            for part in parts:
                part.release()


def _moment(sitter: Sitter, index: int, rig: SimulatedCamera, reach: float) -> dict[str, object]:
    outline = sitter.shapes[index, -8:]
    upper, lower = outline[UPPER][1:3].mean(0), outline[LOWER][1:3].mean(0)
    lamps = rig.pose.apply(rig.lamps).tolist()
    uniforms = {"to_camera": rig.pose.inverse().matrix(), "camera": tuple(rig.pose.position.tolist())}
    uniforms |= {"lamp_a": tuple(lamps[0]), "lamp_b": tuple(lamps[1])}
    if sitter.ball is None or sitter.gazes is None:
        depth = min(upper[2], lower[2])
        return uniforms | {"rim": (upper[0], upper[1], depth, reach * (6 + 0.4 * max(upper[1] - lower[1], 0)))}
    return uniforms | {"rim": (*upper, 0.0), "ball": tuple(sitter.ball[:3]), "gaze": tuple(sitter.gazes[index])}


def _dressed(sitter: Sitter, lashes_mm: float, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Faces, positions and normals, (N, V, 3), and the shader's two other attributes. An eye gets a ball and lashes."""
    patch, positions = sitter.patch, sitter.shapes[:, :-8]
    if sitter.filmed is not None:  # nothing but the place and the texture is read
        return patch.faces, positions, positions, patch.surface, patch.surface
    corners = np.ascontiguousarray(positions.transpose(2, 1, 0))[:, patch.faces.T]
    a, b = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    normals = np.stack([patch.gather @ (a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2]) for i in range(3)]).transpose(
        2, 1, 0
    )
    outline, faces, surface = sitter.rest[-8:], patch.faces, patch.surface
    rest = sitter.rest[:-8] - outline.mean(0)
    if sitter.ball is None:
        half = np.ptp(outline[:, 0]) / 2 + 2
        margin = smoothstep(1.1, 0.85, np.hypot(rest[:, 0] / half, (rest[:, 1] + 1) / rng.uniform(6.5, 11)))
        seam = (outline[UPPER] + outline[LOWER]) / 2 - outline.mean(0)
        rest[:, 2] = rest[:, 1] - np.polyval(np.polyfit(seam[:, 0], seam[:, 1], 2), rest[:, 0])
        return faces, positions, normals, np.c_[rest, margin], surface
    rim = np.concatenate([_along(outline[lid], np.linspace(0, 1, 12)) for lid in (UPPER, LOWER)]) - outline.mean(0)
    margin = smoothstep(rng.uniform(1.5, 4), 0.8, np.sqrt(((rest[:, None] - rim) ** 2).sum(-1).min(1)))
    rest[:, 2] = rest[:, 1] + 0.025 * rest[:, 0] ** 2 - rng.uniform(5, 11)
    arms = positions - sitter.ball[:3]  # linear shapes pull a shutting lid through the eyeball
    sunk = ((sitter.ball[3] + 0.4) / np.linalg.norm(arms, axis=-1) - 1).clip(0) * (surface[:, 2] == shaders.SKIN)
    positions = positions + arms * sunk[..., None]
    ball = np.broadcast_to(sitter.ball[:3] + sitter.ball[3] * _BALL, (len(positions), *_BALL.shape))
    lashes = _lashes(sitter.shapes[:, -8:], sitter.ball[:3], lashes_mm, rng)
    count, added = len(rest), np.concatenate([ball, lashes], 1)
    materials = np.repeat([shaders.EYEBALL, shaders.LASH], [len(_BALL), lashes.shape[1]])
    return (
        np.r_[faces, count + _BALL_FACES, count + len(_BALL) + np.arange(lashes.shape[1]).reshape(-1, 3)],
        np.concatenate([positions, added], 1, dtype=np.float32),
        np.concatenate([normals, added - sitter.ball[:3]], 1, dtype=np.float32),
        np.r_[np.c_[rest, margin], np.c_[added[0] - outline.mean(0), 0 * materials]],
        np.r_[surface, materials[:, None] * (0, 0, 1)],
    )


def _along(points: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Places on the cubic through four `points`, (..., 4, 3)."""
    return np.vander(shares, 4) @ np.linalg.inv(np.vander(np.linspace(0, 1, 4))) @ points


def _lashes(outlines: np.ndarray, centre: np.ndarray, length_mm: float, rng: np.random.Generator) -> np.ndarray:
    """A thin triangle for each lash, (N, 3 x lashes, 3). They stand out from the eyeball, so they turn with the lid."""
    shares = [rng.uniform(0.12, 1, int(count)) for count in _LASHES]
    roots = np.concatenate([_along(outlines[:, lid], s) for lid, s in zip((UPPER, LOWER), shares, strict=True)], 1)
    outward = roots - centre
    outward /= np.linalg.norm(outward, axis=-1, keepdims=True)
    curl = np.repeat([rng.uniform(-0.3, 0.9), -0.4], _LASHES)[:, None]
    lean = (
        (outward[..., [0, 2, 1]] * (0, 1, -1)) * curl + outward * (0.6, 1.6, 1) + rng.normal(0, 0.13, roots.shape[1:])
    )
    lengths = length_mm * np.repeat([1, rng.uniform(0.1, 0.6)], _LASHES) * rng.uniform(0.4, 1, len(curl))
    roots += 0.8 * outward
    width = np.array([rng.uniform(0.08, 0.3), 0, 0])
    return np.stack([roots - width, roots + width, roots + lean * lengths[:, None]], 2).reshape(len(roots), -1, 3)
