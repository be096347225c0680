"""The bust: head and shoulders cut from the body, with eyeballs, teeth and their plain colours, in one atlas."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from ...scene.face.arkit import ARKIT_NAMES
from ...scene.mesh import smoothstep, vertex_normals
from ...scene.pose import from_vectors
from ..common.meshes import adjacency
from ..common.template import EYES, Part
from .body import AnnyBody

EYE_RADIUS_M = 0.0156  # anny's lids are made for a ball that is larger than life
EYE_X_M = 0.0312
IRIS_RADIUS_M = 0.0058
EYE_CAP_RAD = np.radians(100)
GAZE_RAD = 0.42  # at full weight the iris moves as far as a real one does in a turn of 35 degrees
TEETH_HEIGHT_M = 0.018  # crowns and gum
BITE_Y_M = -0.0745

# Where each tooth ends, in metres along the arch from its middle.
_UPPER_TEETH_M = np.array([0, 0.0086, 0.0153, 0.023, 0.030, 0.037, 0.047, 0.06])
_LOWER_TEETH_M = np.array([0, 0.0054, 0.0113, 0.018, 0.025, 0.032, 0.043, 0.06])
_HALF_ARCH_M = 0.051
_GUM = np.array([170, 92, 92])
BOTTOM_Y_M = -0.37
_IDENTITY_SIZE = 90
_TEETH_SHARE = 0.8  # of the tongue's motion; at the full share the lower teeth never show above the lip
_ATLAS = 1024
_MARGIN = 6
_Piece = tuple[Part, np.ndarray, np.ndarray]  # with its faces, and their corners' places in the atlas, (F, 3, 2)


def grid_faces(rows: int, columns: int) -> np.ndarray:
    """The triangles of a grid whose vertices are stored row by row."""
    index = np.arange(rows * columns).reshape(rows, columns)
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    return np.concatenate([np.stack([a, b, c], -1), np.stack([a, c, d], -1)]).reshape(-1, 3)


def eyeball(rings: int = 9, spokes: int = 18) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Vertices about the origin, faces and UVs of the front of an eye that looks along +Z."""
    polar = np.r_[0, np.linspace(0, EYE_CAP_RAD, rings + 1)[1:].repeat(spokes)]
    around = np.r_[0, np.tile(np.arange(spokes) * 2 * np.pi / spokes, rings)]
    outward = np.c_[np.cos(around), np.sin(around)]
    vertices = EYE_RADIUS_M * np.c_[outward * np.sin(polar)[:, None], np.cos(polar)]
    ring, spoke = np.divmod(np.arange((rings + 1) * (spokes + 1)), spokes + 1)
    faces = np.where(ring == 0, 0, 1 + (ring - 1) * spokes + spoke % spokes)[grid_faces(rings + 1, spokes + 1)]
    uvs = 0.5 + 0.5 * outward * (1, -1) * (polar / EYE_CAP_RAD)[:, None]
    return vertices, faces[(faces != np.roll(faces, 1, axis=1)).all(1)], uvs


def gaze_shapes(vertices: np.ndarray, side: str) -> np.ndarray:
    """An eyeball's blendshapes, (52, V, 3). They move it along tangents, and the decoder restores its radius."""
    outward = 1 if side == "Left" else -1
    axes = {"Up": (-1, 0, 0), "Down": (1, 0, 0), "Out": (0, outward, 0), "In": (0, -outward, 0)}
    shapes = np.zeros((len(ARKIT_NAMES), *vertices.shape))
    for direction, axis in axes.items():
        shapes[ARKIT_NAMES.index(f"eyeLook{direction}{side}")] = GAZE_RAD * np.cross(axis, vertices)
    return shapes


