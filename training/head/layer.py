"""A guess at one material, over the whole atlas."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, slots=True, eq=False)
class Layer:
    colours: np.ndarray  # (size, size, 3) RGB, smooth
    grain: np.ndarray  # (size, size): the logarithm by which strands, pores or weave change their brightness
    cover: np.ndarray  # (size, size): from 0 to 1

    def under(self, upper: "Layer") -> "Layer":
        return Layer(
            self.colours + upper.cover[..., None] * (upper.colours - self.colours),
            self.grain + upper.cover * (upper.grain - self.grain),
            np.maximum(self.cover, upper.cover),
        )
