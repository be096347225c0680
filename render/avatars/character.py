"""Draws a rigged avatar: lit, unlit and toon materials, cut-outs, blending and outlines."""

from functools import cached_property

import numpy as np
from OpenGL import GL

from ...scene.body.figure import headless
from ...scene.camera import Camera
from ...scene.character import Character, Finish, Paint, SpringSimulation
from ...scene.face.arkit import expression_weights
from ...scene.presence import Presence
from ..gl.objects import Program, Resource, Texture
from ..gl.tables import FrameData
from .posing import CpuPosed, GpuPosed, posing_source

_VERTEX = """
layout(location = 5) in vec2 uv;
layout(location = 6) in vec4 tint;
uniform mat4 clip;
uniform vec3 eye, sun;
uniform vec4 base, uv_place;
uniform float swell;
out vec2 texel, light;
out vec4 paint;
vec3 limited(vec3 offset) { return offset; }
void main() {
    vec3 position, normal;
    pose(position, normal);
    vec3 facing = normal / max(length(normal), 1e-6);
    gl_Position = clip * vec4(position + swell * min(length(normal), 1.0) * facing, 1.0);
    texel = uv * uv_place.xy + uv_place.zw;
    light = vec2(dot(facing, sun), dot(facing, normalize(eye - position)));
    paint = base * tint;
}
"""
# Colours stay in sRGB, which saves a software renderer two powers a pixel. A program is made for each kind of material,
# since a branch there costs as much as both its arms.
_FRAGMENT = """
in vec2 texel, light;
in vec4 paint;
uniform sampler2D base_map, shade_map, glow_map;
uniform vec3 shade, glow, line;
uniform vec2 ramp, alphas;
out vec4 colour;
void main() {
    colour = paint * texture(base_map, texel, -0.5);
#if CUT
    if (colour.a < alphas.x || colour.a >= alphas.y) discard;
#endif
    vec2 lit = gl_FrontFacing ? light : -light;
#if STYLE == 0
    colour.rgb *= 0.66 + 0.22 * max(lit.x, 0.0) + 0.2 * max(lit.y, 0.0);
#elif STYLE == 2
    colour.rgb = mix(shade * texture(shade_map, texel, -0.5).rgb, colour.rgb, clamp(lit.x * ramp.x + ramp.y, 0.0, 1.0));
#elif STYLE == 3
    colour.rgb = line * (0.5 + 0.5 * colour.rgb);
#endif
#if GLOW
    vec3 own = glow * texture(glow_map, texel).rgb;
    colour.rgb = sqrt(colour.rgb * colour.rgb + own * own);
#endif
    colour.a = BLENDED == 1 ? colour.a : 1.0;
}
"""
_MAPS = "base_map", "shade_map", "glow_map"
_LINE = 3  # the style of an outline, after those of `Shading`
_SOLID, _ANY = 0.9, 1e9  # alphas
_SUN = np.array([-0.3, 0.42, 0.856])  # in the camera's frame


