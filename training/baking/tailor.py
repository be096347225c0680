"""Dresses what lies below the bust in a long-sleeved top, trousers and shoes, with as few triangles as look right."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.special

from ...render.room.furniture import pillow
from ...scene.mesh import smoothstep, unit, vertex_normals, welded
from ..common.meshes import adjacency, laplacian, smooth_field
from ..common.template import Garment
from .body import AnnyBody

_HEM_Y_M, _CUFF_M = -0.735, 0.012  # the cuff is short of the wrist
_TRIANGLES = {Garment.TOP: 2200, Garment.TROUSERS: 1500, Garment.HANDS: 2200, Garment.SHOES: 220}


@dataclass(frozen=True, eq=False)
class GarmentPiece:
    garment: Garment
    vertices: np.ndarray  # (V, 3)
    faces: np.ndarray  # (F, 3)
    sources: np.ndarray  # (V,): the vertex of the body that each one moves with


def tailor(
    body: AnnyBody, rest: np.ndarray, joints: np.ndarray, below: np.ndarray, seam: np.ndarray
) -> list[GarmentPiece]:
    """`rest` and `joints` are the body's in the bind pose; `below` masks its faces that the bust leaves out.

    The vertices `seam`, which the bust shares, stay where they are.
    """
    garments, cut = _pattern(body, rest, joints, body.faces[below])
    on_legs = smoothstep(-0.75, -1.6, cut[:, 1])
    from_seam = smoothstep(0, 0.1, np.linalg.norm(cut[:, None] - cut[seam], axis=2).min(1))
    # The average of women and men has wide hips.
    cut[:, 0] *= 1 - 0.08 * np.exp(-(((cut[:, 1] + 0.78) / 0.2) ** 2)) * (1 - _on_arms(body))
    trousers = _draped(cut, body.faces, 0.004 + 0.016 * on_legs, from_seam)
    trousers[:, 1] = cut[:, 1]
    top, on_trunk = _draped(cut, body.faces, np.full(len(cut), 0.008), from_seam), _on_arms(body) < 0.02
    hem = on_trunk & (np.abs(cut[:, 1] - _HEM_Y_M) < 1e-6)
    trunk = np.setdiff1d(garments[Garment.TOP][on_trunk[garments[Garment.TOP]]], seam)
    top[trunk] = _hung(cut[trunk], cut[seam[on_trunk[seam]]], trousers[hem])
    placed = {Garment.TOP: top, Garment.TROUSERS: trousers, Garment.HANDS: cut}
    faces = {garment: _simplified(placed[garment], garments[garment], _TRIANGLES[garment]) for garment in placed}
    pieces = [_piece(garment, placed[garment], faces[garment]) for garment in placed]
    # A hem's underside closes the gap to what lies under it.
    under = np.where(_on_arms(body)[:, None] > 0.5, cut, trousers)
    pieces.append(_lining(Garment.TOP, top, under, faces[Garment.TOP], from_seam > 0.5))
    pieces.append(_lining(Garment.TROUSERS, trousers, cut, faces[Garment.TROUSERS], on_legs > 0.9))
    return pieces + [_shoe(body, rest, joints, side) for side in "LR"]


def flat_chested(body: AnnyBody, rest: np.ndarray) -> np.ndarray:
    """`rest` with the chest of a loose top, which suits anyone."""
    from_breast = np.linalg.norm(np.c_[np.abs(rest[:, 0]), rest[:, 1:]] - (0.085, -0.385, 0.02), axis=1)
    energy = laplacian(body.faces, len(rest))
    moves = smooth_field(energy, 30 * smoothstep(0.055, 0.13, from_breast) ** 3 + 1e-3, rest) - rest
    return rest + moves * smoothstep(0.13, 0.09, from_breast)[:, None]


def _on_arms(body: AnnyBody) -> np.ndarray:
    return body.moved_by("upperarm02.L") + body.moved_by("upperarm02.R")


def _pattern(body: AnnyBody, rest: np.ndarray, joints: np.ndarray, faces: np.ndarray) -> tuple[dict, np.ndarray]:
    """Each garment's faces, and `rest` with the vertices between two garments moved onto a clean cut."""
    at, cut = dict(zip(body.joint_names, joints, strict=True)), rest.copy()
    down, on_arms = np.array([0.0, -1, 0]), _on_arms(body)[faces].mean(1) > 0.5

    def beyond(candidates: np.ndarray, point: np.ndarray, normal: np.ndarray) -> np.ndarray:
        chosen = candidates & ((rest[faces].mean(1) - point) @ normal > 0)
        edge = np.intersect1d(faces[chosen], faces[~chosen])
        cut[edge] -= np.outer((cut[edge] - point) @ normal, normal)
        return chosen

    hands = np.zeros(len(faces), bool)
    for side in "LR":
        along = unit(at[f"wrist.{side}"] - at[f"lowerarm01.{side}"])
        on_forearm = body.moved_by(f"lowerarm01.{side}")[faces].mean(1) > 0.5
        hands |= beyond(on_forearm, at[f"wrist.{side}"] - _CUFF_M * along, along)
    legs = beyond(~on_arms, -_HEM_Y_M * down, down)
    feet = beyond(~on_arms, at["foot.L"], down)
    return {Garment.TOP: faces[~hands & ~legs], Garment.TROUSERS: faces[legs & ~feet], Garment.HANDS: faces[hands]}, cut


