"""Draws one enrolled avatar: plainly, with a smooth outline, with its mesh as lines, or as its texture."""

from functools import cached_property

import numpy as np
from OpenGL import GL

from ...scene.avatar import Look, Surface
from ...scene.body.figure import Figure
from ...scene.body.skeleton import BodyPose, resting_body
from ...scene.camera import Camera, view_direction
from ...scene.mesh import smoothstep
from ...scene.pose import RigidPose
from ..gl.objects import FLAT_FRAGMENT, QUAD, SOLID_VERTEX, Mesh, Program, Resource, Sampled, Texture, release_all
from ..gl.tables import FrameData
from .detail import Detail
from .lod import faces_at, morphs_of
from .posing import CpuPosed, GpuPosed, posing_source
from .shells import CLOTH_LIGHTING, ShellProgram, ShellRenderer

BACKGROUND = (0.36, 0.38, 0.42, 1.0)
NO_GLINT = (0.0, 0.0, 0.0)
_LAMP = np.array([0.25, 0.45, 0])  # from the viewer's direction
_DRY = 9.0  # in place of a cornea's normal

_VERTEX = """
layout(location = 5) in vec4 surface;  // the texel, then x and y of the cornea's normal
layout(location = 6) in vec4 cloth;
layout(location = 7) in vec3 from_orbit;
layout(location = 8) in vec2 orbit_radii;
uniform mat4 clip;
uniform vec3 eye;
centroid out vec4 spot, lit;
vec3 limited(vec3 offset) {
    vec3 arm = from_orbit + offset;
    float reach = max(length(arm), 1e-6);
    return offset + arm * (min(max(reach, orbit_radii.x), orbit_radii.y) / reach - 1.0);
}
void main() {
    vec3 position, normal;
    pose(position, normal);
    gl_Position = clip * vec4(position, 1.0);
    spot = surface;
    vec3 facing = normal / max(length(normal), 1e-6);
    lit = vec4((cloth.rgb + LIGHT.w) * light_on(facing, dot(facing, normalize(eye - position))) - LIGHT.w, cloth.a);
}
"""
_FRAGMENT = """
centroid in vec4 spot, lit;
uniform sampler2D base, detail;
uniform vec3 glint;  // x and y of the normal that reflects the lamp, and its brightness
uniform vec3 gains;
out vec4 colour;
void main() {
    // The bias keeps a face sharp where the nearest mipmap would be smaller than its picture.
    vec3 rgb = texture(base, spot.xy, -1.0).rgb + 2.0 * (texture(detail, spot.xy).rgb - 128.0 / 255.0);
    vec2 off = spot.zw - glint.xy;
    rgb += glint.z * clamp(1.25 - 62.5 * dot(off, off), 0.0, 1.0);
    colour = vec4(mix(lit.rgb, rgb, lit.a) * gains, 1.0);
}
"""

_LINE_COLOUR = (0.55, 0.95, 1.0, 0.35)
_CORNERS = np.array([[0.0, 0, 1], [0, 1, 1], [1, 1, 1], [1, 0, 1]])


class AvatarProgram(Program):
    """The shaders for enrolled avatars. Compiling is slow in software, so many renderers can share one."""

    def __init__(self, on_gpu: bool = False) -> None:
        super().__init__(posing_source(on_gpu) + CLOTH_LIGHTING + _VERTEX, _FRAGMENT)
        self._on_gpu = on_gpu
        self._shells: ShellProgram | None = None

    @property
    def shells(self) -> ShellProgram:
        """Compiled for the first avatar that has shells."""
        self._shells = self._shells or ShellProgram(self._on_gpu)
        return self._shells

    def aim(self, camera: Camera) -> None:
        """Set the camera for the avatars that are drawn next."""
        for program in filter(None, (self, self._shells)):
            program.use(clip=camera.clip_matrix(), eye=tuple(camera.pose.position.tolist()))

    def release(self) -> None:
        super().release()
        release_all(self._shells)


