"""Where new handwriting goes, and how large it is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...scene.ink.plane import Plane
from ...scene.ink.stroke import BOARD, ROOM, Colour, Stroke, bounds
from ...scene.pose import RigidPose
from .page import BOARD_SIZE_M, Page
from .pointer import AIR_M

BOARD_PAGE_M, AIR_PAGE_M = 0.92 * BOARD_SIZE_M, np.array([0.3, 0.26])
CAPITALS_DOWN_A_PAGE = 15
CHARACTER_WIDTH, LINE_DROP, PEN_WIDTH = 0.85, 1.5, 0.09  # in heights of a capital
LEAST_COLUMNS = 12


@dataclass(frozen=True, slots=True)
class Spot:
    plane: Plane
    corner_m: tuple[float, float]  # the top left, in the plane
    capital_m: float
    like: Sequence[Stroke]

    @property
    def columns(self) -> int:
        right_m = (BOARD_PAGE_M if self.like[-1].anchor == BOARD else AIR_PAGE_M)[0] / 2
        return max(int((right_m - self.corner_m[0]) / (CHARACTER_WIDTH * self.capital_m)), LEAST_COLUMNS)

    def fill(self, lines: Sequence[np.ndarray]) -> list[Stroke]:
        """`lines` have capitals 1 high, on a baseline through the origin."""
        return self.plane.lift(
            [np.add(line, (0, LINE_DROP)) * self.capital_m + self.corner_m for line in lines], self.like
        )


def spot_under(sample: Sequence[Stroke]) -> Spot:
    lines = (plane := Plane.of(sample)).flatten(sample)
    capital_m = max(float(np.percentile([np.ptp(line[:, 1]) for line in lines], 90)), 0.004)
    return Spot(
        plane, (min(line[:, 0].min() for line in lines), max(line[:, 1].max() for line in lines)), capital_m, sample
    )


def free_spot(page: Page, colour: Colour) -> Spot:
    """Under the ink of the board, or else of the room; or at the top, if there is no space under it."""
    anchor, size_m, depth_m = (BOARD, BOARD_PAGE_M, 0.0) if page.board.shown else (ROOM, AIR_PAGE_M, AIR_M)
    (left, top), capital_m = -size_m / 2, size_m[1] / CAPITALS_DOWN_A_PAGE
    above = [stroke for stroke in page.snapshot().values() if stroke.anchor == anchor]
    if above and (lowest := -bounds(above)[0, 1]) < size_m[1] / 2 - LINE_DROP * capital_m:
        top = max(top, lowest)
    nib = Stroke(np.zeros((1, 3)), np.array([PEN_WIDTH * capital_m]), colour, anchor=anchor)
    return Spot(Plane(RigidPose(np.eye(3), np.array([0, 0, depth_m]))), (left, top), capital_m, [nib])
