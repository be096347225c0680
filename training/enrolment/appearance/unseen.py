"""Guesses the skin, shirt and hair that no frame showed, by spreading the colour and grain of what was filmed."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ....scene.camera import Camera
from ....scene.face.landmarks import CHEEKS
from ....scene.mesh import smoothstep, vertex_normals
from ....scene.pose import RigidPose
from ....scene.restyling import CREW_NECK, below_neckline_m
from ...common.meshes import smooth_field, vertex_areas
from ...common.rasterise import in_picture
from ...common.template import OUTSIDE, Part, Template, ear_share, into_hair_m
from ..frames.masks import blurred_within, shaded, tone_gap, usual_colour
from ..geometry.head_sides import HeadSide
from .atlas import Atlas
from .grain import noise, pores

_PLAIN = np.array([58.0, 66, 84])
# A crew neck is chosen where the pictures do not tell.
_CHOICES = (np.arange(-0.008, 0.045, 0.008), np.arange(0.02, 0.17, 0.011), (0.055, 0.068, 0.085, 0.105), (1.15, 2.4))
_NECKLINES = np.array([CREW_NECK, *itertools.product(*_CHOICES)], np.float32)
_ODDNESS = (((_NECKLINES - CREW_NECK) / (0.01, 0.03, 0.02, 1.5)) ** 2).sum(1)  # in votes
_LAMPS = [*itertools.product((-150, -105, -75, -40, 40, 75, 105, 150), (12, 42))]  # yaw and pitch, in degrees
_AMBIENT, _SHADOW_PX = 0.8, 400  # the first is in lamps
_FLUSH = np.array([1.03, 0.95, 0.95])  # ears are thin, and redder than the skin about them


@dataclass(frozen=True, slots=True, eq=False)
class MaterialGuess:
    colours: np.ndarray  # (size, size, 3) RGB, smooth
    grain: np.ndarray  # (size, size): the logarithm by which strands, pores or weave change their brightness
    cover: np.ndarray  # (size, size): from 0 to 1

    def under(self, upper: "MaterialGuess") -> "MaterialGuess":
        return MaterialGuess(
            self.colours + upper.cover[..., None] * (upper.colours - self.colours),
            self.grain + upper.cover * (upper.grain - self.grain),
            np.maximum(self.cover, upper.cover),
        )


class FilmedHead:
    """What the frames showed of the head, by texel and by vertex."""

    def __init__(
        self,
        template: Template,
        rest: np.ndarray,
        texels: np.ndarray,
        cosine: np.ndarray,
        enough: np.ndarray,
        sides: Sequence[HeadSide] = (),
    ) -> None:
        """`rest`, (V, 3), are the person's vertices. The others are the atlas's, as `AtlasAverage` gives them."""
        self.template, self.atlas, self.rest, self.texels = template, Atlas.of(template, len(texels)), rest, texels
        self.normals, self.ears = vertex_normals(rest, template.faces), ear_share(template)
        self.areas = 1e4 * vertex_areas(rest, template.faces)  # (V,): about each vertex, in square centimetres
        self.sides, self.long_hair = sides, any(side.end_m for side in sides)
        self.clear = enough * smoothstep(0.06, 0.4, cosine)  # how squarely and how often each texel was seen, 0 to 1
        brightness = np.log(cv2.cvtColor(texels, cv2.COLOR_RGB2GRAY) + 12)
        self.grain = brightness - blurred_within(brightness[..., None], self.clear, 4)[..., 0]
        means, trust = self.atlas.to_vertices(np.dstack([texels, np.abs(self.grain), cosine]), self.clear)
        cheeks = template.anchor_vertices[CHEEKS].ravel()
        self.skin = usual_colour(means[cheeks, :3], trust[cheeks])
        self.colourful = float(smoothstep(0.01, 0.08, np.ptp(self.skin) / (self.skin.max() + 1)))  # 0 if it is grey
        # One side of a head is a fair guess at the other.
        trust, mirror = trust * template.vertices_of(*OUTSIDE), template.other_side
        borrowed = 0.1 * trust[mirror] * smoothstep(0.1, 0, trust) * (template.vertices[:, 1] > -0.14)
        means += (borrowed / (trust + borrowed + 1e-9))[:, None] * (means[mirror] - means)
        # About each vertex: the colour, the usual size of `grain`, and the cosine at which it was seen.
        self.colours, self.roughness, self.facing = means[:, :3], means[:, 3], means[:, 4]
        self.trust = trust + borrowed  # (V,): as `clear`, and 0 inside the mouth and the eyes
        self.lit_skin, self.evened, gains = self._rim_light()
        self.colours, self.texels = (
            (self.colours + 12) * gains - 12,
            (texels + 12) * self.atlas.from_vertices(gains) - 12,
        )

    def _rim_light(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Well-lit skin's colour; how much each vertex is on the rim of the face or neck, which is dark or bright only
        because it is turned away; and the gains that bring that rim to the light which it would have from the side."""
        (x, y, _), bare = self.template.vertices.T, smoothstep(0.005, -0.01, into_hair_m(self.template.vertices))
        like = self.trust * smoothstep(0.5, 0.3, self.from_skin(self.colours)) * (1 - self.ears) * bare
        like *= 1 - 0.9 * _beard_share(self.template.vertices) * smoothstep(0.03, 0.05, self.roughness)
        lit = usual_colour(self.colours, like * self.areas * (self.facing > 0.6), 0.7)
        rim = smoothstep(0.035, 0.06, np.abs(x) + 0.012 * smoothstep(-0.1, -0.13, y)) * smoothstep(-0.2, -0.16, y)
        rim *= 0.7 * bare * smoothstep(0.95, 0.55, self.facing) * (not self.long_hair)  # whose shade is real
        return lit, rim, np.exp(rim[:, None] * self.spread(np.log((lit + 12) / (self.colours + 12)), like, 0.0, 0.02))

    def from_skin(self, colours: np.ndarray) -> np.ndarray:
        """The `tone_gap` from `colours` to the skin, in light or in shade."""
        return np.minimum(tone_gap(colours, self.skin), tone_gap(colours, 0.6 * self.skin))

    def spread(
        self, values: np.ndarray, weights: np.ndarray, far: np.ndarray | float, fade: np.ndarray | float
    ) -> np.ndarray:
        """A field that follows `values`, (V, ...), where `weights` are high, and fades to `far` elsewhere."""
        wanted = (values - far).reshape(len(values), -1) * (weights / (weights + fade))[:, None]
        return far + smooth_field(self.template.laplacian, weights + fade, wanted).reshape(values.shape)

    def unseen(self, weights: np.ndarray, fade: float) -> np.ndarray:
        """How much of a field from `spread`, (V,), comes from its `far` value rather than from what was filmed."""
        return self.spread(np.zeros(len(weights)), weights, 1.0, fade)


