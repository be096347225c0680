"""GLSL for the studio's materials. Light is summed in linear RGB, in the room's frame."""

VERTEX = """
layout(location = 0) in vec3 in_position;
layout(location = 1) in vec3 in_normal;
layout(location = 2) in vec4 in_shade;
layout(location = 3) in vec2 in_uv;
layout(location = 4) in vec4 in_paint;
uniform mat4 to_clip;
out vec3 position, normal;
out vec4 shade, paint;
out vec2 uv;
void main() {
    position = in_position; normal = in_normal; shade = in_shade; uv = in_uv; paint = in_paint;
    gl_Position = to_clip * vec4(position, 1);
}
"""

_DEVELOP = """
out vec4 colour;
// Highlights roll off as a camera's do, and do not clip.
vec4 developed(vec3 light) { return vec4(pow(light * inversesqrt(1 + 0.45 * light * light), vec3(1 / 2.2)), 1); }
"""

_COMMON = _DEVELOP + """
in vec3 position, normal;
in vec4 shade;  // how much of the key, fill and ambient light arrives; and metres below the upper lid or lip
in vec4 paint;  // a linear colour, and a number whose meaning is the material's own
in vec2 uv;
uniform sampler2D picture;
uniform vec3 eye, toward_key, toward_fill, key, fill, ambient;

vec3 albedo() { return pow(texture(picture, uv).rgb, vec3(2.2)); }

vec3 diffuse(vec3 n, vec3 wrap, vec3 reaching_key) {
    vec3 from_key = max((dot(n, toward_key) + wrap) / (1 + wrap), 0.0);
    vec3 from_fill = max((dot(n, toward_fill) + wrap) / (1 + wrap), 0.0);
    return key * from_key * sqrt(from_key) * reaching_key + fill * from_fill * shade.y
        + ambient * shade.z * (0.85 + 0.3 * n.y);
}

float gloss(vec3 n, vec3 toward, float spread) {
    float aligned = dot(n, normalize(toward + normalize(eye - position)));
    float lobe = spread / (1 + aligned * aligned * (spread - 1));
    return lobe * lobe * max(dot(n, toward), 0.0);
}

float grazing(vec3 n) { float edge = 1 - max(dot(n, normalize(eye - position)), 0.0); return edge * edge * edge; }
"""  # fmt: skip

# paint: a gain on the picture, and how much of it is hair.
SKIN = _COMMON + """
void main() {
    vec3 n = normalize(normal);
    vec4 texel = texture(picture, uv);
    // Red light travels furthest under the skin, so it wraps further round and leaks into shadows.
    vec3 reaching = mix(vec3(shade.x), vec3(sqrt(shade.x)), vec3(0.55, 0.2, 0.1));
    vec3 light = pow(texel.rgb, vec3(2.2)) * paint.rgb * diffuse(n, vec3(0.42, 0.3, 0.27), reaching);
    vec3 sheen = key * shade.x * (0.035 * gloss(n, toward_key, 0.2) + 0.04 * gloss(n, toward_key, 0.05))
        + fill * shade.y * 0.05 * gloss(n, toward_fill, 0.15)
        + ambient * shade.z * shade.z * (0.012 + 0.2 * grazing(n));
    colour = developed(light + sheen * 2 * texel.a * (1 - 0.75 * paint.a));
}
"""  # fmt: skip

# paint: a gain on the picture.
EYE = _COMMON + """
float lamp(vec3 mirrored, vec3 toward) { return smoothstep(0.97, 0.992, dot(mirrored, toward)); }
void main() {
    vec3 n = normalize(normal), mirrored = reflect(normalize(position - eye), n);
    float under_lid = mix(0.3, 1.0, smoothstep(0.0, 0.0045, shade.w));
    vec3 light = albedo() * paint.rgb * diffuse(n, vec3(0.9), vec3(shade.x)) * under_lid;
    vec3 catchlight = 2.2 * key * lamp(mirrored, toward_key) + 0.5 * fill * lamp(mirrored, toward_fill);
    catchlight *= mix(1.0, 0.12, smoothstep(0.1, 0.13, distance(uv, vec2(0.5))));  // only the cornea is a mirror
    colour = developed(light + (catchlight + 0.025 * ambient) * shade.x * smoothstep(0.0003, 0.0018, shade.w));
}
"""  # fmt: skip

# paint: the colour, and how wet it is.
MOUTH = _COMMON + """
void main() {
    vec3 n = normalize(gl_FrontFacing ? normal : -normal);
    float under_lip = mix(0.5, 1.0, smoothstep(-0.001, 0.004, shade.w));
    vec3 light = paint.rgb * diffuse(n, vec3(0.7), vec3(shade.x));
    colour = developed((light + paint.a * key * shade.x * gloss(n, toward_key, 0.03)) * under_lip);
}
"""  # fmt: skip

# paint: the colour, and how dense the hairs are. Single lashes are finer than a pixel.
LASHES = _COMMON + """
void main() { colour = vec4(developed(paint.rgb * (key + ambient)).rgb, paint.a * (0.8 + 0.2 * sin(uv.x * 5000))); }
"""  # fmt: skip

CLOTH = _COMMON + """
void main() {
    vec3 n = normalize(normal);
    vec4 texel = texture(picture, uv);
    float weave = (0.6 + 0.8 * texel.r) * texel.g;
    colour = developed(paint.rgb * weave * (1 + 0.8 * grazing(n)) * diffuse(n, vec3(0.25), vec3(shade.x)));
}
"""  # fmt: skip

# A strand is a ribbon that faces the eye. Its normal is its direction, and uv.x how far a vertex lies from its middle.
HAIR_VERTEX = VERTEX.replace("uniform mat4", "uniform vec3 eye;\nuniform mat4").replace(
    "vec4(position, 1)", "vec4(position + uv.x * normalize(cross(normal, eye - position)), 1)"
)

# paint: the colour. The light is Kajiya and Kay's, with a white highlight and a broader one in the hair's colour.
HAIR = _COMMON + """
vec3 lit(vec3 along, vec3 toward) {
    float facing = dot(along, toward), off = dot(along, normalize(toward + normalize(eye - position)));
    float white = 1 / (1 + 70 * off * off), tinted = 1 / (1 + 14 * (off - 0.15) * (off - 0.15));
    return paint.rgb * (0.8 * (1 - 0.6 * facing * facing) + tinted * tinted) + 0.05 * white * white;
}
void main() {
    vec3 along = normalize(normal);
    vec3 light = key * shade.x * lit(along, toward_key) + fill * shade.y * lit(along, toward_fill);
    colour = developed(light + ambient * shade.z * (2 * paint.rgb + 0.02));
}
"""  # fmt: skip

WALL_VERTEX = """
layout(location = 0) in vec2 corner;
out vec2 place;
void main() { place = corner; gl_Position = vec4(corner, 0.99999, 1); }
"""

WALL = _DEVELOP + """
in vec2 place;
uniform vec3 wall, toward_key;
void main() { vec2 away = place - toward_key.xy; colour = developed(wall * (0.5 + 0.7 / (1 + 0.6 * dot(away, away)))); }
"""  # fmt: skip
