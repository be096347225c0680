"""Trains a prior over the latent for any kind of observation: an encoder (P) and a normalising flow (F)."""

from collections.abc import Callable
from enum import Enum

import numpy as np
import torch
from torch import Tensor

from ...models.face import networks
from ...scene.avatar import COUPLINGS, Arrays
from ...scene.presence import LATENT_SIZE
from ...scene.storage.avatar_file import ENCODER, FLOW
from .loop import Schedule, adamw, fit, parameters_of

Batches = Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]  # gives observations and their latents

_MISS_WEIGHT = 3.0


class Kind(Enum):
    FLOW = "flow"
    NO_FLOW = "no_flow"  # the couplings stay the identity
    REGRESSOR = "regressor"  # the same network, trained only to put its answer near the latent


def start_prior(
    summaries: np.ndarray, latents: np.ndarray, noise: np.ndarray, sizes: tuple[int, int], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """First weights: the encoder is a linear regression and the flow the identity. `sizes` are their hidden layers'."""

    def random(*shape: int) -> np.ndarray:
        return rng.normal(0, shape[-2] ** -0.5, shape)

    (hidden, coupling), (count, inputs) = sizes, summaries.shape
    direct = np.linalg.solve(summaries.T @ summaries + 1e-3 * count * np.eye(inputs), summaries.T @ latents)
    return {
        "hidden": random(inputs, hidden),
        "hidden_bias": np.zeros(hidden),
        "direct": direct,
        "mean": np.zeros((hidden, LATENT_SIZE)),
        "mean_bias": np.zeros(LATENT_SIZE),
        "spread": np.zeros((hidden, LATENT_SIZE)),
        "spread_bias": np.log(np.hypot((latents - summaries @ direct).std(0), noise)),
        "coupling_in": random(COUPLINGS, LATENT_SIZE // 2, coupling),
        "coupling_condition": random(COUPLINGS, hidden, coupling),
        "coupling_bias": np.zeros((COUPLINGS, coupling)),
        "coupling_out": np.zeros((COUPLINGS, coupling, LATENT_SIZE // 2)),
    }


def negative_log_likelihood(
    w: networks.Weights, latent: Tensor, features: Tensor, mean: Tensor, log_spread: Tensor
) -> Tensor:
    """The batch's mean of -log p(latent | observation), less a constant, from what `networks.encode` gave."""
    normal = (networks.flow(w, latent, features) - mean) / log_spread.exp()
    return (0.5 * normal.square() + log_spread).sum(1).mean()


def fresh_prior(batches: Batches, noise: np.ndarray | float, sizes: tuple[int, int]) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    observed, latents = (np.concatenate(part) for part in zip(*(batches(rng) for _ in range(30)), strict=True))
    return start_prior(observed, latents, np.array(noise), sizes, rng) | {"summary": np.eye(observed.shape[1])}


def train_prior(
    start: Arrays, batches: Batches, noise: np.ndarray | float, steps: int, rate: float = 3e-3, kind: Kind = Kind.FLOW
) -> dict[str, np.ndarray]:
    """Train on from `start`. `noise` is added to the latents, as a VAE's encoder does, and is their unit of error."""
    frozen = ["summary", *(FLOW if kind is Kind.NO_FLOW else ())]
    rng, model = np.random.default_rng(0), parameters_of({name: start[name] for name in (*ENCODER, *FLOW)}, frozen)
    w, unit = dict(model.items()), torch.tensor(noise, dtype=torch.float32)

    def loss_at(_: float) -> Tensor:
        observed, latents = (torch.from_numpy(part.astype(np.float32)) for part in batches(rng))
        features, mean, log_spread = networks.encode(w, observed)
        # Likelihood alone spends as much on the faintest motion as on the jaw, so the first guess is also held to it.
        loss = _MISS_WEIGHT * ((networks.unflow(w, mean, features) - latents) / unit).norm(dim=1).mean()
        if kind is Kind.REGRESSOR:
            return loss
        blurred = latents + unit * torch.from_numpy(rng.standard_normal(latents.shape, np.float32))
        return loss + negative_log_likelihood(w, blurred, features, mean, log_spread)

    fit(model, loss_at, [adamw(model.parameters(), rate, 0.02)], Schedule(steps, low_precision=False))
    return {name: value.detach().numpy() for name, value in w.items()}
