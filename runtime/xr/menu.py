"""The wrist menu's place and buttons. It shows above whichever palm the wearer turns to their face."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...render.xr.signs import Button
from ...scene.pose import RigidPose
from ...scene.rotations import facing

SIDE_M = 0.17
ABOVE_WRIST_M, TOWARD_EYES_M = 0.14, 0.09  # clear of the fingers
OPENS, CLOSES = 0.65, 0.35  # the cosine between the palm's normal and the way to the eyes
IN_VIEW = 0.6  # likewise between the head's direction and the way to the wrist
REACH_M = -0.06, 0.45  # along a pointer, which may have gone a little way through


def turned_to(position: np.ndarray, eyes: np.ndarray) -> RigidPose:
    """At `position`, (..., 3), level, with +Z towards `eyes`."""
    return RigidPose(facing(eyes - position), position)


def menu_pose(wrist: RigidPose, head: RigidPose, shown: bool) -> RigidPose | None:
    """Where the menu is, if this hand shows it."""
    toward = head.position - wrist.position
    toward = toward / max(float(np.linalg.norm(toward)), 1e-9)
    if -wrist.rotation[:, 1] @ toward < (CLOSES if shown else OPENS) or -head.rotation[:, 2] @ toward < IN_VIEW:
        return None
    middle = turned_to(wrist.position, head.position).apply(np.array([0, ABOVE_WRIST_M, TOWARD_EYES_M]))
    return turned_to(middle, head.position)


def pointed_at(menu: RigidPose, aim: RigidPose) -> np.ndarray | None:
    """The point, (3,), at which a pointer meets the menu."""
    start, along = menu.inverse().apply(aim.position), -aim.rotation[:, 2] @ menu.rotation
    if along[2] > -0.05 or not REACH_M[0] < (distance_m := -start[2] / along[2]) < REACH_M[1]:
        return None
    point = start + distance_m * along
    return menu.apply(point) if np.abs(point).max() < SIDE_M / 2 else None


def buttons(
    rows: Sequence[Sequence[str]],
    colours: Mapping[str, tuple[int, int, int]],
    lit: set[str],
    menu: RigidPose,
    dot: np.ndarray | None,
) -> tuple[Button, ...]:
    """Each row shares its width evenly. The button that holds `dot` is touched."""
    x, y = (-1, -1) if dot is None else menu.inverse().apply(dot)[:2] * (1, -1) / SIDE_M + 0.5
    found = []
    for down, row in enumerate(rows):
        for across, name in enumerate(row):
            box = across / len(row), down / len(rows), (across + 1) / len(row), (down + 1) / len(rows)
            touched = bool(box[0] <= x < box[2] and box[1] <= y < box[3])
            found.append(Button(name, box, colours.get(name), name in lit, touched))
    return tuple(found)
