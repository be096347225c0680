"""Trains Sketch-RNN and its picture encoder, and writes their graphs."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ...models.ink.glyphs import LATENT, LAYERS, PIECES, ROWS, WIDTH, centred, cloud_of, rows_of
from ...models.ink.planar import Drawing
from ...models.ink.sketch_networks import CloudEncoder, RowEncoder, standardised
from ...scene.ink.collecting import collect
from ..graphs import export_graph
from .course import Course
from .glyph_losses import Drawer, drawing, telling_apart

RECIPE = {"characters": 120.0, "drawing": 480.0, "detail": 360.0}
VALIDATION = ("Bengali", "Hebrew", "Armenian")


class _Encoder(nn.Module):
    def __init__(self, forms: CloudEncoder, rows: RowEncoder) -> None:
        super().__init__()
        self.forms, self.rows = forms, rows

    def forward(self, clouds: Tensor, rows: Tensor) -> Tensor:
        form = standardised(self.forms(clouds))
        return torch.cat([form, self.rows(rows, form)[0]], -1)


def train_sketch(data: Path, out: Path, seconds: float | None, report: Callable[[str, float], None]) -> None:
    """`data` holds Omniglot's background alphabets, or else ink files of the user's own."""
    torch.manual_seed(0)
    drawings, characters, alphabets = training_glyphs(data)
    # Lone strokes are drawn too, since `ink map` and `ink redraw` encode them.
    strokes = [[stroke] for each in drawings if len(each) > 1 for stroke in each]
    glyphs = [centred(each)[0] for each in drawings + strokes[::12]]
    clouds, rows = np.stack(list(map(cloud_of, glyphs))), np.stack(list(map(rows_of, glyphs)))
    course, forms, model = Course(RECIPE, out, seconds, report), CloudEncoder(), Drawer()
    course.train("characters", forms, telling_apart(forms, clouds, characters, alphabets))
    model.picture.layers[1:].load_state_dict(forms.layers[1:].state_dict())
    # While the ductus is dear, the decoder learns to draw from the form; once it is cheap, to follow one hand.
    for stage, kl_weight in (("drawing", 0.5), ("detail", 0.04)):
        course.train(stage, model, drawing(model, forms, clouds, rows, kl_weight))
    encoder = _Encoder(forms.cpu(), model.rows)
    some = np.random.default_rng(0).integers(len(drawings), size=(8, 512))
    latents = torch.cat([encoder(torch.from_numpy(clouds[each]), torch.from_numpy(rows[each])) for each in some])
    _export(encoder, model, _prior(latents), out)


def training_glyphs(data: Path) -> tuple[list[Drawing], np.ndarray, np.ndarray]:
    """The drawings, with each one's character and alphabet."""
    found = collect([data], "omniglot50_background")
    glyphs = [glyph for glyph in found if glyph.alphabet not in VALIDATION] or found
    characters, alphabets = np.array([(glyph.character, glyph.alphabet) for glyph in glyphs]).T
    return [glyph.strokes for glyph in glyphs], characters, alphabets


def _prior(latents: Tensor) -> nn.Linear:
    """Turns white noise into the Gaussian that fits `latents`; the class loss leaves the form far from white."""
    prior = nn.Linear(LATENT, LATENT).requires_grad_(False)
    prior.weight.copy_(torch.linalg.cholesky(latents.T.cov() + 1e-3 * torch.eye(LATENT)))
    prior.bias.copy_(latents.mean(0))
    return prior


def _export(encoder: _Encoder, model: Drawer, prior: nn.Linear, out: Path) -> None:
    clouds, latents = {"clouds": torch.zeros(3, PIECES, 5)}, torch.zeros(3, LATENT)
    glyphs = clouds | {"rows": torch.zeros(3, ROWS, 5)}
    export_graph(encoder, glyphs, ["latents"], out / "ink_sketch_encoder.onnx", dict.fromkeys(glyphs, (0,)))
    export_graph(model.picture, clouds, ["latents"], out / "ink_sketch_picture.onnx", {"clouds": [0]})
    export_graph(prior, {"noise": latents}, ["latents"], out / "ink_sketch_prior.onnx", {"noise": [0]})
    step = {"latents": latents, "rows": torch.zeros(3, 1, 5), "positions": torch.zeros(3, 1, 2)}
    inputs = step | {"state": torch.zeros(2, LAYERS, 3, WIDTH), "fresh": torch.ones(())}
    free = dict.fromkeys(step, (0,)) | {"state": (2,)}
    export_graph(model.decoder, inputs, ["offsets", "pens", "next_state"], out / "ink_sketch_decoder.onnx", free)
