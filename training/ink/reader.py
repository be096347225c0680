"""Teaches the recogniser from composed lines, and from real ones where there are any."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ...models.ink.handwriting_networks import Recogniser
from ...models.ink.letters import ALPHABET, numbered
from ...models.ink.line_picture import BANDS, CHANNELS, FRAME_PX, ROWS, LinePicture, line_picture
from ...models.ink.planar import Drawing
from ..common.loop import Loss, training_device
from .composing import Composer, WriterSamples, made_up_text, warped

_CHARACTERS = 200  # in a batch
_LENGTHS = (1, 2, 3, 4, 5, 6, 8, 8, 10, 12, 12, 16, 16, 20, 25, 33)
_UNKNOWN = -100


def reader_loss(network: Recogniser, hands: list[WriterSamples], lines: Sequence[tuple[str, Drawing]]) -> Loss:
    composer, random = Composer(hands, seed=0), np.random.default_rng(0)
    chance, device = composer.chance, training_device()
    real_share = min(0.5, len(lines) / 200)

    def loss_at(_share: float) -> Tensor:
        examples: list[tuple[str, LinePicture, np.ndarray | None]] = []
        if chance.random() < real_share:
            while sum(len(text) for text, _, _ in examples) < _CHARACTERS and len(examples) < 40:
                text, strokes = chance.choice(lines)
                examples.append((text, line_picture(_varied_line(strokes, random)), None))
        else:
            length = chance.choice(_LENGTHS)
            for _ in range(_CHARACTERS // (length + 3)):
                text = made_up_text(length, chance)
                strokes, owners = composer.line(text)
                examples.append((text, line_picture(strokes), owners))
        pictures, centres, offsets = (torch.from_numpy(each).to(device) for each in _batch(examples))
        scores, guessed = network(pictures)
        targets = torch.from_numpy(numbered("".join(text for text, _, _ in examples))).to(device)
        frames = torch.tensor([picture.pixels.shape[1] // FRAME_PX for _, picture, _ in examples])
        lengths = torch.tensor([len(text) for text, _, _ in examples])
        by_frame, blank = scores.transpose(0, 1), len(ALPHABET)
        spelling = nn.functional.ctc_loss(by_frame, targets, frames, lengths, blank, "sum", zero_infinity=True)
        # CTC alone would put a character's peak anywhere; points can be labelled only if it is at the centre.
        centring = nn.functional.nll_loss(scores.flatten(0, 1), centres.flatten(), reduction="sum")
        known = offsets.isfinite()
        pointing = nn.functional.smooth_l1_loss(guessed[known], offsets[known], reduction="sum")
        return (spelling + 0.15 * centring + 0.03 * pointing) / len(targets)

    return loss_at


def _varied_line(strokes: Drawing, random: np.random.Generator) -> Drawing:
    points = np.concatenate(strokes)
    points = (points - points.mean(0)) / (3.6 * points[:, 1].std() or 1)
    points = warped(points[None], random, 0.025)[0] @ (np.eye(2) + random.normal(0, [[0.12, 0.01], [0.15, 0]]))
    return np.split(points, np.cumsum([len(stroke) for stroke in strokes])[:-1])


def _batch(examples: Sequence[tuple[str, LinePicture, np.ndarray | None]]) -> tuple[np.ndarray, ...]:
    columns = -(-max(picture.pixels.shape[1] for _, picture, _ in examples) // 16) * 16
    pictures = np.zeros((len(examples), ROWS, columns, CHANNELS), np.float32)
    centres = np.full((len(examples), columns // FRAME_PX), _UNKNOWN)
    offsets = np.full((*centres.shape, BANDS), np.nan, np.float32)
    for row, (text, picture, owners) in enumerate(examples):
        pictures[row, :, : picture.pixels.shape[1]] = picture.pixels
        if owners is None:
            continue
        counts = np.bincount(owners)
        middles = np.bincount(owners, picture.places[:, 0]) / np.maximum(counts, 1) / FRAME_PX
        frames, bands = picture.cells()
        offsets[row, frames, bands] = middles[owners] - frames - 0.5
        centres[row, middles[counts > 0].astype(int)] = numbered(text)[counts > 0]
    return pictures, centres, offsets
