"""The one training loop, its optimisers and checkpoints, and the recipe that shares a trainer's time among stages."""

import io
import math
import time
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import OneCycleLR

from ...scene.avatar import Arrays
from ...scene.errors import refusing
from ...scene.progress import Progress, Report, Stages
from ...scene.storage.files import write_file

_WARM_UP, _SAVE_S = 0.03, 60.0
_LEAST_MUON_WIDTH = 64
Loss = Callable[[float], Tensor]  # takes the share of the schedule that is done, and draws its own batch
Optimisers = list[torch.optim.Optimizer]


@dataclass(frozen=True, slots=True)
class Schedule:
    """Training ends after `steps` or `seconds`. On a CPU those are CPU time, so a busy machine trains no less."""

    steps: int | None = None
    seconds: float | None = None
    clip: float | None = 1.0  # of the gradient's norm
    one_cycle: bool = False  # torch's OneCycleLR over `steps`, in place of the trapezoid; such a run cannot resume
    # Products of matrices in bfloat16, on a CPU that has it. Sums that need precision must leave autocast.
    low_precision: bool = True


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def parameters_of(arrays: Arrays, frozen: Container[str] = ()) -> nn.ParameterDict:
    """Named weights as a float32 model, for the networks that are functions of their weights."""
    tensors = {name: torch.tensor(array.copy(), dtype=torch.float32) for name, array in arrays.items()}
    return nn.ParameterDict([(name, nn.Parameter(tensor, name not in frozen)) for name, tensor in tensors.items()])


def adamw(weights: Iterable[Tensor], rate: float, weight_decay: float = 0.01) -> torch.optim.Optimizer:
    return torch.optim.AdamW(weights, rate, (0.9, 0.98), weight_decay=weight_decay, fused=True)


def muon_optimisers(
    model: nn.Module, rate: float = 3e-3, weight_decay: float = 0.05, least: int = _LEAST_MUON_WIDTH, **options: Any
) -> Optimisers:
    """Muon, with `options`, for the large matrices: on a short budget it goes much further. AdamW for the rest."""
    large = [each for each in model.parameters() if each.ndim == 2 and min(each.shape) >= least]
    rest = [each for each in model.parameters() if not any(each is other for other in large)]
    muon = torch.optim.Muon(large, rate, weight_decay, adjust_lr_fn="match_rms_adamw", **options)
    return [muon, adamw(rest, rate)]


def fit(
    model: nn.Module,
    loss_at: Loss,
    optimisers: Optimisers,
    schedule: Schedule,
    report: Report = lambda share: None,
    checkpoint: Path | None = None,
) -> None:
    """Minimise `loss_at`, reporting the share that is done. The model is left in evaluation mode.

    A stopped run resumes from `checkpoint`, which the caller deletes once the model is safe.
    """
    device = next(model.parameters()).device.type
    groups = [group for each in optimisers for group in each.param_groups]
    rates = [group["lr"] for group in groups]
    cycle = OneCycleLR(optimisers[0], rates, schedule.steps, pct_start=0.1) if schedule.one_cycle else None
    step, spent_s = _resume(checkpoint, model, optimisers) if checkpoint and checkpoint.exists() else (0, 0.0)
    clock = time.thread_time if device == "cpu" else time.perf_counter
    start_s, saved_s = clock() - spent_s, spent_s
    # CUDA's autocast would run LSTMs in float16, whose small gradients vanish.
    low_precision = schedule.low_precision and device == "cpu" and torch.cpu._is_avx512_bf16_supported()
    model.train()
    while (share := max(step / (schedule.steps or math.inf), spent_s / (schedule.seconds or math.inf))) < 1:
        report(share)
        if not cycle:  # warm up, hold, then fall in a straight line over the last two thirds
            for group, rate in zip(groups, rates, strict=True):
                group["lr"] = rate * min((share + 1e-4) / _WARM_UP, 1, 1.5 * (1 - share))
        with torch.autocast(device, torch.bfloat16, enabled=low_precision):
            loss = loss_at(share)
        model.zero_grad()
        loss.backward()
        if not schedule.clip or nn.utils.clip_grad_norm_(model.parameters(), schedule.clip, foreach=True).isfinite():
            for each in optimisers:
                each.step()
        if cycle:
            cycle.step()
        step, spent_s = step + 1, clock() - start_s
        if checkpoint and spent_s > saved_s + _SAVE_S:
            saved_s = spent_s
            _save(checkpoint, step, spent_s, model, optimisers)
    if checkpoint and spent_s > saved_s:
        _save(checkpoint, step, spent_s, model, optimisers)
    report(1.0)
    model.eval()


def _save(checkpoint: Path, step: int, spent_s: float, model: nn.Module, optimisers: Optimisers) -> None:
    # Given the file itself, torch would turn a full disk into a RuntimeError.
    torch.save([step, spent_s, model.state_dict(), [each.state_dict() for each in optimisers]], saved := io.BytesIO())
    write_file(checkpoint, saved.getvalue())


def _resume(checkpoint: Path, model: nn.Module, optimisers: Optimisers) -> tuple[int, float]:
    # torch names no one kind of error for a damaged file.
    with refusing(f"{checkpoint}: not a checkpoint of this model; delete it to start again", Exception):
        step, spent_s, weights, states = torch.load(checkpoint, "cpu", weights_only=True)
        model.load_state_dict(weights)
        for each, state in zip(optimisers, states, strict=True):
            each.load_state_dict(state)
    return step, spent_s


class Recipe(Stages):
    """A trainer's stages, each with the seconds that it got for the shipped weights, and where its checkpoints go."""

    def __init__(self, stages: dict[str, float], out: Path, seconds: float | None, progress: Progress) -> None:
        """`seconds`, if given, is shared among the stages in the same proportions."""
        super().__init__(stages, progress)
        self.scale = seconds / sum(stages.values()) if seconds else 1.0
        self.checkpoints = {stage: out / f"{stage}.checkpoint" for stage in stages}

    def train(
        self, stage: str, model: nn.Module, loss_at: Loss, optimisers: Callable = muon_optimisers, clip: float = 1.0
    ) -> None:
        """Train for the stage's time, by `optimisers(model)` and on a GPU if any. `model` ends frozen, on the CPU."""
        schedule = Schedule(seconds=self.scale * self._costs[stage], clip=clip)
        model.to(training_device()).requires_grad_()
        fit(model, loss_at, optimisers(model), schedule, self.begin(stage), self.checkpoints[stage])
        model.cpu().requires_grad_(False)
