"""Trains networks one after another, each on what the ones before it give, so that a stopped run can resume."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from ...scene.errors import VisavisError
from ...scene.files import written_whole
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
        if (finished := self._finished(name)).exists():
            try:
                model.load_state_dict(load(finished.read_bytes()))
            except (SafetensorError, RuntimeError) as error:
                raise VisavisError(f"{finished}: not a checkpoint of this model; delete it to start again") from error
        else:
            scale = 1.0 if self.seconds is None else self.seconds / sum(self.recipe.values())
            schedule, checkpoint = Schedule(seconds=scale * self.recipe[name]), self.out / f"{name}.checkpoint"
            model.to(training_device()).requires_grad_()
            fit(model, loss_at, schedule, lambda share, _: report(share), checkpoint, muon_optimisers(model, _RATE))
            with written_whole(finished) as scratch:
                scratch.write_bytes(save({key: value.contiguous() for key, value in model.state_dict().items()}))
        report(1.0)
        model.cpu().eval().requires_grad_(False)

    def clean_up(self) -> None:
        for name in self.recipe:
            self._finished(name).unlink(missing_ok=True)

    def _finished(self, name: str) -> Path:
        return self.out / f"{name}.finished"
