"""What a picture lacks for the parts around the face: all of the hair, before a wall unlike it, and the shoulders."""

from collections import Counter

import cv2
import numpy as np

from ....capture.tracking.face_tracker import PersonMask
from ....models.face.calibration import openings
from ....models.face.fit import align
from ....scene.camera import view_direction
from ....scene.pose import RigidPose
from ....scene.style import Weakness
from ...common.template import load_template
from .keyframe import Keyframe
from .masks import blurred_within, tone_gap

PARTED_MM, SIDE_SEEN_DEG = 3.0, 27.0
_SIZE, _VIEWS = 128, 7
_SHOULDERS_M = np.array([[-0.14, -0.2, -0.09], [0.14, -0.2, -0.09]])  # from the eyes, for an upright trunk
_CUT_M = 0.04  # of hair along the picture's edge
_SAME_TONE, _BLENDED_SHARE = 0.2, 0.35  # of the hair's outline


def weaknesses_in(keyframe: Keyframe, head: RigidPose, segmenter: PersonMask) -> set[Weakness]:
    source, small = keyframe.source_camera, cv2.resize(keyframe.image, (_SIZE, _SIZE), interpolation=cv2.INTER_AREA)
    size, person = np.array(keyframe.image.shape[1::-1]), (segmenter.of(small) > 0.5).view(np.uint8)
    shoulders = source.project(head.position + _SHOULDERS_M) / (source.width, source.height)
    eyes = max(int(keyframe.camera.project(head.position)[1] / size[1] * _SIZE), 1)
    # A keyframe is cut from its frame, and only the frame's own edges count.
    first, last = keyframe.in_image(np.array([[0.0, 0], [source.width, source.height]]))
    lengths_m = size / _SIZE * -head.position[2] / keyframe.camera.focal_px
    sides = person[:eyes, 0].sum() * (first[0] > -2), person[:eyes, -1].sum() * (last[0] < size[0] + 2)
    cut_m = max(person[0].sum() * (first[1] > -2) * lengths_m[0], max(sides) * lengths_m[1])
    inner, outer = cv2.erode(person, np.ones((5, 5))), cv2.dilate(person, np.ones((5, 5)))
    outline = (person - cv2.erode(person, np.ones((3, 3))))[:eyes] > 0
    hair, wall = (blurred_within(small, each.astype(np.float32), 2)[:eyes][outline] for each in (inner, 1 - outer))
    found = {
        Weakness.UNSEEN_TOP: ((shoulders < 0) | (shoulders > 1)).any(),
        Weakness.CUT_HAIR: cut_m > _CUT_M,
        Weakness.WALL_LIKE_HAIR: (tone_gap(hair, wall) < _SAME_TONE).sum() > _BLENDED_SHARE * len(hair),
    }
    return {weakness for weakness, applies in found.items() if applies}


def weaknesses_of(keyframes: list[Keyframe]) -> set[Weakness]:
    """What most of the `keyframes` lack, and what none of them shows."""
    placed = [align(each.landmarks, each.source_camera, load_template().landmarks) for each in keyframes]
    yaws_deg = np.degrees(np.arcsin([view_direction(head)[0] for _, head in placed]))
    facing, segmenter = np.flatnonzero(np.abs(yaws_deg) <= max(np.abs(yaws_deg).min(), 20)), PersonMask()
    some = facing[:: -(-len(facing) // _VIEWS)]
    counts = Counter(each for index in some for each in weaknesses_in(keyframes[index], placed[index][1], segmenter))
    found = {weakness: 2 * count > len(some) for weakness, count in counts.items()}
    found[Weakness.UNSEEN_SIDES] = min(yaws_deg.max(), -yaws_deg.min()) < SIDE_SEEN_DEG
    found[Weakness.STRAINED_FACE] = min(openings(aligned)[2] for aligned, _ in placed) > PARTED_MM / 1000
    return {weakness for weakness, applies in found.items() if applies}
