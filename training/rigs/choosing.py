"""Picks the few hundred pictures to learn from, among a capture's millions."""

from itertools import cycle, islice

import numpy as np

from ..variety import farthest_first
from .capture import Capture
from .layouts import Moment
from .views import Views

_MESHES_READ, _NEUTRAL_MESHES = 1500, 20
_SKETCH_VERTICES = 600
_VIEWS_OF_EACH = 3
_FRONT_CAMERAS, _REAR_CAMERAS = 15, 6


def choose_moments(capture: Capture, views: Views, pictures: int) -> list[Moment]:
    """A resting face, and then the frames whose faces are most unlike those before."""
    moments = sorted(views.fronts)
    neutral = [moment for moment in moments if "neutral" in moment[0].lower() and "closed" not in moment[0].lower()]
    moments = sorted({*_evenly(moments, _MESHES_READ), *_evenly(neutral, _NEUTRAL_MESHES)})
    first = capture.mesh(moments[0])
    # The neck moves with the head's pose, and the face is the front of the rest.
    face = np.flatnonzero((first[:, 1] > first[:, 1].max() - 0.26) & (first[:, 2] > np.median(first[:, 2])))
    sketches = np.array([capture.mesh(each)[face[:: 1 + len(face) // _SKETCH_VERTICES]].ravel() for each in moments])
    calm = np.flatnonzero([not neutral or moment[0] == neutral[0][0] for moment in moments])
    resting = calm[np.abs(sketches[calm] - np.median(sketches[calm], axis=0)).sum(1).argmin()]
    return [moments[index] for index in farthest_first(sketches, int(resting), max(pictures // _VIEWS_OF_EACH, 1))]


def choose_cameras(views: Views, moments: list[Moment], pictures: int) -> list[tuple[str, Moment]]:
    """The side and rear cameras, which take turns at the moments. Each one's pictures come together."""
    names, directions = np.array(list(views.directions)), np.array(list(views.directions.values()))
    front = directions[:, 2] > min(0.25, directions[0, 2] - 1e-6)
    others = names[front][farthest_first(directions[front], 0, _FRONT_CAMERAS)[1:]].tolist()
    if not front.all():
        others += names[~front][farthest_first(directions[~front], 0, _REAR_CAMERAS)].tolist()
    turns, each = cycle(others), min(max(pictures // len(moments) - 1, 1), len(others))
    chosen = [(name, moment) for moment in moments for name in islice(turns, each)]
    return sorted(pair for pair in chosen if pair[0] != views.fronts[pair[1]])


def _evenly(moments: list[Moment], most: int) -> list[Moment]:
    return moments[:: 1 + len(moments) // most]
