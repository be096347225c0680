"""DeepWriting's networks: the recogniser, and the conditional variational RNN that writes."""

import itertools
from typing import Any

import torch
from torch import Tensor, nn

from .line_picture import BANDS, CHANNELS, ROWS
from .mixture import MixtureHead
from .planar import ALPHABET
from .writer import MEMORY, OUTLINE_SIZE, PEN_STATES, STEP

CONTENT_SIZE, FORM_SIZE, STYLE_SIZE = 16, 32, 16


def _convolution(before: int, after: int, size: tuple[int, int], stride: tuple[int, int] = (1, 1)) -> nn.Module:
    layer = nn.Conv2d(before, after, size, stride, padding=1, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


def _layers(*sizes: int) -> nn.Sequential:
    pairs = itertools.pairwise(sizes)
    return nn.Sequential(*(part for before, after in pairs for part in (nn.Linear(before, after), nn.SiLU())))


class _Lstm(nn.LSTM):
    """Exports as ONNX's own operator. Tracing torch's over a free length takes ten seconds."""

    def forward(self, inputs: Tensor, state: Any = None) -> Any:  # type: ignore[override]
        if not torch.onnx.is_in_onnx_export():
            return super().forward(inputs, state)
        size, ways = self.hidden_size, ["", "_reverse"][: 1 + self.bidirectional]

        def gates(name: str) -> Tensor:
            each = torch.stack([getattr(self, f"{name}_l0{way}") for way in ways]).split(size, 1)
            return torch.cat([each[0], each[3], each[1], each[2]], 1)

        weights = [gates("weight_ih"), gates("weight_hh"), torch.cat([gates("bias_ih"), gates("bias_hh")], 1)]
        kept = (len(ways), inputs.shape[0], size)
        outputs, *after = torch.onnx.ops.symbolic_multi_out(
            "LSTM", [inputs.transpose(0, 1), *weights, *([None, *state] if state else [])],
            {"hidden_size": size, "direction": "bidirectional" if self.bidirectional else "forward"},
            dtypes=[inputs.dtype] * 3, shapes=[(inputs.shape[1], *kept), kept, kept], version=18,
        )  # fmt: skip
        return outputs.permute(2, 0, 1, 3).flatten(2), after


class Recogniser(nn.Module):
    """Convolutions over a line's picture, then an LSTM in both directions along it."""

    def __init__(self) -> None:
        super().__init__()
        self.shapes = nn.Sequential(
            _convolution(CHANNELS, 32, (4, 4), (2, 2)),
            _convolution(32, 64, (4, 4), (2, 2)),
            _convolution(64, 64, (3, 3)),
            _convolution(64, 64, (3, 3)),
            _convolution(64, 96, (3, 3), (2, 1)),
            nn.Conv2d(96, 192, (ROWS // 8, 3), padding=(0, 1), bias=False),
            nn.BatchNorm2d(192),
            nn.ReLU(inplace=True),
        )
        self.context = _Lstm(192, 96, batch_first=True, bidirectional=True)
        self.dropout = nn.Dropout(0.1)
        self.head = nn.Linear(384, 2 * (len(ALPHABET) + 1 + BANDS))

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """Pictures are (lines, ROWS, columns, CHANNELS). For each frame of two columns, this gives two things.

        One is the log probability of each character, and last of none. The other is, for each band of rows, how many
        frames to the right of the ink there the centre of its character lies.
        """
        shapes = self.shapes(pictures.permute(0, 3, 1, 2))[:, :, 0].transpose(1, 2)
        features = self.dropout(torch.cat([shapes, self.context(shapes)[0]], -1))
        frames = self.head(features).float().unflatten(-1, (2, -1)).flatten(1, 2)
        return frames[..., :-BANDS].log_softmax(-1), 2 * frames[..., -BANDS:]


class GlyphEncoder(nn.Module):
    """Infers the latents of one written character."""

    def __init__(self) -> None:
        super().__init__()
        self.characters = nn.Embedding(len(ALPHABET), 24)
        self.features = _layers(OUTLINE_SIZE, 256, 256)
        self.content = nn.Linear(256, CONTENT_SIZE)
        self.manner = nn.Sequential(*_layers(256 + 24, 192), nn.Linear(192, 2 * FORM_SIZE + STYLE_SIZE))

    def forward(self, outlines: Tensor, characters: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The Gaussian latent's mean, a vote for the writer's style, that latent's log deviation, and the content."""
        features = self.features(outlines)
        manner = self.manner(torch.cat([features, self.characters(characters.long())], -1)).float()
        form, style, log_deviation = manner.split([FORM_SIZE, STYLE_SIZE, FORM_SIZE], -1)
        return form, style, log_deviation - 2, self.content(features).float()


class GlyphPrior(nn.Module):
    """The prior over a glyph's latents, given its character and a writer's style."""

    def __init__(self) -> None:
        super().__init__()
        self.components = nn.Embedding(len(ALPHABET), CONTENT_SIZE)
        self.characters = nn.Embedding(len(ALPHABET), 48)
        self.features = _layers(48 + STYLE_SIZE, 192, 192)
        self.forms = MixtureHead(192, 6, FORM_SIZE, least_deviation=0.05)

    def forward(self, characters: Tensor, styles: Tensor) -> tuple[Tensor, Tensor]:
        """A mixture over the Gaussian latent, and the mean of the character's component of the content latent."""
        features = self.features(torch.cat([self.characters(characters.long()), styles], -1))
        return self.forms(features), self.components(characters.long())


class PenDecoder(nn.Module):
    """An LSTM that predicts the pen's next offset and state within one character."""

    def __init__(self) -> None:
        super().__init__()
        self.plan = _layers(CONTENT_SIZE + FORM_SIZE + STYLE_SIZE, 192, 88)
        self.recurrence = _Lstm(88 + 6, MEMORY, batch_first=True)
        self.features = _layers(MEMORY + 6, 128)
        self.offset = MixtureHead(128, 4, least_deviation=0.06)
        self.state = nn.Linear(128, PEN_STATES)

    def forward(self, latents: Tensor, seen: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The next offset's mixture in steps, the logits of the pen's state there, and the LSTM's new memory.

        `latents` are content, form and style, side by side. `seen` is (glyphs, points, 4): the pen's place, whether it
        has just lifted, and the points so far. `memory` is (2, glyphs, MEMORY).
        """
        place, lifted, count = seen.split([2, 1, 1], -1)
        pen = torch.cat([place * (0.4 / STEP), lifted * 2, count / 12, (count / 3).sin(), (count / 3).cos()], -1)
        plan = self.plan(latents)[:, None].expand(-1, seen.shape[1], -1)
        outputs, after = self.recurrence(torch.cat([plan, pen], -1), (memory[:1], memory[1:]))
        features = self.features(torch.cat([outputs, pen], -1))
        return self.offset(features), self.state(features).float(), torch.cat(after)
