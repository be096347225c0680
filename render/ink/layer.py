"""A cached picture of ink with its depth, and the shaders that draw strokes into it and lay it over a scene."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from OpenGL import GL

from ...scene.camera import FAR_M, NEAR_M, Camera
from ..gl.cards import BOX_VERTEX
from ..gl.objects import Mesh, Program, Resource, Sampled, blending, release_all, scissor
from ..gl.tables import Drawable

NOWHERE = np.array([2**20, 2**20, 0, 0])

_STROKE_VERTEX = f"""
layout(location = 0) in vec4 start;  // a point and its radius, which is negative for the corner of a triangle
layout(location = 1) in vec4 end;
layout(location = 2) in vec4 after;  // the next point; then 1 if a pill comes before, plus 2 if one comes after
layout(location = 3) in vec4 paint;
uniform mat4 clip;
uniform vec4 lens;  // half the picture, the focal length, and whether to give depth some slack
noperspective out vec2 place;
flat out vec3 pill;
flat out vec4 tint, joints;
const float near = {NEAR_M}, far = {FAR_M};
void main() {{
    vec4 a = clip * vec4(start.xyz, 1.0), b = clip * vec4(end.xyz, 1.0), first = a;
    bool behind = max(a.w, b.w) < near;
    if (a.w < near) a = mix(a, b, (near - a.w) / (b.w - a.w));
    if (b.w < near) b = mix(b, first, (near - b.w) / (first.w - b.w));
    vec2 from = a.xy / a.w * lens.xy, step = b.xy / b.w * lens.xy - from;
    float least = start.w == 0.0 && end.w == 0.0 ? 0.15 : 0.5;  // the soft edge of a fill must not make letters bold
    vec2 radii = clamp(vec2(start.w / a.w, end.w / b.w) * lens.z, least, 2000.0);
    float span = length(step), reach = start.w < 0.0 ? 0.0 : max(radii.x, radii.y) + 0.6;
    vec2 along = span > 1e-3 ? step / span : vec2(1.0, 0.0);
    bool last = (gl_VertexID & 2) != 0;
    place = vec2(last ? span + reach : -reach, (gl_VertexID & 1) != 0 ? reach : -reach);
    float depth = max((last ? b.w : a.w) * (1.0 - 0.006 * lens.w) - 4.0 * lens.w * max(start.w, 0.0), near * 1.001);
    vec2 pixel = from + along * place.x + vec2(-along.y, along.x) * place.y;
    gl_Position = vec4(pixel / lens.xy, behind ? 2.0 : (far + near - 2.0 * far * near / depth) / (far - near), 1.0);
    vec4 c = clip * vec4(after.xyz, 1.0);
    vec2 onward = c.xy / max(c.w, near) * lens.xy - from - step;
    onward = length(onward) > 1e-3 ? onward : vec2(1.0, 0.0);
    joints = vec4(dot(onward, along), along.x * onward.y - along.y * onward.x, mod(after.w, 2.0), after.w - 1.5);
    pill = vec3(max(span, 1e-3), radii);
    tint = vec4(paint.rgb, 1.0) * paint.a;
}}
"""
_STROKE_FRAGMENT = """
noperspective in vec2 place;
flat in vec3 pill;
flat in vec4 tint, joints;
out vec4 colour;
void main() {
    float along = clamp(place.x, 0.0, pill.x);
    float cover = mix(pill.y, pill.z, along / pill.x) + 0.5 - length(place - vec2(along, 0.0));
    // A soft edge belongs to one pill alone, or each joint would show as a bead.
    bool doubled = place.x < 0.0 ? joints.z > 0.5 : place.x > pill.x && joints.w > 0.0
        && dot(place - vec2(pill.x, 0.0), joints.xy) > 0.0;
    if (cover <= 0.0 || (cover < 1.0 && doubled)) discard;
    colour = tint * min(cover, 1.0);
}
"""
_LAY_FRAGMENT = """
in vec2 uv;
uniform vec4 part;
uniform sampler2D colours, depths;
out vec4 colour;
void main() {
    vec2 pixel = mix(part.xy, part.zw, uv);
    colour = texelFetch(colours, ivec2(pixel), 0);
    %s
}
"""


class Shaders(Resource):
    def __init__(self) -> None:
        self.strokes = Program(_STROKE_VERTEX, _STROKE_FRAGMENT)
        self.over = Program(BOX_VERTEX, _LAY_FRAGMENT % "")
        self.among = Program(BOX_VERTEX, _LAY_FRAGMENT % "gl_FragDepth = texelFetch(depths, ivec2(pixel), 0).r;")
        self.square = Mesh(np.array([[0, 1, 2], [2, 1, 3]]), np.array([[0, 0], [1, 0], [0, 1], [1, 1]]))


def joined(rectangles: np.ndarray) -> np.ndarray:
    """The bounding rectangle of `rectangles`, (n, 4), each as left, top, right and bottom."""
    return np.r_[rectangles[:, :2].min(axis=0), rectangles[:, 2:].max(axis=0)]


class InkCache(Resource):
    """A cached picture of one stroke batch from one camera, with depth. Several batches may take turns in it."""

    borrowed = "_shaders", "_owner"

    def __init__(self, shaders: Shaders) -> None:
        self.covered = NOWHERE  # all the rest is clear
        self._shaders, self._size = shaders, (0, 0)
        self._owner, self._clip = object(), np.zeros((4, 4))
        self._colours: Drawable | None = None
        self._depths = Sampled()

    def shows(self, owner: object, camera: Camera) -> bool:
        same = owner is self._owner and self._size == (camera.width, camera.height)
        return same and np.abs(camera.clip_matrix() - self._clip).max() < 1e-5

    @contextmanager
    def drawing(self, owner: object, camera: Camera) -> Iterator[None]:
        """Redirect the block's drawing into the cache, blended as premultiplied colour."""
        target, viewport = GL.glGetIntegerv(GL.GL_DRAW_FRAMEBUFFER_BINDING), GL.glGetIntegerv(GL.GL_VIEWPORT)
        scissored, box = GL.glIsEnabled(GL.GL_SCISSOR_TEST), GL.glGetIntegerv(GL.GL_SCISSOR_BOX)
        GL.glDisable(GL.GL_SCISSOR_TEST)
        if not self._colours or self._size != (camera.width, camera.height):
            release_all(self._colours)
            self._size, self.covered = (camera.width, camera.height), np.array([0, 0, camera.width, camera.height])
            self._colours = Drawable(self._size)
            self._colours.attach(self._depths, GL.GL_DEPTH_ATTACHMENT, GL.GL_DEPTH_COMPONENT32F, GL.GL_DEPTH_COMPONENT)
        self._owner, self._clip = owner, camera.clip_matrix()
        self._colours.begin()
        with blending(depth_write=True):
            yield
        GL.glBlendEquation(GL.GL_FUNC_ADD)
        (GL.glEnable if scissored else GL.glDisable)(GL.GL_SCISSOR_TEST)
        GL.glScissor(*box)
        GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, int(target))
        GL.glViewport(*viewport)

    def clear(self, rectangle: np.ndarray) -> None:
        """Clear a rectangle of the cache, and limit the rest of this drawing to it."""
        scissor(rectangle, self._size[1])
        GL.glClearColor(0, 0, 0, 0)
        GL.glClear(GL.GL_COLOR_BUFFER_BIT | GL.GL_DEPTH_BUFFER_BIT)

    def lay(self, depth: bool) -> None:
        left, top, right, bottom = map(float, self.covered)
        if left < right:
            width, height = map(float, self._size)
            program = self._shaders.among if depth else self._shaders.over
            part = left, height - bottom, right, height - top
            box = tuple(2 * pixel / side - 1 for pixel, side in zip(part, (width, height) * 2, strict=True))
            program.use(colours=self._colours, depths=self._depths, part=part, box=box)
            with blending(depth_test=depth):
                self._shaders.square.draw()
            GL.glActiveTexture(GL.GL_TEXTURE0)
