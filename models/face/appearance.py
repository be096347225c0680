"""Reads the appearance code: what the picture shows of the owner's face that the latent's texture misses.

The avatar holds spots: points of its mesh, each with the brightness that the decoder gives it for any latent. The code
is the one whose change of texture best explains what the picture has there beyond that, by least squares.
"""

import math

import cv2
import numpy as np

from ...scene.avatar import Avatar
from ...scene.camera import view_direction
from ...scene.face.landmarks import EYE_CORNERS, LOWER_LIDS, LOWER_LIP, MOUTH_CORNERS, UPPER_LIDS, UPPER_LIP
from ...scene.mesh import smoothstep
from ...scene.presence import NO_APPEARANCE
from .decoder import FaceMixer
from .fit import Fitted
from .pixel_fit import ContrastImage

SKIN, EYEBALL, IN_MOUTH = range(3)  # the kinds of spot, which come in this order
_OUTLINES = [
    np.r_[corners[0], upper, corners[1], lower[::-1]]
    for corners, upper, lower in zip(
        (*EYE_CORNERS, MOUTH_CORNERS[::-1]), (*UPPER_LIDS, UPPER_LIP), (*LOWER_LIDS, LOWER_LIP), strict=True
    )
]
_ENDS = np.cumsum([len(outline) for outline in _OUTLINES])[:-1]
_CELL_PX, _BEHIND_M = 2, 0.006  # a spot in the mouth is hidden by another that lies in its cell, this much nearer
_ACROSS = np.ones((1, 3), np.uint8)
_EXPOSURE = (0.1, 0.25)  # a change of the logarithm of brightness is shown up to the first, and not from the second
# The rest are shares of a spot's brightness. A lasting miss fades out over the first two: it is another light.
_LASTING, _REACH, _DARK = (0.04, 0.1), (0.14, 0.6), 20  # no miss reaches further, on calm skin and on lively parts
# Too many calm spots that are out of reach mean a hand or a sudden light, which is left out and learnt quickly.
_DISTURBED, _MEMORY_FRAMES, _QUICK_FRAMES = (0.05, 0.15), 60, 5


class AppearanceEncoder:
    """For one avatar and one source, whose frames must come in order."""

    def __init__(self, avatar: Avatar) -> None:
        self._w = w = {name: np.ascontiguousarray(array, np.float32) for name, array in avatar.appearance.items()}
        self._mixer, self._count, outlines = FaceMixer([avatar.look]), len(w["still"]), np.concatenate(_OUTLINES)
        self._rest = np.c_[w["rest"], avatar.landmarks["rest"][outlines].T]
        self._basis = np.dstack([w["basis"], avatar.landmarks["basis"][:, outlines].transpose(2, 0, 1)])
        self._skin, self._mouth = np.count_nonzero(w["kinds"] == SKIN), np.count_nonzero(w["kinds"] != IN_MOUTH)
        x, y, _ = w["rest"]
        self._lively = np.minimum(np.hypot((np.abs(x) - 0.032) / 1.4, y) / 0.016, np.hypot(x, y + 0.072) / 0.036) < 1
        self._reach = np.where(self._lively, *_REACH[::-1]).astype(np.float32)
        self._calm = (~self._lively / max(np.count_nonzero(~self._lively), 1)).astype(np.float32)
        self._usual, self._frames = np.zeros(self._count, np.float32), 0

    def encode(self, picture: ContrastImage, fitted: Fitted) -> np.ndarray:
        seen, wanted, shown = self.compared(picture, fitted)
        brightness = max(float(wanted @ shown), 1)
        exposure = math.log(max(float(seen @ shown), 1) / brightness)
        seen *= np.float32(math.exp(-exposure * smoothstep(*_EXPOSURE, abs(exposure))))
        misses, light = (seen - wanted) * shown, np.maximum(wanted, 0) + _DARK
        self._frames = min(self._frames + 1, _MEMORY_FRAMES)
        self._usual += (misses - self._usual) / np.float32(self._frames)
        lasting = ((np.abs(self._usual) / light - _LASTING[0]) / (_LASTING[1] - _LASTING[0])).clip(0, 1)
        misses -= self._usual * np.where(self._lively, float(smoothstep(0.1, 0.3, lasting @ self._calm)), lasting)
        reach = self._reach * light
        if disturbed := float(smoothstep(*_DISTURBED, (np.abs(misses) > reach) @ self._calm)):
            self._frames = min(self._frames, round(_QUICK_FRAMES / disturbed))
        return misses.clip(-reach, reach) @ self._w["to_code"] * np.float32(1 - disturbed)

    def compared(self, picture: ContrastImage, fitted: Fitted) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each spot's brightness in the picture and on the avatar, and how surely it shows, from 0 to 1."""
        w, view = self._w, view_direction(fitted.head).astype(np.float32)
        code, features = self._mixer.mix(fitted.latent[None], view[None], view[None], NO_APPEARANCE[None])[0]
        pixels, depths_m = picture.placed(self._rest + code[0] @ self._basis, fitted.head)
        (x, y), grey = pixels[:, None, : self._count], picture.grey
        openings, corners = np.zeros(grey.shape, np.uint8), (16 * pixels[:, self._count :].T).astype(np.int32)
        cv2.fillPoly(openings, np.split(corners, _ENDS), 255, shift=4)
        inside = cv2.remap(openings, x, y, cv2.INTER_LINEAR)[0] / np.float32(255)
        shown = (4 * view @ w["normals"] - np.float32(0.4)).clip(0, 1)
        shown[self._skin :] *= inside[self._skin :] ** 2
        shown[self._mouth :] *= _in_front(pixels[:, self._mouth : self._count], depths_m[self._mouth : self._count])
        wanted = w["still"] + features[0] @ w["thin"] @ w["wide"]
        return cv2.remap(grey, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0], wanted, shown


def _in_front(pixels: np.ndarray, depths_m: np.ndarray) -> np.ndarray:
    """Which points have no other close before them, by a coarse depth buffer that wraps round."""
    columns, rows = (pixels / _CELL_PX).astype(np.intp) & 31
    nearest, order = np.full((32, 32), 99, np.float32), depths_m.argsort()[::-1]
    nearest[rows[order], columns[order]] = depths_m[order]  # the last to be written stays
    return depths_m < cv2.erode(nearest, _ACROSS)[rows, columns] + _BEHIND_M