class CharacterRenderer(Resource):
    def __init__(self, character: Character, frame_data: FrameData | None = None) -> None:
        """With `frame_data` the GPU morphs and skins the character, and otherwise the CPU does."""
        self._character, self._swinging = character, SpringSimulation(character.springs)
        figure, moved, morphs = character.figure, character.expressions.moved, character.expressions.moves
        attributes = character.uvs, (figure.colours / 255) ** (1 / 2.2, 1 / 2.2, 1 / 2.2, 1)
        self._posed = (
            GpuPosed(figure, moved, morphs, frame_data, *attributes) if frame_data else CpuPosed(figure, *attributes)
        )
        self._textures = [Texture(picture, mipmaps=True) for picture in (*character.pictures, np.full((1, 1, 4), 255))]
        for finish in character.finishes:
            for picture in finish[Finish.PICTURES]:
                self._textures[picture].wrap(*np.take(Finish.WRAPS, finish[Finish.WRAP]))
        self._programs: dict[tuple[int, ...], Program] = {}

    def pose(self, presence: Presence, moves: np.ndarray, head: np.ndarray, with_head: bool = True) -> None:
        """Apply the presence's expression and advance the springs. `moves` and `head` are as for `CpuPosed`."""
        character, expressions = self._character, self._character.expressions
        weights, moves = expression_weights(expressions, presence.face), self._swinging.moves(moves, presence.time_s)
        self._paints = character.paints.copy()
        self._paints[:, :8] += np.tensordot(weights, expressions.repaints, 1)
        if not with_head:
            weights, moves = 0 * weights, headless(character.figure, moves, character.springs.parents)
        if isinstance(self._posed, GpuPosed):
            self._posed.pose(moves, head, weights)
        else:
            shown = np.flatnonzero(weights)
            self._posed.pose(moves, head, expressions.moved, np.tensordot(weights[shown], self._morphs[shown], 1))

    def draw(self, camera: Camera, wireframe: bool = False) -> None:
        character, sun = self._character, camera.pose.rotation @ _SUN
        scene = {"clip": camera.clip_matrix(), "eye": camera.pose.position, "sun": sun, **self._posed.uniforms()}
        GL.glPolygonMode(GL.GL_FRONT_AND_BACK, GL.GL_LINE if wireframe else GL.GL_FILL)
        GL.glBlendFuncSeparate(GL.GL_SRC_ALPHA, GL.GL_ONE_MINUS_SRC_ALPHA, GL.GL_ONE, GL.GL_ONE_MINUS_SRC_ALPHA)
        ends = character.face_counts.cumsum().tolist()
        parts = list(zip(self._paints, character.finishes, map(range, [0, *ends], ends), strict=True))
        GL.glDepthFunc(GL.GL_LEQUAL)  # a layer, such as an eye's highlight, may lie exactly on the one before
        for part in parts:
            self._draw_material(*part, scene, solid=True)
        # What is see-through comes last and leaves no depth, or a wisp of hair would cut a hole in the hair behind it.
        GL.glDepthMask(False)
        for part in parts:
            if part[1][Finish.BLENDED]:
                self._draw_material(*part, scene, solid=False)
        GL.glDepthMask(True)
        GL.glDepthFunc(GL.GL_LESS)
        GL.glPolygonMode(GL.GL_FRONT_AND_BACK, GL.GL_FILL)
        GL.glDisable(GL.GL_BLEND)
        GL.glDisable(GL.GL_CULL_FACE)

    @cached_property
    def _morphs(self) -> np.ndarray:
        return self._character.expressions.moves.astype(np.float32)

    def _draw_material(
        self, paint: np.ndarray, finish: np.ndarray, faces: range, scene: dict[str, object], solid: bool
    ) -> None:
        srgb, softness = tuple((paint.clip(0) ** (1 / 2.2)).tolist()), max(2 - 2 * float(paint[Paint.TOONY]), 0.02)
        maps = dict(zip(_MAPS, (self._textures[n] for n in finish[Finish.PICTURES]), strict=True))
        colours = {"base": (*srgb[:3], float(paint[3])), "shade": srgb[Paint.SHADE], "glow": srgb[Paint.GLOW]}
        cutoff, blended = float(paint[Paint.CUTOFF]), int(finish[Finish.BLENDED])
        alphas = (_SOLID if blended else cutoff, _ANY) if solid else (cutoff, _SOLID)
        ramp = 1 / softness, 0.5 + float(paint[Paint.SHIFT]) / softness
        numbers = {"uv_place": paint[Paint.UV_PLACE], "alphas": alphas, "ramp": ramp, "line": srgb[Paint.OUTLINE][:3]}
        (GL.glEnable if blended else GL.glDisable)(GL.GL_BLEND)
        for style, swell_m in ((int(finish[Finish.STYLE]), 0.0), (_LINE, float(paint[Paint.OUTLINE][3]))):
            if style != _LINE or (swell_m and solid):
                kind = style, int(cutoff > 0 or blended > 0), int(style != _LINE and paint[Paint.GLOW].any()), blended
                self._program(kind).use(**scene, **maps, **colours, **numbers, swell=swell_m)
                (GL.glDisable if finish[Finish.TWO_SIDED] and style != _LINE else GL.glEnable)(GL.GL_CULL_FACE)
                GL.glCullFace(GL.GL_FRONT if style == _LINE else GL.GL_BACK)
                self._posed.mesh.draw(faces)
        GL.glCullFace(GL.GL_BACK)

    def _program(self, kind: tuple[int, ...]) -> Program:
        if kind not in self._programs:
            names = zip(("STYLE", "CUT", "GLOW", "BLENDED"), kind, strict=True)
            fragment = "".join(f"#define {name} {n}\n" for name, n in names) + _FRAGMENT
            self._programs[kind] = Program(posing_source(isinstance(self._posed, GpuPosed)) + _VERTEX, fragment)
        return self._programs[kind]
