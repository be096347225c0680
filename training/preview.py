"""What enrolment tells its user: a picture of the avatar, and what to film next time."""

from pathlib import Path

import cv2
import numpy as np

from ..models.face.arkit import from_arkit
from ..models.face.decoder import FaceDecoder
from ..render.avatar import BACKGROUND, AvatarRenderer
from ..render.context import make_headless_current
from ..render.gl import Target
from ..scene.arkit import ARKIT_NAMES
from ..scene.avatar import Avatar
from ..scene.bust import view_direction
from ..scene.camera import Camera
from ..scene.files import written_whole
from ..scene.landmarks import EYE_CORNERS
from ..scene.pose import RigidPose
from ..scene.presence import LATENT_SIZE
from .keyframes import Keyframe
from .shapes import ShapeSpace

_CELL = (360, 420)
_WHOLE_YAWS = (0, 140)
_SMILE = {"mouthSmile": 0.6, "mouthUpperUp": 0.35, "mouthLowerDown": 0.3, "cheekSquint": 0.3}
# The yaw of each picture, and the weights of the shapes whose names start so.
_SHOTS: list[tuple[float, dict[str, float]]] = [
    (0, {}), (-30, {}), (45, {}), (90, {}),
    (0, _SMILE), (0, {"eyeBlink": 1.0}), (0, {"jawOpen": 0.45, "browInnerUp": 0.6, "browOuterUp": 0.6}), (160, {}),
]  # fmt: skip


def write_preview(avatar: Avatar, path: Path) -> None:
    make_headless_current()
    decoder, renderer, target = FaceDecoder(avatar.look), AvatarRenderer(avatar.look), Target(_CELL, samples=4)
    head, middle, cells = RigidPose.identity(), RigidPose(np.eye(3), np.array([0, -0.035, -0.06])), []
    for yaw, shapes in _SHOTS:
        weights = [sum(value for start, value in shapes.items() if name.startswith(start)) for name in ARKIT_NAMES]
        camera = Camera.orbiting(_CELL, middle, yaw, 0, 0.9, 0.33)
        target.begin(BACKGROUND)
        renderer.draw(decoder.decode(from_arkit(avatar, np.array(weights)), view_direction(head, camera)), head, camera)
        cells.append(target.read())
    for yaw in _WHOLE_YAWS:
        camera = Camera.orbiting(_CELL, RigidPose(np.eye(3), np.array([0, -0.8, -0.1])), yaw, 0, 3.4, 1.9)
        target.begin(BACKGROUND)
        renderer.draw(decoder.decode(np.zeros(LATENT_SIZE), view_direction(head, camera)), head, camera)
        cells.append(target.read())
    renderer.release()
    target.release()
    sheet = cv2.cvtColor(
        np.vstack([np.hstack([*cells[:4], cells[8]]), np.hstack([*cells[4:8], cells[9]])]), cv2.COLOR_RGBA2BGR
    )
    with written_whole(path) as scratch:
        scratch.write_bytes(cv2.imencode(".png", sheet)[1].tobytes())


def advice(space: ShapeSpace, keyframes: list[Keyframe]) -> list[str]:
    most = dict(zip(ARKIT_NAMES, space.coefficients.max(0), strict=False))
    eye_span_px = np.median([np.ptp(keyframe.landmarks[EYE_CORNERS[:, 0], 0]) for keyframe in keyframes])
    checks = {
        "The face was small in the picture: sit closer for a sharper avatar.": eye_span_px < 80,
        "The head hardly turned, so its sides are guessed: turn to both sides.": np.ptp(space.views[:, 0]) < 0.6,
        "The mouth hardly opened, so its inside is guessed: speak, and smile with teeth.": most["jawOpen"] < 0.15,
        "The eyes never shut, so the lids are guessed: close them once.": most["eyeBlinkLeft"] < 0.3,
    }
    return [note for note, applies in checks.items() if applies]
