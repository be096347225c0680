"""What surrounds people on a screen: a call's room, the floor, the ink board, and a figure for a missing avatar."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from OpenGL import GL

from ...scene.body.joints import ANKLES, HIPS
from ...scene.body.skeleton import pose_bust
from ...scene.camera import Camera
from ...scene.mesh import unit
from ...scene.pose import RigidPose
from ..avatars.avatar import BACKGROUND
from ..gl.canvas import MAX_SMOOTH_PIXELS, SAMPLES, draw_smooth_lines
from ..gl.objects import QUAD, SOLID_FRAGMENT, SOLID_VERTEX, Mesh, Program, Resource, Target, release_all

SHADOW = (0.1, 0.11, 0.13, 1.0)
TABLE_BELOW_EYES_M, TABLE_BEFORE_EYES_M = 0.45, 0.2
_FLOOR_M, _TIER_ARC_RAD, _STEPS = -1.22, 1.75, 96
_WALL, _WOOD, _CLOTH = range(3)

_FRAGMENT = """
centroid in vec3 place, facing;
uniform float material, ceiling;
out vec4 colour;
void main() {
    vec3 normal = normalize(facing);
    float light = 0.55 + 0.45 * dot(normal, normalize(vec3(-0.25, 0.65, 0.7))), radius = length(place.xz);
    vec3 rgb = vec3(0.2, 0.21, 0.235) * light;
    if (material < 0.5) {
        float along = atan(place.x, -place.z) * radius, up = place.y - ceiling;
        float slat = abs(fract(along / 0.044) - 0.5), blur = fwidth(along) / 0.044;
        float gap = smoothstep(0.36 - blur, 0.36 + blur, slat) * (1.0 - abs(normal.y));
        float glow = pow(abs(0.5 - 0.5 * cos(along * 3.57)), 2.0) * exp(-1.2 * up * up);
        rgb = (vec3(0.17, 0.235, 0.265) * (0.75 + 0.35 * exp(-0.4 * up * up)) + vec3(0.42, 0.29, 0.15) * glow);
        rgb *= 1.0 - 0.16 * gap;
    } else if (material < 1.5) {
        float wave = place.z * 70.0 + 2.0 * sin(place.x * 2.3 + place.z * 9.0);
        float grain = (sin(wave) + 0.6 * sin(wave * 2.7)) / (1.0 + fwidth(wave) * fwidth(wave));
        rgb = vec3(0.47, 0.33, 0.23) * (0.62 + 0.38 * normal.y) * (0.9 + 0.025 * grain + 0.2 * exp(-place.x * place.x));
    }
    colour = vec4(rgb, 1.0);
}
"""

_FLOOR_VERTEX = """
layout(location = 0) in vec2 corner;
uniform mat4 clip;
uniform vec3 hips;
out vec2 place;
void main() {
    place = hips.xz + 2.5 * corner;
    gl_Position = clip * vec4(place.x, 0.0, place.y, 1.0);
}
"""
_FLOOR_FRAGMENT = """
in vec2 place;
uniform vec3 hips, left, right;
uniform vec4 background;
out vec4 colour;
float shadow(vec3 above) {
    float width = 0.11 + 0.3 * abs(above.y);
    vec2 off = (place - above.xz) / width;
    return 1.0 - 0.06 / width * exp(-dot(off, off));
}
void main() {
    vec2 lines = abs(fract(2.0 * place) - 0.5) / fwidth(2.0 * place);
    float shade = (1.2 - 0.12 * (1.0 - min(min(lines.x, lines.y), 1.0))) * shadow(hips) * shadow(left) * shadow(right);
    colour = vec4(background.rgb * mix(shade, 1.0, smoothstep(0.8, 2.5, distance(place, hips.xz))), 1.0);
}
"""

_NECK_M = np.array([0, -0.1, -0.1])
_CLAY = "colour = vec4(tint * (0.55 + 0.45 * dot(normalize(facing), vec3(-0.253, 0.658, 0.709))), 1.0);"


@dataclass(frozen=True, slots=True)
class Solid:
    faces: np.ndarray  # (F, 3)
    vertices: np.ndarray  # (V, 3)
    normals: np.ndarray  # (V, 3)

    def moved(self, pose: RigidPose) -> "Solid":
        return Solid(self.faces, pose.apply(self.vertices), self.normals @ pose.rotation.T)

    def mesh(self) -> Mesh:
        return Mesh(self.faces, self.vertices, self.normals)


def joined(solids: list[Solid]) -> Solid:
    starts = np.cumsum([0, *(len(solid.vertices) for solid in solids)])
    faces = np.concatenate([solid.faces + start for solid, start in zip(solids, starts, strict=False)])
    return Solid(faces, np.concatenate([s.vertices for s in solids]), np.concatenate([s.normals for s in solids]))


def band(first: tuple[float, float], second: tuple[float, float], arc_rad: float = np.pi, steps: int = 96) -> Solid:
    """The line between two (radius, height) points, swept about +Y, `arc_rad` to either side of -Z.

    Vertex i is `first` and vertex `steps` + 1 + i is `second`.
    """
    angles = np.linspace(-arc_rad, arc_rad, steps + 1)
    outward, up = np.stack([np.sin(angles), 0 * angles, -np.cos(angles)], axis=1), np.array([0, 1.0, 0])
    vertices = np.stack([radius * outward + height * up for radius, height in (first, second)])
    normal = (second[0] - first[0]) * up - (second[1] - first[1]) * outward
    sheet = _sheet(vertices, np.stack([normal, normal]))
    return Solid(sheet.faces[:, ::-1], sheet.vertices, sheet.normals)


def pillow(centre: tuple[float, ...], radii: tuple[float, ...], roundness: float = 1.0) -> Solid:
    """A superellipsoid: an ellipsoid at a roundness of 1, and nearer to a box below that."""
    down, around = np.meshgrid(np.linspace(0, np.pi, 17), np.linspace(0, 2 * np.pi, 33), indexing="ij")
    sphere = np.stack([np.sin(down) * np.sin(around), np.cos(down), np.sin(down) * np.cos(around)], axis=2).round(9)
    points, normals = (np.sign(sphere) * np.abs(sphere) ** power for power in (roundness, 2 - roundness))
    return _sheet(points * radii + centre, normals / radii)


def _sheet(points: np.ndarray, normals: np.ndarray) -> Solid:
    index = np.arange(points[..., 0].size).reshape(points.shape[:2])
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    faces = np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3)
    return Solid(faces, points.reshape(-1, 3), unit(normals).reshape(-1, 3))


@dataclass(frozen=True, slots=True)
class Tier:
    """A row of seats round the table's centre."""

    radius_m: float
    eyes_m: float


