"""Reads the colour of the trousers, from a video that shows them."""

import numpy as np

from ..capture.person_mask import PersonMask
from ..scene.figure import Figure
from ..scene.pose import RigidPose
from ..scene.resting import resting_body
from ..scene.skeleton import KNEES, THIGHS
from .keyframe import Keyframe

_VIEWS = 8
_DOWN_THE_THIGH = np.linspace(0.25, 0.8, 8)[:, None, None]  # below a long top and a resting hand


def trousers_colour(figure: Figure, keyframes: list[Keyframe], heads: list[RigidPose]) -> np.ndarray | None:
    """RGB from 0 to 255, or None if the thighs are mostly out of the picture or behind something."""
    seen, segmenter = [], PersonMask()
    for index in np.linspace(0, len(keyframes) - 1, _VIEWS).astype(int):
        keyframe, head = keyframes[index], heads[index]
        joints = figure.skeleton.hung(resting_body(head, 0), head)[1]
        points = joints[THIGHS, :] + _DOWN_THE_THIGH * (joints[KNEES, :] - joints[THIGHS, :])
        camera = keyframe.source_camera
        shares = camera.project(points.reshape(-1, 3)) / (camera.width, camera.height)
        shares = shares[((shares >= 0) & (shares < 1)).all(1)]
        if len(shares):
            columns, rows = (shares * keyframe.overview.shape[1::-1]).astype(int).T
            seen += list(keyframe.overview[rows, columns][segmenter.of(keyframe.overview)[rows, columns] > 0.7])
    return np.median(seen, axis=0) if len(seen) >= 4 * _VIEWS else None
