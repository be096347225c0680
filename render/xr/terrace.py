"""What a headset shows around the people: a terrace under an evening sky, its mirror, and each eye's camera."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from OpenGL import GL

from ...scene.camera import NEAR_M, Camera
from ...scene.pose import RigidPose
from ..gl.objects import QUAD, SOLID_FRAGMENT, SOLID_VERTEX, Mesh, Program, Resource, only_within
from ..room.furniture import band, joined, pillow

RADIUS_M, PARAPET_M, SKY_M = 7.0, 0.75, 22.0
GLASS_M = np.array([[-0.6, 0.06, 0], [0.6, 0.06, 0], [0.6, 2.1, 0], [-0.6, 2.1, 0]])  # from the mirror's foot

# Each is a program of its own, since a software renderer runs every branch of a shader.
_FRAGMENTS = {
    "floor": """
        vec2 board = vec2(place.x / 0.16, 0.0);
        board.y = place.z / 1.9 + 0.37 * floor(board.x);
        vec2 blur = fwidth(place.xz) / vec2(0.16, 1.9), half_gap = vec2(0.02, 0.002);
        vec2 gap = clamp((half_gap + 0.5 * blur - abs(fract(board + 0.5) - 0.5)) / blur, 0.0, 1.0);
        gap *= min(2.0 * half_gap / blur, 1.0);
        float tone = (fract(dot(floor(board), vec2(0.618, 0.382))) - 0.5) / (1.0 + 4.0 * blur.x);
        vec3 rgb = vec3(0.47, 0.38, 0.3) * (1.0 + 0.1 * tone) * (1.0 - 0.45 * max(gap.x, gap.y));
        rgb *= 1.0 - 0.007 * dot(place.xz, place.xz);""",
    "sky": """
        float up = max(place.y - 1.6, 0.0) / 22.0;
        vec3 rgb = mix(vec3(0.66, 0.6, 0.58), vec3(0.4, 0.47, 0.58), min(up * 3.5, 1.0));
        rgb = mix(rgb, vec3(0.2, 0.27, 0.42), up);""",
    "plain": "vec3 rgb = tint * (0.8 + 0.2 * dot(normalize(facing), vec3(-0.25, 0.7, 0.65)));",
}
_STONE, _FRAME = (0.4, 0.42, 0.46), (0.2, 0.21, 0.24)


@dataclass(frozen=True, slots=True)
class Mirror:
    foot: RigidPose  # on the floor, facing +Z

    def faces(self, points: np.ndarray) -> np.ndarray:
        return (points - self.foot.position) @ self.foot.rotation[:, 2] > 0

    def reflected(self, camera: Camera) -> Camera:
        """The camera's mirror image, behind the glass. Drawing with it reverses the triangles' winding."""
        normal = self.foot.rotation[:, 2]
        flip = np.eye(3) - 2 * np.outer(normal, normal)
        position = self.foot.position + flip @ (camera.pose.position - self.foot.position)
        return replace(camera, pose=RigidPose(flip @ camera.pose.rotation, position))

    def box(self, camera: Camera) -> tuple[int, int, int, int] | None:
        """The left, top, width and height of the glass's bounding box in `camera`'s picture, if any of it is seen."""
        corners = self.foot.apply(GLASS_M)
        beyond_m = -camera.pose.inverse().apply(corners)[:, 2] - NEAR_M
        if not self.faces(camera.pose.position) or beyond_m.max() <= 0:
            return None
        cuts = [
            corners[i] + (corners[i - 1] - corners[i]) * beyond_m[i] / (beyond_m[i] - beyond_m[i - 1])
            for i in range(len(corners))
            if (beyond_m[i] > 0) != (beyond_m[i - 1] > 0)
        ]
        pixels = camera.project(np.vstack([corners[beyond_m > 0], *cuts])).clip(0, (camera.width, camera.height))
        (left, top), (right, bottom) = np.floor(pixels.min(axis=0)), np.ceil(pixels.max(axis=0))
        box = int(left), int(top), int(right - left), int(bottom - top)
        return box if box[2] and box[3] else None


class Terrace(Resource):
    def __init__(self) -> None:
        bodies = {name: f"{body} colour = vec4(rgb, 1.0);" for name, body in _FRAGMENTS.items()}
        self._programs = {name: Program(SOLID_VERTEX, SOLID_FRAGMENT % body) for name, body in bodies.items()}
        inner, outer = (RADIUS_M, PARAPET_M), (RADIUS_M + 0.25, PARAPET_M)
        middle, reach = GLASS_M.mean(axis=0), np.ptp(GLASS_M, axis=0) / 2
        dome = [(SKY_M * np.cos(angle), SKY_M * np.sin(angle)) for angle in np.linspace(-0.4, np.pi / 2, 5)]
        solids = {
            "floor": band((0, 0), (RADIUS_M + 0.1, 0), steps=48),
            "sky": joined([band(*ends, steps=16) for ends in pairwise(dome)]),
            "parapet": joined([band((RADIUS_M, 0), inner), band(inner, outer)]),
            "frame": pillow(middle - (0, 0, 0.022), reach + np.array([0.05, 0.06, 0.02]), 0.08),
            "ball": pillow((0, 0, 0), (1, 1, 1)),
        }
        self._meshes = {name: solid.mesh() for name, solid in solids.items()}
        self._meshes["glass"] = Mesh(QUAD, GLASS_M, np.ones((4, 3)))

    def draw(self, camera: Camera, centre: np.ndarray) -> None:
        """Draw the floor, the parapet and the sky around `centre`."""
        clip = camera.clip_matrix() @ RigidPose(np.eye(3), centre).matrix()
        for mesh, program in (("parapet", "plain"), ("floor", "floor"), ("sky", "sky")):
            self._draw(mesh, clip, _STONE, program)

    def draw_ball(self, camera: Camera, pose: RigidPose, radii_m: tuple[float, ...], tint: tuple[float, ...]) -> None:
        self._draw("ball", camera.clip_matrix() @ pose.matrix() @ np.diag([*radii_m, 1]), tint)

    def draw_frame(self, camera: Camera, mirror: Mirror) -> None:
        self._draw("frame", camera.clip_matrix() @ mirror.foot.matrix(), _FRAME)

    @contextmanager
    def reflecting(self, camera: Camera, mirror: Mirror, box: tuple[int, int, int, int]) -> Iterator[None]:
        """Draw the reflection in the block, before the scene. The glass's depth then keeps it from being overdrawn."""
        GL.glFrontFace(GL.GL_CW)
        with only_within((*box[:2], box[0] + box[2], box[1] + box[3]), camera.height):
            yield
        GL.glFrontFace(GL.GL_CCW)
        GL.glClear(GL.GL_DEPTH_BUFFER_BIT)
        self._programs["plain"].use(clip=camera.clip_matrix() @ mirror.foot.matrix())
        self._meshes["glass"].draw_depth()

    def _draw(self, mesh: str, clip: np.ndarray, tint: tuple[float, ...], program: str = "plain") -> None:
        self._programs[program].use(clip=clip, tint=tint)
        self._meshes[mesh].draw()


def eye_camera(pose: RigidPose, tangents: tuple[float, float, float, float], largest: tuple[int, int]) -> Camera:
    """The camera with square pixels whose picture is exactly the view that `tangents` bound: left, right, up, down."""
    left, right, up, down = tangents
    focal_px = min(largest[0] / (right - left), largest[1] / (up - down))
    width, height = round(focal_px * (right - left)), round(focal_px * (up - down))
    return Camera(width, height, focal_px, (width * left / (left - right), height * up / (up - down)), pose)


def filling(camera: Camera, size: tuple[int, int]) -> Camera:
    """A camera that shows the middle of `camera`'s picture, enlarged to fill `size`."""
    zoom = max(size[0] / camera.width, size[1] / camera.height)
    return camera.cropped((camera.width - size[0] / zoom) / 2, (camera.height - size[1] / zoom) / 2, *size, zoom)
