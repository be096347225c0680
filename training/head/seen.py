"""What was filmed of the head, gathered for the guesses to start from."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import scipy.sparse

from ...scene.landmarks import CHEEKS
from ...scene.mesh import smoothstep, vertex_normals
from ..atlas import Atlas
from ..colours import blurred_within, tone_gap, usual_colour
from ..laplacian import adjacency, membrane, smooth_field, vertex_areas
from ..template.value import OUTSIDE, Part, Template
from .zones import ear_share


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

    @cached_property
    def energy(self) -> scipy.sparse.csr_array:
        return membrane(adjacency(self.template.faces, len(self.rest)))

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
        return far + smooth_field(self.energy, weights + fade, wanted).reshape(values.shape)

    def unseen(self, weights: np.ndarray, fade: float) -> np.ndarray:
        """How much of such a field, (V,), is its `far` value."""
        return self.spread(np.zeros(len(weights)), weights, 1.0, fade)