def _draped(skin: np.ndarray, faces: np.ndarray, ease_m: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Cloth that bridges the hollows of `skin` and stands `ease_m` off its rises, as far as it is `free` to."""
    edges = adjacency(faces, len(skin))
    mean = edges / edges.sum(1)[:, None]
    form = skin.copy()
    for _ in range(25):  # Taubin's smoothing takes out small features and keeps the bulk
        for step in (0.6, -0.62):
            form += step * free[:, None] * (mean @ form - form)
    normals = vertex_normals(form, faces)
    cloth = form + (ease_m * free)[:, None] * normals
    for _ in range(80):
        facing = vertex_normals(cloth, faces)
        cloth += (0.8 * free * np.maximum(((mean @ cloth - cloth) * facing).sum(1), 0))[:, None] * facing * 0.5
    return cloth


def _hung(points: np.ndarray, chest: np.ndarray, waist: np.ndarray) -> np.ndarray:
    """`points` moved level, onto cloth that falls straight from the ring `chest` to just outside the ring `waist`."""
    axis = np.r_[chest, waist].mean(0)[::2]

    def polar(ring: np.ndarray) -> np.ndarray:
        return (ring[:, ::2] - axis) @ (1, 1j)

    def radii(ring: np.ndarray, blur_rad: np.ndarray | float) -> np.ndarray:
        apart = np.angle(polar(points)[:, None] / polar(ring)) / blur_rad
        return scipy.special.softmax(-(apart**2), axis=1) @ np.abs(polar(ring))

    fallen = (points[:, 1] - chest[:, 1].mean()) / (_HEM_Y_M - chest[:, 1].mean())
    upper = radii(chest, 0.08 + 0.6 * smoothstep(0, 0.5, fallen)[:, None])
    radius = upper + smoothstep(-0.3, 1.3, fallen) * (radii(waist, 0.2) + 0.022 - upper) * smoothstep(0, 0.3, fallen)
    placed = polar(points) * radius / np.abs(polar(points))
    return np.c_[placed.real + axis[0], points[:, 1], placed.imag + axis[1]]


def _simplified(vertices: np.ndarray, faces: np.ndarray, count: int) -> np.ndarray:
    import meshoptimizer

    indices, locked = faces.astype(np.uint32).ravel(), meshoptimizer.SIMPLIFY_LOCK_BORDER
    kept, wanted = np.zeros_like(indices), {"target_index_count": 3 * count, "target_error": 1.0}
    length = meshoptimizer.simplify(kept, indices, vertices.astype("f4"), options=locked, **wanted)
    return kept[:length].reshape(-1, 3).astype(np.int32)


def _piece(garment: Garment, vertices: np.ndarray, faces: np.ndarray) -> GarmentPiece:
    """`vertices` may hold several layers of the body's."""
    used, index = np.unique(faces, return_inverse=True)
    return GarmentPiece(garment, vertices.reshape(-1, 3)[used], index.reshape(-1, 3), used % vertices.shape[-2])


def _lining(
    garment: Garment, outer: np.ndarray, inner: np.ndarray, faces: np.ndarray, wanted: np.ndarray
) -> GarmentPiece:
    sides = np.stack([faces, np.roll(faces, -1, axis=1)], axis=2).reshape(-1, 2)
    a, b = sides[~np.isin(sides @ (1, len(outer)), sides @ (len(outer), 1)) & wanted[sides].all(1)].T
    strip = np.r_[np.c_[b, a, a + len(outer)], np.c_[b, a + len(outer), b + len(outer)]]
    return _piece(garment, np.stack([outer, inner]), strip)


def _shoe(body: AnnyBody, rest: np.ndarray, joints: np.ndarray, side: str) -> GarmentPiece:
    """A rounded hull of the foot."""
    ankle = joints[body.joint_names.index(f"foot.{side}")]
    foot = np.flatnonzero((rest[:, 1] < ankle[1] + 0.012) & (rest[:, 0] * ankle[0] > 0))
    ball = pillow((0, 0, 0), (1, 1, 1))
    directions = unit(ball.vertices * (1.6, 1.6, 0.7))
    hull = scipy.special.softmax(directions @ rest[foot].T / 0.003, axis=1) @ rest[foot] + 0.007 * directions
    hull[:, 1] = np.maximum(hull[:, 1], rest[foot, 1].min() - 0.004)
    heel = foot[rest[foot, 1].argmin()]
    shoe = _piece(Garment.SHOES, hull, _simplified(hull, welded(hull)[ball.faces], _TRIANGLES[Garment.SHOES]))
    return replace(shoe, sources=np.full(len(shoe.sources), heel))
