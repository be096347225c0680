"""Pictures and films of a studio subject, whose true shape is known in every frame.

Large lamps cast shadows too soft for a shadow map. So the mesh is drawn once from all round, and a lamp's shadow is
then a weighted mean over the directions near it.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np
from OpenGL import GL

from ...render.gl.context import make_headless_current
from ...render.gl.objects import Mesh, Program, Resource, Target, Texture
from ...scene.body.skeleton import pose_bust
from ...scene.camera import Camera
from ...scene.errors import VisavisError
from ...scene.mesh import smoothstep, unit, vertex_normals
from ...scene.observation import Frame
from ...scene.pose import RigidPose
from ...scene.storage.files import written_whole
from ..common.rasterise import rasterise
from ..common.template import weights_of
from . import shaders
from .hair import Strands
from .head import LOWER_LIP, NECK, UPPER_LIDS, UPPER_LIP, StudioHead, Truth
from .surfaces import StudioMesh
from .takes import FPS, LOOKS, STYLES, Light, Take

_COUNT = 72
_SIDE_PX, _REACH_M, _CENTRE = 320, 0.27, np.array([0.0, -0.09, -0.07])
_LAMP_SHARPNESS = 14.0  # a lamp about 45 degrees across
_GAPING = weights_of(jawOpen=0.45, mouthSmile=0.4, mouthUpperUp=0.3, eyeBlink=1)
_GRAIN_MARGIN_PX = 128
_BT601 = 6  # what FFmpeg converts RGB with; untagged, players would take a picture this large for BT.709

# Directions spread evenly over the sphere, along a Fibonacci spiral.
_UP, _TURN = 1 - (2 * np.arange(_COUNT) + 1) / _COUNT, np.arange(_COUNT) * np.pi * (3 - np.sqrt(5))
_DIRECTIONS = np.c_[np.sqrt(1 - _UP**2) * np.sin(_TURN), _UP, np.sqrt(1 - _UP**2) * np.cos(_TURN)]


def _unblocked(vertices: np.ndarray, faces: np.ndarray, probes: np.ndarray, hair: Strands | None) -> np.ndarray:
    """How much light passes the mesh and the `hair` from each direction to each of `probes`, (N, directions)."""
    sky = np.empty((len(probes), _COUNT), np.float32)
    for index, direction in enumerate(_DIRECTIONS):
        across = np.cross((0, 1, 0), direction) / np.hypot(direction[0], direction[2])
        to_view = np.eye(4)
        to_view[:3, :3] = np.stack([across, np.cross(direction, across), direction]) / _REACH_M
        to_view[:3, 3] = -to_view[:3, :3] @ _CENTRE
        raised = (vertices - _CENTRE) @ to_view[:3, :3].T + 4  # so that the empty picture's 0 is far below
        nearest = rasterise(faces, vertices, raised, np.diag([1, 1, -0.3, 1]) @ to_view, (_SIDE_PX, _SIDE_PX))
        x, y, height = to_view[:3, :3] @ (probes - _CENTRE).T
        row, column = ((np.stack([-y, x]) + 1) * _SIDE_PX / 2).astype(int).clip(0, _SIDE_PX - 1)
        covered_m = (nearest[row, column, 2] - 4 - height) * _REACH_M
        sky[:, index] = np.where(np.maximum(abs(x), abs(y)) < 1, np.clip(1 - covered_m / 0.004, 0, 1), 1)
        if hair:
            sky[:, index] *= hair.passing(probes, to_view[:3, :3] * _REACH_M)
    return sky


def open_sky(vertices: np.ndarray, faces: np.ndarray, hair: Strands | None = None) -> np.ndarray:
    """Visibility: how unblocked each direction is from each vertex, (V, directions)."""
    normals = vertex_normals(vertices, faces)
    # Lifted by about a pixel, or a surface would shadow itself.
    sky = _unblocked(vertices, faces, vertices + 0.002 * normals, hair)
    # The shader already darkens what faces away from a lamp, so below the horizon counts as the mean of above it.
    facing = np.maximum(normals @ _DIRECTIONS.T, 0) + 1e-6
    mean = (sky * facing).sum(axis=1, keepdims=True) / facing.sum(axis=1, keepdims=True)
    return (mean + (sky - mean) * np.minimum(facing * 4, 1)).astype(np.float32)


def lamp_weights(toward: np.ndarray) -> np.ndarray:
    """Weights, (directions, 3), that average visibility towards each of two lamps, (2, 3), and over the whole room."""
    weights = np.column_stack([np.exp(_LAMP_SHARPNESS * (_DIRECTIONS @ toward.T - 1)), np.ones(_COUNT)])
    return (weights / weights.sum(axis=0)).astype(np.float32)


class HairRenderer(Resource):
    """Draws a figure's strands. What hangs below the ears follows the chest more than the head."""

    def __init__(self, figure: StudioMesh, hair: Strands) -> None:
        self._points, self._shape = hair.points.reshape(-1, 3), hair.points.shape
        self._head_share = smoothstep(-0.2, -0.03, self._points[:, 1])
        self._sky = _unblocked(figure.rest, figure.solid_faces, self._points, hair)
        self._program = Program(shaders.HAIR_VERTEX, shaders.HAIR)
        points, colours = (each.reshape(-1, 3).repeat(2, axis=0) for each in (hair.points, hair.colours))
        self._mesh = Mesh(hair.faces(), *[points] * 3, np.outer(hair.width_m, (-0.5, 0.5)).reshape(-1, 1), colours)

    def draw(self, head: RigidPose, toward: np.ndarray, uniforms: dict) -> None:
        points = pose_bust(self._points, self._head_share, NECK, head).astype(np.float32)
        along = unit(np.gradient(points.reshape(self._shape), axis=1)).reshape(-1, 3)
        for location, values in enumerate((points, along, 0.05 + self._sky @ lamp_weights(toward @ head.rotation))):
            self._mesh.write(location, values.repeat(2, axis=0))
        self._program.use(**uniforms)
        self._mesh.draw()


