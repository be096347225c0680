"""The body below the bust: dressed in a top, trousers and shoes with few triangles, and skinned to our own bones."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.special

from ...render.room.furniture import pillow
from ...scene.body.figure import BONE_COUNT, CAPS, FINGER_BONES, LOWER_SLEEVES, MID_SLEEVES, UPPER_SLEEVES
from ...scene.body.joints import ANKLES, CHEST, COLLARS, HEAD, HIPS, KNEES, NECK, SHOULDERS, SPINE, THIGHS, WRISTS
from ...scene.mesh import smoothstep, unit, vertex_normals, welded
from ..common.meshes import adjacency, laplacian, smooth_field
from ..common.template import Garment
from .body import AnnyBody
from .bust import BOTTOM_Y_M, lower_arms

_HEM_Y_M, _CUFF_M = -0.735, 0.012  # the cuff is short of the wrist
_TRIANGLES = {Garment.TOP: 2200, Garment.TROUSERS: 1500, Garment.HANDS: 2200, Garment.SHOES: 220}
_SHAPES = 10
# The bones that share each of anny's, by the start of its name. A pair is (left, right).
_TRUNK = {
    "root": [HIPS], "pelvis": [HIPS], "spine05": [HIPS], "spine04": [HIPS, SPINE], "spine03": [SPINE],
    "spine02": [SPINE, CHEST], "spine01": [CHEST], "neck": [NECK], "head": [NECK], "eye": [NECK],
}  # fmt: skip
_LIMBS = {
    "clavicle": [COLLARS], "shoulder": [COLLARS], "upperarm01": [UPPER_SLEEVES],
    "upperarm02": [SHOULDERS], "lowerarm01": [MID_SLEEVES], "lowerarm02": [LOWER_SLEEVES], "wrist": [WRISTS],
    "metacarpal": [WRISTS], "upperleg": [THIGHS], "lowerleg": [KNEES], "foot": [ANKLES], "toe": [ANKLES],
} | {f"finger{f + 1}-{j + 1}": [FINGER_BONES[:, f, j]] for f in range(5) for j in range(3)}  # fmt: skip


@dataclass(frozen=True, eq=False)
class GarmentPiece:
    garment: Garment
    vertices: np.ndarray  # (V, 3)
    faces: np.ndarray  # (F, 3)
    sources: np.ndarray  # (V,): the vertex of the body that each one moves with


def tailor(
    body: AnnyBody, rest: np.ndarray, joints: np.ndarray, below: np.ndarray, seam: np.ndarray
) -> list[GarmentPiece]:
    """Clothes for the faces that `below` masks. `rest` and `joints` are the body's, in the bind pose.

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
    """The vertices `rest` with the chest smoothed flat, as under a loose top, which suits anyone."""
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
    """`points` moved horizontally onto cloth that falls from the ring `chest` to just outside the ring `waist`."""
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
    """A piece with only the vertices that `faces` use. `vertices` may be a stack of copies of the body."""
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
    """A shoe, made as a rounded hull of the foot."""
    ankle = joints[body.joint_names.index(f"foot.{side}")]
    foot = np.flatnonzero((rest[:, 1] < ankle[1] + 0.012) & (rest[:, 0] * ankle[0] > 0))
    ball = pillow((0, 0, 0), (1, 1, 1))
    directions = unit(ball.vertices * (1.6, 1.6, 0.7))
    hull = scipy.special.softmax(directions @ rest[foot].T / 0.003, axis=1) @ rest[foot] + 0.007 * directions
    hull[:, 1] = np.maximum(hull[:, 1], rest[foot, 1].min() - 0.004)
    heel = foot[rest[foot, 1].argmin()]
    shoe = _piece(Garment.SHOES, hull, _simplified(hull, welded(hull)[ball.faces], _TRIANGLES[Garment.SHOES]))
    return replace(shoe, sources=np.full(len(shoe.sources), heel))


