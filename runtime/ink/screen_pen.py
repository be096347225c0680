"""Turns places in a picture, as a mouse or a finger gives them, into the pen's rays."""

from typing import Literal

import numpy as np

from ...scene.pose import RigidPose
from ..drawing.compositor import Viewport
from ..moment import Presences
from .anchors import UNIT_M, Pointer
from .layer import InkLayer
from .pen import Pen

REACH_POINTS = 9
_Name = tuple[Literal["board", "people", "heads"], int]


class ScreenPen:
    def __init__(self, pen: Pen, layer: InkLayer) -> None:
        self.presences: Presences = {}
        self.held: _Name | None = None  # where the press began
        self._pen, self._layer, self._down = pen, layer, False

    def pointers(
        self, x: float, y: float, pressed: bool, time_s: float, free: bool = True, point_px: float = 1.0
    ) -> list[Pointer | None]:
        """The pointers for one sample. A drag begins only while the pen is `free`, and stays in its viewport."""
        pen, parts = self._pen, self._parts()
        if pressed and not self._down and free:
            self.held = next((name for name, part in parts.items() if part.holds(x, y)), None)
        held, self._down, self.held = self.held, pressed, self.held if pressed else None
        if held is None or held not in parts or not pressed:
            return [] if held is None else [None]
        part, pose = parts[held], pen.page.board.pose if held[0] == "board" else RigidPose.identity()
        pen.people = {
            who: (head, self.presences[who].face) for who, head in part.heads.items() if who in self.presences
        }
        origin, direction = (pose.rotation @ each for each in ray_through(part, x, y))
        pixel_rad = point_px / part.camera.focal_px
        aim = pose.rotation @ part.camera.pose.rotation, direction, REACH_POINTS * UNIT_M, pixel_rad, held[0]
        return [Pointer(time_s, origin + pose.position, True, None, *aim)]

    def _parts(self) -> dict[_Name, Viewport]:
        """The viewports that the pen can draw in, by name: the board, people's heads, and the air over them all."""
        layer, parts = self._layer, dict[_Name, Viewport]()
        if layer.board:
            parts["board", 0] = layer.board
        if self._pen.surface == "avatar" and layer.air and not layer.air.heads:
            parts |= {("heads", index): part for index, part in enumerate(layer.people) if part.heads}
        if layer.air:
            parts["people", 0] = layer.air
        return parts


def ray_through(part: Viewport, x: float, y: float) -> tuple[np.ndarray, np.ndarray]:
    direction = part.camera.pose.rotation @ part.camera.rays(np.array([x - part.tile[0], y - part.tile[1]]) + 0.5)
    return part.camera.pose.position, direction / np.linalg.norm(direction)
