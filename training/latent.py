"""Trains the VAE (Q and D), the landmark encoder P and the flow F together."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..models.face import networks
from ..models.face.fit import encoder_input
from ..models.face.sighting import STEADINESS, TRUST
from ..scene.arkit import ARKIT_NAMES
from ..scene.avatar import COUPLINGS
from ..scene.pose import fit_similarity
from ..scene.presence import LATENT_LIMIT, LATENT_SIZE
from .detail import design_regions
from .expressions import sample_expressions
from .shapes import OWN_SHAPES, ShapeSpace
from .template.value import Part, Template

_MADE_UP = 5000
_REAL_SHARE = 0.5  # of each batch
_REAL_EMPHASIS = 12.0  # in choosing the latent's first directions: a real frame moves far less than a made-up one
_SUMMARY, _HIDDEN, _COUPLING, _PICTURE_CODES = 64, 48, 32, 24
_BATCH = 192
_MESH_NOISE_MM = 0.6
_IMAGE_WEIGHT = 4.0


@dataclass(frozen=True, eq=False)
class LatentModel:
    shapes: np.ndarray  # (LATENT_SIZE, 52 + OWN_SHAPES): D's mesh branch, as coefficients of the shape space
    arkit: np.ndarray  # (52, LATENT_SIZE)
    encoder: dict[str, np.ndarray]
    flow: dict[str, np.ndarray]
    neutral: np.ndarray  # (478, 3): the aligned landmarks that the tracker gives for the face at rest


def resting_landmarks(template: Template, space: ShapeSpace) -> np.ndarray:
    """Where the tracker would put the resting face's landmarks, (478, 3), seen from the usual direction."""
    toward = np.r_[space.view_range[1], np.sqrt(1 - (space.view_range[1] ** 2).sum())]
    return np.float32(template.at_landmarks(space.rest) + space.depth_bias[:, None] * toward)


