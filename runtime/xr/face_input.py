"""The source "xr": the expression and gaze that a headset's own trackers give."""

import math

import numpy as np

from ...capture.xr.expressions import merged
from ...capture.xr.reading import Reading
from ...models.face.arkit import gaze_weights
from ..inputs import Sighting
from ..links.solver import has_mouth
from ..moment import Sight
from ..sound.faceless import NoInput


def weights_of(reading: Reading) -> np.ndarray | None:
    """The face's own measure of the gaze is for each eye, so it goes before the one pose for both."""
    parts = [reading.weights]
    if reading.gaze is not None:
        x, y, z = reading.gaze
        parts.append(gaze_weights(math.atan2(x, z), math.atan2(y, math.hypot(x, z))))
    return merged(parts)


class XrFaceInput(NoInput):
    """It keeps its own clock, so that a call and a recording go on while there is no headset."""

    name, fps, needs_voice = "headset", 60.0, False
    weights: np.ndarray | None = None  # the frame loop sets them

    def sighting(self, time_s: float) -> Sighting:
        weights = self.weights
        return Sighting(time_s, Sight.NO_FACE if weights is None else Sight.FACE, weights, has_mouth(weights))
