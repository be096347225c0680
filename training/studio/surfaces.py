"""A studio subject ready to draw: a shirt, retouched skin and eye pictures, and one surface for each material."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter, gaussian_filter1d
from scipy.spatial import KDTree

from ...capture.video.photos import load_still
from ...scene.mesh import smoothstep, split_seams, vertex_normals
from ..common.meshes import tube_faces
from . import shaders
from .hair import grow, scalp
from .head import StudioHead
from .takes import Appearance, Outfit
from .wardrobe import Tube, glasses, shirt_front, tube_mesh

_AROUND = np.linspace(-np.pi, np.pi, 96, endpoint=False)  # from the front, towards the subject's left
_AXIS_Z = -0.088
_BODY_ROWS = 36
# Outlines below the collar: half the width, z at the front and back, and y at the front, sides and back.
_OUTLINES = (
    (0.135, -0.014, -0.195, -0.222, -0.178, -0.172),
    (0.195, 0.008, -0.210, -0.262, -0.208, -0.215),
    (0.228, 0.024, -0.218, -0.315, -0.275, -0.280),
    (0.243, 0.032, -0.218, -0.420, -0.410, -0.410),
    (0.250, 0.028, -0.205, -0.750, -0.750, -0.750),
)

_FINEST_PX = 1024  # a skin finer than the cameras resolve would shimmer
_IRIS_RADIUS_M, _IRIS_RADIUS_UV = 0.006, 0.118
_BLANK = np.zeros((1, 1, 3), np.uint8)


def above_collar(points: np.ndarray) -> np.ndarray:
    """The height, (V,), of `points` over the neckline, which dips towards the front."""
    forward = points[:, 2] - _AXIS_Z
    return points[:, 1] + 0.146 + 0.42 * forward + 1.8 * np.clip(forward, 0, 0.06) ** 2


def neckline(skin: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """The ring, (around, 3), where the collar meets the skin."""
    height = above_collar(skin)
    edges = faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    over, under = edges[(height[edges[:, 0]] > 0) & (height[edges[:, 1]] <= 0)].T
    cuts = skin[over] + (skin[under] - skin[over]) * (height[over] / (height[over] - height[under]))[:, None]
    ring = np.stack([np.interp(_AROUND, _bearing(cuts), axis, period=2 * np.pi) for axis in cuts.T], axis=1)
    return gaussian_filter1d(ring, 1.5, axis=0, mode="wrap")


def tucked_in(vertices: np.ndarray, ring: np.ndarray) -> np.ndarray:
    """`vertices`, with those below the neckline drawn in under the collar, where they cannot poke through the cloth."""
    below = above_collar(vertices) < -0.002
    hidden = np.stack([np.interp(_bearing(vertices[below]), _AROUND, x, period=2 * np.pi) for x in ring.T], axis=1)
    tucked = vertices.copy()
    tucked[below] = hidden - (0, 0.004, 0)
    return tucked


def shirt_mesh(ring: np.ndarray, build: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The vertices (V, 3), faces (F, 3) and dye (V,), from 0 to 1, of a shirt whose collar lies on `ring`."""
    sine, cosine = np.sin(_AROUND), np.cos(_AROUND)
    outward = np.stack([sine, np.zeros_like(sine), cosine], axis=1)
    slope = outward * (0.55 + 0.35 * sine**2)[:, None] - (0, 1, 0) * (0.85 - 0.3 * sine**2)[:, None]
    # The collar's section: how far out from the skin, how far down the slope, and its dye.
    section = ((-0.003, 0, 0.3), (0.002, -0.002, 0.8), (0.0045, 0.001, 0.85), (0.005, 0.012, 0.85), (0.004, 0.015, 0.5))
    collar = [ring + out * outward + down * slope for out, down, _ in section]
    outlines = [ring + 0.005 * outward + 0.017 * slope]
    for half_width, front_z, back_z, front_y, side_y, back_y in _OUTLINES:
        y = side_y + (np.where(cosine > 0, front_y, back_y) - side_y) * cosine**2
        z = (front_z + back_z) / 2 + (front_z - back_z) / 2 * cosine
        outlines.append(np.stack([build * half_width * sine, y, z], axis=1))
    spacing = np.linalg.norm(np.diff(outlines, axis=0), axis=2).mean(axis=1)
    along = np.concatenate([[0], spacing.cumsum()])
    body = CubicSpline(along, outlines, bc_type="natural")(along[-1] * np.linspace(0, 1, _BODY_ROWS) ** 1.6)

    x, y = np.abs(body[..., 0]) / build, body[..., 1]
    folds = gaussian_filter(np.random.default_rng(0).normal(size=x.shape), (4, 1.1), mode="wrap")
    armpit = np.exp(-(((x - 0.165) / 0.014) ** 2)) * smoothstep(-0.27, -0.38, y)
    body += outward * (0.02 * folds * smoothstep(-0.17, -0.28, y) - 0.018 * armpit)[..., None]

    grid = np.concatenate([collar, body])
    dye = np.repeat([shade for *_, shade in section] + [1.0] * _BODY_ROWS, len(_AROUND))
    return grid.reshape(-1, 3), tube_faces(*grid.shape[:2]), dye


