"""Draws strokes. Each segment is a capsule (a pill) that faces the camera, so a line is round from every side.

An `InkCache` keeps the picture, with its depth. While the camera stands still, a new stroke is drawn into it alone,
and an erased one redraws only its own rectangle.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
import uharfbuzz as hb
from OpenGL import GL

from ...scene.camera import NEAR_M, Camera
from ...scene.ink.journal import Edits
from ...scene.ink.lettering import box_axes, letter_colour, note_paper, text_lines
from ...scene.ink.shapes import filled, glyph_shapes, triangles
from ...scene.ink.stroke import BLACK, Stroke
from ...scene.text import shaped
from ..gl.objects import Mesh, release_all
from .layer import NOWHERE, InkCache, Shaders, joined

FLAT_M = 1e-4
NO_BOX = np.array([[np.inf] * 3, [-np.inf] * 3, [0] * 3, [0] * 3])
_CORNERS = np.array(list(product((0, 1), repeat=3)))
_PLACES = [0, 1, 2, 4, 5, 6, 8, 9, 10]  # the columns of a vertex that hold points


@dataclass(frozen=True, slots=True, eq=False)
class _StrokeMesh:
    vertices: np.ndarray  # (4 * quads, 16): the four attributes of the stroke shader
    box: np.ndarray  # (4, 3): the lowest and the highest point, and what the width adds to each


def _shape(stroke: Stroke) -> _StrokeMesh:
    if stroke.text:
        return _lettered(stroke)
    ends = np.column_stack([stroke.points, stroke.widths_m / 2]).astype(np.float32)
    if stroke.rings:
        # Triangles have hard edges, which a line of the least width covers.
        corners = ends[triangles(stroke)[:, [0, 1, 2, 2]].ravel()] * (1, 1, 1, 0) - (0, 0, 0, 1)
        edges = [_pills(np.vstack([ring, ring[:1]])) for ring in np.split(ends, stroke.rings[:-1])]
        rows = np.vstack([np.hstack([corners, corners, corners * (1, 1, 1, 0)]), *edges])
    else:
        rows = _pills(ends if len(ends) > 1 else ends[[0, 0]])
    vertices = np.empty((len(rows), 16), np.float32)
    vertices[:, :12], vertices[:, 12:] = rows, np.divide(stroke.colour, 255)
    margin = ends[:, 3].max() * np.array([[-1], [1]])
    return _StrokeMesh(vertices, np.array([stroke.points.min(axis=0), stroke.points.max(axis=0), *margin * np.ones(3)]))


def _lettered(stroke: Stroke) -> _StrokeMesh:
    """A text's mesh, put together from those of its letters, since cutting them into triangles is slow."""
    axes, parts = box_axes(stroke), [np.empty((0, 16), np.float32)]
    for line in text_lines(stroke):
        for font, number, x, y in shaped(line.words)[0]:
            parts.append(letter := _letter(font, number).copy())
            places = letter[:, :12].reshape(-1, 3, 4)[..., :2] * (line.em, -line.em)
            places = stroke.points[0] + (places + line.start + np.array([x, -y]) * line.em) @ axes
            letter[:, _PLACES] = places.reshape(-1, 9)
    (letters := np.concatenate(parts))[:, 12:] = np.divide(letter_colour(stroke), 255)
    reach = np.vstack([stroke.points, letters[:, :3]])  # a tall script's marks stand out of the box
    box = np.array([reach.min(axis=0), reach.max(axis=0), *np.zeros((2, 3))])
    return _StrokeMesh(np.concatenate([*(_shape(paper).vertices for paper in note_paper(stroke)), letters]), box)


@lru_cache(4096)
def _letter(font: hb.Font, number: int) -> np.ndarray:
    shapes = (_shape(filled(shape, BLACK)).vertices for shape in glyph_shapes(font, number))
    return np.concatenate([np.empty((0, 16), np.float32), *shapes])


def _pills(ends: np.ndarray) -> np.ndarray:
    rows = np.hstack([ends[:-1], ends[1:], np.vstack([ends[2:], ends[-1:]])])
    rows[:, 11] = 0
    rows[1:, 11] += 1
    rows[:-1, 11] += 2
    return rows.repeat(4, axis=0)


