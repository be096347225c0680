"""What was filmed of the head, and the layers and noise that the guesses for the rest are made of."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ....scene.face.landmarks import CHEEKS
from ....scene.mesh import smoothstep, vertex_normals
from ...common.meshes import smooth_field, vertex_areas
from ...common.template import OUTSIDE, Part, Template
from ..frames.masks import blurred_within, tone_gap, usual_colour
from ..geometry.zones import AXIS_Z_M, ear_share
from .atlas import Atlas

_AROUND, _DOWN = 1024, 768  # cells of the pattern, which is wrapped round the head
_CELL_M = 0.0006
_SWEEP_M = 0.06  # hair falls back and down from a point over the forehead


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


def head_places(points: np.ndarray) -> np.ndarray:
    """For `points`, (rows, columns, 3): how far round the head and how far down from the crown, in cells."""
    x, y, z = cv2.split(points)
    out_m, angles = cv2.cartToPolar(AXIS_Z_M + _SWEEP_M * smoothstep(-0.05, 0.13, y) - z, x)
    return np.dstack([angles * (_AROUND / 2 / np.pi), (0.6 * out_m + 0.15 - y) / _CELL_M])


def strands(places: np.ndarray, length_m: float, finest_m: float) -> np.ndarray:
    """Unit noise in locks and strands about `length_m` long, which wave more the shorter they are."""
    rng, pattern = np.random.default_rng(0), np.zeros((_DOWN, _AROUND), np.float32)
    for width_m, share in ((0.0012, 0.8), (0.0028, 0.8), (0.007, 0.55), (0.02, 0.3)):
        share *= min(1, width_m / finest_m)
        pattern += share * _octave(rng, width_m, max(width_m, length_m * (width_m / 0.0028) ** 0.4))
    wave = _octave(rng, 0.022, 0.012 + 0.9 * length_m) * (0.0022 / _CELL_M)
    return _wrapped(pattern / pattern.std(), places + _wrapped(wave, places)[..., None] * np.array([1, 0], np.float32))


def pores(places: np.ndarray, finest_m: float) -> np.ndarray:
    """Unit noise with no direction."""
    rng = np.random.default_rng(1)
    octaves = ((finest_m, 1), (2.5 * finest_m, 0.5), (8 * finest_m, 0.3))
    pattern = sum(share * _octave(rng, size_m, size_m) for size_m, share in octaves)
    return _wrapped(pattern / np.std(pattern), places)


def _octave(rng: np.random.Generator, width_m: float, length_m: float) -> np.ndarray:
    rows, columns = max(3, round(_DOWN * _CELL_M / length_m)), max(3, round(_AROUND * _CELL_M / width_m))
    coarse, (down, across) = rng.standard_normal((rows, columns), np.float32), np.indices((_DOWN, _AROUND), np.float32)
    # Neighbouring strands begin at different heights, or their ends would line up in bands.
    starts = cv2.resize(rng.random((1, columns), np.float32), (_AROUND, 1)) * (length_m > 1.5 * width_m)
    return _wrapped(coarse, cv2.merge([across * (columns / _AROUND), down * (rows / _DOWN) + starts]))


def _wrapped(pattern: np.ndarray, places: np.ndarray) -> np.ndarray:
    return cv2.remap(pattern, places, None, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)


@dataclass(frozen=True, eq=False)
class Seen:
    template: Template
    atlas: Atlas
    rest: np.ndarray  # (V, 3): the person's vertices
    texels: np.ndarray  # (size, size, 3) RGB
    clear: np.ndarray  # (size, size): how squarely and how often each was seen, from 0 to 1
    grain: np.ndarray  # (size, size): the logarithm of each one's brightness, less that of its neighbours
    colours: np.ndarray  # (V, 3): about each vertex
    roughness: np.ndarray  # (V,): the usual size of `grain` there
    facing: np.ndarray  # (V,): the cosine at which it was seen there
    trust: np.ndarray  # (V,): as `clear`, and 0 inside the mouth and the eyes
    skin: np.ndarray  # (3,): the colour of the cheeks

    @staticmethod
    def of(
        template: Template, atlas: Atlas, rest: np.ndarray, texels: np.ndarray, cosine: np.ndarray, enough: np.ndarray
    ) -> "Seen":
        clear = enough * smoothstep(0.06, 0.4, cosine)
        brightness = np.log(cv2.cvtColor(texels, cv2.COLOR_RGB2GRAY) + 12)
        grain = brightness - blurred_within(brightness[..., None], clear, 4)[..., 0]
        means, trust = atlas.to_vertices(np.dstack([texels, np.abs(grain), cosine]), clear)
        cheeks = template.anchor_vertices[CHEEKS].ravel()
        skin = usual_colour(means[cheeks, :3], trust[cheeks])
        # One side of a head is a fair guess at the other.
        trust, mirror = trust * template.vertices_of(*OUTSIDE), template.other_side
        borrowed = 0.1 * trust[mirror] * smoothstep(0.1, 0, trust) * (template.vertices[:, 1] > -0.14)
        means += (borrowed / (trust + borrowed + 1e-9))[:, None] * (means[mirror] - means)
        colours, roughness, facing = means[:, :3], means[:, 3], means[:, 4]
        return Seen(template, atlas, rest, texels, clear, grain, colours, roughness, facing, trust + borrowed, skin)

    @cached_property
    def normals(self) -> np.ndarray:
        return vertex_normals(self.rest, self.template.faces)

    @cached_property
    def areas(self) -> np.ndarray:
        """The surface about each vertex, (V,), in square centimetres."""
        return 1e4 * vertex_areas(self.rest, self.template.faces)

    @cached_property
    def ears(self) -> np.ndarray:
        return ear_share(self.template)

    @cached_property
    def hanging(self) -> np.ndarray:
        """A mask, (V,), of the vertices of long hair."""
        return self.template.vertices_of(Part.HAIR)

    @property
    def colourful(self) -> float:
        """0 for a grey picture, and 1 for most others."""
        return float(smoothstep(0.01, 0.08, np.ptp(self.skin) / (self.skin.max() + 1)))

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
        """How much of such a field, (V,), is its `far` value."""
        return self.spread(np.zeros(len(weights)), weights, 1.0, fade)
