"""Trains the face's VAE (encoder Q, decoder D) together with the landmark encoder P and its flow F.

All start from the best linear model, which is found in closed form, so a few seconds of descent are enough.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...models.face import networks
from ...models.face.fit import STEADINESS, TRUST, encoder_input
from ...scene.face.arkit import ARKIT_NAMES
from ...scene.pose import fit_similarity
from ...scene.presence import LATENT_LIMIT, LATENT_SIZE, SHAPE_SIZE
from ...scene.progress import Report
from ...scene.storage.avatar_file import ENCODER, FLOW
from ..common.flow_prior import negative_log_likelihood, start_prior
from ..common.loop import Schedule, fit, parameters_of, training_device
from ..common.template import Part, Template, sample_expressions
from .appearance.regions import REGIONS, design_regions
from .geometry.shapes import OWN_SHAPES, ShapeSpace

_MADE_UP = 5000
_WARPS, _WARP_M = 24, 0.001
_IMAGE_CODES = 24
_SUMMARY, _HIDDEN, _COUPLING = 64, 48, 32
_HALF_BATCH = 96  # of keyframes, and as many made-up examples
# Made-up expressions need only look right; keyframes must line up with their pictures.
_REAL_EMPHASIS = 12.0
_MESH_NOISE_MM = 0.6
_IMAGE_WEIGHT = 4.0
_LINEAR_PARTS = ("q_mesh", "d_mesh", "q_image", "direct")  # these start near their best, and learn slowly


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
    """Training examples, real and synthetic, from the keyframes' `aligned` landmarks and small unwrapped textures.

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
    amounts = _WARP_M / _WARPS**0.5 * rng.standard_normal((_MADE_UP, _WARPS, 3), np.float32)
    points += warps.astype(np.float32) @ amounts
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


@dataclass(frozen=True, eq=False)
class LatentModel:
    shapes: np.ndarray  # (LATENT_SIZE, shapes): D's mesh branch, as coefficients of the shape space
    arkit: np.ndarray  # (52, LATENT_SIZE)
    encoder: dict[str, np.ndarray]
    flow: dict[str, np.ndarray]


def train_latent(
    template: Template,
    space: ShapeSpace,
    aligned: np.ndarray,
    thumbnails: np.ndarray,
    steps: int,
    progress: Report,
) -> LatentModel:
    """Train on the keyframes' `aligned` landmarks and small unwrapped textures, on a GPU if there is one."""
    rng, device = np.random.default_rng(0), training_device()
    examples = make_examples(template, space, aligned, thumbnails, rng)
    (axes, scale), summary = _latent_axes(examples), summary_layer(examples, rng)
    to_shapes = np.linalg.inv(examples.metric)
    start, summaries = examples.meshes @ axes / scale, examples.observed @ summary
    moves = template.at_landmarks(np.r_[np.tensordot((axes * scale).T @ to_shapes, space.shapes, 1), space.view_shapes])
    regions = design_regions(template.landmarks, moves, np.c_[start[: examples.real], space.across()])
    features, codes = REGIONS * (1 + sum(regions["region_centres"].shape[1:])), examples.images.shape[1]
    vae = {"q_mesh": axes, "q_image": np.zeros((codes, LATENT_SIZE)), "q_spread": np.log(_MESH_NOISE_MM / scale)}
    vae |= {"d_mesh": axes.T, "d_image": np.zeros((features, codes))}
    prior = start_prior(summaries, start, _MESH_NOISE_MM / scale, (_HIDDEN, _COUPLING), rng)
    fixed = {"summary": np.eye(_SUMMARY), "scale": scale, "meshes": examples.meshes, "summaries": summaries}
    fixed |= {"images": examples.images, "across": space.across(), **regions}
    model = parameters_of(vae | prior | fixed, frozen=fixed).to(device)
    w = dict(model.items())

    def loss_at(_: float) -> Tensor:
        rows = rng.integers([[0], [examples.real]], [[examples.real], [len(start)]], (2, _HALF_BATCH)).ravel()
        noise = rng.standard_normal((len(rows), LATENT_SIZE), np.float32)
        return _loss(w, torch.from_numpy(rows).to(device), torch.from_numpy(noise).to(device))

    if steps:
        optimiser = torch.optim.Adam([w[name] for name in _LINEAR_PARTS], 5e-5, fused=True)
        optimiser.add_param_group({"params": [w[key] for key in vae | prior if key not in _LINEAR_PARTS], "lr": 2e-3})
        fit(model, loss_at, [optimiser], Schedule(steps, clip=None, one_cycle=True, low_precision=False), progress)
    trained = {name: value.detach().cpu().numpy() for name, value in w.items()} | {"summary": summary}
    decoder = trained["d_mesh"] * scale[:, None]
    decoder[SHAPE_SIZE:] = 0
    return LatentModel(
        shapes=(decoder @ to_shapes).astype(np.float32),
        arkit=(examples.metric[: len(ARKIT_NAMES)] @ np.linalg.pinv(decoder)).astype(np.float32),
        encoder={name: trained[name] for name in ENCODER},
        flow={name: trained[name] for name in FLOW},
    )


