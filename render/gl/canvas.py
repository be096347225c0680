"""An offscreen picture that is shared out in tiles, and its two kinds of anti-aliasing: multisampling and outlines.

An avatar's texture is filtered already, so its stair-steps are on its silhouettes. Drawing those few hundred edges
again as smooth lines hides them, and grows the shape by half a pixel.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median
from time import perf_counter

import numpy as np
from OpenGL import GL

from ...scene.errors import VisavisError
from ...scene.mesh import face_normals, unit, welded
from .objects import Target, only_within, renderer_name

SAMPLES = 4
MAX_SMOOTH_PIXELS = 4096 * 2304  # four samples of colour and depth already take 300 MB
SOFTWARE_RENDERERS = ("llvmpipe", "softpipe", "swiftshader", "software", "basic render")
# Half a frame at 60 Hz: a software renderer shares its cores with the tracker and the interface.
SMOOTH_BUDGET_S = 0.008
TRIAL_FRAMES = 5
Tile = tuple[int, int, int, int]  # left, top, width, height
_VALLEY_SINE = 0.1  # a shallower one may become a ridge as the mesh moves


def is_software() -> bool:
    return any(name in renderer_name().lower() for name in SOFTWARE_RENDERERS)


class Canvas:
    target: Target  # holds the last picture
    multisampled: bool

    def __init__(self) -> None:
        self.software = is_software()
        self._size = (0, 0)
        self._targets: dict[int, Target] = {}
        self._trials_s: list[float] = []

    @property
    def affords_smoothing(self) -> bool:
        """Whether multisampling fits in real time: always on a GPU, and by trial at this size on a CPU."""
        return not self.software or len(self._trials_s) < TRIAL_FRAMES or median(self._trials_s) < SMOOTH_BUDGET_S

    @contextmanager
    def drawing(self, size: tuple[int, int], smooth: bool, background: tuple[float, ...]) -> Iterator[None]:
        """Clear the picture at this size, and make it the target for the block's drawing."""
        if size != self._size:
            self.release()
            self._size, self._trials_s = size, []
        samples = SAMPLES if smooth and size[0] * size[1] <= MAX_SMOOTH_PIXELS else 0
        if samples not in self._targets:
            self._targets[samples] = Target(size, samples)
        self.target, self.multisampled = self._targets[samples], samples > 0
        earlier = GL.glGetError()  # a headset's runtime shares the context, and may leave an error of its own
        start_s = perf_counter()
        self.target.begin(background)
        yield
        GL.glFrontFace(GL.GL_CCW)
        if error := earlier if earlier == GL.GL_OUT_OF_MEMORY else GL.glGetError():
            cause = "out of memory; try a smaller --size" if error == GL.GL_OUT_OF_MEMORY else f"error {error:#06x}"
            raise VisavisError(f"OpenGL: {cause}")
        if self.software:
            GL.glFinish()  # until now the work is only queued, and its time would be charged to the next stage
            if smooth:
                self._trials_s = [*self._trials_s, perf_counter() - start_s][-TRIAL_FRAMES:]

    def select(self, tile: Tile, mirrored: bool, background: tuple[float, ...] = (), over: bool = False) -> None:
        """Set the viewport to `tile`, and clear it to any `background`; its depth too, if it lies `over` another."""
        left, top, width, height = tile
        if background:
            with only_within((left, top, left + width, top + height), self._size[1]):
                self.target.begin(background, over)
        GL.glViewport(left, self._size[1] - top - height, width, height)
        GL.glFrontFace(GL.GL_CW if mirrored else GL.GL_CCW)

    def release(self) -> None:
        while self._targets:
            self._targets.popitem()[1].release()


class Outline:
    def __init__(self, faces: np.ndarray, vertices: np.ndarray) -> None:
        point = welded(vertices)  # so that edges are shared across UV seams
        sides = np.stack([faces, np.roll(faces, -1, axis=1)], axis=2).reshape(-1, 2)
        keys = np.sort(point[sides], axis=1) @ (len(point), 1)
        order = keys.argsort(kind="stable")
        shared = np.flatnonzero(keys[order][1:] == keys[order][:-1])
        twins = np.stack([order[shared], order[shared + 1]])  # (2, edges): each edge as a side of either face
        # The floor of a valley is hidden by its own walls whenever it is on the silhouette.
        normals, along = unit(face_normals(vertices, faces))[twins // 3], np.diff(vertices[sides[twins[0]]], axis=1)
        self._twins = twins[:, (np.cross(*normals) * unit(along[:, 0])).sum(1) > -_VALLEY_SINE]
        self._twin_faces = self._twins // 3
        self._sides, self._corners = sides.astype(np.uint32), np.ascontiguousarray(faces.T, np.intp)

    def edges(self, pixels: np.ndarray, mirrored: bool = False) -> np.ndarray:
        """The silhouette: the (n, 2) edges between a front and a back face, for vertices at `pixels`, (V, 2)."""
        a, b, c = np.ascontiguousarray(pixels, np.float32).view(np.complex64)[:, 0].take(self._corners)
        front = ((((b - a).conj() * (c - a)).imag < 0) ^ mirrored).take(self._twin_faces)  # rows run downwards
        crossing = np.flatnonzero(front[0] != front[1])
        return self._sides[np.where(front[0, crossing], *self._twins[:, crossing])]


def draw_smooth_lines(edges: np.ndarray) -> None:
    """Draw `edges` of the mesh that was drawn last, with the same shader."""
    faces, lines = GL.glGetIntegerv(GL.GL_ELEMENT_ARRAY_BUFFER_BINDING), GL.glGenBuffers(1)
    GL.glBindBuffer(GL.GL_ELEMENT_ARRAY_BUFFER, lines)
    GL.glBufferData(GL.GL_ELEMENT_ARRAY_BUFFER, edges.tobytes(), GL.GL_STREAM_DRAW)
    GL.glEnable(GL.GL_LINE_SMOOTH)
    GL.glEnable(GL.GL_BLEND)
    GL.glBlendFuncSeparate(GL.GL_SRC_ALPHA, GL.GL_ONE_MINUS_SRC_ALPHA, GL.GL_ZERO, GL.GL_ONE)
    GL.glDepthMask(False)
    GL.glDrawElements(GL.GL_LINES, edges.size, GL.GL_UNSIGNED_INT, None)
    GL.glDisable(GL.GL_LINE_SMOOTH)
    # llvmpipe 22 loses the first change of rasteriser state after smooth lines, so spend one on an invisible point.
    GL.glBlendFunc(GL.GL_ZERO, GL.GL_ONE)
    GL.glDrawArrays(GL.GL_POINTS, 0, 1)
    GL.glDisable(GL.GL_BLEND)
    GL.glDepthMask(True)
    GL.glBindBuffer(GL.GL_ELEMENT_ARRAY_BUFFER, int(faces))
    GL.glDeleteBuffers(1, [lines])