def teeth(upper: bool, rows: int = 4, columns: int = 21) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Vertices, faces and UVs of the outer wall of a dental arch. v is 0 at the biting edge; u runs along +X."""
    rise, along = np.meshgrid(np.linspace(0, 1, rows), np.linspace(0, 1, columns), indexing="ij")
    angle, setback = (along - 0.5) * np.radians(176), (0 if upper else 0.003) + 0.002 * rise**2
    x, z = (0.029 - setback) * np.sin(angle), (0.038 - setback) * np.cos(angle) - 0.016
    # The arches rise towards the molars, as a smile does, and the upper one overlaps the lower.
    y = BITE_Y_M + 0.004 * np.sin(angle) ** 2 + (TEETH_HEIGHT_M * rise - 0.001 if upper else -TEETH_HEIGHT_M * rise)
    faces = grid_faces(rows, columns)
    vertices = np.stack([x, y, z], -1).reshape(-1, 3)
    return vertices, faces[:, ::-1] if upper else faces, np.c_[along.ravel(), rise.ravel()]


def _mix(first: np.ndarray | tuple, second: np.ndarray | tuple, share: np.ndarray) -> np.ndarray:
    return np.asarray(first) + share[:, None] * np.subtract(second, first)


def default_colours(part: Part, points: np.ndarray) -> np.ndarray:
    """RGB, (n, 3) in 0..255 under white light, at the `points`, (n, 3), of one part of the resting template."""
    x, y, z = points.T
    if part in EYES:
        radius = np.hypot(np.abs(x) - EYE_X_M, y) / IRIS_RADIUS_M
        iris = _mix((14, 12, 12), (84, 62, 44), smoothstep(0.3, 0.42, radius) * smoothstep(1.15, 0.75, radius))
        return _mix(iris, (205, 198, 192), smoothstep(0.94, 1.08, radius))
    if part in (Part.UPPER_TEETH, Part.LOWER_TEETH):
        return _teeth(points, upper=part == Part.UPPER_TEETH)
    if part == Part.TONGUE:
        groove = 0.25 * np.exp(-((x / 0.002) ** 2)) * smoothstep(0.016, 0.006, z)
        light = 1 - groove - 0.4 * smoothstep(0.008, 0.024, np.abs(x))
        return light[:, None] * _mix((30, 12, 14), (178, 98, 100), smoothstep(-0.035, 0.018, z))
    return _mix((22, 10, 11), (128, 58, 60), smoothstep(-0.002, 0.034, z))


def _teeth(points: np.ndarray, upper: bool) -> np.ndarray:
    x, y, z = points.T
    angle = np.abs(np.arctan2(x / 0.029, (z + 0.016) / 0.038))
    level = y - 0.004 * np.sin(angle) ** 2
    rise = level - BITE_Y_M + 0.001 if upper else BITE_Y_M - level
    ends = _UPPER_TEETH_M if upper else _LOWER_TEETH_M
    across = np.abs(2 * (np.interp(angle / (np.pi / 2) * _HALF_ARCH_M, ends, np.arange(len(ends))) % 1) - 1)
    enamel = _mix((226, 216, 196), (140, 122, 104), 0.7 * across**8)
    enamel = _mix(enamel, (50, 28, 28), smoothstep(0.0005, -0.0003, rise - 0.0012 * across**6))
    colours = _mix(enamel, _GUM, smoothstep(-0.0006, 0.0006, rise - (0.0105 - 0.003 * across**2)))
    return colours * ((1.0 if upper else 0.7) * (0.25 + 0.75 * smoothstep(1.25, 0.2, angle)))[:, None]


def cut_bust(body: AnnyBody) -> dict[str, np.ndarray]:
    """The template's arrays for the bust, apart from the landmark anchors and the expression prior."""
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
        pieces.append((part, faces + len(rest), boxed(uvs[faces], box)))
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

    used, faces = np.unique(np.concatenate([faces for _, faces, _ in pieces]), return_inverse=True)
    corners = np.concatenate([uvs for _, _, uvs in pieces]).reshape(-1, 2)
    uvs, face_uvs = np.unique(corners.astype(np.float32), axis=0, return_inverse=True)
    rest, people, head_share = rest[used], people[:, used], head_share[used]
    # The head picks the directions; the shoulders follow as far as they go with it.
    on_head = people[:, head_share > 0.9].reshape(len(people), -1).astype(np.float64)
    directions = np.linalg.eigh(on_head @ on_head.T)[1][:, ::-1][:, :_IDENTITY_SIZE]
    return {
        "vertices": rest,
        "faces": faces.reshape(-1, 3).astype(np.int32),
        "face_part": np.concatenate([np.full(len(each), part, np.uint8) for part, each, _ in pieces]),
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
    """A body's vertices and joints, `points`, with the arms lowered into the bind pose."""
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


def _body_pieces(body: AnnyBody, rest: np.ndarray, islands: dict[Part, np.ndarray]) -> list[_Piece]:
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
    return [(part, body.faces[chosen], boxed(flat, box)) for part, chosen, flat, box in layout]


def _torso_flat(points: np.ndarray, facing: int) -> np.ndarray:
    """UVs for the torso's front (`facing` 1) or back (-1), with most of the room for the neck and the collar."""
    x, y, z = np.moveaxis(points, -1, 0)
    # Unrolled, and seen from a little above, so that the neck's sides and the shoulders' tops get texels too.
    across, down = x + 0.04 * np.arctan2(x, facing * (z + 0.1)), 0.5 * facing * (z + 0.1) - y
    return np.stack([_magnified(across, 0, 0.1, 1.5), _magnified(down, 0.19, 0.07, 5)], -1)


def _magnified(values: np.ndarray, centre: float, spread: float, gain: float) -> np.ndarray:
    """A monotone remapping of `values` that stretches the range near `centre` by 1 + `gain`."""
    return values + gain * 1.25 * spread * np.tanh((values - centre) / (1.25 * spread))


def boxed(uvs: np.ndarray, box: tuple[int, int, int, int]) -> np.ndarray:
    low, high = uvs.min((0, 1)), uvs.max((0, 1))
    return (np.add(box[:2], _MARGIN) + (uvs - low) / (high - low) * np.subtract(box[2:], 2 * _MARGIN)) / _ATLAS
