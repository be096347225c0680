"""Renders what headset cameras see: the shaders, and a renderer that draws many small pictures to a sheet."""

import cv2
import numpy as np
from OpenGL import GL

from ...render.gl.context import make_headless_current
from ...render.gl.objects import Mesh, Program, Resource, Target, Texture
from ...scene.mesh import smoothstep, unit
from ..common.meshes import tube_faces
from .cameras import SimulatedCamera
from .heads import EYEBALL, LASH, LOWER, SKIN, UPPER, HeadRegion

_VERTEX = """
layout(location = 0) in vec3 in_position;
layout(location = 1) in vec3 in_normal;
layout(location = 2) in vec4 in_rest;
layout(location = 3) in vec3 in_surface;
uniform mat4 to_camera;
uniform vec2 lens;  // the focal length, in half pictures, and how much it bends straight lines
out vec3 position, normal;
out vec4 rest;
out vec2 uv;
flat out float material;
void main() {
    position = in_position; normal = in_normal; rest = in_rest; uv = in_surface.xy; material = in_surface.z;
    vec3 seen = (to_camera * vec4(position, 1)).xyz;
    float depth = -seen.z;
    vec2 place = lens.x * seen.xy;
    place *= inversesqrt(1 + lens.y * min(dot(place, place) / (depth * depth), 4.0));
    gl_Position = vec4(place, depth - 6, depth);
}
"""