def _bearing(points: np.ndarray) -> np.ndarray:
    return np.arctan2(points[:, 0], points[:, 2] - _AXIS_Z)


@dataclass(frozen=True, slots=True)
class Tile:
    picture: np.ndarray  # (side, side, 3) uint8
    faces: np.ndarray  # (F, 3), into the two arrays below
    source: np.ndarray  # (n,), into the head's vertices
    uvs: np.ndarray  # (n, 2), with v down

    def colours(self, count: int) -> np.ndarray:
        """The linear colour, (count, 3), of each of the head's vertices; NaN off this tile."""
        colours = np.full((count, 3), np.nan)
        column, row = (self.uvs * len(self.picture)).astype(int).clip(0, len(self.picture) - 1).T
        colours[self.source] = (cv2.blur(self.picture, (5, 5))[row, column] / 255) ** 2.2
        return colours


def read_skin(head: StudioHead, folder: Path, subject: str, painted_collar: bool) -> list[Tile]:
    """A subject's two skin textures, for the face and the back of the head, with any painted collar removed."""
    tiles = []
    for index, (part, name) in enumerate((("face", "face"), ("head_neck", "head"))):
        picture, chosen = _picture(folder / f"{subject}_{name}.jpg"), head.part(part)
        if len(picture) > _FINEST_PX:
            picture = cv2.resize(picture, (_FINEST_PX, _FINEST_PX), interpolation=cv2.INTER_AREA)
        faces, source, uv_index = split_seams(head.faces[chosen], head.face_uvs[chosen])
        tiles.append(Tile(picture, faces, source, (head.uvs[uv_index] - (index, 1)) * (1, -1)))
    if not painted_collar:
        return tiles
    (x, y, z), height = head.rest.T, above_collar(head.rest)
    clothed = (height < 0.008) | ((height < 0.036) & (z < -0.035)) | ((y < -0.062) & (z < -0.066))
    throat = ~clothed & (y < -0.09) & (z < -0.03) & (np.abs(x) > 0.02)
    bare = 255 * np.nanpercentile(tiles[0].colours(len(x))[throat], 65, axis=0) ** (1 / 2.2)
    return [_painted_over(tile, clothed, bare) for tile in tiles]


def seam_gains(head: StudioHead, tiles: list[Tile]) -> list[np.ndarray]:
    """Gains, (V, 3) for each of the two tiles, that bring them to one colour where they meet."""
    front, back = (tile.colours(len(head.rest)) for tile in tiles)
    seam = np.flatnonzero(np.isfinite(front[:, 0] + back[:, 0]))
    step = np.log((front[seam] + 0.01) / (back[seam] + 0.01)).clip(-0.5, 0.5)
    distance, nearest = KDTree(head.rest[seam]).query(head.rest, k=4)
    pull = 1 / (distance + 1e-5) ** 2
    spread = (step[nearest] * pull[..., None]).sum(axis=1) / pull.sum(axis=1, keepdims=True)
    spread *= smoothstep(0.03, 0, distance[:, :1])
    return [np.exp(-spread / 2), np.exp(spread / 2)]


def painted_hair(head: StudioHead, tiles: list[Tile]) -> np.ndarray:
    """How surely each vertex, (V,), is hair: scalp that is painted far darker than the nose."""
    x, y, z = head.rest.T
    ear = head.rest[np.argmax(np.where((y > -0.04) & (y < 0.01), x, 0))]
    red = np.fmax(*(tile.colours(len(y))[:, 0] for tile in tiles))
    scalp = np.maximum(smoothstep(0.035, 0.05, y), smoothstep(-0.04, -0.055, z) * smoothstep(-0.07, 0.03, y))
    scalp *= smoothstep(0.016, 0.036, np.linalg.norm(np.column_stack([np.abs(x), y, z]) - ear, axis=1))
    return scalp * smoothstep(0.4, 0.15, np.nan_to_num(red / red[head.landmarks[27:31]].mean(), nan=1))


def with_gloss(picture: np.ndarray) -> np.ndarray:
    """`picture`, with how glossy it is in a fourth channel: pores and stubble break up the sheen."""
    green = picture[..., 1].astype(np.float32) + 8
    pores = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 0.35, green.shape), (0, 0), 0.8)
    gloss = 128 * ((green / cv2.GaussianBlur(green, (0, 0), 4)) ** 4 + pores)
    return np.dstack([picture, gloss.clip(0, 255).astype(np.uint8)])


