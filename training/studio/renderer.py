"""Pictures of a studio subject, whose true shape is known in every one."""

from pathlib import Path

import cv2
import numpy as np
from OpenGL import GL

from ...render.context import make_headless_current
from ...render.gl import Mesh, Program, Target, Texture
from ...scene.bust import pose_bust
from ...scene.camera import Camera
from ...scene.errors import VisavisError
from ...scene.mesh import smoothstep, vertex_normals
from ...scene.pose import RigidPose
from . import shaders
from .head import LOWER_LIP, NECK, UPPER_LIDS, UPPER_LIP, StudioHead, Truth, weights_of
from .setups import LOOKS, Light
from .shadows import lamp_weights, open_sky
from .surfaces import Figure

_GAPING = weights_of(jawOpen=0.45, mouthSmile=0.4, mouthUpperUp=0.3, eyeBlink=1)


class Studio:
    """Draws one subject from the studio data in `folder`, on the thread that made it. Free it with `release`."""

    def __init__(self, folder: Path, subject: str) -> None:
        if subject not in LOOKS:
            raise VisavisError(f"{subject}: not a studio subject; they are {', '.join(LOOKS)}")
        self.head = head = StudioHead(folder, subject)
        self.figure = figure = Figure(head, folder, subject, LOOKS[subject])
        self._mouth = np.unique(head.faces[head.part("mouth_socket", "gums_tongue", "teeth")])
        sockets = [np.unique(head.faces[head.part(name)]) for name in ("eye_socket_L", "eye_socket_R")]
        self._eyes = [np.concatenate(pair) for pair in zip(head.eyeballs, sockets, strict=True)]
        self._outer = np.unique(figure.outer_faces)
        self._inner_mouth = np.setdiff1d(self._mouth, self._outer)

        make_headless_current()
        # Lips and lids uncover skin that is in the dark at rest, so shadows are blended from two shapes.
        shapes = (figure.rest, figure.dressed(head.vertices(_GAPING)))
        skies = [figure.blur @ (figure.blur @ open_sky(shape, figure.solid_faces)) for shape in shapes]
        self._skies = np.stack(skies)[:, self._outer]
        self._programs = {shader: Program(shaders.VERTEX, shader) for shader in {s.shader for s in figure.surfaces}}
        self._textures = [Texture(surface.picture) for surface in figure.surfaces]
        self._meshes = [Mesh(s.faces, *[figure.rest[s.source]] * 2, s.paint, s.uvs, s.paint) for s in figure.surfaces]
        self._wall_program = Program(shaders.WALL_VERTEX, shaders.WALL)
        self._wall = Mesh(np.array([[0, 1, 2]]), np.array([[-1, -1], [3, -1], [-1, 3]]))
        self._target = Target((1, 1))

    def vertices(self, weights: np.ndarray) -> np.ndarray:
        """The bare head model, (V, 3) in the head's frame, for the ARKit `weights`, (52,)."""
        return self.head.vertices(weights)

    def truth(self, weights: np.ndarray) -> Truth:
        return self.head.truth(weights)

    def render(self, weights: np.ndarray, head: RigidPose, camera: Camera, light: Light) -> np.ndarray:
        """The picture, (height, width, 3) uint8 RGB, with no noise."""
        figure, shape = self.figure, self.vertices(weights)
        toward = np.array([light.toward_key, light.toward_fill], np.float64)
        toward /= np.linalg.norm(toward, axis=1, keepdims=True)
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
                self._wall_program.use(wall=light.wall, toward_key=toward[0])
                self._wall.draw()
                GL.glEnable(GL.GL_BLEND)
                GL.glBlendFunc(GL.GL_SRC_ALPHA, GL.GL_ONE_MINUS_SRC_ALPHA)
            self._programs[surface.shader].use(picture=texture, **uniforms)
            mesh.draw()
        GL.glDisable(GL.GL_BLEND)
        return cv2.cvtColor(self._target.read(), cv2.COLOR_RGBA2RGB)

    def release(self) -> None:
        make_headless_current()
        for resources in (self._programs.values(), self._textures, self._meshes):
            for resource in resources:
                resource.release()
        self._wall_program.release()
        self._wall.release()
        self._target.release()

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
