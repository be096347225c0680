"""Draws an enrolled avatar's clothes, hair and glasses over its skin, blended in a fixed order with no sorting."""

import numpy as np
from OpenGL import GL

from ...scene.avatar import HAIR_SPRINGS, ShellLayer, Shells
from ...scene.body.figure import BONE_COUNT, CLOTH_LIGHT, Figure
from ...scene.camera import Camera
from ..gl.objects import Program, Resource, Texture
from ..gl.tables import FrameData
from .lod import thinned
from .posing import CpuPosed, GpuPosed, posing_source

CLOTH_LIGHTING = f"""
const vec4 LIGHT = vec4{CLOTH_LIGHT};
float light_on(vec3 normal, float facing) {{
    return (LIGHT.x + LIGHT.y * max(facing, 0.0)) * (1.0 + LIGHT.z * normal.y);
}}
"""
_VERTEX = """
layout(location = 5) in vec4 surface;  // the texel, the opacity, and how much it is lit
uniform mat4 clip;
uniform vec3 eye;
uniform vec3 fade;
uniform float nearer_m;
out vec4 spot;
out float shade;
vec3 limited(vec3 offset) { return offset; }
void main() {
    vec3 position, normal;
    pose(position, normal);
    gl_Position = clip * vec4(position + nearer_m * normalize(eye - position), 1.0);
    normal /= max(length(normal), 1e-6);
    float facing = dot(normal, normalize(eye - position)), light = mix(1.0, light_on(normal, facing), surface.w);
    spot = vec4(surface.xyz, (max(facing, fade.z * facing) - fade.x) / (fade.y - fade.x));
    shade = light;
    gl_ClipDistance[0] = spot.w;
}
"""
_FRAGMENT = """
in vec4 spot;
in float shade;
uniform sampler2D picture;
uniform float faintest;
uniform vec3 gains = vec3(1.0);
out vec4 colour;
void main() {
    colour = texture(picture, spot.xy, -1.0);
    colour = vec4((colour.rgb + LIGHT.w) * shade - LIGHT.w, colour.a * spot.z * clamp(spot.w, 0.0, 1.0));
    colour.rgb *= gains;
    if (colour.a < faintest) discard;
}
"""
_ALWAYS, _EITHER_SIDE, _FROM_FRONT = (-2.0, -1.0, 1), (0.885, 0.97, -1), (0.885, 0.97, 1)
# For each layer: the cosines to the viewer between which it fades in, with -1 if also from behind; and whether it is
# solid. A solid layer leaves depth and hides its back faces. Its faintest parts are dropped, or they would cut into
# what comes later behind them.
_STYLES = {
    ShellLayer.CLOTH: (_ALWAYS, True),
    ShellLayer.FINS: (_EITHER_SIDE, False),
    ShellLayer.HAIR: ((0.08, 0.38, -1), True),
    ShellLayer.TOP_CARDS: (_FROM_FRONT, False),
    ShellLayer.CARDS: (_FROM_FRONT, False),
    ShellLayer.GLASSES: (_ALWAYS, False),
}
_INSIDE = (0.3, 0.5, -1)  # of the hair: it begins further in than the outside, or the two would harden the outline
# A card lies at the surfaces' own depth, so that it turns with them. It is drawn nearer, so that they do not hide it.
_NEARER_M = {ShellLayer.TOP_CARDS: 0.012, ShellLayer.CARDS: 0.025}
_NOTHING, _NO_HEAD = np.zeros(0, int), np.zeros((3, 4))


class ShellProgram(Program):
    def __init__(self, on_gpu: bool) -> None:
        super().__init__(posing_source(on_gpu) + CLOTH_LIGHTING + _VERTEX, CLOTH_LIGHTING + _FRAGMENT)