def train_latent(
    template: Template, space: ShapeSpace, aligned: np.ndarray, pictures: np.ndarray, steps: int,
    progress: Callable[[float], None],
) -> LatentModel:  # fmt: skip
    """Train on the keyframes' `aligned` landmarks and small unwrapped `pictures`, (frames, values)."""
    rng, real = np.random.default_rng(0), len(aligned)
    neutral, moves = resting_landmarks(template, space), template.at_landmarks(space.shapes)
    coefficients, observed = _examples(template, space, aligned - neutral, neutral, rng)
    # In these coordinates, distance is the mesh's error in millimetres.
    metric = _metric(template, space)
    meshes = coefficients @ metric
    moments = _REAL_EMPHASIS * meshes[:real].T @ meshes[:real] / real + meshes[real:].T @ meshes[real:] / _MADE_UP
    axes = np.linalg.eigh(moments)[1][:, ::-1][:, :LATENT_SIZE]
    singles = metric[: len(ARKIT_NAMES)] @ axes
    reach = np.max([np.quantile(np.abs(meshes @ axes), 0.999, 0), *np.abs(singles), *np.abs(meshes[:real] @ axes)], 0)
    scale = reach / (0.8 * LATENT_LIMIT)
    start, to_shapes = meshes @ axes / scale, np.linalg.inv(metric)

    view_moves = template.at_landmarks(space.view_shapes)
    start_moves = np.r_[np.tensordot((axes * scale).T @ to_shapes, moves, 1), view_moves]
    regions = design_regions(neutral, start_moves, np.c_[start[:real], space.across()], np.full(4, 10), np.full(4, 2))
    left, strengths, _ = np.linalg.svd(pictures - pictures.mean(0), full_matrices=False)
    images = (left * strengths)[:, :_PICTURE_CODES] / (strengths[0] + 1e-6) * np.sqrt(real)

    # P sees a fixed summary of the landmarks, and starts as the linear regression from it to the latent.
    trusted = observed * np.r_[(TRUST[:, None] * (1, 1, 0.2)).ravel(), 30, 30].astype(np.float32)
    generator = torch.Generator().manual_seed(0)
    sketch = trusted.T @ (trusted @ (trusted.T @ torch.randn(len(trusted), 2 * _SUMMARY, generator=generator).numpy()))
    sketch = np.linalg.qr(sketch)[0]
    _, strengths, turn = np.linalg.svd(trusted @ sketch, full_matrices=False)
    summary = sketch @ turn[:_SUMMARY].T / (strengths[:_SUMMARY] / np.sqrt(len(trusted)) + 1)
    summary = summary * np.r_[(TRUST[:, None] * (1, 1, 0.2)).ravel(), 30, 30][:, None]
    summaries = observed @ summary
    direct = np.linalg.solve(summaries.T @ summaries + 1e-3 * len(summaries) * np.eye(_SUMMARY), summaries.T @ start)

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

    def tensor(array: np.ndarray) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), dtype=torch.float32, device=device)

    def random(*shape: int) -> np.ndarray:
        return rng.normal(0, shape[-2] ** -0.5, shape)

    half, hidden = LATENT_SIZE // 2, 4 * (1 + regions["region_centres"].shape[1] + regions["region_centres"].shape[2])
    encoder = {
        "hidden": random(_SUMMARY, _HIDDEN), "hidden_bias": np.zeros(_HIDDEN), "direct": direct,
        "mean": np.zeros((_HIDDEN, LATENT_SIZE)), "mean_bias": np.zeros(LATENT_SIZE),
        "spread": np.zeros((_HIDDEN, LATENT_SIZE)),
        "spread_bias": np.log(np.hypot((start - summaries @ direct).std(0), _MESH_NOISE_MM / scale)),
    }  # fmt: skip
    flow = {
        "coupling_in": random(COUPLINGS, half, _COUPLING), "coupling_condition": random(COUPLINGS, _HIDDEN, _COUPLING),
        "coupling_bias": np.zeros((COUPLINGS, _COUPLING)), "coupling_out": np.zeros((COUPLINGS, _COUPLING, half)),
    }  # fmt: skip
    vae = {
        "q_mesh": axes, "q_image": np.zeros((images.shape[1], LATENT_SIZE)), "q_spread": np.log(_MESH_NOISE_MM / scale),
        "d_mesh": axes.T, "d_image": np.zeros((hidden, images.shape[1])),
    }  # fmt: skip
    w = {name: tensor(array).requires_grad_() for name, array in (encoder | flow | vae).items()}
    fixed = {name: tensor(array) for name, array in (regions | {"summary": np.eye(_SUMMARY), "scale": scale}).items()}
    data = tuple(map(tensor, (meshes, summaries, images, space.across())))
    slow = ("q_mesh", "d_mesh", "q_image", "direct")
    groups = [{"params": [w[name] for name in w if (name in slow) == is_slow]} for is_slow in (True, False)]
    optimiser = torch.optim.Adam(groups, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [5e-5, 2e-3], total_steps=steps, pct_start=0.1)
    for step in range(steps):
        rows = np.r_[rng.integers(real, size=int(_BATCH * _REAL_SHARE)), rng.integers(real, len(meshes), _BATCH // 2)]
        noise = tensor(rng.standard_normal((len(rows), LATENT_SIZE), np.float32))
        optimiser.zero_grad()
        _loss(w | fixed, data, torch.from_numpy(rows).to(device), noise).backward()
        optimiser.step()
        schedule.step()
        progress(step / steps)

    trained = {name: value.detach().cpu().numpy() for name, value in w.items()}
    decoder = trained["d_mesh"] * scale[:, None]
    return LatentModel(
        shapes=np.float32(decoder @ to_shapes),
        arkit=np.float32(metric[: len(ARKIT_NAMES)] @ np.linalg.pinv(decoder)),
        encoder={name: trained[name] for name in encoder} | {"summary": np.float32(summary)},
        flow={name: trained[name] for name in flow},
        neutral=neutral,
    )


def _loss(w: networks.Weights, data: tuple[Tensor, ...], rows: Tensor, noise: Tensor) -> Tensor:
    """Image loss + mesh loss - log p(z | observation), less Q's entropy. Real frames come first in `rows`."""
    meshes, summaries, images, across = data
    real = rows[: int(_BATCH * _REAL_SHARE)]
    from_image = torch.nn.functional.pad(images[real] @ w["q_image"], (0, 0, 0, len(rows) - len(real)))
    latent = meshes[rows] @ w["q_mesh"] / w["scale"] + from_image + w["q_spread"].exp() * noise
    misses = (((latent * w["scale"]) @ w["d_mesh"] - meshes[rows]) / _MESH_NOISE_MM).square().sum(1)
    # Made-up expressions need only look right; real frames must line up with their pictures.
    mesh_loss = 0.5 * (misses[: len(real)].mean() + misses[len(real) :].mean() / _REAL_EMPHASIS)
    hidden = networks.texture_features(w, torch.cat([latent[: len(real)], across[real]], 1)).flatten(1)
    image_loss = _IMAGE_WEIGHT * (hidden @ w["d_image"] - images[real]).square().sum(1).mean()
    features, mean, log_spread = networks.encode(w, summaries[rows])
    normal = (networks.flow(w, latent, features) - mean) / log_spread.exp()
    return image_loss + mesh_loss + (0.5 * normal.square() + log_spread).sum(1).mean() - w["q_spread"].sum()


def _metric(template: Template, space: ShapeSpace) -> np.ndarray:
    at_landmarks = template.at_landmarks(space.shapes) * TRUST[:, None] * (1, 1, 0.5)
    unseen = 0.1 * space.shapes[:, template.vertices_of(Part.SKIN, Part.TONGUE, Part.LOWER_TEETH)]
    moved = 1000 * np.concatenate([at_landmarks, unseen], 1).reshape(len(space.shapes), -1).astype(np.float64)
    return np.linalg.cholesky(moved @ moved.T + 1e-4 * np.eye(len(moved)))


def _examples(
    template: Template, space: ShapeSpace, displacements: np.ndarray, neutral: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Shape coefficients and the encoder's inputs: the keyframes', then made-up ones.

    A made-up example is a keyframe with its expression changed, so it keeps that frame's tracking errors.
    """
    frame = rng.integers(len(displacements), size=_MADE_UP)
    made_up = np.c_[sample_expressions(template, _MADE_UP, rng), np.zeros((_MADE_UP, OWN_SHAPES), np.float32)]
    made_up += space.coefficients[rng.permutation(frame)] * np.float32(
        rng.uniform(-0.5, 1, (_MADE_UP, 1)).clip(0) * 0.6
    )
    changes = np.tensordot(made_up - space.coefficients[frame], template.at_landmarks(space.shapes), 1)
    # Other faces, cameras and angles err in ways that this video does not show.
    others = template.at_landmarks(template.identity)
    changes += np.tensordot(np.float32(rng.normal(0, 0.12, (_MADE_UP, len(others)))), others, 1)
    changes += 0.0003 * rng.standard_normal(changes.shape, np.float32)
    points = neutral + displacements[frame] + changes
    for example in points:
        pose, scale = fit_similarity(example, neutral, STEADINESS)
        example[:] = pose.apply(scale * example)
    views = space.views[frame] + rng.normal(0, 0.15, (_MADE_UP, 3))
    observed = encoder_input(np.r_[displacements, points - neutral], np.r_[space.views, views])
    return np.r_[space.coefficients, made_up], observed
