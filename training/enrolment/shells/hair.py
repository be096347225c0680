"""Paints the hair's surface: what each view shows of it, and elsewhere a quilt of the first view's hair, or strands."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from ....scene.avatar import ShellLayer
from ....scene.body.joints import HEAD
from ....scene.mesh import smoothstep, welded
from ...common.meshes import laplacian, smooth_field
from ...common.template import AXIS_Z_M
from ..appearance.grain import head_places, strands
from ..frames.masks import usual_colour
from ..frames.matting import HAIR, spread_out
from .hair_shape import NAPE_M, HairShape
from .ponytail import painted_ponytail
from .quilting import patches, pattern_of, patterned, quilted
from .sheet import Painted, Sighting

_PATCH_M = (0.06, 0.03)
_CROWN_ROWS = 6
_SLEEK = 0.4, 0.7  # the gloss of cropped hair, and of combed


def painted_hair(shape: HairShape, sightings: list[Sighting]) -> list[Painted]:
    sheet, chart, cutout = shape.sheet, shape.sheet.chart, sightings[0].cutout
    colours, cover, hair, known = _filmed(shape, sightings)
    inside_m, (_, y, z) = chart.from_vertices(shape.inside_m(shape.angles).ravel()), sheet.vertices.T
    if not shape.end_m:  # what is seen well off the scalp is a loose lock, or lies further back
        known *= np.maximum(smoothstep(-0.008, 0.002, inside_m), chart.from_vertices(smoothstep(0.005, 0.025, y)))
    sure = (known * smoothstep(0.6, 0.95, hair)).astype(np.float32)
    inside = smoothstep(0.8, 0.95, cutout.alpha * cutout.materials[..., HAIR] * sightings[0].usable)
    inside = cv2.erode(inside, cutout.square(0.004))
    pieces = patches(cutout.colours, inside, cutout.px_per_m, shape.texels_per_m, _PATCH_M, combed=True)
    broad, pattern = pattern_of(colours, sure, shape.texels_per_m)
    pattern = quilted(pattern, sure, np.maximum(inside_m + 0.02, known * cover) > 0.005, pieces)
    usual, gloss = _colour_and_gloss(cv2.GaussianBlur(cutout.colours, (0, 0), 0.002 * cutout.px_per_m)[inside > 0.5])
    styled = _styled(shape, pattern, gloss, straight=pieces.shape[1] > 2.2 * pieces.shape[2])
    pattern += smoothstep(0.9, 0.0, cv2.blur(sure, (21, 21)))[..., None] * (styled - pattern)
    guess = patterned(_broad_colours(shape, broad, sure, usual), pattern)

    # Light strands end sooner than dark ones, which frays the edge; most at the back, and where dull hair is clipped.
    fray, low = (pattern - cv2.blur(pattern, (41, 41))).mean(2), smoothstep(-0.06, -0.12, y)
    clipped_m = (not shape.end_m) * (0.026 - 0.02 * smoothstep(*_SLEEK, gloss)) * smoothstep(0.07, 0.0, y) * (1 - low)
    clipped_m *= smoothstep(0.028, 0.018, shape.side_m)  # thick hair stands off the nape, and the wall would show
    soft_m = chart.from_vertices(0.006 + 0.013 * low * smoothstep(0.0, -0.03, z - AXIS_Z_M) + clipped_m)
    fray = (0.4 if shape.end_m else 0.25) * (fray / (fray[inside_m > 0].std() + 0.01)).clip(-2, 2)
    guessed_cover = smoothstep(-1, 1, (inside_m + 0.006 - chart.from_vertices(0.5 * clipped_m + 0.004)) / soft_m - fray)
    # Narrow gaps between the locks that lie on the top would be holes from any other side.
    on_top, gap = chart.from_vertices(smoothstep(-0.08, -0.11, y)), np.ones((1, int(0.03 * shape.texels_per_m) | 1))
    locks = cover * known + (1 - known) * guessed_cover * cv2.erode(1 - known, np.ones((9, 1)))
    cover += on_top * (cv2.morphologyEx(locks, cv2.MORPH_CLOSE, gap) - np.maximum(locks, cover)).clip(0)
    # Below the picture, hair goes on only where it was there above.
    bare_above = np.maximum.accumulate(known * (1 - cover) * chart.from_vertices(smoothstep(-0.09, -0.11, y)))
    guessed_cover *= 1 - smoothstep(0.3, 0.8, cv2.blur(bare_above, (9, 1)))
    # What is covered but is not hair, such as an earring, keeps its filmed colour too.
    other = known * smoothstep(0.9, 0.3, guessed_cover * (1 - cover)) * (1 - hair)
    other *= 1 - on_top
    colours = guess + (np.maximum(sure, other) * (1 - sure) + sure**3)[..., None] * (colours - guess)
    part = Painted(ShellLayer.HAIR, sheet, np.dstack([colours, guessed_cover + known * (cover - guessed_cover)]))
    return [part, *painted_ponytail(shape, sightings, usual)]


def _colour_and_gloss(filmed: np.ndarray) -> tuple[np.ndarray, float]:
    """The colour of `filmed` hair, (n, 3), where it does not shine, and the logarithm of how much it does elsewhere."""
    if not len(filmed):
        return np.full(3, 60.0), 0.0
    gloss = np.ptp(np.log(np.quantile(filmed.mean(1), (0.3, 0.95)) + 12))
    return usual_colour(filmed, np.ones(len(filmed)), 0.35), min(float(gloss), 0.8)


def _styled(shape: HairShape, quilt: np.ndarray, gloss: float, straight: bool) -> np.ndarray:
    """The pattern of unseen hair, with locks and a sheen. Hair that lies close to the head shows too little of itself
    from the front for a `quilt`, so it gets strands that run back."""
    chart, close = shape.sheet.chart, smoothstep(0.028, 0.018, shape.side_m)
    close = 0.75 * smoothstep(0.04, 0.028, shape.side_m) if shape.end_m else close
    places, up = head_places(chart.from_vertices(shape.sheet.vertices)), chart.from_vertices(shape.sheet.normals[:, 1])
    sleek = 1 if straight or shape.end_m else float(smoothstep(*_SLEEK, gloss))
    depth = close * np.clip(quilt.std() / 0.12, 0.55, 1)
    grown = max(sleek, float(smoothstep(0.016, 0.026, shape.top_m)))
    hairs, locks = strands(places, 0.003 + 0.008 * grown + 0.04 * sleek)
    hairs, locks = depth * hairs, depth * (0.3 + 0.7 * grown) * locks
    pattern = (1 - close) * quilt + (0.12 * hairs + 0.085 * locks)[..., None]
    up = up + 0.07 * locks + 0.3 * pattern.mean(2)
    sheen = (np.exp(-(((up - 0.65) / 0.2) ** 2)) + 0.25 * np.exp(-(((up - 0.1) / 0.15) ** 2))) * (1 + 0.4 * hairs)
    return pattern + (0.4 + 0.6 * close) * (0.2 * up - 0.15 + 0.55 * gloss * sheen)[..., None]


def _filmed(shape: HairShape, sightings: list[Sighting]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each texel's colour, alpha and share of hair, from the view that faces it best; and how well it was seen."""
    sheet, chart, (across_m, heights_m, _) = shape.sheet, shape.sheet.chart, shape.sheet.vertices.T
    hangs = chart.from_vertices((shape.ends_m(across_m, 0) < 0) & (heights_m > -0.13))
    dome, firm = chart.from_vertices(heights_m > 0.03), chart.from_vertices(smoothstep(-0.14, -0.1, heights_m))
    cheeks = hangs * chart.from_vertices(smoothstep(0.02, 0.0, heights_m) * smoothstep(-0.095, -0.075, heights_m))
    cheeks *= chart.from_vertices(~shape.tucked(across_m))
    sums, weights, known = np.zeros((*hangs.shape, 5), np.float32), np.zeros_like(hangs), np.zeros_like(hangs)
    for sighting in sightings:
        cutout, turned = sighting.cutout, sighting is not sightings[0]
        places, facing, seen = sighting.of(sheet, sighting.moves[[HEAD] * len(sighting.moves)] if turned else None)
        alpha, hair = cutout.read(cutout.alpha, places), cutout.read(cutout.materials[..., HAIR], places)
        seen *= smoothstep(0.25, 0.5, facing)
        if turned:  # the shoulders may have turned too; and where the surface strays outside the outline, it is wrong
            inner = cv2.blur(cv2.erode(cutout.alpha, near := cutout.square(0.016)), near.shape)  # its rim is paler
            seen *= firm * smoothstep(0.3, 0.95, cutout.read(inner, places))
        else:
            seen *= np.maximum(alpha, smoothstep(0.55, 0.75, facing)).clip(0, 1)
            # Hair that runs out of the picture gives way to the guess, or that edge would be a cut.
            above_foot_m = (cutout.camera.height - cutout.camera.project(places)[..., 1]) / cutout.px_per_m
            seen *= 1 - smoothstep(0.035, 0, above_foot_m) * (alpha * hair).clip(0, 1)
        # An earring must not leave a hole in the hair behind it, nor a high forehead where it is above the skull.
        kept = np.maximum(hangs * cutout.read(1 - sighting.bare, places), dome * cutout.read(sighting.rim, places))
        # A fringe over the face is left to the face's texture, in which it moves with the brows.
        off_face = cutout.read(1 - cv2.blur(cutout.face, cutout.square(0.008).shape), places, None)
        colours, cover = cutout.read(cutout.colours, places), alpha * np.maximum(hair, kept) * off_face
        if shape.end_m:  # hanging hair goes on behind the cheek, or the wall would show in a crack beside it
            near = cv2.dilate(cutout.face, cutout.square(0.007))
            beside = spread_out(cutout.colours, cutout.materials[..., HAIR] * cutout.alpha * (1 - near), 2)
            behind = cheeks * cutout.read(near - cv2.erode(cutout.face, cutout.square(0.003)), places).clip(0, 1)
            behind *= cutout.read(cv2.dilate(cutout.materials[..., HAIR], cutout.square(0.015)), places).clip(0, 1)
            colours += behind[..., None] * (cutout.read(beside, places) - colours)
            cover += behind * (alpha - cover)
        values = colours, cover, alpha * hair
        weight = (seen * facing.clip(0) ** 2 * (0.6 if turned else 1)) ** 3
        sums, weights, known = sums + weight[..., None] * np.dstack(values), weights + weight, np.maximum(known, seen)
    means = sums / (weights[..., None] + 1e-20)
    # Below the hair's end, what passes for it is a strap or a shadow.
    above_end = chart.from_vertices(smoothstep(-0.03, -0.01, heights_m - shape.ends_m(across_m, NAPE_M)))
    return means[..., :3], means[..., 3].clip(0, 1) * above_end, means[..., 4].clip(0, 1), known


