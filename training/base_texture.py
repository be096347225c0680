"""The still texture: the average of what was seen, and a plausible guess where nothing was."""

import cv2
import numpy as np

from ..scene.landmarks import CHEEKS
from ..scene.mesh import smoothstep, vertex_normals
from .atlas import ATLAS_SIZE, Atlas
from .average import Average
from .colours import colour_likeness
from .laplacian import adjacency, membrane, smooth_field
from .template.paint import default_colours
from .template.value import (
    EYES,
    MOUTH_PARTS,
    TEETH,
    Part,
    Template,
    clothed_share,
    collar_height_m,
    is_ear,
    scalp_share,
)

_SHIRT = np.array([58.0, 66, 84])
_TEXELS_PER_M = 3000  # on the face
_SHARPENING = 0.6
_SKIN_HUE = np.array([1, 0.74, 0.64])  # under white light; the rest is taken for the light's colour
_LIT_SKIN = 205  # the red of well-lit light skin, which the default colours are painted to go with


def complete_texture(
    template: Template, rest: np.ndarray, average: Average, px_per_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """The whole texture, (size, size, 3) float32, for the vertices `rest`; and where its sides are guessed, 0 to 1."""
    atlas = Atlas.of(template, ATLAS_SIZE)
    colour, cosine, enough = (atlas.padded(image) for image in average.result())
    # A glancing look stretches a few pixels into streaks, but around the nose and eyes it is the best there is.
    x, y, _ = np.split(atlas.rest, 3, axis=-1)
    middle = smoothstep(0.058, 0.042, np.abs(x)) * smoothstep(-0.112, -0.098, y) * smoothstep(0.06, 0.04, y)
    known = (enough * smoothstep(0, 1, (cosine - 0.26 + 0.24 * middle) / (0.26 - 0.11 * middle))).astype(np.float32)

    # Off the middle of the face, slivers between hidden parts would show as dashes.
    broad = smoothstep(0.35, 0.9, cv2.GaussianBlur(known, (0, 0), 6))[..., None]
    known *= np.where(
        (atlas.part == Part.SKIN)[..., None] & ~is_ear(atlas.rest)[..., None], np.maximum(middle, broad), 1
    )
    # Teeth that were only ever glimpsed beside a lip have its colour, and the plain ones are better.
    for part in TEETH:
        clear = cv2.GaussianBlur(((atlas.part == part) * (cosine * enough > 0.4)[..., 0]).astype(np.float32), (0, 0), 9)
        known[atlas.part == part] *= smoothstep(0.01, 0.08, clear[atlas.part == part])[:, None]

    seen, trust = _at_vertices(template, colour, (enough * smoothstep(0.05, 0.45, cosine)).astype(np.float32))
    skin = np.median(seen[template.anchor_vertices[CHEEKS, 0]], axis=0)
    guess = _outside(template, atlas, rest, seen, trust, skin)
    light = np.clip(skin.max() / _LIT_SKIN, 0.6, 1.0) * (skin / skin.max() / _SKIN_HUE).clip(0.4, 1.2) ** 0.5
    for part in (*MOUTH_PARTS, *EYES):
        texels = atlas.part == part
        plain = np.zeros_like(guess)
        plain[texels] = light * default_colours(part, atlas.rest[texels])
        plain = _blurred_within(plain, texels, _blur_texels(px_per_m))[texels]
        # What was seen carries on a little way under the lids and lips, so that a wider opening shows no edge.
        own = known * texels[..., None]
        near = cv2.GaussianBlur(np.dstack([colour * own, own]), (0, 0), 4)[texels]
        guess[texels] = (near[:, :3] + 0.03 * plain) / (near[:, 3:] + 0.03)
    return atlas.padded(guess + known * (colour - guess)), 1 - np.maximum(known, middle)[..., 0]


def _blur_texels(px_per_m: float) -> float:
    """About one of the source's pixels."""
    return max(1.3, 0.7 * _TEXELS_PER_M / px_per_m)


def _blurred_within(image: np.ndarray, inside: np.ndarray, texels: float) -> np.ndarray:
    blurred = cv2.GaussianBlur(np.dstack([image, inside]), (0, 0), texels)
    return blurred[..., :3] / np.maximum(blurred[..., 3:], 1e-6)


def _at_vertices(template: Template, colour: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The colour seen about each vertex of the outside, (V, 3), and how well, (V,)."""
    texels = (template.uvs[template.face_uvs.ravel()] * ATLAS_SIZE).astype(np.int32)
    sums = np.zeros((len(template.vertices), 4))
    blurred = cv2.GaussianBlur(np.dstack([colour * known, known]), (0, 0), 3)
    np.add.at(sums, template.faces.ravel(), blurred[texels[:, 1], texels[:, 0]])
    sums *= (template.vertices_of(Part.SKIN, Part.TORSO) / np.bincount(template.faces.ravel()))[:, None]
    # One side of a head is a fair guess at the other.
    sums += 0.05 * sums[template.other_side]
    return sums[:, :3] / np.maximum(sums[:, 3:], 1e-12), sums[:, 3]


def _outside(
    template: Template, atlas: Atlas, rest: np.ndarray, seen: np.ndarray, trust: np.ndarray, skin: np.ndarray
) -> np.ndarray:
    """Skin, hair and clothes, each spread from where it was seen to where it belongs."""
    energy = membrane(adjacency(template.faces, len(rest)))

    def usual(weights: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        enough = weights.sum() > 6
        return np.quantile(seen, 0.4, axis=0, weights=weights, method="inverted_cdf") if enough else otherwise

    def spread(weights: np.ndarray, far: np.ndarray, fade: float) -> np.ndarray:
        return far + smooth_field(energy, weights + fade, (seen - far) * (weights / (weights + fade))[:, None])

    scalp, clothed, like_skin = (
        scalp_share(template.vertices),
        clothed_share(template.vertices),
        colour_likeness(seen, skin),
    )
    on_scalp, on_clothes = trust * scalp**2, trust * clothed * (1 - like_skin)
    on_skin = trust * like_skin * (1 - scalp)
    hair, cloth = usual(on_scalp, 0.4 * skin), usual(on_clothes, _SHIRT)
    # A collar that was seen high on the neck goes round it at that height.
    heights_m = template.vertices[:, 1] - collar_height_m(template.vertices)
    on_collar = (
        (trust > 0.3) & (np.abs(seen - cloth).max(1) < 35) & (like_skin < 0.5) & (np.abs(heights_m - 0.02) < 0.025)
    )
    lift_m = np.quantile(heights_m[on_collar], 0.8) if on_collar.sum() > 3 else 0.0
    fields = (
        spread(2 * on_skin, 0.92 * usual(on_skin * smoothstep(0.04, 0.06, np.abs(rest[:, 0])), skin), 0.01),
        spread(on_scalp * smoothstep(50, 20, np.abs(seen - hair).max(1)), hair, 0.15),
        spread(on_clothes, cloth, 0.15),
    )
    contrast = np.abs(np.log((hair + 12) / (skin + 12))).max()  # low on a bald head
    hairy = smoothstep(0.2, 0.45, contrast)

    def mixed(layers: tuple[np.ndarray, ...], points: np.ndarray) -> np.ndarray:
        head = layers[0] + (hairy * scalp_share(points))[..., None] * (layers[1] - layers[0])
        return head + clothed_share(points, lift_m)[..., None] * (layers[2] - head)

    # The guess meets what was seen at its edge, and further off is shaded so that its form shows.
    edge = smooth_field(
        energy, 3 * trust + 1.2, (seen - mixed(fields, template.vertices)) * (trust / (trust + 0.4))[:, None]
    )
    edge *= 1 - clothed[:, None] * smoothstep(0.3, 0.05, trust)[:, None]
    unseen = 1 - smoothstep(0.0, 0.3, smooth_field(energy, np.full(len(rest), 0.5), trust[:, None]))
    normals = vertex_normals(rest, template.faces)
    hollow = ((smooth_field(energy, np.full(len(rest), 0.5), rest) - rest) * normals).sum(1, keepdims=True)
    shade = 1 + unseen * (
        0.16 * normals[:, 1:2] - 0.04 - 0.35 * smoothstep(0.0003, 0.004, hollow) * (1 - clothed[:, None])
    )
    layers = [atlas.from_vertices(template, (field + edge) * shade) for field in fields]
    layers[1] *= 1 + 0.08 * smoothstep(0.35, 0.6, contrast) * _strands(atlas.rest)[..., None]
    return mixed(tuple(layers), atlas.rest).astype(np.float32)


def _strands(points: np.ndarray) -> np.ndarray:
    """Unit noise, drawn out along lines that fall from the crown."""
    x, y, z = np.moveaxis(points - np.array([0, 0, -0.085], np.float32), -1, 0)
    noise = cv2.GaussianBlur(np.random.default_rng(0).standard_normal((64, 512), np.float32), (0, 0), 0.7)
    around, down = np.arctan2(x, z) * (512 / 2 / np.pi), np.arctan2(np.hypot(x, z), y) * 12
    return cv2.remap(
        noise / noise.std(), around.astype(np.float32), down.astype(np.float32), cv2.INTER_LINEAR, None, cv2.BORDER_WRAP
    )


def sharpened(texture: np.ndarray, px_per_m: float) -> np.ndarray:
    """`texture` in 8 bits, less the blur of about a source pixel that averaging and resampling leave."""
    blurred = cv2.GaussianBlur(texture, (0, 0), _blur_texels(px_per_m))
    return (texture + (_SHARPENING * (texture - blurred)).clip(-24, 24)).round().clip(0, 255).astype(np.uint8)
