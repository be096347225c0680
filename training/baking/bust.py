"""Cuts head and shoulders from the body, adds eyeballs and teeth, and lays all out in one atlas."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from ...scene.face.arkit import ARKIT_NAMES
from ...scene.mesh import smoothstep, vertex_normals
from ...scene.pose import from_vectors
from ..common.meshes import adjacency
from ..common.template import EYES, Part
from .body import AnnyBody
from .parts import eyeball, gaze_shapes, teeth

BOTTOM_Y_M = -0.37
_IDENTITY_SIZE = 90
_TEETH_SHARE = 0.8  # of the tongue's motion; at the full share the lower teeth never show above the lip
_ATLAS = 1024
_MARGIN = 6
HAIR_BOX = (608, 928, 416, 96)  # left free for long hair


@dataclass(frozen=True, eq=False)
class _BustPart:
    part: Part
    faces: np.ndarray  # into the body's vertices, followed by the added ones
    corner_uvs: np.ndarray  # (F, 3, 2) in the atlas


def cut_bust(body: AnnyBody) -> dict[str, np.ndarray]:
    """The template's arrays, less the landmarks and the expression prior."""
    count = len(body.vertices)
    rest = lower_arms(body, np.r_[body.vertices, body.joints])[:count]
    islands = _islands(body)
    rest[np.unique(body.faces[islands[Part.TONGUE]])] += (0, -0.003, -0.002)  # to lie behind the lower teeth
    pieces = _body_pieces(body, rest, islands)
    people, expression, head_share = body.people[:, :count], body.expression, body.moved_by("neck02")
    head_share = smoothstep(0, 1, (head_share + body.moved_by("neck03") + body.moved_by("head")) / 3)
    people = people - people.mean(0)

    def add(part: Part, made: tuple[np.ndarray, ...], box: tuple, host: np.ndarray, shapes: np.ndarray) -> None:
        nonlocal rest, people, expression, head_share
        vertices, faces, uvs = made
        pieces.append(_BustPart(part, faces + len(rest), boxed(uvs[faces], box)))
        people = np.concatenate([people, _carried(vertices, rest[host]) @ people[:, host]], axis=1)
        rest, expression = np.r_[rest, vertices], np.concatenate([expression, shapes], axis=1)
        head_share = np.r_[head_share, np.ones(len(vertices))]

    for part, side, left in zip(EYES, ("Left", "Right"), (0, 160), strict=True):
        ball, faces, uvs = eyeball()
        placed = (ball + body.joint(f"eye.{side[0]}"), faces, uvs)
        add(part, placed, (left, 736, 160, 160), np.unique(body.faces[islands[part]]), gaze_shapes(ball, side))
    mouth, tongue = (np.unique(body.faces[islands[part]]) for part in (Part.MOUTH, Part.TONGUE))
    mouth = mouth[rest[mouth, 2] > -0.01]
    upper, lower = teeth(upper=True), teeth(upper=False)
    add(Part.UPPER_TEETH, upper, (320, 736, 288, 80), mouth, np.zeros((len(ARKIT_NAMES), *upper[0].shape)))
    is_jaw = np.array([name.startswith("jaw") for name in ARKIT_NAMES])[:, None, None]
    jaw = _carried(lower[0], rest[tongue]) @ expression[:, tongue] * is_jaw * _TEETH_SHARE
    add(Part.LOWER_TEETH, lower, (320, 816, 288, 80), mouth, jaw)

    used, faces = np.unique(np.concatenate([piece.faces for piece in pieces]), return_inverse=True)
    corners = np.concatenate([piece.corner_uvs for piece in pieces]).reshape(-1, 2)
    uvs, face_uvs = np.unique(corners.astype(np.float32), axis=0, return_inverse=True)
    rest, people, head_share = rest[used], people[:, used], head_share[used]
    # The head picks the directions; the shoulders follow as far as they go with it.
    on_head = people[:, head_share > 0.9].reshape(len(people), -1).astype(np.float64)
    directions = np.linalg.eigh(on_head @ on_head.T)[1][:, ::-1][:, :_IDENTITY_SIZE]
    return {
        "vertices": rest,
        "faces": faces.reshape(-1, 3).astype(np.int32),
        "face_part": np.concatenate([np.full(len(piece.faces), piece.part, np.uint8) for piece in pieces]),
        "uvs": uvs,
        "face_uvs": face_uvs.reshape(-1, 3).astype(np.int32),
        "identity": np.tensordot(directions.T, people, 1) / np.sqrt(len(people)),
        "expression": expression[:, used],
        "head_share": head_share,
        "neck": (body.joint("neck02") + body.joint("neck03")) / 2 * (0, 1, 1),
        "body_vertex": np.where(used < count, used, -1).astype(np.int32),
    }