class Studio(Resource):
    """Draws one subject from the studio data in `folder`, on the thread that made it. Free it with `release`.

    A `styled` subject has strands of hair, and perhaps glasses, a collar and patterned cloth.
    """

    def __init__(self, folder: Path, subject: str, styled: bool = False) -> None:
        if subject not in LOOKS:
            raise VisavisError(f"{subject}: not a studio subject; they are {', '.join(LOOKS)}")
        self.head = head = StudioHead(folder, subject)
        self.figure = figure = StudioMesh(head, folder, subject, LOOKS[subject], STYLES[subject] if styled else None)
        mouth = head.faces[head.part("mouth_socket", "gums_tongue", "teeth")]
        sockets = [np.unique(head.faces[head.part(name)]) for name in ("eye_socket_L", "eye_socket_R")]
        self._eyes = [np.concatenate(pair) for pair in zip(head.eyeballs, sockets, strict=True)]
        self._outer = np.unique(figure.outer_faces)
        self._inner_mouth = np.setdiff1d(mouth, self._outer)

        make_headless_current()
        # Lips and lids uncover skin that is in the dark at rest, so shadows are blended from two shapes.
        shapes = (figure.rest, figure.dressed(head.vertices(_GAPING)))
        skies = [figure.blur @ (figure.blur @ open_sky(shape, figure.solid_faces, figure.strands)) for shape in shapes]
        self._skies = np.stack(skies)[:, self._outer]
        self._programs = {shader: Program(shaders.VERTEX, shader) for shader in {s.shader for s in figure.surfaces}}
        self._textures = [Texture(surface.picture) for surface in figure.surfaces]
        self._meshes = [Mesh(s.faces, *[figure.rest[s.source]] * 2, s.paint, s.uvs, s.paint) for s in figure.surfaces]
        self._programs[shaders.WALL] = Program(shaders.WALL_VERTEX, shaders.WALL)
        self._wall = Mesh(np.array([[0, 1, 2]]), np.array([[-1, -1], [3, -1], [-1, 3]]))
        self._hair = figure.strands and HairRenderer(figure, figure.strands)
        self._target = Target((1, 1))

    def truth(self, weights: np.ndarray) -> Truth:
        return self.head.truth(weights)

    def render(self, weights: np.ndarray, head: RigidPose, camera: Camera, light: Light) -> np.ndarray:
        """The subject with ARKit `weights` and a `head` pose, as (height, width, 3) uint8 RGB with no sensor noise."""
        figure, shape = self.figure, self.head.vertices(weights)
        toward = unit(np.array([light.toward_key, light.toward_fill], np.float64))
        positions = pose_bust(figure.dressed(shape), figure.head_share, NECK, head).astype(np.float32)
        attributes = (positions, vertex_normals(positions, figure.solid_faces), self._shade(shape, toward, head))
        uniforms = {"to_clip": camera.clip_matrix(), "eye": camera.pose.position, "ambient": light.ambient}
        uniforms |= {"toward_key": toward[0], "toward_fill": toward[1], "key": light.key, "fill": light.fill}

        make_headless_current()
        if self._target.size != (camera.width, camera.height):
            self._target.release()
            self._target = Target((camera.width, camera.height), samples=4)
        self._target.begin()
        GL.glDisable(GL.GL_BLEND)
        GL.glEnable(GL.GL_CULL_FACE)
        for surface, mesh, texture in zip(figure.surfaces, self._meshes, self._textures, strict=True):
            for location, values in enumerate(attributes):
                mesh.write(location, values[surface.source])
            if surface.shader == shaders.MOUTH:
                GL.glDisable(GL.GL_CULL_FACE)
            if surface.shader == shaders.LASHES:
                if self._hair:
                    self._hair.draw(head, toward, uniforms)
                self._programs[shaders.WALL].use(wall=light.wall, toward_key=toward[0])
                self._wall.draw()
                GL.glEnable(GL.GL_BLEND)
                GL.glBlendFunc(GL.GL_SRC_ALPHA, GL.GL_ONE_MINUS_SRC_ALPHA)
            self._programs[surface.shader].use(picture=texture, **uniforms)
            mesh.draw()
        GL.glDisable(GL.GL_BLEND)
        return cv2.cvtColor(self._target.read(), cv2.COLOR_RGBA2RGB)

    def release(self) -> None:
        make_headless_current()
        super().release()

    def _shade(self, shape: np.ndarray, toward: np.ndarray, head: RigidPose) -> np.ndarray:
        """For each vertex, (V, 4): the key, fill and ambient light that arrives, and how far below a lid or lip."""
        truth, marks, figure = self.head.measure(shape), shape[self.head.landmarks], self.figure
        x, y, _ = figure.rest[self._outer].T
        shut = smoothstep(0.009, 0.002, np.where(x > 0, truth.left_lid_m, truth.right_lid_m))
        gaping = np.where(y > -0.03, shut, smoothstep(0, 0.008, truth.mouth_m))[:, None]
        at_rest, agape = self._skies @ lamp_weights(toward @ head.rotation)
        shade = np.ones((len(figure.rest), 4), np.float32)
        shade[self._outer, :3] = 0.06 + 0.94 * (at_rest + gaping * (agape - at_rest))

        # Eyeballs turn and teeth slide under a moving rim, so their light comes from where the rim is now.
        for eye, lid in zip(self._eyes, UPPER_LIDS, strict=True):
            below = np.polyval(np.polyfit(marks[lid, 0], marks[lid, 1], 2), shape[eye, 0]) - shape[eye, 1]
            aside = np.abs(shape[eye, 0] - marks[lid, 0].mean())
            shade[eye, :3] = (0.85 - 0.45 * smoothstep(0.005, 0.014, aside))[:, None]
            shade[eye, 3] = below
        x, y, z = shape[self._inner_mouth].T
        behind = (marks[UPPER_LIP[2], 2] + marks[LOWER_LIP[2], 2]) / 2 - z
        reach = 0.011 + 0.45 * truth.mouth_m
        lit = (0.45 + 0.5 * smoothstep(0, 0.008, truth.mouth_m)) / (1 + (np.maximum(behind - 0.003, 0) / reach) ** 3)
        shade[self._inner_mouth, :3] = lit[:, None]
        shade[self._inner_mouth, 3] = np.interp(x, marks[UPPER_LIP, 0], marks[UPPER_LIP, 1]) - y
        return shade


