"""Trains each backbone with and without the structured prediction layer, for the same CPU time, and scores all six.

    python benchmarks/motion_backbones.py CMU_FOLDER [--seconds 60] [--backbones rnn ...]

Nine training subjects are kept back, to choose by.
"""

import argparse
import functools
import itertools
from pathlib import Path

import numpy as np
import torch
from motion import LEADS, prediction_errors
from torch import Tensor, nn
from visavis.models.motion.conventions import HISTORY, KNOTS, knot_weights
from visavis.models.motion.networks.forecaster import Forecaster
from visavis.models.motion.networks.layers import DenseHead, StructuredHead
from visavis.models.motion.networks.poses import COUNT, straightened
from visavis.scene.body.skeleton import Motion, in_parents
from visavis.training.common.loop import Schedule, fit, training_device
from visavis.training.motion.data import Corpus, poses_of, read_clips
from visavis.training.motion.trainers import OPTIMISERS, prediction_loss

BACKBONES = ("rnn", "seq2seq", "transformer")
KEPT_BACK = (6, 12, 16, 26, 30, 55, 86, 131, 142)
# The dearer a backbone, the smaller its batch, so that each makes about as many updates in its time.
SEQUENCES = {"rnn": 42, "seq2seq": 21, "transformer": 10}
CHUNK_FRAMES = 120  # a multiple of the gap between scored frames


class StepDecoder(nn.Module):
    """The second half of a sequence-to-sequence model: it steps from knot to knot, fed its own last prediction."""

    def __init__(self, width: int, head: nn.Module) -> None:
        super().__init__()
        self.head, self.cell = head, nn.GRUCell(6 * COUNT, width)

    def forward(self, context: Tensor) -> Tensor:
        knots = [self.head(context)]
        for _ in KNOTS[1:]:
            context = self.cell(knots[-1].flatten(1), context)
            knots.append(knots[-1] * 0.7 + self.head(context))
        return torch.stack([knot.unflatten(2, (3, 2)) for knot in knots], 3).flatten(2)


def forecaster(backbone: str, structured: bool) -> Forecaster:
    network = Forecaster("rnn" if backbone == "seq2seq" else backbone, structured)
    if backbone == "seq2seq":
        width = network.backbone.width
        network.head = StepDecoder(width, (StructuredHead if structured else DenseHead)(width, 6))
    return network


@torch.no_grad()
def forecast(network: Forecaster, motion: Motion, frames: slice) -> np.ndarray:
    poses = poses_of(motion, network.kinematics)[:, None, [0] * HISTORY + list(range(frames.stop))]
    weights, state, parts = torch.from_numpy(knot_weights(LEADS)), torch.zeros(1, network.state_size), []
    wanted = slice(frames.start % frames.step, None, frames.step)
    for start in range(0, frames.stop - wanted.start, CHUNK_FRAMES):
        part, state = network(poses[:, :, start : start + CHUNK_FRAMES + HISTORY], weights, state, wanted)
        parts.append(network.kinematics.turned(straightened(part))[0])
    return in_parents(torch.cat(parts)[frames.start // frames.step :].numpy())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="CMU_FOLDER", help="holds train/ and test/")
    parser.add_argument("--seconds", type=float, default=60, help="of one core, for each")
    parser.add_argument("--backbones", nargs="+", choices=BACKBONES, default=BACKBONES)
    given = parser.parse_args()
    torch.set_num_threads(1)
    clips = list(read_clips(given.data / "train"))
    kept_back = {clip.name for clip in clips if int(clip.name.split("_")[0]) in KEPT_BACK}
    corpus = Corpus(clip for clip in clips if clip.name not in kept_back)
    validation = [clip.motion for clip in clips if clip.name in kept_back]
    test = [clip.motion for clip in read_clips(given.data / "test")]
    print("| Backbone | SPL | Weights | Validation, mm | Position, mm | Angle, degrees | PCK, % |\n" + "|---" * 7 + "|")
    for backbone, structured in itertools.product(given.backbones, (False, True)):
        torch.manual_seed(0)
        network = forecaster(backbone, structured).to(training_device())
        random = np.random.default_rng(0)
        loss = functools.partial(prediction_loss, network, corpus, random, sequences=SEQUENCES[backbone])
        fit(network, loss, OPTIMISERS(network), Schedule(seconds=given.seconds))
        network.cpu()
        checked, errors = (prediction_errors(each, functools.partial(forecast, network)) for each in (validation, test))
        cells = [" / ".join(f"{v:.1f}" for v in row) for row in (checked.mean(0)[:, 0], *errors.mean(0).T)]
        size = f"{sum(weights.numel() for weights in network.parameters()) / 1e6:.2f} M"
        print("|", " | ".join([backbone, "yes" if structured else "no", size, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
