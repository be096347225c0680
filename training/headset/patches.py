"""The pieces of a head that each headset camera sees, thinned to be quick to draw, and their shaders."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...models.headset.reader import MIRRORS

SKIN, FLESH, TEETH, EYEBALL, LASH = range(5)

VERTEX = """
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

FRAGMENT = """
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

AS_FILMED = """
in vec2 uv;
uniform sampler2D skin;
out vec4 colour;
void main() { colour = vec4(texture(skin, uv).r, 1, 0, 1); }
"""

# Among a head's outline points: each lid from the inner corner to the outer, or each lip from corner to corner.
UPPER, LOWER = slice(0, 4), slice(4, 8)
_REACH_M, _CELL_M = (0.05, 0.05, 0.105), (0.0021, 0.0021, 0.0036)


@dataclass(frozen=True, eq=False)
class Patch:
    """Triangles near one camera."""

    source: np.ndarray  # (V + 8,) into the head's vertices: the triangles' own, then the outline
    faces: np.ndarray  # (F, 3)
    surface: np.ndarray  # (V, 3): u, v and one of the materials in `shaders`
    gather: sparse.csr_array  # (V, F): which triangles meet at each vertex


@dataclass(frozen=True, eq=False)
class Sitter:
    """One patch of one head through some expressions, in millimetres. A right eye is mirrored into a left one."""

    patch: Patch
    rest: np.ndarray  # (V + 8, 3)
    shapes: np.ndarray  # (N, V + 8, 3)
    origin: np.ndarray  # (3,) and
    unit_mm: float  # of `headset_views.local_frame`
    skin: np.ndarray  # (side, side, 1) uint8, with a median of 128
    ball: np.ndarray | None = None  # (4,): the eyeball's centre and radius
    gazes: np.ndarray | None = None  # (N, 3) unit vectors
    filmed: np.ndarray | None = None  # (N, side, side, 1) uint8: textures that hold their own light, in place of `skin`


def cut_patch(
    camera: int, faces: np.ndarray, surface: np.ndarray, gaping: np.ndarray, outline: np.ndarray, thinned: bool = True
) -> Patch:
    """From a whole head, whose vertices are `gaping`, (V, 3), with lips and lids apart so that they do not merge."""
    arms = gaping - gaping[outline].mean(0)
    near = (np.linalg.norm(arms, axis=1) < _REACH_M[camera]) & ((surface[:, 2] != TEETH) | (arms[:, 2] > -0.03))
    # Cells grow away from the eye or the lips, where less happens.
    spread = 1 + (np.linalg.norm(arms, axis=1, keepdims=True) / (0.6 * _REACH_M[camera])) ** 2
    scale = spread**0.4 * _CELL_M[camera] * np.where(surface[:, 2:] == FLESH, 2.2, 1)
    cells = np.c_[np.rint(arms / scale), surface[:, 2], np.rint(surface[:, :2] * 3) * (surface[:, 2:] == SKIN)]
    used = np.unique(faces)
    _, first, cell = np.unique(cells[used], axis=0, return_index=True, return_inverse=True)
    stand_in = np.zeros(len(gaping), int)
    stand_in[used] = used[first][cell] if thinned else used
    kept = stand_in[faces[near[faces].all(1)]]
    kept = np.unique(kept[(kept != np.roll(kept, 1, 1)).all(1)], axis=0)
    source, local = np.unique(kept, return_inverse=True)
    local = local.reshape(-1, 3)[:, :: int(MIRRORS[camera, 0])]
    entries = (np.ones(local.size, np.float32), (local.ravel(), np.arange(len(local)).repeat(3)))
    return Patch(np.r_[source, outline], local, surface[source].astype(np.float32), sparse.csr_array(entries))


def grey_skin(picture: np.ndarray, uvs: np.ndarray) -> np.ndarray:
    """An RGB texture as `Sitter.skin`. Red counts most, being nearest infrared; `uvs` lie on the face."""
    grey = picture @ np.array([0.6, 0.3, 0.1], np.float32) + 4
    column, row = (uvs * len(grey)).astype(int).clip(0, len(grey) - 1).T
    return (128 * grey / np.median(grey[row, column])).clip(0, 255).astype(np.uint8)[..., None]