_FRAGMENT = """
in vec3 position, normal;
in vec4 rest;  // x and y at rest from the middle of the eye or lips; how far from a crease; how much lip or lid margin
in vec2 uv;
flat in float material;
uniform sampler2D skin, grain;
uniform vec3 camera, lamp_a, lamp_b, ball, gaze;
uniform vec4 light;  // ambient, the second lamp's share, the power of the fall with distance, and wrap
uniform vec4 tone;  // the picture's contrast, blotches, pores and gloss
uniform vec4 marks;  // how dark the margin is; where hair begins, its extent, and its darkness
uniform vec4 shuffle;  // shifts of the grain and of the picture
uniform vec4 inside;  // teeth or sclera, flesh, lashes, and the shadow of the upper lid or lip
uniform vec4 iris;  // its radius, the pupil's, and their shades
uniform vec4 glint;  // size, strength, the dark ring round the iris, and how dark the crease is
uniform vec4 rim;  // the middle of the upper lid or lip, and how far light reaches into the mouth
out vec4 colour;

float fading(float gone, float whole, float value) { return 1 - smoothstep(whole, gone, value); }

float lit(vec3 lamp, vec3 n, vec3 view, float gloss) {
    vec3 toward = lamp - position;
    float near = inversesqrt(dot(toward, toward));
    toward *= near;
    float aligned = max(dot(n, normalize(toward + view)), 0.0);
    float lobe = 0.08 / (1 - 0.92 * aligned * aligned);
    float fall = pow(near * length(lamp - rim.xyz), light.z);
    return fall * (max((dot(n, toward) + light.w) / (1 + light.w), 0.0) + gloss * lobe * lobe);
}

float spark(vec3 lamp, vec3 n, vec3 view) {
    return fading(glint.x, 0.4 * glint.x, length(n - normalize(normalize(lamp - position) + view)));
}

void main() {
    vec3 view = normalize(camera - position), n = normalize(normal);
    vec3 noise = texture(grain, rest.xy / 400 + shuffle.xy).rgb * 2 - 1;
    float albedo, gloss = tone.w, sparks = 0;
    float under = smoothstep(-0.5, 4.0, rim.y - position.y - 0.015 * rest.x * rest.x);
    if (material < 0.5) {
        albedo = pow(2 * texture(skin, uv + shuffle.zw * noise.r).r, tone.x) * exp(tone.y * noise.r + tone.z * noise.b);
        float height = rest.y + (rim.w > 0 ? 0.012 : 0.009) * rest.x * rest.x + 3 * noise.r;
        float hair = fading(1.2, 0.7, abs(height - marks.y) / marks.z) * (1 - rest.w);
        albedo *= (1 - marks.w * hair * clamp(0.8 + noise.g, 0, 1)) * (1 - marks.x * rest.w);
        float crease = fading(1.5, 0.3, abs(rest.z)) * fading(28.0, 20.0, abs(rest.x) + (rim.w > 0 ? 0 : 9));
        albedo *= 1 - glint.w * crease;
        gloss *= 1 + 1.5 * noise.b;
    } else if (material < 2.5) {
        albedo = material < 1.5 ? inside.y : inside.x;
        n = normalize(faceforward(n, -view, n) + view);
    } else if (material < 3.5) {
        vec3 arm = position - ball;
        float plane = sqrt(dot(arm, arm) - iris.x * iris.x), ahead = dot(arm, gaze);
        float out_mm = ahead > 0 ? length(arm - ahead * gaze) : 20.0;
        vec3 bent = view + 0.4 * gaze;  // the cornea turns the ray towards its axis
        vec3 on_iris = arm - bent * (ahead - plane) / max(dot(bent, gaze), 0.3) - plane * gaze;
        float cornea = fading(iris.x + 0.4, iris.x - 0.4, out_mm);
        float shade = iris.z * (1 + 0.25 * noise.g) * (1 - glint.z * smoothstep(iris.x - 2, iris.x, out_mm));
        shade = mix(iris.w, shade, smoothstep(iris.y - 0.2, iris.y + 0.2, length(on_iris)));
        albedo = mix(inside.x * (1 + 0.1 * noise.r), shade, cornea) * mix(inside.w, 1.0, under);
        vec3 wet = normalize(arm - cornea * 0.4 * plane * gaze);
        sparks = glint.y * (spark(lamp_a, wet, view) + step(0.15, light.y) * spark(lamp_b, wet, view));
        n = normalize(n + view);
        gloss = 0;
    } else {
        albedo = inside.z;
        n = view;
    }
    if (rim.w > 0 && (material > 0.5 || rest.w > 0.5)) {
        float deep = max(rim.z - position.z - 4 - 0.018 * position.x * position.x, 0.0) / rim.w;
        albedo *= (material > 0.5 ? mix(inside.w, 1.0, under) : 1.0) / (1 + deep * deep * deep);
    }
    float direct = mix(lit(lamp_a, n, view, gloss), lit(lamp_b, n, view, gloss), light.y);
    colour = vec4(sqrt(0.25 * (albedo * mix(direct, 0.75 + 0.25 * n.y, light.x) + sparks)), 1, 0, 1);
}
"""

_AS_FILMED = """
in vec2 uv;
uniform sampler2D skin;
out vec4 colour;
void main() { colour = vec4(texture(skin, uv).r, 1, 0, 1); }
"""

_FINE, _SHEET = 2, 8  # samples along a pixel, and pictures that are read back at once
_LASHES = np.array([56, 24])  # on the upper and the lower lid
_RINGS, _SPOKES = 10, 18
# The front of a unit sphere, as an eyeball.
_OUT, _AROUND = np.meshgrid(np.linspace(0, 1.9, _RINGS), np.arange(_SPOKES) * 2 * np.pi / _SPOKES, indexing="ij")
_BALL = np.dstack([np.sin(_OUT) * np.cos(_AROUND), np.sin(_OUT) * np.sin(_AROUND), np.cos(_OUT)]).reshape(-1, 3)
_BALL_FACES = tube_faces(_RINGS, _SPOKES)