def _broad_colours(shape: HairShape, broad: np.ndarray, sure: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """The hair's smooth colour at every texel: as filmed, fading to the usual colour at that height."""
    sheet, (rows, columns), (x, _, z) = shape.sheet, shape.angles.shape, shape.sheet.vertices.T
    means, trust = sheet.chart.to_vertices(broad, sure)
    # Hair beside the neck is in the head's shadow, and says little about the back.
    weights = trust * (0.05 + smoothstep(0.06, 0.1, np.hypot(x, z - AXIS_Z_M)))
    weights[: _CROWN_ROWS * columns] = trust[: _CROWN_ROWS * columns]
    sums = (np.c_[means, np.ones(len(means))] * weights[:, None]).reshape(rows, -1, 4).sum(1)
    sums = gaussian_filter1d(sums, 2.5, axis=0, mode="nearest") + (2 if shape.end_m else 6) * np.r_[usual, 1]
    far, point, pull = (sums[:, :3] / sums[:, 3:]).repeat(columns, axis=0), welded(sheet.vertices), 8 * trust + 0.5
    wanted = far + (8 * trust / pull)[:, None] * (means - far)
    smooth = sheet.chart.from_vertices(smooth_field(laplacian(point[sheet.faces], len(point)), pull, wanted)[point])
    return smooth + smoothstep(0.2, 0.9, cv2.blur(sure, (15, 15)))[..., None] * (broad - smooth)
