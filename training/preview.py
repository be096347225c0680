"""Pictures of an avatar: in any pose, on a sheet of views and expressions, and on a turntable."""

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
from ..scene.pose import RigidPose

CELL_PX = (300, 350)
TURNTABLE_STEPS = 24
_WHOLE_YAWS = (0, 140)
_SMILE = {"mouthSmile": 0.6, "mouthUpperUp": 0.35, "mouthLowerDown": 0.3, "cheekSquint": 0.3}
_SURPRISE = {"jawOpen": 0.45, "browInnerUp": 0.6, "browOuterUp": 0.6}
# The yaw of each picture, and the weights of the shapes whose names start so.
_ROWS: list[list[tuple[float, dict[str, float]]]] = [
    [(0, {}), (-45, {}), (45, {}), (90, {})],
    [(0, _SMILE), (0, {"eyeBlink": 1.0}), (0, _SURPRISE), (180, {})],
]


class Portrayer:
    """Draws one avatar, with no window. Pictures are (height, width, 3) uint8 RGB."""

    def __init__(self, avatar: Avatar) -> None:
        make_headless_current()
        self._avatar, self._decoder, self._renderer = avatar, FaceDecoder(avatar.look), AvatarRenderer(avatar.look)

    def picture(
        self, latent: np.ndarray, head: RigidPose, camera: Camera, turn: np.ndarray | None = None
    ) -> np.ndarray:
        """`turn` is as for `FaceDecoder.decode`."""
        target = Target((camera.width, camera.height), samples=4)
        target.begin(BACKGROUND)
        self._renderer.draw(self._decoder.decode(latent, view_direction(head, camera), turn), head, camera)
        picture = cv2.cvtColor(target.read(), cv2.COLOR_RGBA2RGB)
        target.release()
        return picture

    def sheet(self) -> np.ndarray:
        """Four views over four expressions, and the whole body."""
        rows = [[self._bust(yaw, shapes) for yaw, shapes in row] for row in _ROWS]
        wholes = [self._shot((0, -0.8, -0.1), yaw, 3.4, 1.9, {}) for yaw in _WHOLE_YAWS]
        return np.vstack([np.hstack([*row, whole]) for row, whole in zip(rows, wholes, strict=True)])

    def turntable(self) -> np.ndarray:
        """One turn in `TURNTABLE_STEPS` cells, side by side."""
        return np.hstack([self._bust(360 * step / TURNTABLE_STEPS, {}) for step in range(TURNTABLE_STEPS)])

    def close(self) -> None:
        self._renderer.release()

    def _bust(self, yaw_deg: float, shapes: dict[str, float]) -> np.ndarray:
        return self._shot((0, -0.035, -0.06), yaw_deg, 0.9, 0.33, shapes)

    def _shot(
        self, aim: tuple[float, ...], yaw_deg: float, distance_m: float, span_m: float, shapes: dict[str, float]
    ) -> np.ndarray:
        weights = [sum(value for start, value in shapes.items() if name.startswith(start)) for name in ARKIT_NAMES]
        camera = Camera.orbiting(CELL_PX, RigidPose(np.eye(3), np.array(aim)), yaw_deg, 0, distance_m, span_m)
        return self.picture(from_arkit(self._avatar, np.array(weights)), RigidPose.identity(), camera, np.eye(3)[2])
