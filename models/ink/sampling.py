"""Draws from what a `MixtureHead` gives. Temperature 1 is the mixture itself, and 0 its heaviest component's mean."""

import numpy as np


def choose(logits: np.ndarray, random: np.random.Generator, temperature: float = 1.0) -> np.ndarray:
    """An index along the last axis for each row of `logits`."""
    return (logits + temperature * random.gumbel(size=logits.shape)).argmax(-1)


def sample_mixture(mixture: np.ndarray, random: np.random.Generator, temperature: float = 1.0) -> np.ndarray:
    """One draw from each mixture, (..., components, numbers) -> (..., size). The temperature scales the variance."""
    size = (mixture.shape[-1] - 1) // 2
    index = choose(mixture[..., 0], random, temperature)
    chosen = np.take_along_axis(mixture, index[..., None, None], -2)[..., 0, 1:]
    noise = random.standard_normal((*index.shape, size), np.float32)
    if chosen.shape[-1] > 2 * size:
        correlation = chosen[..., -1]
        noise[..., 1] = correlation * noise[..., 0] + np.sqrt(1 - correlation**2) * noise[..., 1]
    return chosen[..., :size] + temperature**0.5 * np.exp(chosen[..., size : 2 * size]) * noise
