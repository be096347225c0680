"""What the recogniser learns from: composed lines, real ones, and drawings."""

from collections import deque
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ...models.ink.handwriting_networks import Recogniser
from ...models.ink.line_picture import BANDS, CHANNELS, FRAME_PX, ROWS, LinePicture, line_picture, text_lines
from ...models.ink.planar import BLANK, DRAWN, Drawing, distances, numbered
from ..common.loop import Loss, training_device
from .composing import LineComposer, made_up_text, warped

_COLUMNS, _CHARACTERS = 4096, 280  # in a batch
_LENGTHS = (1, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 8, 8, 9, 10, 10, 12, 14, 16, 20, 28)
_UNKNOWN, _DRAWINGS, _ECHOES = -100, 0.04, 1000
_Example = tuple[str, LinePicture, np.ndarray | None]  # the last is the character that each point belongs to


def reader_loss(
    network: Recogniser,
    composer: LineComposer,
    words: Sequence[str],
    lines: Sequence[tuple[str, Drawing]],
    drawings: Sequence[Drawing],
) -> Loss:
    random, chance, device = np.random.default_rng(0), composer.chance, training_device()
    real_share, waiting = min(0.6, len(lines) / 200), dict[int, list[_Example]]()
    used = deque[_Example](maxlen=2 * _ECHOES)

    def example() -> _Example:
        if chance.random() < real_share:
            text, strokes = chance.choice(lines)
            return text, line_picture(_varied_line(strokes, random)), None
        if drawings and chance.random() < _DRAWINGS:
            drawing = chance.choice(drawings)
            strokes = [drawing[index] for index in chance.choice(text_lines(drawing))]
            # A ring or a line is as much a letter as a drawing.
            if sum(distances(each)[-1] for each in strokes) > 4 * np.ptp(np.concatenate(strokes), axis=0).max():
                return DRAWN, line_picture(_varied_line(strokes, random)), None
        strokes, owners = composer.line(text := made_up_text(chance.choice(_LENGTHS), chance, words))
        return text, line_picture(strokes, chance.lognormvariate(0.03, 0.13), chance.gauss(0, 0.07)), owners

    def loss_at(_share: float) -> Tensor:
        # Pictures wait for others of their width. Batches of few shapes waste little, and reuse compiled kernels.
        columns, examples = _COLUMNS, list[_Example]()
        while len(examples) < max(_COLUMNS // columns, 1):
            # Composing costs nearly as much as learning, so most lines are used a second time, a while later.
            if len(used) > _ECHOES and chance.random() < 0.45:
                made = used.popleft()
            else:
                used.append(made := example())
            width = made[1].pixels.shape[1]
            columns = -(-width // (step := 2 ** max(width.bit_length() - 3, 4))) * step
            (examples := waiting.setdefault(columns, [])).append(made)
        del waiting[columns]
        pictures, centres, offsets = (torch.from_numpy(each).to(device) for each in _batch(examples, columns))
        scores, guessed = network(pictures)
        targets = torch.from_numpy(numbered("".join(text for text, _, _ in examples))).to(device)
        frames = torch.tensor([picture.pixels.shape[1] // FRAME_PX for _, picture, _ in examples])
        lengths = torch.tensor([len(text) for text, _, _ in examples])
        by_frame = scores.transpose(0, 1)
        spelling = nn.functional.ctc_loss(by_frame, targets, frames, lengths, BLANK, "sum", zero_infinity=True)
        # CTC alone would put a character's peak anywhere; points can be labelled only if it is at the centre.
        centring = nn.functional.nll_loss(scores.flatten(0, 1), centres.flatten(), reduction="sum")
        known = offsets.isfinite()
        pointing = nn.functional.smooth_l1_loss(guessed[known], offsets[known], reduction="sum")
        return (spelling + 0.15 * centring + 0.03 * pointing) / _CHARACTERS

    return loss_at


def _varied_line(strokes: Drawing, random: np.random.Generator) -> Drawing:
    points = np.concatenate(strokes)
    points = (points - points.mean(0)) / (3.6 * points[:, 1].std() or 1)
    points = warped(points[None], random, 0.025)[0] @ (np.eye(2) + random.normal(0, [[0.12, 0.01], [0.15, 0]]))
    return np.split(points, np.cumsum([len(stroke) for stroke in strokes])[:-1])


def _batch(examples: Sequence[_Example], columns: int) -> tuple[np.ndarray, ...]:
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
