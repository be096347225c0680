"""Telling skin from hair, clothes and background by colour."""

import numpy as np

from ..scene.mesh import smoothstep


def colour_likeness(colours: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """From 0 to 1: could these RGB `colours`, (..., 3) in 0..255, be `usual` in other light and shade?"""
    ratios = np.log((colours + 12.0) / (usual + 12.0))
    return smoothstep(0.16, 0.07, ratios.std(-1)) * smoothstep(0.9, 0.5, np.abs(ratios.mean(-1) + 0.25))
