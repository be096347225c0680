"""The training loop that the shipped networks share."""

import io
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ...scene.errors import VisavisError
from ...scene.progress import Progress, Stages
from ...scene.storage.files import written_whole

_WARM_UP, _SAVE_S, _REPORTS = 0.03, 60.0, 20
_LEAST_MUON_WIDTH = 64

_RATE = 3e-3


@dataclass(frozen=True, slots=True)
class Schedule:
    """Training ends after `steps`, or after `seconds` of work: the CPU's, which other programs cannot eat into."""

    steps: int | None = None
    seconds: float | None = None
    rate: float = 2e-3
    weight_decay: float = 0.01
    clip: float = 1.0
    # Products of matrices in bfloat16, on a CPU that has it. Sums that need precision must leave autocast.
    low_precision: bool = True


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def muon_optimisers(
    model: nn.Module, rate: float, weight_decay: float = 0.05, **options: Any
) -> list[torch.optim.Optimizer]:
    """Muon, with `options`, for the large matrices: on a short budget it goes much further. AdamW for the rest."""
    large: list[Tensor] = []
    rest: list[Tensor] = []
    for weights in model.parameters():
        (large if weights.ndim == 2 and min(weights.shape) >= _LEAST_MUON_WIDTH else rest).append(weights)
    muon = torch.optim.Muon(large, rate, weight_decay, adjust_lr_fn="match_rms_adamw", **options)
    return [muon, torch.optim.AdamW(rest, rate, betas=(0.9, 0.98), fused=True)]


def fit(
    model: nn.Module,
    loss_at: Callable[[float], Tensor],
    schedule: Schedule,
    report: Callable[[float, float], object] = lambda share, loss: None,
    checkpoint: Path | None = None,
    optimisers: Iterable[torch.optim.Optimizer] | None = None,
) -> int:
    """Minimise `loss_at(share)`, which draws its own batch; `share` is how much of the schedule is done.

    `report` takes that share and the mean loss, twenty times. A run that is stopped resumes from `checkpoint`,
    which is left for the caller to delete once the model is safe.
    Returns the number of steps, and leaves the model in evaluation mode.
    """
    device = next(model.parameters()).device.type
    usual: dict = {"lr": schedule.rate, "betas": (0.9, 0.98), "weight_decay": schedule.weight_decay, "fused": True}
    steppers = list(optimisers or [torch.optim.AdamW(model.parameters(), **usual)])
    rates = [group["lr"] for each in steppers for group in each.param_groups]
    step, spent_s = 0, 0.0
    if checkpoint and checkpoint.exists():
        step, spent_s = _resume(checkpoint, model, steppers)
    clock = time.thread_time if device == "cpu" else time.perf_counter
    start_s, saved_s, reported, losses = clock() - spent_s, spent_s, 0, []
    # CUDA's autocast would run LSTMs in float16, whose small gradients vanish.
    low_precision = schedule.low_precision and device == "cpu" and torch.cpu._is_avx512_bf16_supported()
    model.train()
    while (share := max(step / (schedule.steps or math.inf), spent_s / (schedule.seconds or math.inf))) < 1:
        # Warm up, hold, then fall in a straight line over the last two thirds.
        scale = min((share + 1e-4) / _WARM_UP, 1, 1.5 * (1 - share))
        for group, rate in zip((g for each in steppers for g in each.param_groups), rates, strict=True):
            group["lr"] = rate * scale
        with torch.autocast(device, torch.bfloat16, enabled=low_precision):
            loss = loss_at(share)
        model.zero_grad()
        loss.backward()
        if nn.utils.clip_grad_norm_(model.parameters(), schedule.clip, foreach=True).isfinite():
            for each in steppers:
                each.step()
        losses.append(loss.item())
        step, spent_s = step + 1, clock() - start_s
        if int(share * _REPORTS) > reported:
            report(share, sum(losses) / len(losses))
            reported, losses = int(share * _REPORTS), []
        if checkpoint and spent_s > saved_s + _SAVE_S:
            saved_s = spent_s
            _save(checkpoint, step, spent_s, model, steppers)
    if losses:
        report(1.0, sum(losses) / len(losses))
    if checkpoint and spent_s > saved_s:
        _save(checkpoint, step, spent_s, model, steppers)
    model.eval()
    return step


def _save(checkpoint: Path, step: int, spent_s: float, model: nn.Module, steppers: list[torch.optim.Optimizer]) -> None:
    # Given the file itself, torch would turn a full disk into a RuntimeError.
    torch.save([step, spent_s, model.state_dict(), [each.state_dict() for each in steppers]], saved := io.BytesIO())
    with written_whole(checkpoint) as scratch:
        scratch.write_bytes(saved.getbuffer())


def _resume(checkpoint: Path, model: nn.Module, steppers: list[torch.optim.Optimizer]) -> tuple[int, float]:
    try:
        step, spent_s, weights, states = torch.load(checkpoint, "cpu", weights_only=True)
        model.load_state_dict(weights)
        for each, state in zip(steppers, states, strict=True):
            each.load_state_dict(state)
    except Exception as error:  # torch names no one kind for a damaged file
        raise VisavisError(f"{checkpoint}: not a checkpoint of this model; delete it to start again") from error
    return step, spent_s


@dataclass(frozen=True, slots=True)
class Course:
    """`recipe` gives each stage's seconds; `seconds`, if given, is shared out in the same proportions."""

    recipe: dict[str, float]
    out: Path
    seconds: float | None
    report: Progress

    def train(self, name: str, model: nn.Module, loss_at: Callable[[float], Tensor]) -> None:
        """Leaves `model` trained, frozen and on the CPU."""
        report = Stages(self.recipe, self.report).begin(name)
        scale = 1.0 if self.seconds is None else self.seconds / sum(self.recipe.values())
        schedule, checkpoint = Schedule(seconds=scale * self.recipe[name]), self.out / f"{name}.checkpoint"
        model.to(training_device()).requires_grad_()
        fit(model, loss_at, schedule, lambda share, _: report(share), checkpoint, muon_optimisers(model, _RATE))
        report(1.0)
        model.cpu().eval().requires_grad_(False)
