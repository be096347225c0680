"""Chooses the pictures that hair and clothes are taken from, and fits the shells to them."""

from dataclasses import replace

import cv2
import numpy as np

from ....scene.avatar import Look
from ....scene.camera import view_direction
from ....scene.pose import RigidPose, to_vectors
from ...common.template import Template
from ..frames.keyframe import Keyframe
from ..frames.matting import Cutout
from ..geometry.head_sides import HeadSide
from .cards import painted_cards
from .cloth import Top
from .fins import painted_fins
from .glasses import Glasses
from .hair import painted_hair
from .hair_shape import HairShape
from .sheet import Sighting, packed, swinging

_TURNS = np.radians([30, 60])  # the turned views that are wanted, to each side
_NEW_TURN = np.radians(17)


def chosen_views(keyframes: list[Keyframe], heads: list[RigidPose]) -> list[int]:
    """The keyframe that best shows the person from the front as they usually sit, then any that are well turned.

    Hair and cloth move too much between frames to be averaged, so each part is taken from one.
    """
    counts, views = np.array([each.stands_for for each in keyframes]), np.array([*map(view_direction, heads)])
    yaws, poses = np.arctan2(views[:, 0], views[:, 2]), to_vectors(np.array([head.rotation for head in heads]))
    traits = np.array([keyframe.traits[:-2] for keyframe in keyframes])
    detail = np.log([cv2.Laplacian(cv2.resize(each.image, (256, 256)), cv2.CV_32F).std() + 0.1 for each in keyframes])
    faults = np.array([0 if each.foreign is None else 1 + 10 * each.foreign.mean() for each in keyframes]) - detail
    faults += 40 * np.sqrt(np.square(traits - np.average(traits, 0, counts)).mean(1))
    usual = np.average(poses, 0, counts * np.exp(-((yaws / 0.4) ** 2)) + 1e-9)
    chosen = [int((faults + 2 * np.linalg.norm(poses - 0.7 * usual, axis=1) + 1.5 * np.abs(yaws)).argmin())]
    for wanted in np.r_[_TURNS[::-1], -_TURNS[::-1]]:
        new = np.abs(yaws[:, None] - yaws[chosen]).min(1) > _NEW_TURN
        costs = np.where(new & (yaws * np.sign(wanted) > _NEW_TURN), faults + 3 * np.abs(yaws - wanted), np.inf)
        chosen += [int(costs.argmin())] * bool(np.isfinite(costs.min()))
    return chosen


def with_shells(
    template: Template,
    look: Look,
    below_neckline_m: np.ndarray,
    sides: list[HeadSide],
    cutouts: list[Cutout],
    glasses: Glasses | None = None,
) -> Look:
    """`look` with the hair and clothes that the `cutouts` show, and any `glasses`. The first cutout is frontal."""
    faces, rest = np.r_[look.faces, look.figure.faces], np.zeros_like(template.vertices)
    rest[template.seams[1]] = look.figure.vertices[: len(look.uvs)]
    sightings = [Sighting(cutout, look.figure, faces) for cutout in cutouts]
    parts, covered = Top(template, look, below_neckline_m, sightings[0]).painted()
    if not cutouts[0].bald:
        shape = HairShape(template, rest, sides, sightings)
        hair = [*painted_hair(shape, sightings), *painted_fins(shape, sightings[0])]
        parts += map(swinging, hair) if shape.end_m else hair
    parts += glasses.painted() if glasses else []
    parts += painted_cards(replace(look, shells=packed(parts, covered)), parts, sightings)
    return replace(look, shells=packed(parts, covered))