def glint_of(look: Look, view: np.ndarray) -> tuple[float, float, float]:
    """The `glint` uniform: an eye highlight for views that were never filmed. Filmed views have the real one."""
    least, _, most = look.decoder["view_range"]
    unfilmed = np.hypot(*view[:2] - np.minimum(np.maximum(view[:2], least), most))
    halfway = view + (view + _LAMP) / np.linalg.norm(view + _LAMP)
    x, y, _ = halfway / np.linalg.norm(halfway)
    return x, y, 0.7 * float(smoothstep(0.03, 0.25, unfilmed))


class _Renderer(Resource):
    posed: CpuPosed | GpuPosed
    _detail: Sampled

    def __init__(self, look: Look, program: AvatarProgram, frame_data: FrameData | None = None) -> None:
        self._look, self._program, self._base = look, program, Texture(look.texture, mipmaps=True)
        self._shells = look.shells and ShellRenderer(look.shells, look.figure, program.shells, frame_data)
        self.glint, self.headless = NO_GLINT, False

    def draw_posed(self) -> None:
        """Draw the posed avatar into the current target, with the camera that the program was last aimed with."""
        self._draw_skin_and_top()
        self._draw_over_top()

    def _draw_over_top(self) -> None:
        if self._shells and not self.headless:
            self._shells.draw_over_top()

    def _draw_skin_and_top(self) -> None:
        gains = self._look.gains
        self._program.use(base=self._base, detail=self._detail, glint=self.glint, gains=gains, **self.posed.uniforms())
        GL.glEnable(GL.GL_CULL_FACE)
        self.posed.mesh.draw()
        GL.glDisable(GL.GL_CULL_FACE)
        if self._shells:
            self._program.shells.use(gains=gains)
            self._shells.draw_top()


class AvatarRenderer(_Renderer):
    """Draws surfaces that the CPU has decoded. What only inspection needs is made on first use."""

    posed: CpuPosed
    _detail: Texture
    borrowed = "_program", "posed"

    def __init__(self, look: Look, program: AvatarProgram | None = None) -> None:
        super().__init__(look, program or AvatarProgram())
        self._own_program = None if program else self._program  # so that `release` frees it
        self._parts, self._detail = dict[float, CpuPosed](), Texture(np.full((1, 1, 3), 128, np.uint8))

    def draw(self, surface: Surface | None, head: RigidPose, camera: Camera, body: BodyPose | None = None) -> None:
        """Pose the avatar and draw it into the current target. With no `body`, it rests."""
        self.pose(self._look.figure.bone_moves(body or resting_body(head, 0), head), head.matrix()[:3], surface)
        self.glint = glint_of(self._look, view_direction(head, camera))
        self._program.aim(camera)
        self.draw_posed()

    def pose(self, moves: np.ndarray, head: np.ndarray, surface: Surface | None, lowest_m: float = -np.inf) -> None:
        """Skin and morph the mesh, as `CpuPosed.pose` does, without the body below `lowest_m` in the bind pose."""
        look, rest = self._look, self._look.decoder["mesh_rest"]
        if lowest_m not in self._parts:
            figure = _joined(look, lowest_m)
            self._parts[lowest_m] = CpuPosed(figure, *_attributes(look, figure)[:2])
        self.posed = self._parts[lowest_m]
        self.posed.pose(moves, head, slice(len(rest)), (surface.vertices if surface else rest) - rest)
        if surface:
            self._detail.write(surface.detail)
        if self._shells:
            self._shells.pose(moves, lowest_m=lowest_m)

    def draw_outlined(self, camera: Camera) -> None:
        """Draw the posed avatar with smooth silhouettes, for a target with no multisampling."""
        self._draw_skin_and_top()  # both first, since a hand's outline may lie over the top
        GL.glFlush()  # the renderer's threads fill the triangles while this one finds the edges
        if self._shells:
            self._shells.outline_top(camera)
            self._program.use(base=self._base, detail=self._detail)
        self.posed.draw_outline(camera)
        self._draw_over_top()

    def draw_wireframe(self, camera: Camera) -> None:
        """Draw the posed avatar with the edges of its visible triangles."""
        GL.glEnable(GL.GL_POLYGON_OFFSET_FILL)
        GL.glPolygonOffset(1, 1)
        self.draw_posed()
        GL.glDisable(GL.GL_POLYGON_OFFSET_FILL)
        self._lines.use(clip=camera.clip_matrix(), tint=_LINE_COLOUR)
        GL.glEnable(GL.GL_BLEND)
        GL.glBlendFuncSeparate(GL.GL_SRC_ALPHA, GL.GL_ONE_MINUS_SRC_ALPHA, GL.GL_ZERO, GL.GL_ONE)
        GL.glEnable(GL.GL_CULL_FACE)
        GL.glPolygonMode(GL.GL_FRONT_AND_BACK, GL.GL_LINE)
        self.posed.mesh.draw()
        GL.glPolygonMode(GL.GL_FRONT_AND_BACK, GL.GL_FILL)
        GL.glDisable(GL.GL_CULL_FACE)
        GL.glDisable(GL.GL_BLEND)

    def draw_atlas(self, size: tuple[int, int]) -> None:
        """Draw the avatar's current texture as a square in the middle of a viewport of `size`."""
        clip = np.diag([min(size) / size[0], -min(size) / size[1], 0, 1])
        self._program.use(clip=clip, base=self._base, detail=self._detail, glint=NO_GLINT, gains=self._look.gains)
        self._square.draw()

    @cached_property
    def _lines(self) -> Program:
        return Program(SOLID_VERTEX, FLAT_FRAGMENT)

    @cached_property
    def _square(self) -> Mesh:
        return Mesh(QUAD, 2 * _CORNERS - 1, _CORNERS, None, None, None, _CORNERS[:, :2], np.ones((4, 4)))