class StrokeBatch:
    """Strokes in one coordinate frame, drawn in the order of their keys. All are opaque, or all `translucent`."""

    def __init__(self, shaders: Shaders, translucent: bool) -> None:
        self.strokes: dict[str, Stroke] = {}
        self._shaders, self._translucent = shaders, translucent
        self._shapes: dict[str, _StrokeMesh] = {}
        self._added: list[_StrokeMesh] = []  # on top, since the last drawing
        self._spoiled: list[_StrokeMesh] = []  # whose places must be drawn again
        self._top, self._box = "", NO_BOX
        self._whole: Mesh | None = None
        self._forgotten = False  # whether changes have been made that neither list holds

    def edit(self, edits: Edits) -> np.ndarray:
        """Add, replace or erase strokes, and return the bounding box of all that changed."""
        boxes = [NO_BOX]
        for key in sorted(edits):
            if self.strokes.pop(key, None):
                self._spoiled.append(shape := self._shapes.pop(key))
                boxes.append(shape.box)
            if stroke := edits[key]:
                self.strokes[key], self._shapes[key] = stroke, (shape := _shape(stroke))
                (self._added if key > self._top or self._translucent else self._spoiled).append(shape)
                self._top = max(self._top, key)
                boxes.append(shape.box)
        self.release()
        changed = box_of(boxes)
        self._box = box_of([self._box, changed]) if self._shapes else NO_BOX
        if len(self._spoiled) + len(self._added) > 2 * len(self._shapes) + 64:  # it has been out of sight for long
            self._added, self._spoiled, self._forgotten = [], [], True
        return changed

    @property
    def flat(self) -> bool:
        """Whether the strokes all lie at one z, where painting order alone decides what shows."""
        return bool(self._box[1, 2] - self._box[0, 2] < FLAT_M)

    def draw(self, camera: Camera, layer: InkCache, depth: bool) -> None:
        """Draw the strokes over the current target through the cache `layer`, depth-tested if `depth`."""
        if not self._shapes:
            return
        if self._forgotten or not layer.shows(self, camera):
            self._box = box_of([shape.box for shape in self._shapes.values()])
            self._whole = self._whole or _mesh(self._shapes[key] for key in sorted(self._shapes))
            with layer.drawing(self, camera):
                earlier, layer.covered = layer.covered, joined(rectangles(self._box[None], camera))
                layer.clear(joined(np.array([earlier, layer.covered])))
                self._paint(self._whole, camera)
        elif self._spoiled or self._added:
            with layer.drawing(self, camera):
                self._touch_up(camera, layer)
        self._added, self._spoiled, self._forgotten = [], [], False
        layer.lay(depth)

    def release(self) -> None:
        release_all(self._whole)
        self._whole = None

    def _touch_up(self, camera: Camera, layer: InkCache) -> None:
        shapes = self._added
        changed = joined(rectangles(np.array([shape.box for shape in shapes + self._spoiled]), camera))
        if self._spoiled:
            shapes = [self._shapes[key] for key in sorted(self._shapes)]
            places = rectangles(np.array([shape.box for shape in shapes]), camera)
            meeting = ((places[:, :2] < changed[2:]) & (places[:, 2:] > changed[:2])).all(axis=1)
            shapes, layer.covered = [shapes[index] for index in np.flatnonzero(meeting)], joined(places)
            layer.clear(changed)
        else:
            layer.covered = joined(np.array([layer.covered, changed]))
        if shapes:
            self._paint(mesh := _mesh(shapes), camera)
            mesh.release()

    def _paint(self, mesh: Mesh, camera: Camera) -> None:
        program, lens = self._shaders.strokes, (camera.width / 2, camera.height / 2, float(camera.focal_px))
        program.use(clip=camera.clip_matrix(), lens=(*lens, 0.0))
        # Where a highlighter's pills overlap, the greater of the two counts, or every joint would show.
        GL.glBlendEquation(GL.GL_MAX if self._translucent else GL.GL_FUNC_ADD)
        if self.flat or self._translucent:
            GL.glDepthFunc(GL.GL_ALWAYS)
        else:
            # Depth first. Then all that is about as near is painted in order, so crossings and joints stay smooth.
            mesh.draw_depth()
            GL.glDepthMask(False)
            program.use(lens=(*lens, 1.0))
        mesh.draw()


def box_of(boxes: list[np.ndarray]) -> np.ndarray:
    stacked = np.array(boxes)
    return np.where([[0], [1], [0], [1]], stacked.max(axis=0), stacked.min(axis=0))


def _mesh(shapes: Iterable[_StrokeMesh]) -> Mesh:
    vertices = np.concatenate([shape.vertices for shape in shapes])
    faces = np.arange(0, len(vertices), 4, dtype=np.uint32)[:, None] + np.array([0, 1, 2, 2, 1, 3], np.uint32)
    return Mesh(faces, *np.split(vertices, 4, axis=1))


def rectangles(boxes: np.ndarray, camera: Camera) -> np.ndarray:
    """For boxes, (n, 4, 3), the pixels that they may cover, (n, 4): left, top, right and bottom."""
    corners = (boxes[:, :2] + boxes[:, 2:])[:, _CORNERS, np.arange(3)]
    ahead = ((camera.pose.position - corners) @ camera.pose.rotation[:, 2] > NEAR_M).all(axis=1)
    size, places = (camera.width, camera.height), np.empty((len(boxes), 4))
    pixels = camera.project(corners[ahead])
    places[:], places[ahead] = (0, 0, *size), np.hstack([pixels.min(axis=1) - 3, pixels.max(axis=1) + 4])
    places = places.clip(0, size * 2).astype(int)
    return np.where((places[:, :2] < places[:, 2:]).all(axis=1, keepdims=True), places, NOWHERE)