class HeadsetRenderer(Resource):
    """Draws head regions from simulated cameras, on the thread that made it. Free it with `release`."""

    def __init__(self) -> None:
        make_headless_current()
        self._lit, self._as_filmed = (Program(_VERTEX, each) for each in (_FRAGMENT, _AS_FILMED))
        self._targets, self._skin = dict[int, Target](), Texture(np.zeros((1, 1, 1), np.uint8))
        noise = np.random.default_rng(0).standard_normal((3, 512, 512), np.float32)
        layers = [cv2.GaussianBlur(layer, (0, 0), width) for layer, width in zip(noise, (9, 0.9, 0.5), strict=True)]
        self._grain = Texture(np.dstack([128 + 50 * layer / layer.std() for layer in layers]).clip(0, 255))

    def pictures(
        self, region: HeadRegion, devices: list[SimulatedCamera], side_px: int, rng: np.random.Generator
    ) -> np.ndarray:
        """A clean render, (N, side_px, side_px) uint8, of each of the region's shapes from the matching camera."""
        make_headless_current()
        side, device, program = _FINE * side_px, devices[0], self._lit if region.filmed is None else self._as_filmed
        if side not in self._targets:
            self._targets[side] = Target((side, side * _SHEET))
        faces, positions, normals, rest, surface = _mesh_arrays(region, device.lashes_mm, rng)
        mesh, target, sheets = Mesh(faces, positions[0], normals[0], rest, surface), self._targets[side], []
        self._skin.write(region.skin)
        program.use(grain=self._grain, skin=self._skin, lens=(device.focal, device.bend), **device.uniforms)
        GL.glDisable(GL.GL_CULL_FACE)
        GL.glDisable(GL.GL_BLEND)
        reach = rng.uniform(0.6, 1.8)
        for first in range(0, len(devices), _SHEET):
            target.begin()
            for row, index in enumerate(range(first, min(first + _SHEET, len(devices)))):
                GL.glViewport(0, side * (_SHEET - 1 - row), side, side)
                mesh.write(0, positions[index])
                mesh.write(1, normals[index])
                if region.filmed is not None:
                    self._skin.write(region.filmed[index])
                program.use(**_frame_uniforms(region, index, devices[index], reach))
                mesh.draw()
            sheets.append(cv2.resize(target.read(), (side_px, side_px * _SHEET), interpolation=cv2.INTER_AREA))
        mesh.release()
        drawn = np.concatenate(sheets).reshape(-1, side_px, side_px, 4)[: len(devices)]
        behind = cv2.resize(rng.random((5, 5), np.float32) ** 2 * rng.uniform(0, 0.7), (side_px, side_px))
        return (drawn[..., 0] + (255 - drawn[..., 1]) * behind).clip(0, 255).astype(np.uint8)

    def release(self) -> None:
        make_headless_current()
        super().release()


def _frame_uniforms(region: HeadRegion, index: int, device: SimulatedCamera, reach: float) -> dict[str, object]:
    outline = region.shapes[index, -8:]
    upper, lower = outline[UPPER][1:3].mean(0), outline[LOWER][1:3].mean(0)
    lamps = device.pose.apply(device.lamps).tolist()
    uniforms = {"to_camera": device.pose.inverse().matrix(), "camera": tuple(device.pose.position.tolist())}
    uniforms |= {"lamp_a": tuple(lamps[0]), "lamp_b": tuple(lamps[1])}
    if region.ball is None or region.gazes is None:
        depth = min(upper[2], lower[2])
        return uniforms | {"rim": (upper[0], upper[1], depth, reach * (6 + 0.4 * max(upper[1] - lower[1], 0)))}
    return uniforms | {"rim": (*upper, 0.0), "ball": tuple(region.ball[:3]), "gaze": tuple(region.gazes[index])}


