"""Completes the teeth, the tongue and the inside of the mouth."""

import cv2
import numpy as np

from ...scene.mesh import smoothstep
from ..colours import blurred_within
from ..template.paint import default_colours
from ..template.value import MOUTH_PARTS, TEETH
from .seen import Seen

_SKIN_HUE = np.array([1, 0.74, 0.64])  # under white light; the rest is taken for the light's colour
_LIT_SKIN, _LIT_WHITE = 205, 175  # light skin and the white of an eye, in the light that the plain colours go with


def paint_mouth(
    texture: np.ndarray, seen: Seen, known: np.ndarray, cosine: np.ndarray, eye_white: float, blur_texels: float
) -> None:
    """Paint into `texture` what is `known` of the mouth, and plain colours elsewhere."""
    for part in MOUTH_PARTS:
        box, texels = seen.atlas.box_of(part)
        if not texels.any():
            continue
        colour, own = seen.texels[box], known[box] * texels
        plain = np.zeros_like(colour)
        plain[texels] = _in_light(default_colours(part, seen.atlas.rest[box][texels]), seen, eye_white)
        plain = blurred_within(plain, texels, 0.6 * blur_texels)
        if part in TEETH:  # those that were only ever glimpsed beside a lip have its colour
            clear = ((cosine[box] > 0.4) & texels).astype(np.float32)
            own *= smoothstep(0.01, 0.08, cv2.GaussianBlur(clear, (0, 0), 9))
        # What was seen carries on a little way under the lips, so that a wider opening shows no edge.
        near = cv2.GaussianBlur(own, (0, 0), 4)[..., None]
        plain += near / (near + 0.03) * (blurred_within(colour, own, 4) - plain)
        texture[box][texels] = (plain + own[..., None] * (colour - plain))[texels]


def _in_light(colours: np.ndarray, seen: Seen, eye_white: float) -> np.ndarray:
    """`colours` in the light that was filmed. Dark skin cannot tell how bright that was, but the eyes can."""
    skin = seen.skin
    brightness = np.clip(max(skin.max() / _LIT_SKIN, eye_white / _LIT_WHITE), 0.7, 1.0)
    if not seen.colourful:
        return brightness * colours.mean(-1, keepdims=True)
    return brightness * colours * (skin / skin.max() / _SKIN_HUE).clip(0.4, 1.1) ** 0.5
