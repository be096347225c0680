"""MediaPipe's two hand networks: one finds palms, and one reads a hand's landmarks."""

from dataclasses import dataclass

import numpy as np

from ...scene.body.hand import POINTS
from ...scene.observation import Frame, SeenHand
from .detector import Detector
from .model_files import HAND_LANDMARKER, PALM_DETECTOR, model_path
from .network import Network, edited, with_wide_layers_in_int8
from .region import Region

_GRIDS = ((24, 2), (12, 6))
_PALM_MARGIN, _HAND_MARGIN = 2.6, 2.0
_FRAMED = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]  # the points that the network's crop is fitted to
_DEPTH_UNIT = 0.4
_OFF_CENTRE = 0.2


@dataclass(frozen=True, slots=True)
class HandLandmarks:
    hand: SeenHand
    region: Region  # where the network would like to see it next
    rightness: float  # from -1, surely a left hand, to 1


class HandReader:
    """Unless `exact`, a reading costs a third less and is off by about as much as a camera's noise makes it."""

    def __init__(self, exact: bool = False) -> None:
        graph = model_path(HAND_LANDMARKER).read_bytes()
        self._network = Network(graph if exact else edited(graph, with_wide_layers_in_int8))
        self._detector = Detector(model_path(PALM_DETECTOR).read_bytes(), _GRIDS, darkest=0.0)

    def find(self, image: np.ndarray, within: Region) -> list[Region]:
        """A region for each hand in the upright square `within`."""
        regions = []
        for centre, extent, wrist, _, knuckle, *_ in self._detector.find(image, within):
            up = (knuckle - wrist) / (np.hypot(*(knuckle - wrist)) + 1e-9)
            regions.append(Region.upright(centre + up * extent[1] / 2, _PALM_MARGIN * extent.max(), up))
        return regions

    def read(self, frame: Frame, region: Region, least_score: float) -> HandLandmarks | None:
        """The hand in `region`. One that is far from its middle is read again."""
        size = self._network.side
        for _ in range(2):
            points, presence, right, metres = self._network.run(region.crop(frame.image, size))
            if presence.item() < least_score:
                return None
            pixels = region.to_picture(points.reshape(POINTS, 3), size) / (1, 1, _DEPTH_UNIT)
            shown, region = region, _around(pixels[:, :2])
            if region.side < 16:
                return None
            if shown.distance(region) < _OFF_CENTRE:
                break
        hand = SeenHand(frame.time_s, pixels, shown.to_room(metres.reshape(POINTS, 3)))
        return HandLandmarks(hand, region, 2 * right.item() - 1)


def _around(pixels: np.ndarray) -> Region:
    up = (pixels[5] + pixels[13]) / 4 + pixels[9] / 2 - pixels[0]
    axes = np.array([(-up[1], up[0]), up]) / (np.hypot(*up) + 1e-9)
    along = pixels[_FRAMED] @ axes.T
    low, high = along.min(0), along.max(0)
    middle = (low + high) / 2 + (0, 0.1 * (high - low)[1])
    return Region.upright(middle @ axes, _HAND_MARGIN * (high - low).max(), up)