def _loss(w: networks.Weights, rows: Tensor, noise: Tensor) -> Tensor:
    """Image loss + mesh loss - log p(z | observation), less Q's entropy. Keyframes come first in `rows`."""
    real, meshes = rows[:_HALF_BATCH], w["meshes"][rows]
    from_image = torch.nn.functional.pad(w["images"][real] @ w["q_image"], (0, 0, 0, _HALF_BATCH))
    latent = meshes @ w["q_mesh"] / w["scale"] + from_image + w["q_spread"].exp() * noise
    misses = (((latent * w["scale"]) @ w["d_mesh"] - meshes) / _MESH_NOISE_MM).square().sum(1)
    mesh_loss = 0.5 * (misses[:_HALF_BATCH].mean() + misses[_HALF_BATCH:].mean() / _REAL_EMPHASIS)
    hidden = networks.texture_features(w, torch.cat([latent[:_HALF_BATCH], w["across"][real]], 1)).flatten(1)
    image_loss = _IMAGE_WEIGHT * (hidden @ w["d_image"] - w["images"][real]).square().sum(1).mean()
    prior_loss = negative_log_likelihood(w, latent, *networks.encode(w, w["summaries"][rows]))
    return image_loss + mesh_loss + prior_loss - w["q_spread"].sum()


def _latent_axes(examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """The meshes' principal directions about the resting face, and the millimetres in a unit of each."""
    real, made_up = np.split(examples.meshes, [examples.real])
    moments = _REAL_EMPHASIS * real.T @ real / len(real) + made_up.T @ made_up / len(made_up)
    axes = np.linalg.eigh(moments)[1][:, ::-1][:, :SHAPE_SIZE]
    must_fit = np.abs(np.r_[real, examples.metric[: len(ARKIT_NAMES)]] @ axes).max(0)
    scale = np.maximum(must_fit, np.quantile(np.abs(made_up @ axes), 0.999, 0)) / (0.8 * LATENT_LIMIT)
    padding = (0, LATENT_SIZE - SHAPE_SIZE)  # the appearance code moves no vertex
    return np.pad(axes, ((0, 0), padding)), np.pad(scale, padding, "edge")


def summary_layer(examples: Examples, rng: np.random.Generator) -> np.ndarray:
    """The landmark encoder's fixed first layer: the whitened principal components of its input, by randomised SVD."""
    emphasis = np.r_[(TRUST[:, None] * (1, 1, 0.2)).ravel(), 30, 30].astype(np.float32)
    inputs = examples.observed * emphasis
    sketch = np.linalg.qr(inputs.T @ (inputs @ (inputs.T @ rng.standard_normal((len(inputs), 2 * _SUMMARY), "f4"))))[0]
    _, strengths, turn = np.linalg.svd(inputs @ sketch, full_matrices=False)
    whitened = sketch @ turn[:_SUMMARY].T / (strengths[:_SUMMARY] / len(inputs) ** 0.5 + 1)
    return emphasis[:, None] * whitened