class Furniture(Resource):
    def __init__(self) -> None:
        self._program = Program(SOLID_VERTEX, _FRAGMENT)

    def arrange(self, chairs: Sequence[RigidPose], tiers: Sequence[Tier], camera: Camera) -> None:
        """Build the room and render it once for this camera. It changes the current target."""
        release_all(*map(vars(self).get, ("_tables", "_picture")))
        size, reach_m = (camera.width, camera.height), tiers[-1].radius_m + 1.0
        walls = joined([band((reach_m, _FLOOR_M), (reach_m, 20)), band((0, _FLOOR_M), (reach_m, _FLOOR_M))]).mesh()
        back = pillow((0, -0.47, -0.33), (0.255, 0.39, 0.045), 0.45)
        backs = joined([back.moved(chair) for chair in chairs]).mesh()
        tops, fronts = [], []
        for row, tier in enumerate(tiers):
            edge_m, top_m = tier.radius_m - TABLE_BEFORE_EYES_M, tier.eyes_m - TABLE_BELOW_EYES_M
            inner_m = edge_m - 0.24 if row else 0
            tops.append(band((inner_m, top_m), (edge_m, top_m), _TIER_ARC_RAD if row else np.pi, _STEPS))
            front = ((inner_m, _FLOOR_M), (inner_m, top_m)) if row else ((edge_m, top_m), (edge_m, top_m - 0.04))
            fronts.append(band(*front, _TIER_ARC_RAD if row else np.pi))
        starts = (np.arange(len(tiers))[:, None] * 2 + 1) * (_STEPS + 1) + np.arange(_STEPS)
        self._rims = np.stack([starts.ravel(), starts.ravel() + 1], axis=1).astype(np.uint32)
        self._tables, self._picture, self._camera = joined(tops + fronts).mesh(), Target(size), camera
        smooth = Target(size, SAMPLES if size[0] * size[1] <= MAX_SMOOTH_PIXELS else 0)
        smooth.begin(SHADOW)
        for mesh, material in ((self._tables, _WOOD), (backs, _CLOTH), (walls, _WALL)):
            self._program.use(clip=camera.clip_matrix(), material=material, ceiling=tiers[-1].eyes_m + 0.45)
            if mesh is walls:  # a camera outside sees through the near one
                GL.glEnable(GL.GL_CULL_FACE)
            mesh.draw()
        GL.glDisable(GL.GL_CULL_FACE)
        self._picture.begin()
        smooth.copy_to(self._picture.framebuffer)
        release_all(smooth, walls, backs)

    def draw_behind(self, target: Target) -> None:
        """Copy the room to `target`, with the tables' depth, so that they hide whoever sits behind them."""
        self._picture.copy_to(target.framebuffer)
        GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, target.framebuffer)
        self._program.use(clip=self._camera.clip_matrix(), material=_WOOD)
        self._tables.draw_depth()

    def smooth_rims(self) -> None:
        """Redraw the tables' edges as smooth lines, for a target with no multisampling."""
        nearer = RigidPose(0.99 * np.eye(3), 0.01 * self._camera.pose.position).matrix()  # or the table would hide half
        self._program.use(clip=self._camera.clip_matrix() @ nearer, material=_WOOD)
        self._tables.bind()
        draw_smooth_lines(self._rims)


