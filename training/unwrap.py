"""Paints a keyframe onto the atlas, with a weight for how well each texel was seen."""

import cv2
import numpy as np
from OpenGL import GL

from ..capture.person_mask import PersonMask
from ..render.context import make_headless_current
from ..render.gl import Mesh, Program, Target, Texture
from ..scene.bust import pose_bust
from ..scene.landmarks import OVAL
from ..scene.mesh import split_seams, vertex_normals
from ..scene.pose import RigidPose
from .keyframes import Keyframe
from .template.value import Template

MASK_SIZE = 256
_DEPTH_SIZE = 768
_SMOOTH_PX_PER_M = 1700  # coarser pictures are enlarged with a sharper filter than the GPU's bilinear one

_SEEN = """
layout(location = 0) in vec3 position;
uniform mat4 clip;
out float depth;
void main() { gl_Position = clip * vec4(position, 1.0); depth = -position.z; }
"""
# A sloping surface hides itself between depth samples, unless it is pushed back by its slope.
_DEPTH = """
in float depth;
uniform float middle;
out vec4 colour;
void main() {
    float steps = floor(clamp(depth + min(fwidth(depth), 0.004) - middle + 0.5, 0.0, 1.0) * 65025.0);
    colour = vec4(floor(steps / 255.0), mod(steps, 255.0), 0.0, 255.0) / 255.0;
}
"""
_FLAT = """
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 uv_and_facing;
uniform mat4 clip;
out vec4 seen;
out float facing;
void main() {
    gl_Position = vec4(uv_and_facing.xy * vec2(2.0, -2.0) + vec2(-1.0, 1.0), 0.0, 1.0);
    seen = clip * vec4(position, 1.0);
    facing = uv_and_facing.z;
}
"""
_PAINT = """
in vec4 seen;
in float facing;
uniform sampler2D picture, person, nearest;
uniform float middle;
out vec4 colour;
void main() {
    vec2 at = seen.xy / seen.w * vec2(0.5, -0.5) + 0.5;
    float behind = seen.w - middle + 0.5 - dot(texture(nearest, at).rg, vec2(1.0, 1.0 / 255.0));
    float inside = float(all(lessThan(abs(at - 0.5), vec2(0.497))));
    float weight = max(facing, 0.0) * inside * texture(person, at).r * (1.0 - smoothstep(0.0003, 0.0012, behind));
    colour = vec4(texture(picture, at).rgb, weight);
}
"""


def person_masks(keyframes: list[Keyframe]) -> list[np.ndarray]:
    """For each keyframe, (MASK_SIZE, MASK_SIZE) float32 over its whole image: how surely each pixel is the person."""
    segmenter = PersonMask()
    return [segmenter.of(cv2.resize(k.image, (MASK_SIZE,) * 2, interpolation=cv2.INTER_AREA)) for k in keyframes]


class Unwrapper:
    def __init__(self, template: Template, size: int) -> None:
        make_headless_current()
        self._template = template
        faces, self._vertex, uv = split_seams(template.faces, template.face_uvs)
        self._uvs = template.uvs[uv]
        self._mesh = Mesh(faces, template.vertices[self._vertex], np.c_[self._uvs, self._uvs[:, 0]])
        self._see, self._paint = Program(_SEEN, _DEPTH), Program(_FLAT, _PAINT)
        self._depths, self._atlas = Target((min(size, _DEPTH_SIZE),) * 2), Target((size, size))
        self._textures = {name: Texture(np.zeros((1, 1, 1))) for name in ("picture", "person", "nearest")}

    def unwrap(self, keyframe: Keyframe, mask: np.ndarray, vertices: np.ndarray, head: RigidPose) -> np.ndarray:
        """(size, size, 4) uint8: colour, and the cosine at which the camera saw the texel, or 0."""
        template, camera = self._template, keyframe.camera
        posed = pose_bust(vertices, template.head_share, template.neck, head)
        facing = -(vertex_normals(posed, template.faces) * posed).sum(1) / np.linalg.norm(posed, axis=1)
        self._mesh.write(0, posed[self._vertex])
        self._mesh.write(1, np.c_[self._uvs, facing[self._vertex]])
        shared = {"clip": camera.clip_matrix(), "middle": -head.position[2]}
        self._depths.begin((1, 0, 0, 1))
        self._see.use(**shared)
        self._mesh.draw()
        self._textures["nearest"].write(self._depths.read())

        px_per_m = camera.focal_px / -head.position[2]
        zoom = min(4.0, np.ceil(_SMOOTH_PX_PER_M / px_per_m))
        self._textures["picture"].write(
            cv2.resize(keyframe.image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        )
        self._textures["person"].write(_trusted(keyframe, mask)[..., None])
        self._atlas.begin()
        GL.glDisable(GL.GL_DEPTH_TEST)
        self._paint.use(**shared, **self._textures)
        self._mesh.draw()
        return np.ascontiguousarray(self._atlas.read())

    def release(self) -> None:
        for part in (self._mesh, self._see, self._paint, self._depths, self._atlas, *self._textures.values()):
            part.release()


def _trusted(keyframe: Keyframe, mask: np.ndarray) -> np.ndarray:
    """uint8: well inside the mask, since its edge mixes in the background, or else inside the face's outline."""
    trusted = cv2.erode(np.uint8(255 * ((mask - 0.6) / 0.35).clip(0, 1)), np.ones((3, 3)), iterations=2)
    camera = keyframe.camera
    oval = camera.project(keyframe.source_camera.rays(keyframe.landmarks[OVAL, :2]))
    oval = oval * MASK_SIZE / (camera.width, camera.height) - 0.5
    return cv2.fillPoly(trusted, [np.int32(oval * 16)], 255, shift=4)