def _carried(points: np.ndarray, hosts: np.ndarray) -> np.ndarray:
    """The matrix that moves `points` by the affine map that best fits the motion of `hosts`."""
    return np.c_[points, np.ones(len(points))] @ np.linalg.pinv(np.c_[hosts, np.ones(len(hosts))])


def lower_arms(body: AnnyBody, points: np.ndarray) -> np.ndarray:
    """The bind pose of `points`, which are the vertices and then the joints of someone like `body`."""
    points = points.astype(np.float64)
    for side, degrees in (("L", -30), ("R", 30)):
        shoulder = f"upperarm01.{side}"
        local = points - points[len(body.vertices) + body.joint_names.index(shoulder)]
        turned = local @ from_vectors(np.radians([0, 0, degrees])).T
        points += np.r_[body.moved_by(shoulder), body.hung_from(shoulder)][:, None] * (turned - local)
    return points


def _islands(body: AnnyBody) -> dict[Part, np.ndarray]:
    """A mask of the body's faces for each part, found from a place in anny's UV layout."""
    island = connected_components(adjacency(body.face_uvs, len(body.uvs)))[1][body.face_uvs[:, 0]]
    centres = body.uvs[body.face_uvs].mean(1)
    places = {
        Part.SKIN: [(0.8, 0.5)],
        Part.TORSO: [(0.38, 0.3)],
        Part.SOCKETS: [(0.04, 0.41), (0.12, 0.41)],
        Part.MOUTH: [(0.84, 0.93)],
        Part.TONGUE: [(0.635, 0.04)],
        Part.LEFT_EYE: [(0.766, 0.05), (0.779, 0.062)],
        Part.RIGHT_EYE: [(0.807, 0.05), (0.794, 0.062)],
    }
    return {
        part: np.isin(island, [island[np.linalg.norm(centres - uv, axis=1).argmin()] for uv in uvs])
        for part, uvs in places.items()
    }


def _body_pieces(body: AnnyBody, rest: np.ndarray, islands: dict[Part, np.ndarray]) -> list[_BustPart]:
    corners, uvs = rest[body.faces], body.uvs[body.face_uvs]
    centres = corners.mean(1)
    head = uvs[islands[Part.SKIN]]
    head = np.stack([_magnified(head[..., 1], 0.517, 0.085, 3.4), _magnified(head[..., 0], 0.872, 0.065, 2.2)], -1)
    sockets = islands[Part.SOCKETS] & (centres[:, 2] > -0.004)
    torso = islands[Part.TORSO] & (corners[..., 1].max(1) > BOTTOM_Y_M)
    front = vertex_normals(rest, body.faces)[body.faces].mean(1)[:, 2] > -0.3
    layout = [
        (Part.SKIN, islands[Part.SKIN], head, (0, 0, 1024, 736)),
        (Part.SOCKETS, sockets, uvs[sockets], (0, 896, 128, 128)),
        (Part.MOUTH, islands[Part.MOUTH], uvs[islands[Part.MOUTH]], (128, 896, 224, 128)),
        (Part.TONGUE, islands[Part.TONGUE], uvs[islands[Part.TONGUE]][..., ::-1], (352, 896, 192, 128)),
        (Part.TORSO, torso & front, _torso_flat(corners[torso & front], 1), (608, 736, 416, 192)),
        (Part.TORSO, torso & ~front, _torso_flat(corners[torso & ~front], -1), (544, 896, 64, 128)),
    ]
    return [_BustPart(part, body.faces[chosen], boxed(flat, box)) for part, chosen, flat, box in layout]


def _torso_flat(points: np.ndarray, facing: int) -> np.ndarray:
    """The front of the torso (`facing` 1) or its back (-1), with most of the room for the neck and the collar."""
    x, y, z = np.moveaxis(points, -1, 0)
    # Unrolled, and seen from a little above, so that the neck's sides and the shoulders' tops get texels too.
    across, down = x + 0.04 * np.arctan2(x, facing * (z + 0.1)), 0.5 * facing * (z + 0.1) - y
    return np.stack([_magnified(across, 0, 0.1, 1.5), _magnified(down, 0.19, 0.07, 5)], -1)


def _magnified(values: np.ndarray, centre: float, spread: float, gain: float) -> np.ndarray:
    """A monotone map that gives the range near `centre` 1 + `gain` times the room."""
    return values + gain * 1.25 * spread * np.tanh((values - centre) / (1.25 * spread))


def boxed(uvs: np.ndarray, box: tuple[int, int, int, int]) -> np.ndarray:
    low, high = uvs.min((0, 1)), uvs.max((0, 1))
    return (np.add(box[:2], _MARGIN) + (uvs - low) / (high - low) * np.subtract(box[2:], 2 * _MARGIN)) / _ATLAS
