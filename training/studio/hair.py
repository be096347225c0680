"""Hair for the studio's subjects: locks of strands that are combed over the scalp and fall on the shoulders."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from ...scene.mesh import face_normals, smoothstep, unit, vertex_normals
from .takes import Haircut

_SKULL = np.array([0.0, 0.02, -0.075])
# The hairline: degrees round from the forehead, and its height. It dips to a sideburn, and clears the ear.
_HAIRLINE = np.array(
    [(0, 0.069), (22, 0.07), (40, 0.066), (48, 0.04), (60, 0.02), (66, -0.004), (74, -0.004), (80, 0.019), (100, 0.017),
     (112, -0.01), (128, -0.05), (180, -0.066)]
)  # fmt: skip
_LOCKS, _VERTICES = 900, 70_000  # the second is shared among strands, to bound the cost of drawing
_CELL_M, _STRAND_COVER = 0.005, 0.55


def scalp(points: np.ndarray) -> np.ndarray:
    """How far inside the hairline `points`, (V, 3), of the head are, from 0 to 1."""
    x, y, z = (points - _SKULL * (1, 0, 1)).T
    return smoothstep(-0.004, 0.008, y - np.interp(np.degrees(np.arctan2(np.abs(x), z)), *_HAIRLINE.T))


@dataclass(frozen=True)
class Strands:
    """Polylines in the head's frame, each from its root to its tip."""

    points: np.ndarray  # (strands, steps, 3)
    width_m: np.ndarray  # (strands, steps)
    colours: np.ndarray  # (strands, steps, 3), linear

    def faces(self) -> np.ndarray:
        """Ribbons, over two vertices for each of `points`."""
        starts = 2 * np.arange(self.width_m.size).reshape(self.width_m.shape)[:, :-1]
        return (starts.reshape(-1, 1) + np.array([0, 1, 2, 2, 1, 3])).reshape(-1, 3)

    def passing(self, probes: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """The share of light that passes the hair to `probes`, (N, 3), from along the last of three `axes`, (3, 3)."""
        places, cover = self._cells
        places, to_cells = places @ axes.T, (axes / _CELL_M).astype(np.float32)
        corner = places.min(axis=0) - 2
        size = np.ceil(places.max(axis=0) - corner).astype(int) + 3
        density = np.bincount(np.ravel_multi_index((places - corner).astype(int).T, size), cover, size.prod())
        depth = density.reshape(size)[..., ::-1].cumsum(axis=2)[..., ::-1].ravel() - 0.7 * density
        cells = (to_cells @ probes.T - corner[:, None].astype(np.float32)).astype(int)
        found = depth[np.ravel_multi_index(cells, size, mode="clip")]
        return 1 / (1 + 0.7 * found) ** 2  # slower than an exponential, since hair scatters light onwards

    @cached_property
    def _cells(self) -> tuple[np.ndarray, np.ndarray]:
        """A third of the strands' points, in cells, and the share of a cell's side that each stands for."""
        areas = np.linalg.norm(np.gradient(self.points, axis=1), axis=2) * self.width_m
        return self.points[::3].reshape(-1, 3) / _CELL_M, 3 * _STRAND_COVER * areas[::3].ravel() / _CELL_M**2


def grow(cut: Haircut, body: np.ndarray, skin: np.ndarray, solid: np.ndarray) -> Strands:
    """Hair that is rooted all over the faces `skin` of the vertices `body`, and lies outside the faces `solid`."""
    random, along = np.random.default_rng(0), np.linspace(0, 1, cut.steps)
    areas = np.linalg.norm(face_normals(body, skin), axis=1).astype(float)
    chosen = random.choice(skin, _VERTICES // cut.steps, p=areas / areas.sum())
    roots = (body[chosen] * random.dirichlet((1, 1, 1), len(chosen))[..., None]).sum(axis=1)

    used = np.unique(solid)
    guides = _combed(cut, roots[:_LOCKS], body[used], vertex_normals(body, solid)[used], random)
    lengths = np.linalg.norm(np.diff(guides, axis=1), axis=2).sum(axis=1, keepdims=True)
    forward = unit(np.gradient(guides, axis=1))
    across = unit(np.cross(forward, guides - _SKULL + 0.02 * random.normal(size=(_LOCKS, 1, 3))))
    turn = 2 * np.pi * (along * lengths / cut.curl_pitch_m * random.uniform(0.8, 1.2, (_LOCKS, 1)))
    turn = (turn + cut.ringlets * random.uniform(0, 2 * np.pi, (_LOCKS, 1)))[..., None]
    radius = cut.curl_m * smoothstep(0, 0.5 * cut.curl_pitch_m, along * lengths) * random.uniform(0.7, 1.2, (_LOCKS, 1))
    guides += radius[..., None] * (np.cos(turn) * across + cut.ringlets * np.sin(turn) * np.cross(forward, across))

    # Each strand joins the nearest lock on its own side of the parting. A few stray.
    keys = np.column_stack([roots, 0.02 * np.sign(roots[:, 0] - cut.parting_m)])
    lock = KDTree(keys[:_LOCKS]).query(keys)[1]
    apart = (roots - roots[lock])[:, None] * (1 - cut.clumping * smoothstep(0, 0.6, along))[:, None]
    frizz = gaussian_filter1d(random.normal(size=apart.shape), 1.5, axis=1)
    frizz *= random.lognormal(np.log(0.0014), 0.6, (len(roots), 1, 1)) * np.sqrt(along)[:, None]
    shade = random.lognormal(0, 0.2, _LOCKS)[lock] * random.lognormal(0, 0.25, len(roots))
    colours = np.multiply.outer(np.outer(shade, 0.6 + 0.8 * along), cut.colour)
    width = cut.strand_m * np.outer(0.5 + 0.5 * scalp(roots), 1 - 0.85 * along**3)
    return Strands((guides[lock] + apart + frizz).astype(np.float32), width, colours)


def _combed(
    cut: Haircut, roots: np.ndarray, body: np.ndarray, normals: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """The middle of each lock, (locks, steps, 3). It follows the comb, then gravity, at its own height off the body."""
    (x, y, z), tree = roots.T, KDTree(body)
    top, front = smoothstep(0.035, 0.09, y), smoothstep(-0.13, -0.03, z)
    length = np.interp(y, (-0.06, 0.035, 0.09), (0.6 * cut.sides_m, cut.sides_m, cut.top_m))
    step = length * random.uniform(0.85, 1.1, len(roots)) / (cut.steps - 1)
    height = cut.volume_m * (0.2 + 0.8 * smoothstep(0, 0.11, y)) * random.uniform(0.45, 1, len(roots))
    aside = np.sign(x - cut.parting_m) * top * front / (1 + 4 * cut.spring)
    comb = np.column_stack([aside, 0.9 * top * front - 0.7, 0.2 * front - 0.75])
    heading = unit(comb + 0.12 * random.normal(size=roots.shape))
    heading = unit(heading + cut.spring * unit(roots - _SKULL))
    points = [roots]
    for index in range(1, cut.steps):
        point = points[-1] + heading * step[:, None]
        near = tree.query(point, 12)[1]
        outward = unit(normals[near].mean(axis=1))
        clear = ((point[:, None] - body[near]) * outward[:, None]).sum(axis=2).min(axis=1)
        wanted = (0.002 + height * np.tanh(index * step / (0.008 + 1.3 * height))) - clear
        # Over the skull, hair without spring is also drawn down to its height.
        held = smoothstep(0, 0.03, point[:, 1]) * max(1 - cut.spring, 0)
        point = point + outward * np.where(wanted > 0, wanted, held * wanted).clip(-step, step)[:, None]
        moved = unit(point - points[-1])
        points.append(points[-1] + moved * step[:, None])
        before_face = smoothstep(-0.05, -0.01, point[:, 2]) * smoothstep(-0.13, -0.1, point[:, 1])
        pull = np.column_stack([0 * step, step, 1.2 * step * before_face]) / cut.stiffness_m
        heading = unit(0.5 * (heading + moved) - pull)
    return gaussian_filter1d(np.stack(points, axis=1), 0.7, axis=1, mode="nearest")
