"""Anti-aliasing for software renderers, where multisampling more than doubles the cost of a frame.

An avatar's texture is filtered already, so its stair-steps are on its silhouettes. Drawing those few hundred edges
again as smooth lines hides them, and grows the shape by half a pixel.
"""

import numpy as np
from OpenGL import GL


class Outline:
    def __init__(self, faces: np.ndarray, point: np.ndarray) -> None:
        """`point` maps each vertex to the first at its position, so that edges are shared across UV seams."""
        sides = np.stack([faces, np.roll(faces, -1, axis=1)], axis=2).reshape(-1, 2)
        keys = np.sort(point[sides], axis=1) @ (len(point), 1)
        order = keys.argsort(kind="stable")
        shared = np.flatnonzero(keys[order][1:] == keys[order][:-1])
        self._twins = np.stack([order[shared], order[shared + 1]])  # (2, edges): each edge as a side of either face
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