class Shirt:
    def __init__(self, seen: FilmedHead, hair: np.ndarray | None) -> None:
        """Find the shirt's colour and neckline. `hair` is the colour of any hair that is long enough to lie on it."""
        self._seen, self._hair, points = seen, hair, seen.template.vertices
        low = seen.template.vertices_of(Part.TORSO) * smoothstep(0, 0.02, below_neckline_m(points, CREW_NECK))
        # Bare shoulders are no top, but in a grey picture any middling cloth would pass for skin in the shade.
        gaps = seen.from_skin(seen.colours) if seen.colourful else 1.5 * tone_gap(seen.colours, seen.skin)
        low = low * seen.trust * seen.areas * smoothstep(0.17, 0.35, gaps)
        low *= 0.1 + 0.9 * self._unlike_hair(seen.colours)
        plain = _PLAIN if seen.colourful else np.full(3, _PLAIN.mean())
        self._colour = usual_colour(seen.colours, low) if low.sum() > 3 else plain
        self._neckline = self._best_neckline()
        self.below_m = below_neckline_m(points, self._neckline)  # (V,)
        self.share = smoothstep(-0.012, 0.0, self.below_m)  # with a margin

    def layer(self, places: np.ndarray) -> MaterialGuess:
        seen = self._seen
        weights = seen.trust * smoothstep(0.0, 0.012, below_neckline_m(seen.template.vertices, self._neckline))
        weights *= smoothstep(0.6, 0.25, tone_gap(seen.colours, self._colour))
        light = seen.unseen(weights, 0.15) * (0.1 * seen.normals[:, 1] - 0.16 * seen.normals[:, 0] ** 2 - 0.06)
        colours = seen.atlas.from_vertices(shaded(seen.spread(seen.colours, weights, self._colour, 0.15), light))
        below_m = below_neckline_m(seen.atlas.rest, self._neckline)
        hem = -0.1 * smoothstep(0.004, 0.0, below_m) - 0.06 * smoothstep(0.003, 0, np.abs(below_m - 0.013))
        return MaterialGuess(colours, hem + 0.014 * pores(places, 0.003), smoothstep(-0.0015, 0.0015, below_m))

    def _unlike_hair(self, colours: np.ndarray) -> np.ndarray | float:
        return 1.0 if self._hair is None else smoothstep(0.1, 0.3, tone_gap(colours, self._hair))

    def _best_neckline(self) -> np.ndarray:
        """The candidate neckline that most texels agree with, each voting for cloth or for skin."""
        seen, some = self._seen, np.s_[::6, ::6]
        x, y, z = np.moveaxis(seen.atlas.rest[some], -1, 0)
        chosen = (seen.atlas.part[some] == Part.TORSO) & seen.atlas.used[some]
        chosen &= (np.abs(x) < 0.125) & (y > -0.32) & (z > -0.13)
        points, colours, clear = (image[some][chosen] for image in (seen.atlas.rest, seen.texels, seen.clear))
        nearer_cloth = seen.from_skin(colours) / np.minimum(tone_gap(colours, self._colour) + 0.02, 0.45)
        votes = 2 * smoothstep(0.7, 1.3, nearer_cloth) - 1
        # Where the picture ends or hair hides it, the opening is no larger than it must be.
        shown = (clear > 0.3) * self._unlike_hair(colours)
        votes = shown * votes + (1 - shown) * 0.3 * (below_neckline_m(points, CREW_NECK) > 0.005)
        scores = (below_neckline_m(points, _NECKLINES.T[..., None]) > 0) @ votes - _ODDNESS
        # Long hair hides the tops of the shoulders, and a wrong guess of skin there would peep through it.
        return _NECKLINES[np.where(seen.long_hair & (_NECKLINES[:, 0] < 0.005), -np.inf, scores).argmax()]


