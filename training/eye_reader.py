"""Trains the eye reader on painted eyes and writes `assets/eye_reader.npz`: `python -m visavis.training.eye_reader`."""

import itertools
import math

import numpy as np
import torch
from torch import Tensor

from ..models.face.networks import EYE_STRIDES, read_eyes
from ..scene.eyes import EYE_HEIGHT, EYE_WIDTH
from ..scene.files import asset, written_whole
from .painted_eyes import paint_eyes

_CHANNELS, _HIDDEN = (3, 16, 32, 32, 48), 96
_EXAMPLES, _BATCH, _STEPS = 160_000, 128, 22_000


def _start_weights() -> dict[str, Tensor]:
    weights = {}
    for layer, (inputs, outputs) in enumerate(itertools.pairwise(_CHANNELS)):
        side = 4 if layer == 0 else 3
        weights[f"eye_{layer}"] = torch.randn(outputs, inputs, side, side) * math.sqrt(2 / inputs) / side
        weights[f"eye_{layer}_bias"] = torch.zeros(outputs)
    flat = _CHANNELS[-1] * EYE_HEIGHT * EYE_WIDTH // math.prod(EYE_STRIDES) ** 2
    weights |= {"eye_hidden": torch.randn(flat, _HIDDEN) / math.sqrt(flat), "eye_hidden_bias": torch.zeros(_HIDDEN)}
    return weights | {"eye_out": 0.02 * torch.randn(_HIDDEN, 6), "eye_out_bias": torch.zeros(6)}


def main() -> None:
    torch.manual_seed(0)
    eyes, truth = (torch.cat(parts) for parts in zip(*(paint_eyes(50) for _ in range(_EXAMPLES // 50)), strict=True))
    weights = {name: value.requires_grad_() for name, value in _start_weights().items()}
    optimiser = torch.optim.AdamW(weights.values(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=_STEPS, pct_start=0.1)
    for step in range(_STEPS):
        rows = torch.randint(len(eyes), (_BATCH,))
        found, log_spread = read_eyes(weights, eyes[rows].float())
        misses = (found - truth[rows]).abs()
        # A Laplace likelihood. The floor keeps shut eyes, whose gap is exactly zero, from taking all the effort.
        loss = ((misses + 0.1) / log_spread.exp() + log_spread).mean()
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        optimiser.step()
        schedule.step()
        if step % 2000 == 0:
            print(f"step {step}: median misses {misses.median(0).values.detach().numpy().round(2)} mm", flush=True)
    with written_whole(asset("eye_reader.npz")) as path:
        np.savez(path, allow_pickle=False, **{name: value.detach().numpy() for name, value in weights.items()})


if __name__ == "__main__":
    main()