def frames(
    studio: Studio, take: Take, camera: Camera, light: Light, noise: float = 0, seed: int = 0
) -> Iterator[Frame]:
    """The pictures of a take, with sensor noise whose standard deviation is `noise` grey levels."""
    random = np.random.default_rng(seed)
    # Fresh noise for every frame would cost a good part of drawing it, so each frame gets a window on one sheet.
    sheet = (camera.height + _GRAIN_MARGIN_PX, camera.width + _GRAIN_MARGIN_PX)
    grain = np.rint(noise * (0.8 * random.normal(size=(*sheet, 1)) + 0.6 * random.normal(size=(*sheet, 3))))
    grain = grain.astype(np.int16)
    for index, (weights, head) in enumerate(zip(take.weights, take.heads, strict=True)):
        top, left = random.integers(_GRAIN_MARGIN_PX, size=2)
        window = grain[top : top + camera.height, left : left + camera.width]
        yield Frame(index / FPS, cv2.add(studio.render(weights, head, camera, light), window, dtype=cv2.CV_8U))


def film(studio: Studio, take: Take, camera: Camera, light: Light, path: Path, noise: float = 0, seed: int = 0) -> None:
    """Write a take to `path` as H.264 in an MP4 file."""
    pictures = (frame.image for frame in frames(studio, take, camera, light, noise, seed))
    write_video(pictures, (camera.width, camera.height), path)


def write_video(pictures: Iterable[np.ndarray], size: tuple[int, ...], path: Path, quality: int = 14) -> None:
    """Write grey or RGB pictures as H.264 at the takes' frame rate. `quality` is x264's CRF, so less is better."""
    if size[0] % 2 or size[1] % 2:
        raise VisavisError(f"{path}: H.264 needs an even width and height, not {size[0]}x{size[1]}")
    with written_whole(path) as scratch, av.open(str(scratch.absolute()), "w", format="mp4") as container:
        stream = container.add_stream("libx264", FPS, options={"crf": str(quality), "preset": "veryfast"})
        context = stream.codec_context
        (context.width, context.height), context.pix_fmt, context.colorspace = size, "yuv420p", _BT601
        for picture in pictures:
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24" if picture.ndim == 3 else "gray")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