class Hair:
    def __init__(self, seen: FilmedHead) -> None:
        self._seen, self._usual_m = seen, into_hair_m(seen.template.vertices)
        scalp = seen.trust**0.5 * smoothstep(-0.003, 0.012, self._usual_m) * (1 - seen.ears) * seen.areas
        # A high forehead or a parting is in the scalp too.
        darker = smoothstep(1.15, 0.8, seen.colours.sum(1) / (seen.skin.sum() + 1))
        to_skin = tone_gap(seen.colours, seen.skin)
        scalp *= (0.1 + darker) * (0.15 + seen.colourful * smoothstep(0.12, 0.4, to_skin))
        # The top of the head shines, and skin shows through short sides. Both make hair look lighter than it is.
        top = smoothstep(0.2, 0.6, seen.normals[:, 1])
        colours = (usual_colour(seen.colours, scalp * (0.15 + share), 0.4) for share in (top, 1 - top))
        dull, bright = sorted(colours, key=np.sum)
        self.colour = dull**0.9 * bright**0.1 if scalp.sum() > 0.05 else 0.4 * seen.skin
        self._roughness = float(np.average(seen.roughness, weights=scalp * seen.trust + 1e-9))
        self._contrast = float(smoothstep(0.15, 0.35, tone_gap(self.colour, seen.skin)))  # 0 on a bald head
        by_colour = smoothstep(0.35, 0.65, to_skin / (tone_gap(seen.colours, self.colour) + to_skin + 1e-6))
        by_place = smoothstep(-0.01, 0.01, self._usual_m)
        self.share = by_place + self._contrast * (by_colour - by_place)  # (V,): of what was seen at each vertex

    def layer(self, places: np.ndarray, finest_m: float) -> MaterialGuess:
        seen, atlas, hairy = self._seen, self._seen.atlas, 0.6 * self._contrast
        weights = 4 * seen.trust * self.share * smoothstep(-0.02, 0, self._usual_m) * (1 - seen.ears)
        upward = seen.normals[:, 1].clip(-0.4)  # light comes from above
        light = 0.25 * upward - 0.1 + 0.14 * np.exp(-(((upward - 0.5) / 0.25) ** 2))
        light *= seen.unseen(weights, 0.4) * (0.5 + 0.5 * hairy)
        colours = atlas.from_vertices(shaded(seen.spread(seen.colours, weights, self.colour, 0.4), light))

        pattern = hairy * (0.8 * noise(places, finest_m, 2 * finest_m) + 0.5 * pores(places, finest_m))
        inside_m = into_hair_m(atlas.rest) + atlas.from_vertices(self._hairline_shift_m()) + 0.002 * pattern
        soft_m = 0.005 + 0.02 * (1 - hairy) + 0.01 * smoothstep(0.03, -0.05, atlas.rest[..., 1])
        dense = 1 - 0.25 * (not seen.long_hair) * smoothstep(0.04, 0.005, inside_m)
        if any(side.shorn for side in seen.sides):  # stubble hides the scalp only at a glance, and otherwise greys it
            dense, colours = 0.75, 0.3 * colours + 0.7 * colours.mean(2, keepdims=True)
        cover = smoothstep(-0.8, 1.2, inside_m / soft_m) * atlas.from_vertices(1 - seen.ears) * dense
        return MaterialGuess(colours, np.clip(2.1 * self._roughness, 0.12, 0.32) * pattern / dense, cover)

    def _hairline_shift_m(self) -> np.ndarray:
        """How far this hairline is from the usual one at each vertex, (V,): positive under a fringe."""
        seen, (x, y, z) = self._seen, self._seen.template.vertices.T
        # Low on the cheek what is dark is a beard or a shadow, unless hair hangs there. In the middle it is a brow.
        curtain = seen.long_hair * smoothstep(0.8, 1, self.share) * (y > -0.09)
        weights = np.maximum(smoothstep(-0.02, 0.0, y), curtain)
        weights *= np.maximum(smoothstep(0.04, 0.05, np.abs(x)), y > 0.04)
        weights *= 6 * seen.trust * np.abs(2 * self.share - 1) * (1 - seen.ears) * self._contrast
        weights *= np.maximum(self.share, seen.colourful)  # in grey, fair hair passes for skin
        forward_m = (0.006 - self._usual_m).clip(0, 0.005 + 0.05 * np.maximum(0.8 * smoothstep(0.0, 0.06, y), curtain))
        wanted_m = np.where(self.share > 0.5, forward_m, np.minimum(-0.006 - self._usual_m, 0))
        return seen.spread(wanted_m, weights, 0.0, 0.1 + smoothstep(-0.05, -0.08, z))


