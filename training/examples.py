"""The face model's training set: the keyframes, then made-up expressions on the same face."""

from dataclasses import dataclass

import numpy as np

from ..models.face.fit import encoder_input
from ..models.face.sighting import STEADINESS, TRUST
from ..scene.pose import fit_similarity
from .expressions import sample_expressions
from .shapes import OWN_SHAPES, ShapeSpace
from .template.value import Part, Template

_MADE_UP = 5000
_WARPS, _WARP_M = 24, 0.001
_IMAGE_CODES = 24


@dataclass(frozen=True, eq=False)
class Examples:
    real: int  # the first so many are keyframes
    metric: np.ndarray  # from the shape space's coefficients to `meshes`
    meshes: np.ndarray  # (N, shapes), in which distance is the mesh's error in millimetres
    observed: np.ndarray  # (N, inputs): what the encoder sees
    images: np.ndarray  # (real, codes): the principal components of the keyframes' unwrapped textures


def make_examples(
    template: Template, space: ShapeSpace, aligned: np.ndarray, thumbnails: np.ndarray, rng: np.random.Generator
) -> Examples:
    """From the keyframes' `aligned` landmarks and small unwrapped textures, (frames, size, size, 4).

    A made-up example is a keyframe with its expression changed, so it keeps that frame's tracking errors.
    """
    neutral, frame = space.resting_landmarks(template), rng.integers(len(aligned), size=_MADE_UP)
    made_up = np.pad(sample_expressions(template, _MADE_UP, rng), ((0, 0), (0, OWN_SHAPES)))
    made_up += space.coefficients[rng.permutation(frame)] * rng.uniform(-0.3, 0.6, (_MADE_UP, 1)).clip(0)
    points = aligned[frame] + np.tensordot(made_up - space.coefficients[frame], template.at_landmarks(space.shapes), 1)
    # Other faces, cameras and angles err in ways that this video does not show.
    others = template.at_landmarks(template.identity)
    points += np.tensordot(0.12 * rng.standard_normal((_MADE_UP, len(others)), np.float32), others, 1)
    warps = np.cos(neutral[:, :2] @ rng.normal(0, 18, (2, _WARPS)) + rng.uniform(0, 2 * np.pi, _WARPS))
    points += warps.astype(np.float32) @ (
        _WARP_M / _WARPS**0.5 * rng.standard_normal((_MADE_UP, _WARPS, 3), np.float32)
    )
    points += 0.0003 * rng.standard_normal(points.shape, np.float32)
    for example in points:
        pose, scale = fit_similarity(example, neutral, STEADINESS)
        example[:] = pose.apply(scale * example)
    views = np.r_[space.views, space.views[frame] + rng.normal(0, 0.15, (_MADE_UP, 3))]

    texels = thumbnails[:, (thumbnails[..., 3] > 0).mean(0) > 0.9, :3].reshape(len(aligned), -1).astype(np.float32)
    texels -= texels.mean(0)
    variances, axes = np.linalg.eigh(texels @ texels.T)
    images = (axes * np.sqrt(variances.clip(0) * len(texels) / (variances[-1] + 1)))[:, -_IMAGE_CODES:]
    metric = _metric(template, space)
    meshes = np.r_[space.coefficients, made_up] @ metric
    return Examples(len(aligned), metric, meshes, encoder_input(np.r_[aligned, points] - neutral, views), images)


def _metric(template: Template, space: ShapeSpace) -> np.ndarray:
    at_landmarks = template.at_landmarks(space.shapes) * TRUST[:, None] * (1, 1, 0.5)
    unseen = 0.1 * space.shapes[:, template.vertices_of(Part.SKIN, Part.TONGUE, Part.LOWER_TEETH)]
    moved = 1000 * np.concatenate([at_landmarks, unseen], 1).reshape(len(space.shapes), -1)
    return np.linalg.cholesky(moved @ moved.T + 1e-4 * np.eye(len(moved)))