class ShellRenderer(Resource):
    borrowed = "_program", "_posed"

    def __init__(self, shells: Shells, figure: Figure, program: ShellProgram, frame_data: FrameData | None) -> None:
        """With `frame_data` the GPU skins the shells, and otherwise the CPU does."""
        self._shells, self._figure, self._frame_data = shells, figure, frame_data
        self._program, self._picture = program, Texture(shells.picture, mipmaps=True)
        x, y, _ = shells.vertices[shells.faces[shells.faces_of(ShellLayer.HAIR)].ravel()].T
        # Only thick hair has a wide soft edge. On hair that lies close it would be a halo.
        softness = (np.interp(np.ptp(np.r_[0, x[y > 0.01]]), (0.2, 0.24), (0.65, 1)),) * 2 + (1,)
        fades = np.multiply([_INSIDE, _STYLES[ShellLayer.HAIR][0]], softness)
        self._inside_fade, self._outside_fade = map(tuple, fades.tolist())
        self._parts: dict[tuple[int, float], CpuPosed | GpuPosed] = {}
        self._layers_of: dict[tuple[int, float], list[range]] = {}

    def pose(self, moves: np.ndarray, level: int = 0, lowest_m: float = -np.inf) -> None:
        """Pose what is above `lowest_m`, at a level of detail. Hair hangs still, unless `moves` has its springs'."""
        if (key := (level, lowest_m)) not in self._parts:
            shells = thinned(self._shells, level).above(lowest_m).trimmed()
            self._parts[key], self._layers_of[key] = self._uploaded(shells), [*map(shells.faces_of, ShellLayer)]
        self._posed, self._layers = self._parts[key], self._layers_of[key]
        if self._shells.swing and len(moves) == BONE_COUNT:
            moves = np.r_[moves, moves[HAIR_SPRINGS.parents]]
        if isinstance(self._posed, GpuPosed):
            self._posed.pose(moves, _NO_HEAD, _NOTHING)
        else:
            self._posed.pose(moves, _NO_HEAD, _NOTHING, np.zeros((0, 3), np.float32))

    def draw_top(self) -> None:
        self._draw([ShellLayer.CLOTH])

    def outline_top(self, camera: Camera) -> None:
        """Just after `draw_top`."""
        if self._layers[ShellLayer.CLOTH] and isinstance(self._posed, CpuPosed):
            self._posed.draw_outline(camera)

    def draw_over_top(self) -> None:
        """Hair, cards and glasses."""
        self._draw(list(ShellLayer)[1:])

    def _draw(self, layers: list[ShellLayer]) -> None:
        self._program.use(picture=self._picture, **self._posed.uniforms())
        GL.glEnable(GL.GL_BLEND)
        GL.glBlendFuncSeparate(GL.GL_SRC_ALPHA, GL.GL_ONE_MINUS_SRC_ALPHA, GL.GL_ONE, GL.GL_ONE_MINUS_SRC_ALPHA)
        for layer in layers:
            if not (faces := self._layers[layer]):
                continue
            fade, solid = _STYLES[layer]
            self._program.use(fade=fade, faintest=0.08 if solid else 0.01, nearer_m=_NEARER_M.get(layer, 0.0))
            GL.glDepthMask(solid)
            (GL.glEnable if solid else GL.glDisable)(GL.GL_CULL_FACE)
            if fade in (_EITHER_SIDE, _FROM_FRONT):  # most have faded out, and need not be filled
                GL.glEnable(GL.GL_CLIP_DISTANCE0)
            if layer == ShellLayer.HAIR:  # its inside shows past the face, and through the outside's soft edge
                self._program.use(fade=self._inside_fade)
                GL.glCullFace(GL.GL_FRONT)
                self._posed.mesh.draw(faces)
                GL.glCullFace(GL.GL_BACK)
                self._program.use(fade=self._outside_fade)
            self._posed.mesh.draw(faces)
            GL.glDisable(GL.GL_CLIP_DISTANCE0)
        GL.glDisable(GL.GL_BLEND)
        GL.glDisable(GL.GL_CULL_FACE)
        GL.glDepthMask(True)

    def _uploaded(self, shells: Shells) -> CpuPosed | GpuPosed:
        mesh, surface = shells.on(self._figure), np.c_[shells.uvs, shells.traits / 255]
        if self._frame_data:
            return GpuPosed(mesh, _NOTHING, np.zeros((0, 0, 3)), self._frame_data, surface)
        posed = CpuPosed(mesh, surface)
        posed.outlined = slice(len(shells.faces_of(ShellLayer.CLOTH)))
        return posed
