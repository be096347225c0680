"""The rule by which a smoothed value chases its measurement.

Its rate climbs steeply with the gap between the two. A filter that goes by speed needs a few frames to notice a
blink; the gap shows it in the first, and keeps the error within the noise.
"""

import numpy as np

REST_RATE_PER_S = 3.0


def left_behind(step_s: float, squared_gap: np.ndarray) -> np.ndarray:
    """The share of a gap that remains after `step_s`, given its square in units of the measurement's noise."""
    return np.exp(-step_s * REST_RATE_PER_S * (1 + squared_gap**2))
