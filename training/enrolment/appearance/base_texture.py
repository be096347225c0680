"""The still texture: blends what was filmed with the guess, then completes the eyes, lids and mouth."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ....scene.face.arkit import ARKIT_NAMES
from ....scene.face.landmarks import EYE_CORNERS, UPPER_LIDS
from ....scene.mesh import smoothstep
from ...baking.bust import IRIS_RADIUS_M, default_colours
from ...common.template import EYES, MOUTH_PARTS, OUTSIDE, TEETH, Part, Template, from_ear
from ..frames.masks import blurred_within, shaded, tone_gap, usual_colour
from ..geometry.head_sides import HeadSide
from .atlas import ATLAS_SIZE, Atlas, AtlasAverage
from .grain import head_places
from .unseen import FilmedHead, Hair, Shirt, skin_layer

_SHIFTS_M = np.arange(-0.0015, 0.0016, 0.0005)
_CIRCLES = np.array(list(itertools.product(_SHIFTS_M, _SHIFTS_M, IRIS_RADIUS_M * np.array([0.85, 0.93, 1, 1.08]))))
_RINGS = np.arange(0.05, 1.5, 0.1)  # in radii of the iris
_SKIN_HUE = np.array([1, 0.74, 0.64])  # under white light; the rest is taken for the light's colour
_LIT_SKIN, _LIT_WHITE = 205, 175  # light skin and the white of an eye, in the light that the plain colours go with
_TEXELS_PER_M = 3000  # on the face
_SHARPENING = 0.6


def paint_eye(texture: np.ndarray, seen: FilmedHead, part: Part, known: np.ndarray) -> float:
    """Paint one eyeball into `texture`, extending what was filmed of it in rings. Returns its sclera's brightness."""
    (box, texels), ball = seen.atlas.box_of(part), seen.template.vertices[seen.template.vertices_of(part)]
    points, colours, own = seen.atlas.rest[box][texels], seen.texels[box][texels], known[box][texels]
    weights = own**2 * (points[:, 2] > ball[:, 2].max() - 0.008)
    if (weights > 0.3).sum() > 60:
        whole = _rings(points[:, :2] - (ball.min(0) + ball.max(0))[:2] / 2, colours, weights)
    else:
        whole = default_colours(part, points) * np.clip(seen.skin.max() / _LIT_SKIN, 0.6, 1)
    # Beside the lids, what differs from the rings is lid or lashes, and would turn with the eye.
    rim = smoothstep(0.95, 0.6, cv2.GaussianBlur(known[box] * texels, (0, 0), 3))[texels]
    own = own * (1 - rim * smoothstep(0.1, 0.3, tone_gap(colours, whole)))
    texture[box][texels] = whole + own[:, None] * (colours - whole)
    return float(whole.max())


