"""Finds the avatar in each eye of a screenshot of Monado's own compositor."""

import math
from contextlib import closing
from dataclasses import dataclass

import cv2
import numpy as np
from callbed.network import Network, wait_for
from callbed.programs import Program
from visavis.models.face.decoder import FaceDecoder
from visavis.render.avatars.avatar import AvatarRenderer
from visavis.render.gl.context import make_headless_current
from visavis.render.gl.objects import Target
from visavis.runtime import Playback
from visavis.runtime.drawing.seating import NEAREST_M
from visavis.runtime.library import open_avatar
from visavis.scene.camera import Camera, view_direction
from visavis.scene.pose import RigidPose

from .monado import Monado

EYE_PX = 480, 540  # of the compositor's window
FOCAL_PX = EYE_PX[0] / 2 / math.tan(math.radians(85 / 2))  # the remote headset's display is 85 degrees wide
APART_M, DISTANCE_M = 0.063, 0.6
# The program is asked for lopsided views, as real lenses give. The compositor maps them onto its even display.
ANGLES_DEG = (-50, 44, 47, -50), (-44, 50, 47, -50)
PATCH_MIDDLE_M, PATCH_REACH_M = (0, -0.023), 0.048  # the part of the face that is looked for
FINE = 8  # matching is done on pictures this much larger, for parts of a pixel


@dataclass(frozen=True)
class Stereo:
    disparity_px: float
    expected_px: float
    rise_px: float  # from the left eye to the right
    likeness: float  # the correlation with the face as a desktop draws it, in the worse eye
    colour_error: float  # of the face's mean colour, from 0 to 255, in the worse eye


def measure(network: Network) -> Stereo:
    face, monado = _face(), Monado(network.machine(), screen=True, scale_percent=45)
    with closing(monado.serve()) as wearer:
        wearer.eyes(APART_M, ANGLES_DEG)
        wearer.put_down()
        program = Program(monado, "view", "visavis.runtime", "view", "lee", "--xr", "--headless")
        program.hears("In VR")
        wearer.head((0, 1.6, DISTANCE_M - NEAREST_M))
        found: list[tuple[np.ndarray, float, float]] = []

        def both_show_it() -> bool:
            found[:] = (_find(face, eye) for eye in np.hsplit(monado.screenshot()[: EYE_PX[1], : 2 * EYE_PX[0]], 2))
            return min(likeness for _, likeness, _ in found) > 0.9

        wait_for(both_show_it, "the avatar in both eyes", step_s=0.3)
        if program.finish():
            raise RuntimeError(program.said)
    (left, right), likeness, colours = zip(*found, strict=True)
    marks = open_avatar("lee").landmarks["rest"]
    ahead_m = marks[(np.abs(marks[:, :2] - PATCH_MIDDLE_M) < PATCH_REACH_M).all(axis=1), 2].mean()  # of the eyes
    return Stereo(
        left[0] - right[0], FOCAL_PX * APART_M / (DISTANCE_M - ahead_m), left[1] - right[1], min(likeness), max(colours)
    )


def _face() -> np.ndarray:
    """Eyes, nose and cheeks from straight ahead, drawn with nothing of VR."""
    ((person, presence),) = Playback(["lee"]).at(0).items()
    pose = RigidPose(presence.head.rotation, presence.head.apply(np.array([0, 0, DISTANCE_M])))
    camera = Camera(*2 * [48 * FINE], FOCAL_PX * FINE, (24 * FINE, 14 * FINE), pose)
    surface = FaceDecoder(person.look).decode(presence.face, view_direction(presence.head, camera))
    make_headless_current()
    renderer, target = AvatarRenderer(person.look), Target((camera.width, camera.height))
    target.begin((0, 0, 0, 1))
    renderer.draw(surface, presence.head, camera)
    picture = cv2.GaussianBlur(target.read()[..., :3], (0, 0), FINE * 0.7)
    renderer.release()
    target.release()
    return picture[4 * FINE : -4 * FINE, 2 * FINE : -2 * FINE]


def _find(face: np.ndarray, eye: np.ndarray) -> tuple[np.ndarray, float, float]:
    middle = cv2.resize(eye[220:330, 170:310], None, fx=FINE, fy=FINE, interpolation=cv2.INTER_CUBIC)
    _, likeness, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(middle, face, cv2.TM_CCOEFF_NORMED))
    seen = middle[y : y + face.shape[0], x : x + face.shape[1]]
    return np.array([x, y]) / FINE, likeness, float(np.abs(seen.mean((0, 1)) - face.mean((0, 1))).max())
