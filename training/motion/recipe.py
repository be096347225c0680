"""What the training of every motion network has in common."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ...scene.progress import Progress, Stages
from ..common.loop import Schedule, fit, muon_optimisers, training_device
from .data import Corpus, training_clips

Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True, slots=True)
class Recipe(Generic[Network]):
    build: Callable[[], Network]
    loss: Callable[[Network, Corpus, np.random.Generator, float], Tensor]  # the float is the share that is done
    export: Callable[[Network, Path], None]
    seconds: float
    rate: float = 6e-3
    weight_decay: float = 0.1

    def train(self, data: Path, out: Path, seconds: float | None, report: Progress) -> None:
        """From a folder of takes to a graph in `out`."""
        seconds = seconds or self.seconds
        stages = Stages({"reading": 12, "training": seconds, "exporting": 10}, report)
        corpus = Corpus(training_clips(data, stages.begin("reading")))
        network = self.fitted(corpus, seconds, stages.begin("training"), out / "checkpoint.pt")
        stages.begin("exporting")
        self.export(network, out)

    def fitted(
        self, corpus: Corpus, seconds: float, report: Callable[[float], object], checkpoint: Path | None = None
    ) -> Network:
        torch.manual_seed(0)
        network = self.build().to(training_device())
        # A run that resumes must not draw its first batches again.
        random = np.random.default_rng(None if checkpoint and checkpoint.exists() else 0)
        fit(
            network,
            lambda share: self.loss(network, corpus, random, share),
            Schedule(seconds=seconds),
            lambda share, _: report(share),
            checkpoint,
            muon_optimisers(network, self.rate, self.weight_decay, momentum=0.9, ns_steps=4),
        )
        return network