def skin_layer(seen: FilmedHead, bare: np.ndarray, places: np.ndarray, finest_m: float) -> MaterialGuess:
    """The guess at the skin's colour and grain everywhere. `bare`, (V,), is 0 where hair or cloth was filmed."""
    points = seen.template.vertices
    (x, y, z), jaw = points.T, _beard_share(points)
    like = smoothstep(0.55, 0.3, seen.from_skin(seen.colours))
    like *= np.maximum(bare, (np.abs(y + 0.105) < 0.03) * (z > -0.09))  # the jaw's shadow is as dark as hair
    # Hair on the jaw is a beard, unless it may hang there from the head.
    beard = jaw * smoothstep(0.3, 0.7, seen.trust) * ((np.abs(x) < 0.045) | (not seen.long_hair))
    weights, outer = seen.trust * np.maximum(like, beard) * (1 - seen.ears), (np.abs(x) > 0.042) | (y < -0.13)
    field = seen.spread(seen.colours, 6 * weights, seen.lit_skin, 0.3 - 0.27 * jaw)
    unseen = np.maximum(seen.unseen(6 * weights, 0.3).clip(0) ** 0.5, seen.ears)
    light = unseen * (_side_light(seen) * (0.3 + 0.25 * seen.ears) + 0.18 * seen.normals[:, 2].clip(max=0) + 0.02)
    # Hair that hides an ear shades the cheek's rim, which would otherwise show beside it as a pale line.
    for side, out_m in zip(seen.sides, (x, -x), strict=False):
        if side.end_m and not side.ear_m:
            rim = smoothstep(-0.01, -0.055, z) * smoothstep(0.03, 0.055, out_m) * smoothstep(-0.13, -0.08, y)
            light -= 0.9 * rim * unseen**0.5
    field = (
        shaded(field, light + 0.05 * seen.ears) * _FLUSH ** (seen.colourful * (0.4 * seen.ears - 2 * light))[:, None]
    )

    plain = weights * smoothstep(0.6, 0.9, seen.trust) * outer
    least = 1.3 * np.quantile(seen.roughness, 0.3, weights=plain + 1e-9, method="inverted_cdf").clip(0, 0.03)
    depth = seen.atlas.from_vertices(seen.spread(seen.roughness.clip(0, 0.12), plain * jaw, least, 1.02 - jaw))
    grain = depth * pores(places, finest_m) + 0.016 * noise(places, 0.012, 0.008)
    return MaterialGuess(seen.atlas.from_vertices(field), grain, np.ones_like(depth))


