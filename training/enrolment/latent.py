"""Trains the mesh's VAE (encoder Q, decoder D) together with the landmark encoder P and its flow F.

All start from the best linear model, which is found in closed form, so a few seconds of descent are enough.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor

from ...models.face import networks
from ...models.face.fit import STEADINESS, TRUST, encoder_input
from ...scene.face.arkit import ARKIT_NAMES
from ...scene.face.crops import part_shares
from ...scene.pose import fit_similarity
from ...scene.presence import LATENT_LIMIT, LATENT_SIZE, SHAPE_SIZE
from ...scene.progress import Report
from ...scene.storage.avatar_file import ENCODER, FLOW
from ..common.flow_prior import negative_log_likelihood, start_prior
from ..common.loop import Schedule, fit, parameters_of, training_device
from ..common.template import Part, Template, sample_expressions
from .geometry.shapes import OWN_SHAPES, ShapeSpace

_MADE_UP = 5000
_WARPS, _WARP_M = 24, 0.001
_SUMMARY, PRIOR_SIZES, _PARTS = 64, (64, 32), 3
# Which of the left eye, the right eye and the mouth an example hides, and how often.
_HIDDEN, _CHANCES = np.array([[0, 0, 0], [0, 0, 1], [1, 1, 0]], "f4"), (0.7, 0.15, 0.15)
_HALF_BATCH = 96  # of keyframes, and as many made-up examples
# Made-up expressions need only look right; keyframes must line up with their pictures.
_REAL_EMPHASIS = 12.0
_MESH_NOISE_MM = 0.6
_LINEAR_PARTS = ("q_mesh", "d_mesh", "direct")  # these start near their best, and learn slowly


@dataclass(frozen=True, eq=False)
class Examples:
    real: int  # the first so many are keyframes
    metric: np.ndarray  # from the shape space's coefficients to `meshes`
    meshes: np.ndarray  # (N, shapes), in which distance is the mesh's error in millimetres
    observed: np.ndarray  # (N, inputs): what the encoder sees
    parts: np.ndarray  # (3, inputs): how much of each input belongs to each eye and to the mouth

    def batches(self, summary: np.ndarray) -> Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]:
        """Draws rows, keyframes first, with their inputs after the layer `summary`, in which some parts are hidden."""
        whole = self.observed @ summary[:-_PARTS]
        hiding = np.array(
            [summary[i - _PARTS] - (self.observed * part) @ summary[:-_PARTS] for i, part in enumerate(self.parts)]
        )

        def draw(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
            rows = rng.integers([[0], [self.real]], [[self.real], [len(whole)]], (2, _HALF_BATCH)).ravel()
            hidden = rng.choice(_HIDDEN, len(rows), p=_CHANCES)
            return rows, (whole[rows] + np.einsum("np,pns->ns", hidden, hiding[:, rows])).astype(np.float32)

        return draw


def make_examples(template: Template, space: ShapeSpace, aligned: np.ndarray, rng: np.random.Generator) -> Examples:
    """Training examples, real and synthetic, from the keyframes' `aligned` landmarks.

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

    metric = _metric(template, space)
    meshes = np.r_[space.coefficients, made_up] @ metric
    parts = np.pad(part_shares(neutral).repeat(3, 1), ((0, 0), (0, 2)))
    return Examples(len(aligned), metric, meshes, encoder_input(np.r_[aligned, points] - neutral, views), parts)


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
    steps: int,
    progress: Report,
) -> LatentModel:
    """Train on the keyframes' `aligned` landmarks, on a GPU if there is one."""
    rng, device = np.random.default_rng(0), training_device()
    examples = make_examples(template, space, aligned, rng)
    (axes, scale), summary = _latent_axes(examples), summary_layer(examples, rng)
    to_shapes = np.linalg.inv(examples.metric)
    start, batches = examples.meshes @ axes / scale, examples.batches(summary)
    vae = {"q_mesh": axes, "q_spread": np.log(_MESH_NOISE_MM / scale), "d_mesh": axes.T}
    whole = np.c_[examples.observed @ summary[:-_PARTS, :-_PARTS], np.zeros((len(start), _PARTS))]
    prior = start_prior(whole, start, _MESH_NOISE_MM / scale, PRIOR_SIZES, rng)
    fixed = {"summary": np.eye(summary.shape[1]), "scale": scale, "meshes": examples.meshes}
    model = parameters_of(vae | prior | fixed, frozen=fixed).to(device)
    w = dict(model.items())

    def loss_at(_: float) -> Tensor:
        rows, summaries = batches(rng)
        noise = rng.standard_normal((len(rows), LATENT_SIZE), np.float32)
        return _loss(w, *(torch.from_numpy(each).to(device) for each in (rows, summaries, noise)))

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


def _loss(w: networks.Weights, rows: Tensor, summaries: Tensor, noise: Tensor) -> Tensor:
    """Mesh loss - log p(z | observation), less Q's entropy. Keyframes come first in `rows`."""
    meshes = w["meshes"][rows]
    latent = meshes @ w["q_mesh"] / w["scale"] + w["q_spread"].exp() * noise
    misses = (((latent * w["scale"]) @ w["d_mesh"] - meshes) / _MESH_NOISE_MM).square().sum(1)
    mesh_loss = 0.5 * (misses[:_HALF_BATCH].mean() + misses[_HALF_BATCH:].mean() / _REAL_EMPHASIS)
    return mesh_loss + negative_log_likelihood(w, latent, *networks.encode(w, summaries)) - w["q_spread"].sum()


def _latent_axes(examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """The meshes' principal directions about the resting face, and the millimetres in a unit of each."""
    real, made_up = np.split(examples.meshes, [examples.real])
    moments = _REAL_EMPHASIS * real.T @ real / len(real) + made_up.T @ made_up / len(made_up)
    axes = np.linalg.eigh(moments)[1][:, ::-1][:, :SHAPE_SIZE]
    must_fit = np.abs(np.r_[real, examples.metric[: len(ARKIT_NAMES)]] @ axes).max(0)
    scale = np.maximum(must_fit, np.quantile(np.abs(made_up @ axes), 0.999, 0)) / (0.8 * LATENT_LIMIT)
    padding = (0, LATENT_SIZE - SHAPE_SIZE)  # the mouth code moves no vertex
    return np.pad(axes, ((0, 0), padding)), np.pad(scale, padding, "edge")


def summary_layer(examples: Examples, rng: np.random.Generator) -> np.ndarray:
    """The landmark encoder's fixed first layer: the whitened principal components of its input, by randomised SVD.

    The last three inputs, which say what is hidden, pass through.
    """
    emphasis = np.r_[(TRUST[:, None] * (1, 1, 0.2)).ravel(), 30, 30].astype(np.float32)
    inputs = examples.observed * emphasis
    sketch = np.linalg.qr(inputs.T @ (inputs @ (inputs.T @ rng.standard_normal((len(inputs), 2 * _SUMMARY), "f4"))))[0]
    _, strengths, turn = np.linalg.svd(inputs @ sketch, full_matrices=False)
    whitened = sketch @ turn[:_SUMMARY].T / (strengths[:_SUMMARY] / len(inputs) ** 0.5 + 1)
    return block_diag(emphasis[:, None] * whitened, 3 * np.eye(_PARTS)).astype(np.float32)
