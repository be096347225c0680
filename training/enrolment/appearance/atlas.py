"""The template's texture atlas: what each texel is, the unwrapping of keyframes onto it, and their weighted average."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import scipy.sparse
from OpenGL import GL
from scipy.ndimage import distance_transform_edt
from scipy.spatial import KDTree

from ....render.avatars.avatar import AvatarRenderer
from ....render.gl.context import make_headless_current
from ....render.gl.objects import Mesh, Program, Resource, Target, Texture
from ....scene.avatar import Surface
from ....scene.body.skeleton import pose_bust
from ....scene.camera import Camera
from ....scene.face.landmarks import EYE_RIMS, LIP_RIM
from ....scene.mesh import smoothstep, vertex_normals
from ....scene.pose import RigidPose
from ....scene.progress import Report
from ...common.rasterise import rasterise
from ...common.template import EYES, HEAD_JOINT_M, MOUTH_PARTS, Part, Template
from ..frames.keyframe import Keyframe, hull_mask
from ..frames.masks import trusted_pixels

ATLAS_SIZE = 1024
_ATLAS_CLIP = np.array([[2, 0, 0, -1], [0, -2, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1]])  # from (u, v, 0), v down
_SQUARENESS = np.linspace(0, 1, 256, dtype=np.float32) ** 4
_DEPTH_SIZE = 768
_LIP_MARGIN_M, _LID_MARGIN_M = 0.002, 0.0008
_SMOOTH_PX_PER_M = 1700  # coarser pictures are enlarged with a sharper filter than the GPU's bilinear one

_SEEN = """
layout(location = 0) in vec3 position;
layout(location = 2) in float margin;
uniform mat4 clip;
out float depth;
flat out float outside;
void main() { gl_Position = clip * vec4(position, 1.0); depth = -position.z; outside = float(margin == 0.0); }
"""
# A sloping surface hides itself between depth samples, unless it is pushed back by its slope.
_DEPTH = """
in float depth;
flat in float outside;
uniform float middle;
out vec4 colour;
void main() {
    float steps = floor(clamp(depth + min(fwidth(depth), 0.004) - middle + 0.5, 0.0, 1.0) * 65025.0);
    colour = vec4(floor(steps / 255.0), mod(steps, 255.0), 255.0 * outside, 255.0) / 255.0;
}
"""
_FLAT = """
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 uv_and_facing;
layout(location = 2) in float margin;
uniform mat4 clip, picture_clip;
out vec4 seen, pictured;
out vec2 texel;
flat out float reach;
out float facing;
void main() {
    gl_Position = vec4(uv_and_facing.xy * vec2(2.0, -2.0) + vec2(-1.0, 1.0), 0.0, 1.0);
    seen = clip * vec4(position, 1.0);
    pictured = picture_clip * vec4(position, 1.0);
    texel = uv_and_facing.xy;
    facing = uv_and_facing.z;
    reach = margin * clip[1][1] / (2.0 * -position.z);
}
"""
_PAINT = """
in vec4 seen, pictured;
in vec2 texel;
flat in float reach;
in float facing;
uniform sampler2D picture, person, nearest, rim;
uniform float middle, edge_penalty;
out vec4 colour;
void main() {
    vec2 at = seen.xy / seen.w * vec2(0.5, -0.5) + 0.5, spot = pictured.xy / pictured.w * vec2(0.5, -0.5) + 0.5;
    vec2 depth = texelFetch(nearest, ivec2(clamp(at, 0.0, 0.999) * textureSize(nearest, 0)), 0).rg;  // two digits
    float behind = seen.w - middle + 0.5 - dot(depth, vec2(1.0, 1.0 / 255.0));
    float inside = float(all(lessThan(max(abs(at - 0.5), abs(spot - 0.5)), vec2(0.497))));
    vec2 trust = texture(person, at).rg * max(facing, 0.0) * vec2(1.0, 3.0);
    float weight = mix(trust.x, trust.y, texture(rim, texel).r) * inside * (1.0 - smoothstep(0.0003, 0.0012, behind));
    if (reach > 0.0) {  // eyes and teeth: pixels beside a lid or lip take on its colour
        float beside = max(texture(nearest, at + vec2(0.0, reach)).b, texture(nearest, at - vec2(0.0, reach)).b);
        weight *= (1.0 - texture(nearest, at).b) * (1.0 - edge_penalty * beside);
    }
    colour = vec4(texture(picture, spot).rgb, weight);
}
"""


class Chart:
    """What lies at each texel of a mesh's picture. Texels between the UV islands copy the nearest one inside."""

    def __init__(self, faces: np.ndarray, corner_uvs: np.ndarray, vertex_count: int, size: tuple[int, int]) -> None:
        corners = np.arange(faces.size)
        marks = np.c_[corners % 3 == 0, corners % 3 == 1, corners // 3]
        uvs = np.pad(corner_uvs.reshape(-1, 2), ((0, 0), (0, 1)))
        drawn = rasterise(corners.reshape(-1, 3), uvs, marks, _ATLAS_CLIP, size)
        self.used = drawn[..., 3] > 0  # (height, width): whether it lies on an island
        nearest = distance_transform_edt(~self.used, return_distances=False, return_indices=True)
        self.source = nearest[0] * size[0] + nearest[1]  # the flat index of the texel to copy
        marks = drawn.reshape(-1, 4).take(self.source.ravel(), axis=0)[:, :3]
        self.face = np.rint(marks[:, 2]).astype(np.int32).reshape(self.used.shape)
        marks[:, 2] = 1 - marks[:, 0] - marks[:, 1]
        starts = np.arange(0, marks.size + 1, 3, dtype=np.int32)
        entries = (marks.ravel().clip(0, 1), faces[self.face].ravel(), starts)
        self.shares = scipy.sparse.csr_array(entries, (self.used.size, vertex_count))  # of each vertex

    def padded(self, image: np.ndarray) -> np.ndarray:
        """`image` with the gaps between UV islands filled from their edges, as (height, width, channels)."""
        return image.reshape(self.source.size, -1).take(self.source, axis=0)

    def from_vertices(self, values: np.ndarray) -> np.ndarray:
        """Per-vertex `values`, (V, ...), interpolated at each texel."""
        return (self.shares @ values.astype(np.float32)).reshape(*self.source.shape, *values.shape[1:])

    def to_vertices(self, image: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weighted mean of `image` about each vertex, (V, channels), and the mean of `weights` there, (V,)."""
        used = self.used
        values = np.dstack([image * (weights * used)[..., None], weights * used, used]).astype(np.float32)
        sums = self.shares.T @ values.reshape(self.source.size, -1)
        return sums[:, :-2] / np.maximum(sums[:, -2:-1], 1e-9), sums[:, -2] / np.maximum(sums[:, -1], 0.5)


class Atlas(Chart):
    """The chart of the template's texture."""

    def __init__(self, template: Template, size: int) -> None:
        super().__init__(template.faces, template.uvs[template.face_uvs], len(template.vertices), (size, size))
        self.rest = self.from_vertices(template.vertices)  # (size, size, 3): where it lies on the resting template
        self.part = template.face_part[self.face].astype(np.uint8)

    @staticmethod
    @functools.lru_cache(3)
    def of(template: Template, size: int) -> "Atlas":
        return Atlas(template, size)

    def box_of(self, part: Part) -> tuple[tuple[slice, slice], np.ndarray]:
        """The rows and columns that hold `part`, and a mask of it within them."""
        left, top, width, height = cv2.boundingRect((self.part == part).view(np.uint8))
        box = np.s_[top : top + height, left : left + width]
        return box, self.part[box] == part


class AtlasAverage:
    """A running average of unwrapped frames, which favours those that saw each texel most nearly head-on."""

    def __init__(self, size: int) -> None:
        self._sums = np.zeros((size, size, 4), np.float32)
        self._weights, self._sightings = np.zeros((2, size, size), np.float32)
        self._frames = 0

    def add(self, unwrapped: np.ndarray) -> None:
        cosine = cv2.extractChannel(unwrapped, 3)
        weight = cv2.LUT(cosine, _SQUARENESS)
        cv2.accumulateProduct(unwrapped.astype(np.float32), cv2.merge([weight] * 4), self._sums)
        self._weights += weight
        self._sightings += cosine > 12
        self._frames += 1

    def result(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each texel's colour, the cosine at which it was seen, and whether enough frames saw it, from 0 to 1."""
        means = self._sums / np.maximum(self._weights, 1e-12)[..., None]
        enough = smoothstep(0.5, min(1.5 + 0.02 * self._frames, self._frames), self._sightings)
        return means[..., :3], means[..., 3] / 255, enough.astype(np.float32)


@dataclass(frozen=True, eq=False)
class PosedFrame:
    """A keyframe with the person's mask, and the mesh and head pose that were fitted to it."""

    keyframe: Keyframe
    mask: np.ndarray
    vertices: np.ndarray  # (V, 3) in the head's frame
    head: RigidPose

    def px_per_m(self) -> float:
        return float(self.keyframe.camera.focal_px / -self.head.position[2])

    def in_room(self, template: Template) -> tuple[np.ndarray, np.ndarray]:
        """The vertices in the room, and the cosine, (V,), at which the camera sees each."""
        posed = pose_bust(self.vertices, template.head_share, HEAD_JOINT_M, self.head)
        return posed, -(vertex_normals(posed, template.faces) * posed).sum(1) / np.linalg.norm(posed, axis=1)

    def draw(self, template: Template, renderer: AvatarRenderer, surface: Surface, camera: Camera) -> None:
        """Draw an avatar's decoded `surface` where this frame shows the person."""
        renderer.draw(surface, self.head, camera)


def unwrap_frames(template: Template, frames: Iterable[PosedFrame], size: int) -> Iterator[np.ndarray]:
    """For each frame, (size, size, 4) uint8: colour, and the cosine at which the camera saw the texel, or 0."""
    unwrapper = Unwrapper(template, size)
    try:
        yield from map(unwrapper.unwrap, frames)
    finally:
        unwrapper.release()


def averaged(template: Template, frames: list[PosedFrame], most: int, size: int, report: Report) -> AtlasAverage:
    """The average on the atlas of up to `most` evenly spaced `frames`."""
    average, some = AtlasAverage(size), frames[:: -(-len(frames) // most)]
    for index, unwrapped in enumerate(unwrap_frames(template, some, size)):
        average.add(unwrapped)
        report(index / len(some))
    return average


class Unwrapper(Resource):
    def __init__(self, template: Template, size: int, rim: np.ndarray | None = None) -> None:
        """`rim` marks texels that are only drawn from the filming direction, so they may take outline pixels."""
        make_headless_current()
        self._template = template
        faces, self._vertex, uv = template.seams
        self._uvs = template.uvs[uv]
        # Normals turn too fast on lips and lids, and mean nothing inside a mouth; there the depth test alone decides.
        to_rim = KDTree(template.landmarks[np.r_[LIP_RIM, EYE_RIMS.ravel()]]).query(template.vertices)[0]
        inside = template.vertices_of(*MOUTH_PARTS, Part.SOCKETS) & ~template.vertices_of(Part.SKIN)
        self._least_facing = np.select([inside, to_rim < 0.004], [0.6, 0.2], -1)
        margins = np.zeros((len(uv), 1))
        margins[faces[np.isin(template.face_part, MOUTH_PARTS)]] = _LIP_MARGIN_M
        margins[faces[np.isin(template.face_part, EYES)]] = _LID_MARGIN_M
        self._mesh = Mesh(faces, template.vertices[self._vertex], np.c_[self._uvs, self._uvs[:, 0]], margins)
        self._see, self._paint = Program(_SEEN, _DEPTH), Program(_FLAT, _PAINT)
        self._depths = Target((min(size, _DEPTH_SIZE) if rim is None else _DEPTH_SIZE,) * 2)
        self._atlas = Target((size, size))
        self._textures = {name: Texture(np.zeros((1, 1, 1))) for name in ("picture", "person", "nearest", "rim")}
        if rim is not None:
            self._textures["rim"].write(255 * smoothstep(0.85, 0.98, rim)[..., None])

    def unwrap(self, frame: PosedFrame, misses: Keyframe | None = None) -> np.ndarray:
        """The frame's picture on the atlas; or that of `misses`, a residual picture, which is masked less strictly."""
        painted = misses or frame.keyframe
        keyframe, px_per_m, (posed, facing) = frame.keyframe, frame.px_per_m(), frame.in_room(self._template)
        self._mesh.write(0, posed[self._vertex])
        self._mesh.write(1, np.c_[self._uvs, np.maximum(facing, self._least_facing)[self._vertex]])
        shared = {"clip": keyframe.camera.clip_matrix(), "middle": -frame.head.position[2]}
        self._depths.begin((1, 0, 0, 1))
        self._see.use(**shared)
        self._mesh.draw()
        depths = self._depths.read()
        self._textures["nearest"].write(depths)

        zoom = min(4.0, np.ceil(_SMOOTH_PX_PER_M * self._atlas.size[0] / ATLAS_SIZE / px_per_m))
        picture = cv2.resize(painted.image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        self._textures["picture"].write(picture)
        trusted = trusted_pixels(keyframe, frame.mask, depths[..., 0], px_per_m)
        as_filmed = trusted
        if misses:  # these also take the face's own pixels, right up to the person's edge
            marks = keyframe.pixels() * len(frame.mask) / (keyframe.camera.width, keyframe.camera.height)
            face = np.uint8(255) * hull_mask(frame.mask.shape, marks) * smoothstep(0.85, 0.98, frame.mask)
            as_filmed = np.maximum(trusted, face.astype(np.uint8))
        self._textures["person"].write(cv2.merge([trusted, as_filmed, trusted]))
        self._atlas.begin()
        GL.glDisable(GL.GL_DEPTH_TEST)
        shared |= {"picture_clip": painted.camera.clip_matrix(), "edge_penalty": 0.0 if misses else 0.72}
        self._paint.use(**shared, **self._textures)
        self._mesh.draw()
        return np.ascontiguousarray(self._atlas.read())