def rig(body: AnnyBody, bust: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The template's `body_*` arrays. Their vertices begin with the bust's."""
    bust_sources = bust["body_vertex"].clip(0)  # eyes and teeth are not the body's, and follow only the head
    count, bust_count = len(body.vertices), len(bust_sources)
    mean = np.r_[body.vertices, body.joints]
    bound = lower_arms(body, mean)
    shapes = np.array([lower_arms(body, mean + shape) - bound for shape in _main_shapes(body)])
    below = bound[body.faces, 1].max(1) <= BOTTOM_Y_M
    seam = np.intersect1d(body.faces[below], bust_sources)
    eased = flat_chested(body, bound[:count])
    pieces = tailor(body, eased, bound[count:], below, seam)

    sources = np.concatenate([bust_sources, *(piece.sources for piece in pieces)])
    starts = bust_count + np.cumsum([0, *(len(piece.sources) for piece in pieces)])
    faces = np.concatenate([piece.faces + start for piece, start in zip(pieces, starts, strict=False)])
    first = np.zeros(count, np.int64)
    first[bust_sources] = np.arange(bust_count)
    faces = np.where(np.isin(sources[faces], seam), first[sources[faces]], faces)
    kept, index = np.unique(np.r_[np.arange(bust_count), faces.ravel()], return_inverse=True)
    garments = np.repeat([Garment.TOP, *(piece.garment for piece in pieces)], np.diff(np.r_[0, starts]))

    weights = _cloth_weights(body)[sources[kept]]
    weights[:bust_count] *= 1 - bust["head_share"][:, None]
    weights[:bust_count, HEAD] = bust["head_share"]
    bones = np.argsort(-weights, axis=1)[:, :4]
    weights = np.take_along_axis(weights, bones, axis=1)
    picks = _joint_picks(body, bound)
    joints = picks @ bound
    joints[HEAD], joint_shapes = bust["neck"], picks @ shapes
    eased_bust = bust["vertices"] + (eased - bound[:count])[bust_sources]
    return {
        "body_vertices": np.concatenate([eased_bust, *(piece.vertices for piece in pieces)])[kept],
        "body_faces": index[bust_count:].reshape(-1, 3).astype(np.int32),
        "body_garment": garments[kept].astype(np.uint8),
        "body_bones": bones.astype(np.uint8),
        "body_weights": weights / weights.sum(1, keepdims=True),
        "body_joints": joints,
        "body_shapes": np.concatenate([shapes[:, sources[kept]], joint_shapes], axis=1),
    }


def _main_shapes(body: AnnyBody) -> np.ndarray:
    """The principal components of adults' bodies, each scaled to one standard deviation."""
    people = (body.people - body.people.mean(0)).reshape(len(body.people), -1)
    directions = np.linalg.eigh(people @ people.T)[1][:, ::-1][:, :_SHAPES]
    return (directions.T @ people).reshape(_SHAPES, -1, 3) / np.sqrt(len(people))


def _cloth_weights(body: AnnyBody) -> np.ndarray:
    """Skinning weights, (V, BONE_COUNT), smoothed because cloth bends more gently than skin."""
    weights, edges = body.skin @ _bone_map(body.joint_names), adjacency(body.faces, len(body.vertices))
    mean, clothed = edges / edges.sum(1)[:, None], 1 - body.moved_by("wrist.L") - body.moved_by("wrist.R")
    for _ in range(4):
        weights += 0.7 * clothed[:, None] * (mean @ weights - weights)
    for cap, arm in zip(CAPS, zip(UPPER_SLEEVES, SHOULDERS, strict=True), strict=True):
        on_trunk, on_arm = weights[:, [SPINE, CHEST, *COLLARS]].sum(1), weights[:, arm].sum(1)
        between = 2 * on_trunk * on_arm
        weights *= 1 - between[:, None]
        weights[:, cap] = between
    return weights


def _bone_map(names: list[str]) -> np.ndarray:
    shares = np.zeros((len(names), BONE_COUNT))
    for row, name in zip(shares, names, strict=True):
        sided = {start: [pair[int(name.endswith(".R"))] for pair in pairs] for start, pairs in _LIMBS.items()}
        (bones,) = (bones for start, bones in (_TRUNK | sided).items() if name.startswith(start))
        np.add.at(row, bones, 1 / len(bones))
    return shares


def _joint_picks(body: AnnyBody, bound: np.ndarray) -> np.ndarray:
    """The matrix from the body's vertices and joints to a figure's joints, followed by the ten fingertips."""
    count = len(body.vertices)
    names = [["root"], ["spine03"], ["spine02", "spine01"], ["neck01"] * 11 + ["spine01"], ["neck02", "neck03"]]
    for limb in (("clavicle", "upperarm01", "lowerarm01", "wrist"), ("upperleg01", "lowerleg01", "foot")):
        names += [[f"{name}.{side}"] for side in "LR" for name in limb]
    names += [[f"finger{finger}-{joint}.{side}"] for side in "LR" for finger in "12345" for joint in "123"]
    rows = [[count + body.joint_names.index(name) for name in mixed] for mixed in names]
    for name in (f"finger{finger}-3.{side}" for side in "LR" for finger in "12345"):
        reach = np.linalg.norm(bound[:count] - bound[count + body.joint_names.index(name)], axis=1)
        rows.append(np.argsort(-reach * (body.moved_by(name) > 0.5))[:8].tolist())
    return np.array([np.bincount(row, minlength=len(bound)) / len(row) for row in rows])
