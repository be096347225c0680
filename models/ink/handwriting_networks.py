"""DeepWriting's networks: the recogniser, and the conditional variational RNN that writes."""

import itertools
from typing import Any

import torch
from torch import Tensor, nn

from .line_picture import BANDS, CHANNELS, ROWS
from .mixture import MixtureHead
from .planar import ALPHABET, CHARACTERS, DRAWN, parts_of
from .writer import CONTEXT_SIZE, MEMORY, OUTLINE_SIZE, PEN_STATES, STEP

CONTENT_SIZE, FORM_SIZE, STYLE_SIZE = 16, 32, 16
LATENT_SIZE = CONTENT_SIZE + FORM_SIZE + STYLE_SIZE + CONTEXT_SIZE


class NormedConvolution(nn.Module):
    """A normalised convolution, added to its input if they are alike. Its weights are one matrix, which Muon needs."""

    def __init__(self, before: int, after: int, size: tuple[int, int], stride: tuple[int, int] = (1, 1)) -> None:
        super().__init__()
        self._shape, self._stride, self._residual = (after, *size, before), stride, before == after
        self.filters, self.norm = nn.Linear(before * size[0] * size[1], after, bias=False), nn.BatchNorm2d(after)

    def forward(self, inputs: Tensor) -> Tensor:
        filters = self.filters.weight.view(self._shape).permute(0, 3, 1, 2)
        padding = (int(inputs.shape[2] > self._shape[1]), 1)
        outputs = self.norm(nn.functional.conv2d(inputs, filters, None, self._stride, padding))
        return (outputs + inputs if self._residual else outputs).relu_()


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
            NormedConvolution(CHANNELS, 32, (4, 4), (2, 2)),
            NormedConvolution(32, 64, (4, 4), (2, 2)),
            NormedConvolution(64, 64, (3, 3)),
            NormedConvolution(64, 96, (3, 3), (2, 1)),
            NormedConvolution(96, 96, (3, 3)),
            NormedConvolution(96, 192, (ROWS // 8, 3)),
            NormedConvolution(192, 192, (1, 3)),
        )
        self.context = _Lstm(192, 96, batch_first=True, bidirectional=True)
        self.dropout = nn.Dropout(0.1)
        # An accented letter's score is its base's plus its accent's, so that rare ones learn from common ones.
        parts = ["".join(parts_of(each)) for each in ALPHABET + DRAWN]
        known = sorted(set("".join(parts)))
        sums = torch.tensor([[float(part in each) for each in parts] for part in known])
        self.sums = nn.Buffer(torch.block_diag(sums, torch.eye(1 + BANDS)))
        self.head = nn.Linear(384, 2 * len(self.sums))

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """Pictures are (lines, ROWS, columns, CHANNELS). For each frame of two columns, this gives two things.

        One is the log probability of each character, of a drawing, and last of none. The other is, for each band of
        rows, how many frames to the right of the ink there the centre of its character lies.
        """
        shapes = self.shapes(pictures.permute(0, 3, 1, 2))[:, :, 0].transpose(1, 2)
        features = self.dropout(torch.cat([shapes, self.context(shapes)[0]], -1))
        frames = (self.head(features).unflatten(-1, (2, -1)).flatten(1, 2) @ self.sums).float()
        return frames[..., :-BANDS].log_softmax(-1), 2 * frames[..., -BANDS:]


class GlyphEncoder(nn.Module):
    """Infers the latents of one written character."""

    def __init__(self) -> None:
        super().__init__()
        self.characters = nn.Embedding(CHARACTERS, 24)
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
        self.components = nn.Embedding(CHARACTERS, CONTENT_SIZE)
        self.characters = nn.Embedding(CHARACTERS, 48)
        self.features = _layers(48 + STYLE_SIZE, 192, 192)
        self.forms = MixtureHead(192, 6, FORM_SIZE, least_deviation=0.05)

    def forward(self, characters: Tensor, styles: Tensor) -> tuple[Tensor, Tensor]:
        """A mixture over the Gaussian latent, and the mean of the character's component of the content latent."""
        features = self.features(torch.cat([self.characters(characters.long()), styles], -1))
        return self.forms(features), self.components(characters.long())


class PenDecoder(nn.Module):
    """An LSTM that predicts the pen's next offset and state within one character, its joins included."""

    def __init__(self) -> None:
        super().__init__()
        self.plan = _layers(LATENT_SIZE, 256, 90)
        self.recurrence = _Lstm(90 + 6, MEMORY, batch_first=True)
        self.features = _layers(MEMORY + 6, 128)
        self.offset = MixtureHead(128, 4, least_deviation=0.06)
        self.state = nn.Linear(128, PEN_STATES)

    def forward(self, latents: Tensor, seen: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The next offset's mixture in steps, the logits of the pen's state there, and the LSTM's new memory.

        `latents` are content, form, style and context, side by side. `seen` is (glyphs, points, 4): the pen's place,
        whether it has just lifted, and the points so far. `memory` is (2, glyphs, MEMORY).
        """
        place, lifted, count = seen.split([2, 1, 1], -1)
        pen = torch.cat([place * (0.4 / STEP), lifted * 2, count / 12, (count / 3).sin(), (count / 3).cos()], -1)
        plan = self.plan(latents)[:, None].expand(-1, seen.shape[1], -1)
        outputs, after = self.recurrence(torch.cat([plan, pen], -1), (memory[:1], memory[1:]))
        features = self.features(torch.cat([outputs, pen], -1))
        return self.offset(features), self.state(features).float(), torch.cat(after)