def _side_light(seen: FilmedHead) -> np.ndarray:
    """The logarithm of the light, with shadows, that each vertex gets from `_LAMPS`; 0 on an upright, open side."""
    light, upright, lifted = np.full(len(seen.rest), _AMBIENT), _AMBIENT, seen.rest + 0.001 * seen.normals
    for yaw_deg, pitch_deg in _LAMPS:
        lamp = Camera.orbiting((_SHADOW_PX,) * 2, RigidPose.identity(), yaw_deg, pitch_deg, 5.0, 0.5)
        toward, pixels = lamp.pose.rotation[:, 2], lamp.project(lifted).astype(int).clip(0, _SHADOW_PX - 1)
        nearest = in_picture(seen.template.faces, seen.rest, seen.rest, lamp)[*pixels.T[::-1]]
        shadow = nearest[:, 3] * smoothstep(0.0, 0.003, (nearest[:, :3] - lifted) @ toward)
        light, upright = light + (1 - shadow) * (seen.normals @ toward).clip(0), upright + max(toward[0], 0)
    return np.log(light / upright)


def _beard_share(points: np.ndarray) -> np.ndarray:
    """How much `points`, (..., 3), lie where a beard grows: on the jaw, the chin and just under them."""
    _, y, z = np.moveaxis(points, -1, 0)
    throat_m = y + 0.45 * np.minimum(z + 0.03, 0)
    return smoothstep(-0.068, -0.055, z) * smoothstep(-0.02, -0.045, y) * smoothstep(-0.15, -0.13, throat_m)