def woven(upright: float, level: float) -> np.ndarray:
    """A cloth's picture, with stripes that are so much darker. Red holds the grain, and green the stripes."""
    grain = cv2.GaussianBlur(np.random.default_rng(0).normal(128, 24, (512, 512)), (0, 0), 0.8)
    rows, columns = (smoothstep(0, 0.7, np.sin(np.arange(512) * 2 * np.pi / period)) for period in (11, 15))
    return np.dstack([grain, 255 * np.outer(1 - level * rows, 1 - upright * columns), grain])


def read_eye(path: Path) -> np.ndarray:
    """An eye's texture, shrunk so that it does not shimmer, with its vivid iris toned down."""
    image = cv2.resize(_picture(path), (160, 160), interpolation=cv2.INTER_AREA).astype(np.float32)
    grey = image @ np.array([0.3, 0.55, 0.15], np.float32)
    # The brown iris is painted red, which would fade to mauve.
    redness = np.maximum(image[..., :1] - image[..., 1:2], 0)
    return (0.5 * image + 0.5 * grey[..., None] + redness * (-0.05, 0.07, -0.08)).clip(0, 255).astype(np.uint8)


def _painted_over(tile: Tile, chosen: np.ndarray, colour: np.ndarray) -> Tile:
    side = len(tile.picture)
    mask = np.zeros((side, side), np.float32)
    for corners in (tile.uvs * side).astype(np.int32)[tile.faces[chosen[tile.source[tile.faces]].any(axis=1)]]:
        cv2.fillConvexPoly(mask, corners, 1.0)
    share = smoothstep(0, 0.45, cv2.GaussianBlur(mask, (0, 0), side / 70))[..., None]
    return replace(tile, picture=(tile.picture + share * (colour - tile.picture)).astype(np.uint8))


def _picture(path: Path) -> np.ndarray:
    return cv2.cvtColor(load_still(path), cv2.COLOR_RGBA2RGB)


@dataclass(frozen=True, slots=True)
class MaterialSurface:
    shader: str
    picture: np.ndarray  # (height, width, 3 or 4) uint8
    faces: np.ndarray  # (F, 3), into the three arrays below
    source: np.ndarray  # (n,), into the figure's vertices
    uvs: np.ndarray  # (n, 2)
    paint: np.ndarray  # (n, 4), as its shader describes


