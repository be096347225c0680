"""Trains networks one after another, each on what the ones before it give, so that a stopped run can resume."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor, nn

from ...scene.progress import Progress, Stages
from ..loop import Schedule, fit, muon_optimisers, training_device

_RATE = 3e-3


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