class Floor(Resource):
    def __init__(self) -> None:
        self._program = Program(_FLOOR_VERTEX, _FLOOR_FRAGMENT)
        self._square = Mesh(QUAD, np.array([[-1.0, -1], [-1, 1], [1, 1], [1, -1]]))

    def draw(self, camera: Camera, joints: np.ndarray) -> None:
        """Draw the floor and shadows before the person. It writes no depth, so a foot below it still shows."""
        hips, left, right = joints[[HIPS, *ANKLES]]
        self._program.use(clip=camera.clip_matrix(), hips=hips, left=left, right=right, background=BACKGROUND)
        GL.glDepthMask(False)
        self._square.draw()
        GL.glDepthMask(True)


class StandIn(Resource):
    def __init__(self) -> None:
        head, nose = pillow((0, 0, -0.08), (0.077, 0.108, 0.095)), pillow((0, -0.025, 0.008), (0.013, 0.028, 0.02))
        neck, chest = pillow((0, -0.12, -0.1), (0.045, 0.09, 0.045)), pillow((0, -0.46, -0.1), (0.2, 0.31, 0.095), 0.6)
        self._solid = solid = joined([head, nose, neck, chest])
        self._head_share = (np.arange(len(solid.vertices)) < 2 * len(head.vertices)).astype(float)
        self._program, self._mesh = Program(SOLID_VERTEX, SOLID_FRAGMENT % _CLAY), solid.mesh()

    def draw(self, head: RigidPose, camera: Camera) -> None:
        self._mesh.write(0, pose_bust(self._solid.vertices, self._head_share, _NECK_M, head))
        self._program.use(clip=camera.clip_matrix(), tint=(0.62, 0.66, 0.72))
        self._mesh.draw()