class StudioMesh:
    """A subject's head and clothes as one mesh, the head's vertices first, cut into surfaces of one material each."""

    def __init__(self, head: StudioHead, folder: Path, subject: str, look: Appearance, style: Outfit | None) -> None:
        skin = head.faces[head.part("face", "head_neck")]
        ring = neckline(head.rest, skin)
        self._worn, shirt_faces, dye = shirt_mesh(ring, look.build)
        shirt_faces, shirt = shirt_faces + len(head.rest), self._worn.reshape(-1, len(ring), 3)
        cloth, buttons = shirt_front(np.delete(shirt, [0, 1, 4], axis=0)) if style and style.collar else ([], [])
        cloth_faces, button_faces = (self._wear(tubes, len(head.rest)) for tubes in (cloth, buttons))
        shirt_faces, on_chest = np.concatenate([shirt_faces, cloth_faces]), len(self._worn)
        frame_faces = self._wear(glasses(head) if style and style.glasses else [], len(head.rest))
        self._moving = smoothstep(0, 0.02, above_collar(head.rest))[:, None]
        self._fixed = tucked_in(head.rest, ring) - head.rest * self._moving
        self.outer_faces = np.concatenate([skin, shirt_faces, button_faces, frame_faces])
        self.blur = _neighbour_mean(self.outer_faces, len(head.rest) + len(self._worn))

        tiles = read_skin(head, folder, subject, look.painted_collar)
        painted = painted_hair(head, tiles) * (look.hair_m > 0)
        hair = np.pad(painted, (0, len(self._worn)))
        for _ in range(12):
            hair = self.blur @ hair
        hair = smoothstep(0.3, 1, hair[: len(head.rest)])
        self._fixed += (0 if style else look.hair_m) * hair[:, None] * vertex_normals(head.rest, skin)
        self.rest = rest = self.dressed(head.rest)
        hair = np.maximum(hair, scalp(head.rest)) if style else hair
        rooted = skin[np.maximum(hair, painted)[skin].min(axis=1) > 0.3]
        self.strands = grow(style.hair, rest, rooted, np.concatenate([skin, shirt_faces])) if style else None

        self.surfaces = []
        for tile, gain in zip(tiles, seam_gains(head, tiles), strict=True):
            gain = gain * look.skin_gain
            if style and not look.hair_m:  # a bald scalp would shine through the strands
                gain += hair[:, None] ** 2 * (1.5 * np.array(style.hair.colour) - gain)
            paint = np.column_stack([gain, hair])[tile.source]
            picture = with_gloss(tile.picture)
            self.surfaces.append(MaterialSurface(shaders.SKIN, picture, tile.faces, tile.source, tile.uvs, paint))
        dye = np.pad(dye, (len(head.rest), len(self._worn) - len(dye)), constant_values=1.2)[:, None]
        weave = woven(*style.stripes if style else (0, 0)), rest[:, :2] * (1.8, -1.3) + (0.5, -0.1)
        self._add(shaders.CLOTH, shirt_faces, dye * (style or look).shirt, 0, weave)
        for faces, colour in ((button_faces, (0.7, 0.68, 0.62)), (frame_faces, style and style.glasses)):
            if colour and len(faces):
                self._add(shaders.MOUTH, faces, colour, 0.25)
        iris = read_eye(folder / f"eye_{look.eyes}.jpg")
        for name, centre in zip(("eyeball_L", "eyeball_R"), head.eye_centres, strict=True):
            # A pupil that looks straight ahead sits a little outside the eyeball's axis; on it, the eyes look crossed.
            pupil = centre + np.array([np.copysign(0.001, centre[0]), 0.0003, 0])
            uvs = 0.5 + (rest - pupil)[:, :2] * (1, -1) * _IRIS_RADIUS_UV / _IRIS_RADIUS_M
            self._add(shaders.EYE, head.faces[head.part(name)], (0.92, 0.86, 0.83), 0, (iris, uvs))
        self._add(shaders.MOUTH, head.faces[head.part("eye_socket_L", "eye_socket_R")], (0.36, 0.14, 0.12), 0.05)
        self._add(shaders.MOUTH, head.faces[head.part("mouth_socket")], (0.33, 0.075, 0.07), 0.05)
        self._add(shaders.MOUTH, head.faces[head.part("gums_tongue")], (0.46, 0.13, 0.115), 0.1)
        self._add(shaders.MOUTH, head.faces[head.part("teeth")], (0.72, 0.64, 0.5), 0.2)
        self.solid_faces = np.concatenate([surface.source[surface.faces] for surface in self.surfaces])
        # Last, because they are blended over the rest.
        from_skin = KDTree(rest[np.unique(skin)]).query(rest)[0]
        density = smoothstep(0.0055, 0.0005, from_skin) * (0.16 + 0.5 * smoothstep(-0.003, 0.0, rest[:, 1]))
        self._add(shaders.LASHES, head.faces[head.part("eyelashes_L", "eyelashes_R")], (0.012, 0.008, 0.006), density)

        # The head takes over along the neck: under the jaw at the front, and at the base of the skull behind.
        self.head_share = smoothstep(0.002, 0.062, above_collar(rest))
        self.head_share[len(head.rest) :] = np.arange(len(self._worn)) >= on_chest

    def dressed(self, vertices: np.ndarray) -> np.ndarray:
        """The vertices of head and clothes together, in the head's frame, for the bare head's `vertices`."""
        return np.concatenate([vertices * self._moving + self._fixed, self._worn], dtype=np.float32)

    def _wear(self, tubes: list[Tube], first: int) -> np.ndarray:
        """Add `tubes` to what is worn, whose vertices are counted from `first`, and return their faces."""
        added = [np.empty((0, 3), int)]
        for vertices, faces in map(tube_mesh, tubes):
            added.append(faces + first + len(self._worn))
            self._worn = np.concatenate([self._worn, vertices])
        return np.concatenate(added)

    def _add(
        self, shader: str, faces: np.ndarray, colour: ArrayLike, extra: ArrayLike, texture: tuple | None = None
    ) -> None:
        """Add a surface. Its `texture`, if it has one, is a picture and every vertex's place in it."""
        picture, uvs = texture or (_BLANK, self.rest[:, :2])
        source, local = np.unique(faces, return_inverse=True)
        paint = np.empty((len(self.rest), 4))
        paint[:, :3], paint[:, 3] = colour, extra
        self.surfaces.append(MaterialSurface(shader, picture, local.reshape(-1, 3), source, uvs[source], paint[source]))


def _neighbour_mean(faces: np.ndarray, count: int) -> sparse.csr_array:
    """The (V, V) matrix that averages each vertex with its neighbours."""
    edges = (np.ones(faces.size), (faces.ravel(), np.roll(faces, 1, axis=1).ravel()))
    linked = sparse.csr_array(edges, shape=(count, count)) + sparse.eye_array(count)
    return sparse.csr_array(sparse.diags_array(1 / linked.sum(axis=1)) @ linked, dtype=np.float32)