def _mesh_arrays(region: HeadRegion, lashes_mm: float, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Faces, positions and normals, (N, V, 3), and the shader's other attributes. An eye gets a ball and lashes."""
    patch, positions = region.patch, region.shapes[:, :-8]
    if region.filmed is not None:  # nothing but the place and the texture is read
        return patch.faces, positions, positions, patch.surface, patch.surface
    corners = np.ascontiguousarray(positions.transpose(2, 1, 0))[:, patch.faces.T]
    a, b = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    normals = np.stack([patch.gather @ (a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2]) for i in range(3)]).T
    outline, faces, surface = region.rest[-8:], patch.faces, patch.surface
    rest = region.rest[:-8] - outline.mean(0)
    if region.ball is None:
        half = np.ptp(outline[:, 0]) / 2 + 2
        margin = smoothstep(1.1, 0.85, np.hypot(rest[:, 0] / half, (rest[:, 1] + 1) / rng.uniform(6.5, 11)))
        seam = (outline[UPPER] + outline[LOWER]) / 2 - outline.mean(0)
        rest[:, 2] = rest[:, 1] - np.polyval(np.polyfit(seam[:, 0], seam[:, 1], 2), rest[:, 0])
        return faces, positions, normals, np.c_[rest, margin], surface
    rim = np.concatenate([_along(outline[lid], np.linspace(0, 1, 12)) for lid in (UPPER, LOWER)]) - outline.mean(0)
    margin = smoothstep(rng.uniform(1.5, 4), 0.8, np.sqrt(((rest[:, None] - rim) ** 2).sum(-1).min(1)))
    rest[:, 2] = rest[:, 1] + 0.025 * rest[:, 0] ** 2 - rng.uniform(5, 11)
    arms = positions - region.ball[:3]  # linear shapes pull a shutting lid through the eyeball
    sunk = ((region.ball[3] + 0.4) / np.linalg.norm(arms, axis=-1) - 1).clip(0) * (surface[:, 2] == SKIN)
    positions = positions + arms * sunk[..., None]
    ball = np.broadcast_to(region.ball[:3] + region.ball[3] * _BALL, (len(positions), *_BALL.shape))
    lashes = _lashes(region.shapes[:, -8:], region.ball[:3], lashes_mm, rng)
    count, added = len(rest), np.concatenate([ball, lashes], 1)
    materials = np.repeat([EYEBALL, LASH], [len(_BALL), lashes.shape[1]])
    return (
        np.r_[faces, count + _BALL_FACES, count + len(_BALL) + np.arange(lashes.shape[1]).reshape(-1, 3)],
        np.concatenate([positions, added], 1, dtype=np.float32),
        np.concatenate([normals, added - region.ball[:3]], 1, dtype=np.float32),
        np.r_[np.c_[rest, margin], np.c_[added[0] - outline.mean(0), 0 * materials]],
        np.r_[surface, materials[:, None] * (0, 0, 1)],
    )


def _along(points: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Places on the cubic through four `points`, (..., 4, 3)."""
    return np.vander(shares, 4) @ np.linalg.inv(np.vander(np.linspace(0, 1, 4))) @ points


def _lashes(outlines: np.ndarray, centre: np.ndarray, length_mm: float, rng: np.random.Generator) -> np.ndarray:
    """A thin triangle for each lash, (N, 3 x lashes, 3). They stand out from the eyeball, so they turn with the lid."""
    shares = [rng.uniform(0.12, 1, int(count)) for count in _LASHES]
    roots = np.concatenate([_along(outlines[:, lid], s) for lid, s in zip((UPPER, LOWER), shares, strict=True)], 1)
    outward = unit(roots - centre)
    curl = np.repeat([rng.uniform(-0.3, 0.9), -0.4], _LASHES)[:, None]
    lean = outward[..., [0, 2, 1]] * (0, 1, -1) * curl + outward * (0.6, 1.6, 1) + rng.normal(0, 0.13, roots.shape[1:])
    lengths = length_mm * np.repeat([1, rng.uniform(0.1, 0.6)], _LASHES) * rng.uniform(0.4, 1, len(curl))
    roots += 0.8 * outward
    width = np.array([rng.uniform(0.08, 0.3), 0, 0])
    return np.stack([roots - width, roots + width, roots + lean * lengths[:, None]], 2).reshape(len(roots), -1, 3)
