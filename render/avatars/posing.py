"""A figure's triangles, morphed and skinned: by the vertex shader on a GPU, and by NumPy for a software renderer.

Either way a vertex shader starts with `posing_source`, calls `pose`, and finds its own attributes from location 5 on.
"""

from functools import cached_property

import numpy as np

from ...scene.body.figure import Figure, Skin
from ...scene.camera import Camera
from ..gl.canvas import Outline, draw_smooth_lines
from ..gl.objects import Mesh, Resource
from ..gl.tables import FrameData, Table

_COMMON = """
layout(location = 0) in vec3 bound_position;
layout(location = 1) in vec3 bound_normal;
"""
_READY = """
void pose(out vec3 position, out vec3 normal) {
    position = bound_position;
    normal = bound_normal;
}
"""
_POSING = """
layout(location = 2) in vec4 bones;
layout(location = 3) in vec4 weights;
layout(location = 4) in float morphed;  // its place among the vertices that morphs move, or -1
uniform samplerBuffer frame_data, morphs;
uniform vec3 starts;  // in frame_data: of the bones, the head, and the morphs' weights
uniform vec2 counts;  // of the weights, in fours, and of the vertices that they move
vec3 limited(vec3 offset);
mat3x4 rows(int start) {
    return mat3x4(texelFetch(frame_data, start), texelFetch(frame_data, start + 1), texelFetch(frame_data, start + 2));
}
void pose(out vec3 position, out vec3 normal) {
    mat3x4 move = mat3x4(0.0);
    for (int i = 0; i < 4; i++)
        if (weights[i] > 0.0) move += weights[i] * rows(int(starts.x) + 3 * int(bones[i]));
    position = vec4(bound_position, 1.0) * move;
    normal = vec4(bound_normal, 0.0) * move;
    if (morphed < 0.0) return;
    vec3 offset = vec3(0.0);
    for (int four = 0; four < int(counts.x); four++) {
        vec4 shown = texelFetch(frame_data, int(starts.z) + four);
        if (shown == vec4(0.0)) continue;
        for (int i = 0; i < 4; i++)
            offset += shown[i] * texelFetch(morphs, (4 * four + i) * int(counts.y) + int(morphed)).xyz;
    }
    position += vec4(limited(offset), 0.0) * rows(int(starts.y));
}
"""


def posing_source(on_gpu: bool) -> str:
    """The GLSL for `pose`. On a GPU it calls `vec3 limited(vec3 offset)`, which the rest must define."""
    return _COMMON + (_POSING if on_gpu else _READY)


class CpuPosed(Resource):
    """A mesh that is morphed and skinned on the CPU, and uploaded again for each pose."""

    outlined = slice(None)

    def __init__(self, figure: Figure, *attributes: np.ndarray) -> None:
        self.mesh = Mesh(figure.faces, figure.vertices, figure.normals, None, None, None, *attributes)
        self._figure, self._skin = figure, Skin(figure)
        self._moves: np.ndarray | None = None

    def pose(self, moves: np.ndarray, head: np.ndarray, moved: np.ndarray | slice, offsets: np.ndarray) -> None:
        """Skin by the bone `moves`, then add `offsets`, (n, 3) in the frame `head`, (3, 4), to the `moved` vertices."""
        if moves is not self._moves:  # a headset decodes one pose for each eye
            self._moves, (self._skinned, normals) = moves, self._skin.posed(moves)
            self.mesh.write(1, normals)
        self.positions = self._skinned.copy("K")  # column by column, as `Skin` gives them, which is faster to add to
        self.positions[moved] += (head[:, :3].astype(np.float32) @ offsets.T).T
        self.mesh.write(0, self.positions)

    def uniforms(self) -> dict[str, object]:
        return {}

    def draw_outline(self, camera: Camera) -> None:
        """After drawing the mesh, or the faces that are `outlined`: draw their silhouette as smooth lines."""
        self.mesh.bind()
        clip = camera.clip_matrix().astype(np.float32)
        x, y, _, w = clip[:, :3] @ self.positions.T + clip[:, 3:]
        pixels = np.stack([x / w * (camera.width / 2), y / w * (-camera.height / 2)], axis=1)
        draw_smooth_lines(self._outline.edges(pixels, mirrored=bool(np.linalg.det(camera.pose.rotation) < 0)))

    @cached_property
    def _outline(self) -> Outline:
        return Outline(self._figure.faces[self.outlined], self._figure.vertices)


class GpuPosed(Resource):
    """Keeps its vertices and morphs on the GPU. A pose is a few hundred numbers in `frame_data`."""

    borrowed = ("_frame_data",)

    def __init__(
        self, figure: Figure, moved: np.ndarray, morphs: np.ndarray, frame_data: FrameData, *attributes: np.ndarray
    ) -> None:
        """`morphs`, (morphs, moved, 3), are offsets of the vertices that are `moved`."""
        places, fours = np.full((len(figure.vertices), 1), -1), -(-len(morphs) // 4)
        places[moved, 0] = np.arange(len(moved))
        table = np.zeros((max(4 * fours, 1), max(len(moved), 1), 4), np.float16)
        table[: len(morphs), : len(moved), :3] = morphs
        skinning = figure.vertices, figure.normals, figure.bones, figure.weights
        self.mesh = Mesh(figure.faces, *skinning, places, *attributes)
        self._frame_data, self._morphs, self._counts = frame_data, Table(table), (float(fours), float(len(moved)))

    def pose(self, moves: np.ndarray, head: np.ndarray, weights: np.ndarray) -> None:
        """Put the bone matrices, head and morph weights in the frame's data. They last until that is cleared."""
        add = self._frame_data.add
        self._starts = add(moves), add(head), add(weights)

    def uniforms(self) -> dict[str, object]:
        self._frame_data.send()
        return {"frame_data": self._frame_data, "morphs": self._morphs, "starts": self._starts, "counts": self._counts}
