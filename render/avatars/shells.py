"""Draws an enrolled avatar's clothes, hair and glasses over its skin, blended in a fixed order with no sorting."""

import numpy as np
from OpenGL import GL

from ...scene.avatar import HAIR_SPRINGS, ShellLayer, Shells
from ...scene.body.figure import BONE_COUNT, CLOTH_LIGHT, Figure
from ...scene.camera import Camera
from ..gl.objects import Program, Resource, Texture
from ..gl.tables import FrameData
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
    borrowed = ("_program",)

    def __init__(self, shells: Shells, figure: Figure, program: ShellProgram, frame_data: FrameData | None) -> None:
        """With `frame_data` the GPU skins the shells, and otherwise the CPU does."""
        mesh, surface = shells.on(figure), np.c_[shells.uvs, shells.traits / 255]
        self._layers = {layer: shells.faces_of(layer) for layer in ShellLayer}
        self._program, self._picture = program, Texture(shells.picture, mipmaps=True)
        self._swing = shells.swing
        x, y, _ = shells.vertices[shells.faces[self._layers[ShellLayer.HAIR]].ravel()].T
        # Only thick hair has a wide soft edge. On hair that lies close it would be a halo.
        self._softness = (np.interp(np.ptp(np.r_[0, x[y > 0.01]]), (0.2, 0.24), (0.65, 1)),) * 2 + (1,)
        self._posed: CpuPosed | GpuPosed
        if frame_data:
            self._posed = GpuPosed(mesh, _NOTHING, np.zeros((0, 0, 3)), frame_data, surface)
        else:
            self._posed = CpuPosed(mesh, surface)
            self._posed.outlined = slice(len(self._layers[ShellLayer.CLOTH]))

    def pose(self, moves: np.ndarray) -> None:
        """Hair hangs still, unless the `moves` include those of its springs."""
        if self._swing and len(moves) == BONE_COUNT:
            moves = np.r_[moves, moves[HAIR_SPRINGS.parents]]
        if isinstance(self._posed, GpuPosed):
            self._posed.pose(moves, _NO_HEAD, _NOTHING)
        else:
            self._posed.pose(moves, _NO_HEAD, _NOTHING, np.zeros((0, 3), np.float32))

    def draw(self, headless: bool, outlined_for: Camera | None = None) -> None:
        """Draw every layer, or only the clothes of someone who is `headless`."""
        self._program.use(picture=self._picture, **self._posed.uniforms())
        for layer, faces in self._layers.items():
            if not faces or (headless and layer != ShellLayer.CLOTH):
                continue
            fade, solid = _STYLES[layer]
            self._program.use(fade=fade, faintest=0.08 if solid else 0.01, nearer_m=_NEARER_M.get(layer, 0.0))
            GL.glEnable(GL.GL_BLEND)
            GL.glBlendFuncSeparate(GL.GL_SRC_ALPHA, GL.GL_ONE_MINUS_SRC_ALPHA, GL.GL_ONE, GL.GL_ONE_MINUS_SRC_ALPHA)
            GL.glDepthMask(solid)
            (GL.glEnable if solid else GL.glDisable)(GL.GL_CULL_FACE)
            if fade in (_EITHER_SIDE, _FROM_FRONT):  # most have faded out, and need not be filled
                GL.glEnable(GL.GL_CLIP_DISTANCE0)
            if layer == ShellLayer.HAIR:  # its inside shows past the face, and through the outside's soft edge
                self._program.use(fade=np.multiply(_INSIDE, self._softness))
                GL.glCullFace(GL.GL_FRONT)
                self._posed.mesh.draw(faces)
                GL.glCullFace(GL.GL_BACK)
                self._program.use(fade=np.multiply(fade, self._softness))
            self._posed.mesh.draw(faces)
            GL.glDisable(GL.GL_CLIP_DISTANCE0)
            if outlined_for and layer == ShellLayer.CLOTH and isinstance(self._posed, CpuPosed):
                self._posed.draw_outline(outlined_for)
        GL.glDisable(GL.GL_BLEND)
        GL.glDisable(GL.GL_CULL_FACE)
        GL.glDepthMask(True)
