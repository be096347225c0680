"""The still texture: the average of what was seen, and a plausible guess where nothing was."""

import cv2
import numpy as np

from ..scene.mesh import smoothstep
from .atlas import ATLAS_SIZE, Atlas
from .average import Average
from .colours import blurred_within, tone_gap
from .head.eyes import whole_eye, with_lids
from .head.glasses import with_arms
from .head.hair import Hair
from .head.noise import head_places
from .head.seen import Seen
from .head.skin import paint_skin
from .head.top import Top
from .head.zones import ear_share
from .template.paint import default_colours
from .template.value import EYES, MOUTH_PARTS, OUTSIDE, TEETH, Part, Template

_TEXELS_PER_M = 3000  # on the face
_SHARPENING = 0.6
_SKIN_HUE = np.array([1, 0.74, 0.64])  # under white light; the rest is taken for the light's colour
_LIT_WHITE = 175  # of a well-lit eye, which the mouth's colours are painted to go with


def complete_texture(
    template: Template, rest: np.ndarray, average: Average, px_per_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """The whole texture, (size, size, 3) float32, for the vertices `rest`; and where its sides are guessed, 0 to 1."""
    atlas = Atlas.of(template, ATLAS_SIZE)
    colour, cosine, enough = (atlas.padded(image) for image in average.result())
    cosine, enough = cosine[..., 0], enough[..., 0]
    seen = Seen.of(template, atlas, rest, colour, cosine, enough)
    guess = _outside(seen, _blur_texels(px_per_m) / _TEXELS_PER_M)

    x, y, z = cv2.split(atlas.rest)
    middle = smoothstep(0.058, 0.042, np.abs(x)) * smoothstep(-0.112, -0.098, y) * smoothstep(0.06, 0.04, y)
    middle *= (z > -0.06) & (atlas.part != Part.HAIR)
    known = _believed(seen, guess, cosine, enough, middle)
    # Streaks keep only their broad colour.
    streaky = (smoothstep(0.55, 0.3, cosine) * (1 - middle) * np.isin(atlas.part, OUTSIDE))[..., None]
    colour = colour + 0.8 * streaky * (blurred_within(colour, known, 3) - colour)
    texture = with_lids(guess + known[..., None] * (colour - guess), seen)
    coarse = np.isin(atlas.part, (Part.TORSO, Part.HAIR))  # a texel there skips some of a fine picture's pixels
    texture[coarse] = cv2.GaussianBlur(atlas.padded(texture), (0, 0), 0.7)[coarse]
    _paint_inside(texture, seen, known, cosine * enough, _blur_texels(px_per_m))
    return atlas.padded(texture).astype(np.float32), 1 - np.maximum(known, middle)


def _blur_texels(px_per_m: float) -> float:
    """About one of the source's pixels."""
    return max(1.3, 0.7 * _TEXELS_PER_M / px_per_m)


def _outside(seen: Seen, finest_m: float) -> np.ndarray:
    """Skin, hair and clothes, each spread from where it was seen to where it belongs."""
    places, hair = head_places(seen.atlas.from_vertices(seen.rest)), Hair(seen)
    top = Top(seen, hair.colour if seen.template.vertices_of(Part.HAIR).any() else None)
    guess = paint_skin(seen, (1 - hair.share) * (1 - top.share), places, max(0.001, 1.5 * finest_m))
    for colours, cover in (top.paint(places), hair.paint(places, 1.5 * finest_m)):
        guess += cover[..., None] * (colours - guess)
    return with_arms(guess, seen)


def _believed(seen: Seen, guess: np.ndarray, cosine: np.ndarray, enough: np.ndarray, middle: np.ndarray) -> np.ndarray:
    """How far each texel keeps what was seen of it, from 0 to 1.

    A glancing look stretches a few pixels into streaks, and a small error in the shape puts them on the wrong part.
    So the less a texel is like its guess, the more squarely it must have been seen. In the `middle` of the face,
    around the nose and the eyes, even a glancing look is the best there is.
    """
    unlike = cv2.GaussianBlur(smoothstep(0.15, 0.5, tone_gap(seen.texels, guess)) * enough, (0, 0), 3)
    ears = seen.atlas.from_vertices(ear_share(seen.template))
    least = (0.22 + 0.14 * unlike + 0.08 * ears) * (1 - middle) + 0.02 * middle
    known = enough * smoothstep(0, 1, (cosine - least) / (0.26 - 0.11 * middle)) * (1 - ears * (0.25 + 0.5 * unlike))
    # Off the middle of the face, slivers between hidden parts would show as dashes.
    broad = smoothstep(0.35, 0.85, cv2.GaussianBlur(known, (0, 0), 5))
    return known * np.where(np.isin(seen.atlas.part, OUTSIDE), np.maximum(middle, broad), 1)


def _paint_inside(texture: np.ndarray, seen: Seen, known: np.ndarray, cosine: np.ndarray, blur_texels: float) -> None:
    """Paint the eyeballs and the inside of the mouth into `texture`."""
    atlas, whites = seen.atlas, []
    for part in (*EYES, *MOUTH_PARTS):
        if not (rows := np.flatnonzero((atlas.part == part).any(1))).size:
            continue
        columns = np.flatnonzero((atlas.part == part).any(0))
        box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        texels, colour = atlas.part[box] == part, seen.texels[box]
        own, plain = known[box] * texels, np.zeros_like(colour)
        if part in EYES:
            plain[texels], white = whole_eye(seen, part, known)
            whites.append(white)
            # Beside the lids, what differs from the eye's own rings is lid or lashes, and would turn with the eye.
            rim = smoothstep(0.95, 0.6, cv2.GaussianBlur(own, (0, 0), 3))
            own *= 1 - rim * smoothstep(0.1, 0.3, tone_gap(colour, plain))
        else:
            plain[texels] = _in_light(default_colours(part, atlas.rest[box][texels]), seen.skin, whites)
            plain = blurred_within(plain, texels, 0.6 * blur_texels)
            if part in TEETH:  # those that were only ever glimpsed beside a lip have its colour
                own *= smoothstep(
                    0.01, 0.08, cv2.GaussianBlur((cosine[box] > 0.4) * texels.astype(np.float32), (0, 0), 9)
                )
            # What was seen carries on a little way under the lips, so that a wider opening shows no edge.
            near = cv2.GaussianBlur(own, (0, 0), 4)[..., None]
            plain += near / (near + 0.03) * (blurred_within(colour, own, 4) - plain)
        texture[box][texels] = (plain + own[..., None] * (colour - plain))[texels]
        known[box][texels] = own[texels]


def _in_light(colours: np.ndarray, skin: np.ndarray, whites: list[np.ndarray]) -> np.ndarray:
    """`colours` in the light that was filmed. Skin cannot tell how bright that was, but the whites of the eyes can."""
    brightness = np.clip(max(skin.max() / 205, np.max(whites, initial=0) / _LIT_WHITE), 0.7, 1.0)
    if np.ptp(skin) < 3:  # a grey photo
        return brightness * colours.mean(-1, keepdims=True)
    return brightness * colours * (skin / skin.max() / _SKIN_HUE).clip(0.4, 1.1) ** 0.5


def sharpened(texture: np.ndarray, px_per_m: float) -> np.ndarray:
    """`texture` in 8 bits, less the blur of about a source pixel that averaging and resampling leave."""
    blurred = cv2.GaussianBlur(texture, (0, 0), _blur_texels(px_per_m))
    return (texture + (_SHARPENING * (texture - blurred)).clip(-24, 24)).round().clip(0, 255).astype(np.uint8)
