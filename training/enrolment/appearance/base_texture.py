"""The still texture: the average of what was seen, and a plausible guess where nothing was."""

import cv2
import numpy as np

from ....scene.mesh import smoothstep
from ...common.template import EYES, OUTSIDE, Part, Template
from ..frames.masks import blurred_within, shaded, tone_gap, tones
from ..geometry.zones import from_ear
from .atlas import ATLAS_SIZE, Atlas, Average
from .clothing import Top
from .features import paint_eye, paint_mouth, with_arms, with_lids
from .hair_and_skin import Hair, skin_layer
from .seen import Seen, head_places

_TEXELS_PER_M = 3000  # on the face
_SHARPENING = 0.6


def complete_texture(
    template: Template, rest: np.ndarray, average: Average, px_per_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """The whole texture, (size, size, 3) float32, for the vertices `rest`; and where its sides are guessed, 0 to 1."""
    atlas = Atlas.of(template, ATLAS_SIZE)
    colour, cosine, enough = (atlas.padded(image) for image in average.result())
    cosine, enough = cosine[..., 0], enough[..., 0]
    seen = Seen.of(template, atlas, rest, colour, cosine, enough)
    guess, grain = _outside(seen, 1.5 * _blur_texels(px_per_m) / _TEXELS_PER_M)

    x, y, z = cv2.split(atlas.rest)
    middle = smoothstep(0.058, 0.042, np.abs(x)) * smoothstep(-0.112, -0.098, y) * smoothstep(0.06, 0.04, y)
    middle *= (z > -0.06) & (atlas.part != Part.HAIR)
    known = _believed(seen, guess, cosine, enough, middle)
    guess += _to_meet(seen, guess, known)
    # Streaks keep only their broad colour, and take the guess's grain.
    streaky = 0.8 * smoothstep(0.6, 0.3, cosine) * (1 - middle) * np.isin(atlas.part, OUTSIDE)
    colour = colour + streaky[..., None] * (blurred_within(colour, known, 3) - colour)
    texture = shaded(guess + known[..., None] * (colour - guess), grain * (1 - known * (1 - streaky)) * (1 - middle))
    coarse = np.isin(atlas.part, (Part.TORSO, Part.HAIR))  # a texel there skips some of a fine picture's pixels
    texture[coarse] = cv2.GaussianBlur(atlas.padded(texture), (0, 0), 0.6)[coarse]

    texture = with_lids(texture, seen)
    whites = [paint_eye(texture, seen, part, known) for part in EYES if template.vertices_of(part).any()]
    paint_mouth(texture, seen, known, cosine * enough, np.max(whites, initial=0), _blur_texels(px_per_m))
    return atlas.padded(texture).astype(np.float32), 1 - np.maximum(known, middle)


def _blur_texels(px_per_m: float) -> float:
    """About one of the source's pixels."""
    return max(1.3, 0.7 * _TEXELS_PER_M / px_per_m)


def _outside(seen: Seen, finest_m: float) -> tuple[np.ndarray, np.ndarray]:
    """The colour and the grain of skin, clothes and hair, each spread from where it was seen to where it belongs."""
    places, hair = head_places(seen.atlas.from_vertices(seen.rest)), Hair(seen)
    top = Top(seen, hair.colour if seen.hanging.any() else None)
    skin = skin_layer(seen, (1 - hair.share) * (1 - top.share), places, max(0.001, finest_m))
    whole = skin.under(top.layer(places)).under(hair.layer(places, finest_m))
    return with_arms(whole.colours, seen), whole.grain


def _believed(seen: Seen, guess: np.ndarray, cosine: np.ndarray, enough: np.ndarray, middle: np.ndarray) -> np.ndarray:
    """How far each texel keeps what was seen of it, from 0 to 1.

    A glancing look stretches a few pixels into streaks, and a small error in the shape puts them on the wrong part.
    So the less a texel is like its guess, the more squarely it must have been seen. In the `middle` of the face,
    around the nose and the eyes, even a glancing look is the best there is.
    """
    unlike = cv2.GaussianBlur(smoothstep(0.15, 0.5, tone_gap(seen.texels, guess)) * enough, (0, 0), 3)
    # The ears' shape is a guess, so what was seen of them lies askew, unless cameras stood beside the head.
    beside = (np.abs(seen.normals[:, 0]) > 0.9) & (from_ear(seen.template.vertices) < 2.5) & (seen.ears == 0)
    askew = smoothstep(0.85, 0.7, (seen.facing * seen.trust) @ beside / max(beside.sum(), 1))
    ears, part = seen.atlas.from_vertices(askew * seen.ears), seen.atlas.part
    least = (0.22 + 0.14 * unlike + 0.08 * ears) * (1 - middle) + 0.02 * middle
    known = enough * smoothstep(0, 1, (cosine - least) / (0.26 - 0.11 * middle)) * (1 - ears * (0.25 + 0.5 * unlike))
    # Hanging hair lets the background and the clothes through, which only their hue gives away.
    hair = part == Part.HAIR
    known[hair] *= smoothstep(0.3, 0.15, np.abs(tones(seen.texels[hair]) - tones(guess[hair]))[:, 1:].sum(1))
    # The body's top has sleeves, on which what was seen of bare shoulders would be a stain.
    sleeves = (part == Part.TORSO) * smoothstep(0.09, 0.11, np.abs(seen.atlas.rest[..., 0])) * unlike
    known[sleeves > 0] *= 1 - sleeves[sleeves > 0] * smoothstep(0.35, 0.2, seen.from_skin(seen.texels[sleeves > 0]))
    # Off the middle of the face, slivers between hidden parts would show as dashes, and scraps of clothes as stains.
    broad = smoothstep(0.35, 0.85, cv2.GaussianBlur(known, (0, 0), 5))
    broad *= 1 - np.isin(part, (Part.TORSO, Part.HAIR)) * unlike * smoothstep(0.85, 0.5, cv2.blur(known, (35, 35)))
    return known * np.where(np.isin(part, OUTSIDE), np.maximum(middle, broad), 1)


def _to_meet(seen: Seen, guess: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The broad change by which guessed skin meets the skin that was seen, dying away from it."""
    some = np.s_[2::4, 2::4]
    texels, guess = seen.texels[some], guess[some]
    skin = smoothstep(0.4, 0.25, seen.from_skin(guess)) * (seen.atlas.part[some] == Part.SKIN)
    weights = known[some] * skin * smoothstep(0.6, 0.4, tone_gap(texels, guess))
    reach = skin * smoothstep(0, 0.5, cv2.blur(weights, (15, 15)))
    change = blurred_within(texels - guess, weights, 3) * reach[..., None]
    return cv2.resize(change.astype(np.float32), known.shape)


def sharpened(texture: np.ndarray, px_per_m: float) -> np.ndarray:
    """`texture` in 8 bits, less the blur of about a source pixel that averaging and resampling leave."""
    blurred = cv2.GaussianBlur(texture, (0, 0), _blur_texels(px_per_m))
    return (texture + (_SHARPENING * (texture - blurred)).clip(-24, 24)).round().clip(0, 255).astype(np.uint8)
