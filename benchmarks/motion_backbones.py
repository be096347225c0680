"""Trains each motion network on each backbone, with the same batches and steps, and exports it.

    python benchmarks/motion_backbones.py CMU_FOLDER OUT [--jobs prediction ...] [--models rnn ...] [--heads spl ...]

The subjects in `KEPT_BACK` are left out, and their loss is printed as training goes. The graphs go to OUT/spl and
OUT/dense, which `motion.py --weights` then scores. This made the shipped weights, but for completion's RNN, which is
from `visavis train`. A stopped run resumes.
"""

import argparse
import itertools
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from motion import kept_back
from visavis.models.motion import BACKBONES
from visavis.training.common.loop import Schedule, fit, training_device
from visavis.training.motion import trainers
from visavis.training.motion.data import Corpus, read_clips

STEPS = {"prediction": 2200, "completion": 1500, "continuation": 1600}
CHECKS = [0.25, 0.5, 0.7, 0.8, 0.9, 0.95, 1.0]  # shares of the training


@torch.no_grad()
def mean_loss(job: trainers.MotionJob, network: torch.nn.Module, corpus: Corpus) -> float:
    """On the same batches each time."""
    with torch.random.fork_rng([]):
        torch.manual_seed(1)
        random = np.random.default_rng(1)
        return float(np.mean([float(job.loss(network, corpus, random, 1.0)) for _ in range(6)]))


def train(name: str, model: str, head: str, corpus: Corpus, validation: Corpus, out: Path, steps: int = 0) -> None:
    job, due, began_s = getattr(trainers, f"train_{name}"), list(CHECKS), time.process_time()
    torch.manual_seed(0)
    network = (job.build(model, head == "spl") if name == "prediction" else job.build(model)).to(training_device())
    print(f"{name}, {model}, {head}, {sum(each.numel() for each in network.parameters()) / 1e6:.2f} M weights:")

    def check(share: float) -> None:
        if due and share >= due[0]:
            due[:] = [each for each in due if each > share]
            print(f"  {share:.0%}: {mean_loss(job, network, validation):.4f}", end="", flush=True)

    out.mkdir(parents=True, exist_ok=True)
    loss, checkpoint = partial(job.loss, network, corpus, np.random.default_rng(0)), out / f"{name}_{model}.checkpoint"
    fit(network, loss, trainers.OPTIMISERS(network), Schedule(steps or STEPS[name]), check, checkpoint)
    print(f"; on training subjects {mean_loss(job, network, corpus):.4f}; {time.process_time() - began_s:.0f} s")
    job.export(network.cpu().requires_grad_(False), model, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="CMU_FOLDER", help="holds train/")
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--jobs", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--models", nargs="+", choices=BACKBONES, default=BACKBONES)
    parser.add_argument("--heads", nargs="+", choices=("spl", "dense"), default=("spl", "dense"))
    parser.add_argument("--steps", type=int, default=0, help="for each (default: as the shipped weights)")
    given = parser.parse_args()
    torch.set_num_threads(1)
    clips = list(read_clips(given.data / "train"))
    corpus, validation = Corpus(itertools.filterfalse(kept_back, clips)), Corpus(filter(kept_back, clips))
    for name, head, model in itertools.product(given.jobs, given.heads, given.models):
        if name == "prediction" or head == given.heads[0]:  # the others have one kind of head
            train(name, model, head, corpus, validation, given.out / head, given.steps)


if __name__ == "__main__":
    main()
