"""Picks a few of many that differ as much as they can."""

import numpy as np


def farthest_first(points: np.ndarray, first: int, most: int) -> list[int]:
    """The indices of up to `most` of `points`, each as far as can be from those before it."""
    chosen, distances = [first], np.full(len(points), np.inf)
    while len(chosen) < min(most, len(points)):
        distances = np.minimum(distances, ((points - points[chosen[-1]]) ** 2).sum(1))
        distances[chosen[-1]] = -1
        chosen.append(int(distances.argmax()))
    return chosen