class GpuAvatarRenderer(_Renderer):
    """Draws an avatar whose mesh and texture weights are on the GPU. A `DetailDecoder` fills its `detail`."""

    posed: GpuPosed
    borrowed = "_program", "_detail"

    def __init__(self, look: Look, program: AvatarProgram, frame_data: FrameData) -> None:
        super().__init__(look, program, frame_data)
        figure, morphs = look.figure, morphs_of(look)
        moved = np.flatnonzero(morphs.any(axis=(0, 2)) | (look.decoder["orbit_radii"][:, 0] > 0))
        self.posed = GpuPosed(figure, moved, morphs[:, moved], frame_data, *_attributes(look, figure))
        self.detail, self._level = Detail(look), -1

    def pose(self, moves: np.ndarray, head: np.ndarray, code: np.ndarray, level: int) -> None:
        self.posed.pose(moves, head, code)
        if self._shells:
            self._shells.pose(moves, level)
        if level != self._level:
            self._level, self._detail = level, self.detail.levels[level]
            self.posed.mesh.write_faces(faces_at(self._look, level))


def _joined(look: Look, lowest_m: float) -> Figure:
    """The bust and the body above `lowest_m` as one mesh, in which the bust's vertices keep their indices."""
    figure, bust, faces = look.figure, len(look.uvs), faces_at(look, 0)
    faces = faces[figure.vertices[faces, 1].max(1) > lowest_m]
    used, index = np.unique(np.r_[:bust, faces.ravel()], return_inverse=True)
    return figure.part(used, index[bust:].reshape(-1, 3))


def _attributes(look: Look, figure: Figure) -> tuple[np.ndarray, ...]:
    """The vertex attributes from location 5 on: UV and cornea, cloth, and two eye limits that only a GPU needs."""
    arms, radii = look.decoder["mesh_rest"] - look.decoder["orbit_centres"], look.decoder["orbit_radii"]
    bulged = arms * (2, 2, 1)  # a cornea is rounder than its eyeball
    corneas = bulged[:, :2] / np.linalg.norm(bulged, axis=1, keepdims=True).clip(1e-9)
    surface = np.c_[look.uvs, np.where(radii[:, :1] == radii[:, 1:], corneas, _DRY)]
    surface, arms, radii = (np.pad(a, ((0, len(figure.vertices) - len(a)), (0, 0))) for a in (surface, arms, radii))
    surface[len(look.uvs) :, 2:] = _DRY
    return surface, figure.colours / 255, arms, radii
