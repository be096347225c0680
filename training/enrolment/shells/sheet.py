"""One skinned surface with its own picture: what the cutouts show of it, and the packing of several into `Shells`."""

import functools
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ....scene.avatar import ShellLayer, Shells, encoded
from ....scene.body.figure import BONE_COUNT, Figure, Skin
from ....scene.body.joints import CHEST, HEAD
from ....scene.body.skeleton import resting_body
from ....scene.character import MAX_PICTURE_SIDE
from ....scene.mesh import smoothstep, unit
from ....scene.restyling import only_used
from ...common.rasterise import in_picture
from ..appearance.atlas import Chart
from ..frames.matting import Cutout

MARGIN_PX = 6  # round each sheet's picture, for filtering
_RIM_M, _INSET_M = 0.01, 0.02
_LOOSE = 0.5
_BEHIND_M = (0.006, 0.002)


@dataclass(frozen=True, eq=False)
class Sheet:
    vertices: np.ndarray  # (N, 3) in the figure's bind pose
    normals: np.ndarray
    faces: np.ndarray
    texels: np.ndarray  # (N, 2): where each vertex lies in the picture, whose corner is MARGIN_PX from the nearest
    bones: np.ndarray
    weights: np.ndarray

    @functools.cached_property
    def size(self) -> tuple[int, int]:
        width, height = np.ceil(self.texels.max(0) + MARGIN_PX).astype(int).tolist()
        return width, height

    @functools.cached_property
    def chart(self) -> Chart:
        return Chart(self.faces, self.texels[self.faces] / self.size, len(self.vertices), self.size)

    def about_vertices(self, picture: np.ndarray) -> np.ndarray:
        """The mean, (N,), of a one-channel `picture` about each vertex."""
        return self.chart.to_vertices(picture[..., None], np.ones_like(picture))[0][:, 0]

    def posed(self, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return Skin(self).posed(moves)


def on_head(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bones and weights for vertices that follow the head by these `shares`, and else the chest."""
    return np.tile((HEAD, CHEST, 0, 0), (len(shares), 1)), np.c_[shares, 1 - shares, np.zeros((len(shares), 2))]


def swinging(part: "Painted") -> "Painted":
    """Hanging hair that is `on_head`, with some of the head's hold on it passed to the `HAIR_SPRINGS`."""
    (x, y, _), (head, chest, *_) = part.sheet.vertices.T, part.sheet.weights.T
    loose, left = _LOOSE * head * smoothstep(-0.01, -0.09, y), smoothstep(-0.06, 0.06, x)
    weights = np.c_[head - loose, chest, loose * left, loose * (1 - left)]
    bones = np.tile((HEAD, CHEST, BONE_COUNT, BONE_COUNT + 1), (len(x), 1))
    return replace(part, sheet=replace(part.sheet, bones=bones, weights=weights))


class Sighting:
    """A cutout, with the avatar posed as driving would pose it there."""

    def __init__(self, cutout: Cutout, figure: Figure, faces: np.ndarray) -> None:
        """`faces` are all the figure's, with its bust."""
        self.cutout, self.moves = cutout, figure.bone_moves(resting_body(cutout.head, 0), cutout.head)
        posed = Skin(figure).posed(self.moves)[0]
        drawn = in_picture(faces, posed, posed, cutout.camera)
        self.bare = np.ascontiguousarray(drawn[..., 3])  # 1 where the figure is
        self.rim = 1 - cv2.blur(cv2.erode(self.bare, near := cutout.square(_RIM_M)), near.shape)
        self._depths = cv2.dilate(np.where(self.bare > 0, -drawn[..., 2], 9), np.ones((3, 3)))
        edge_px = np.minimum.outer(*(np.minimum(np.arange(n), np.arange(n)[::-1]) for n in self.bare.shape))
        self.usable = (cutout.clear * smoothstep(0, 0.002 * cutout.px_per_m, edge_px)).astype(np.float32)
        self.inset = smoothstep(0, _INSET_M * cutout.px_per_m, edge_px).astype(np.float32)  # 0 at the picture's edge

    def of(self, sheet: Sheet, moves: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each of the sheet's texels: its place in the room, the cosine at which it is seen, and whether it is."""
        positions, normals = sheet.posed(self.moves if moves is None else moves)
        places = sheet.chart.from_vertices(positions)
        facing = sheet.chart.from_vertices(-(unit(normals) * unit(positions)).sum(1))
        behind_m = -places[..., 2] - self.cutout.read(self._depths, places, None, cv2.INTER_NEAREST)
        return places, facing, smoothstep(*_BEHIND_M, behind_m) * self.cutout.read(self.usable, places).clip(0, 1)


@dataclass(frozen=True, eq=False)
class Painted:
    layer: ShellLayer
    sheet: Sheet
    picture: np.ndarray  # (height, width, 4): colours to 255, and alpha to 1
    opacity: np.ndarray | float = 1.0  # of each vertex
    lit: np.ndarray | float = 0.0

    def shown_faces(self) -> np.ndarray:
        """The faces that are not wholly transparent."""
        sheet, opacity = self.sheet, np.broadcast_to(self.opacity, len(self.sheet.vertices))
        sums = cv2.integral((self.picture[..., 3] > 0.1).view(np.uint8))
        (left, top), (right, bottom) = (
            np.rint(end(sheet.texels[sheet.faces], 1) + reach).astype(int).clip(0, sums.shape[::-1] - np.array(1)).T
            for end, reach in ((np.min, -1), (np.max, 1))
        )
        inked = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left] > 0
        return sheet.faces[inked & (opacity[sheet.faces].max(1) > 0.02)]


def packed(parts: list[Painted], covered: np.ndarray) -> Shells:
    """The parts as one mesh and one picture. Parts may share a picture."""
    shown, crops = {part: part.shown_faces() for part in parts}, dict[int, tuple[np.ndarray, np.ndarray]]()
    for key, picture in {id(part.picture): part.picture for part in parts}.items():
        used = np.concatenate([part.sheet.texels[shown[part].ravel()] for part in parts if part.picture is picture])
        if len(used):
            (left, top), (right, bottom) = (
                (used.min(0) - MARGIN_PX).astype(int).clip(0),
                (used.max(0) + MARGIN_PX).astype(int),
            )
            crops[key] = picture[top:bottom, left:right], np.array([left, top])
    atlas, shifts = np.zeros((MAX_PICTURE_SIDE, MAX_PICTURE_SIDE, 4), np.uint8), {}
    width = max(sum(sorted(picture.shape[1] for picture, _ in crops.values())[-2 - len(crops) // 7 :]), 1)
    skyline = np.zeros(min(width, MAX_PICTURE_SIDE), int)
    for key, (picture, corner) in sorted(crops.items(), key=lambda item: -len(item[1][0])):
        height, width, _ = picture.shape
        tops = sliding_window_view(skyline, width).max(1)
        left, top = int(tops.argmin()), tops.min()
        atlas[top : top + height, left : left + width] = (picture * (1, 1, 1, 255)).round().clip(0, 255)
        skyline[left : left + width], shifts[key] = top + height, (left, top) - corner
    atlas = atlas[: skyline.max(), : np.flatnonzero(skyline)[-1] + 1]
    # Peers get the picture, so no hand, neighbour or filmed face may stay in it under a zero alpha.
    atlas[..., :3] = only_used(atlas[..., :3], atlas[..., 3] > 0)

    columns, counts, start = list[tuple[np.ndarray, ...]](), np.zeros(len(ShellLayer), int), 0
    for part in sorted((part for part in parts if len(shown[part])), key=lambda part: part.layer):
        sheet, (kept, faces) = part.sheet, np.unique(shown[part], return_inverse=True)
        uvs = (sheet.texels + shifts[id(part.picture)]) / atlas.shape[1::-1]
        traits = np.stack(np.broadcast_arrays(part.opacity, part.lit, uvs[:, 0])[:2], 1) * 255 + 0.5
        arrays = sheet.vertices, sheet.normals, uvs, traits.astype(np.uint8), sheet.bones, sheet.weights.clip(0)
        columns.append((faces.reshape(-1, 3) + start, *(each[kept] for each in arrays)))
        counts[part.layer], start = counts[part.layer] + len(columns[-1][0]), start + len(kept)
    faces, vertices, normals, uvs, traits, bones, weights = map(np.concatenate, zip(*columns, strict=True))
    return Shells(vertices, normals, faces, counts, uvs, traits, bones, weights, covered, encoded(atlas))