def _rings(across: np.ndarray, colours: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """An eye's colours at texels `across`, (n, 2), from its axis: the usual colour at each distance from the pupil."""

    def radii_in(circles: np.ndarray, places: np.ndarray) -> np.ndarray:
        return np.linalg.norm(places - circles[..., None, :2], axis=-1) / circles[..., 2:]

    # The iris is the circle that is most darker inside than outside.
    tried, light = radii_in(_CIRCLES, across[weights > 0.3]), colours[weights > 0.3].mean(1)
    outer, inner = (np.exp(-(((tried - ring) / 0.12) ** 2)) + 1e-9 for ring in (1.15, 0.85))
    edges = outer @ light / outer.sum(1) - inner @ light / inner.sum(1) - 3000 * np.hypot(*_CIRCLES.T[:2])
    radii = radii_in(_CIRCLES[edges.argmax()], across)
    # The darker part of each ring leaves out the catchlight; the lighter part of the white leaves out the lashes.
    rings, known = [], weights > 0.01
    for ring in _RINGS:
        near = np.exp(-np.abs(radii[known] - ring) / 0.03) if ring < _RINGS[-1] else radii[known] > 1.2
        rings.append(usual_colour(colours[known], 1e6 * weights[known] * near, 0.4 if ring < 1 else 0.65))
    eye = np.stack([np.interp(radii, _RINGS, channel) for channel in np.transpose(rings)], axis=1)
    return eye * (1 - 0.25 * smoothstep(1.6, 2.6, radii))[:, None]


def with_lids(texture: np.ndarray, seen: FilmedHead) -> np.ndarray:
    """`texture` with the eyelids smoothed and a lash line added, as a blink would stretch each lash into a streak."""
    template, texture = seen.template, texture.copy()
    blinks = template.expression[[ARKIT_NAMES.index(f"eyeBlink{side}") for side in ("Left", "Right")]].sum(0)
    lids = seen.atlas.from_vertices(smoothstep(-0.0005, -0.003, blinks[:, 1]) * template.vertices_of(Part.SKIN))
    on = lids > 0
    colours = texture[on] + lids[on, None] * (cv2.GaussianBlur(texture, (25, 1), 4)[on] - texture[on])
    # The lashes are a line along the shut lid's edge, which is too thin to show on the open one.
    shut = template.vertices + blinks
    above_m = np.zeros(len(shut))
    for rim in template.at_landmarks(shut)[np.c_[UPPER_LIDS, EYE_CORNERS]]:
        (x, y, _), here = rim[rim[:, 0].argsort()].T, shut[:, 0] * rim[0, 0] > 0
        above_m[here] = shut[here, 1] - np.interp(shut[here, 0], x, y)
    lashes = lids[on] * smoothstep(0.0008, -0.0008, seen.atlas.from_vertices(above_m)[on])
    texture[on] = colours - 0.5 * lashes[:, None] * np.maximum(colours - 0.25 * seen.skin, 0)
    return texture


def paint_mouth(
    texture: np.ndarray, seen: FilmedHead, known: np.ndarray, cosine: np.ndarray, eye_white: float, blur_texels: float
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


def _in_light(colours: np.ndarray, seen: FilmedHead, eye_white: float) -> np.ndarray:
    """Default `colours` adjusted to the filmed light. The sclera tells its brightness where dark skin cannot."""
    skin = seen.skin
    brightness = np.clip(max(skin.max() / _LIT_SKIN, eye_white / _LIT_WHITE), 0.7, 1.0)
    if not seen.colourful:
        return brightness * colours.mean(-1, keepdims=True)
    return brightness * colours * (skin / skin.max() / _SKIN_HUE).clip(0.4, 1.1) ** 0.5


@dataclass(frozen=True, slots=True, eq=False)
class StillTexture:
    colours: np.ndarray  # (size, size, 3) float32
    guessed: np.ndarray  # how much of each texel was not filmed
    px_per_m: float  # of the source
    below_neckline_m: np.ndarray  # for each of the template's vertices


def complete_texture(
    template: Template, rest: np.ndarray, average: AtlasAverage, px_per_m: float, sides: Sequence[HeadSide] = ()
) -> StillTexture:
    """The full texture for a head shaped `rest`."""
    atlas = Atlas.of(template, ATLAS_SIZE)
    colour, cosine, enough = (atlas.padded(image) for image in average.result())
    cosine, enough = cosine[..., 0], enough[..., 0]
    seen = FilmedHead(template, rest, colour, cosine, enough, sides)
    guess, grain, below_m = _outside(seen, 1.5 * _blur_texels(px_per_m) / _TEXELS_PER_M)

    x, y, z = cv2.split(atlas.rest)
    middle = smoothstep(0.058, 0.042, np.abs(x)) * smoothstep(-0.112, -0.098, y) * smoothstep(0.06, 0.04, y)
    middle *= z > -0.06
    known = _confidence(seen, guess, cosine, enough, middle)
    guess += _seam_correction(seen, guess, known)
    # Streaks keep only their broad colour, and take the guess's grain.
    streaky = 0.8 * smoothstep(0.6, 0.3, cosine) * (1 - middle) * np.isin(atlas.part, OUTSIDE)
    colour = seen.texels + streaky[..., None] * (blurred_within(seen.texels, known, 3) - seen.texels)
    texture = shaded(guess + known[..., None] * (colour - guess), grain * (1 - known * (1 - streaky)) * (1 - middle))
    coarse = atlas.part == Part.TORSO  # a texel there skips some of a fine picture's pixels
    texture[coarse] = cv2.GaussianBlur(atlas.padded(texture), (0, 0), 0.6)[coarse]

    texture = with_lids(texture, seen)
    whites = [paint_eye(texture, seen, part, known) for part in EYES if template.vertices_of(part).any()]
    paint_mouth(texture, seen, known, cosine * enough, np.max(whites, initial=0), _blur_texels(px_per_m))
    known *= 1 - atlas.from_vertices(seen.evened)
    return StillTexture(atlas.padded(texture).astype(np.float32), 1 - np.maximum(known, middle), px_per_m, below_m)


def _blur_texels(px_per_m: float) -> float:
    """The size in texels of about one pixel of the source."""
    return max(1.3, 0.7 * _TEXELS_PER_M / px_per_m)


def _outside(seen: FilmedHead, finest_m: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The colour and grain of skin, clothes and hair, each spread from where it was seen; and the shirt's `below_m`."""
    places, hair = head_places(seen.atlas.from_vertices(seen.rest)), Hair(seen)
    top = Shirt(seen, hair.colour if seen.long_hair else None)
    skin = skin_layer(seen, (1 - hair.share) * (1 - top.share), places, max(0.001, finest_m))
    whole = skin.under(top.layer(places)).under(hair.layer(places, finest_m))
    return whole.colours, whole.grain, top.below_m


def _confidence(
    seen: FilmedHead, guess: np.ndarray, cosine: np.ndarray, enough: np.ndarray, middle: np.ndarray
) -> np.ndarray:
    """How much each texel keeps its filmed colour rather than the guess, from 0 to 1.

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
    # The body's top has sleeves, on which what was seen of bare shoulders would be a stain.
    sleeves = (part == Part.TORSO) * smoothstep(0.09, 0.11, np.abs(seen.atlas.rest[..., 0])) * unlike
    known[sleeves > 0] *= 1 - sleeves[sleeves > 0] * smoothstep(0.35, 0.2, seen.from_skin(seen.texels[sleeves > 0]))
    # Off the middle of the face, slivers between hidden parts would show as dashes, and scraps of clothes as stains.
    broad = smoothstep(0.35, 0.85, cv2.GaussianBlur(known, (0, 0), 5))
    broad *= 1 - (part == Part.TORSO) * unlike * smoothstep(0.85, 0.5, cv2.blur(known, (35, 35)))
    return known * np.where(np.isin(part, OUTSIDE), np.maximum(middle, broad), 1)


def _seam_correction(seen: FilmedHead, guess: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A smooth change of colour that hides the seam between guessed and filmed skin, and fades away from it."""
    some = np.s_[2::4, 2::4]
    texels, guess = seen.texels[some], guess[some]
    skin = smoothstep(0.4, 0.25, seen.from_skin(guess)) * (seen.atlas.part[some] == Part.SKIN)
    weights = known[some] * skin * smoothstep(0.6, 0.4, tone_gap(texels, guess))
    reach = skin * smoothstep(0, 0.5, cv2.blur(weights, (15, 15)))
    change = blurred_within(texels - guess, weights, 3) * reach[..., None]
    return cv2.resize(change.astype(np.float32), known.shape)


def sharpened(texture: np.ndarray, px_per_m: float) -> np.ndarray:
    """`texture` in 8 bits, with an unsharp mask against the blur that averaging and resampling leave."""
    blurred = cv2.GaussianBlur(texture, (0, 0), _blur_texels(px_per_m))
    return (texture + (_SHARPENING * (texture - blurred)).clip(-24, 24)).round().clip(0, 255).astype(np.uint8)
