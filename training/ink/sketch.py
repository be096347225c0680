"""Trains Sketch-RNN and its picture encoder, and writes their graphs."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ...models.ink.mixture import mixture_loss
from ...models.ink.planar import Drawing
from ...models.ink.sketch import FORM, LATENT, LAYERS, PIECES, ROWS, WIDTH, centred, cloud_of, rows_of
from ...models.ink.sketch_networks import CloudEncoder, RowDecoder, RowEncoder, standardised
from ...scene.ink.datasets import collect
from ...scene.progress import Progress
from ..common.loop import Loss, Recipe, training_device
from ..common.onnx_export import Free, export_graph

_ALPHABETS, _CHARACTERS, _SHOTS, _SHARPNESS = 8, 8, 3, 12.0
_BATCH, _PICTURES = 160, 48
_QUARTER, _MIRROR = np.array([[0, -1], [1, 0]]), np.diag([-1, 1])
_SYMMETRIES = np.array([np.linalg.matrix_power(_QUARTER, n) @ each for each in (np.eye(2), _MIRROR) for n in range(4)])
RECIPE = {"characters": 120.0, "drawing": 480.0, "detail": 360.0}
VALIDATION = ("Bengali", "Hebrew", "Armenian")


def contrastive_loss(encoder: CloudEncoder, clouds: np.ndarray, characters: np.ndarray, alphabets: np.ndarray) -> Loss:
    """A contrastive loss among characters of the same few alphabets. A turned or mirrored alphabet is a new one."""
    random, device = np.random.default_rng(0), training_device()
    order = np.lexsort((characters, alphabets))
    starts = np.flatnonzero(np.append(True, characters[order][1:] != characters[order][:-1]))
    counts, family = np.diff(starts, append=len(order)), alphabets[order][starts]
    members = {name: np.flatnonzero(family == name) for name in np.unique(family)}

    def loss_at(share: float) -> Tensor:
        drawn = [members[name] for name in random.choice(family, _ALPHABETS)]
        chosen = np.stack([random.choice(each, _CHARACTERS, replace=len(each) < _CHARACTERS) for each in drawn])
        symmetry = random.permutation(len(_SYMMETRIES))[:_ALPHABETS].repeat(_CHARACTERS * _SHOTS)
        classes = chosen.ravel().repeat(_SHOTS)
        batch = clouds[order[starts[classes] + random.integers(counts[classes])]]
        varied, _ = _warped(batch, np.zeros((len(batch), 0, 2)), symmetry, 1.0, random)
        forms = nn.functional.normalize(encoder(varied), dim=-1)
        labels = torch.as_tensor(classes * len(_SYMMETRIES) + symmetry, device=device)
        itself = torch.eye(len(labels), dtype=torch.bool, device=device)
        with torch.autocast(device.type, enabled=False):
            odds = (_SHARPNESS * forms @ forms.T - 1e4 * itself).log_softmax(-1)
        return -odds[(labels[:, None] == labels) & ~itself].mean()

    return loss_at


class SketchVae(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.rows, self.picture, self.decoder = RowEncoder(), CloudEncoder(LATENT, picture=True), RowDecoder()


def vae_loss(model: SketchVae, forms: CloudEncoder, clouds: np.ndarray, rows: np.ndarray, kl_weight: float) -> Loss:
    """The VAE's loss. Part of each batch is decoded from the picture encoder, which learns to match the strokes'."""
    random, device = np.random.default_rng(1), training_device()
    lengths = (rows[..., 4] == 0).sum(1) + 1

    def loss_at(share: float) -> Tensor:
        # Glyphs of about one length go together, so that little of a batch is padding.
        pool = random.integers(len(rows), size=4 * _BATCH)
        chosen = random.permutation(pool[lengths[pool].argsort()].reshape(4, _BATCH)[random.integers(4)])
        batch = rows[chosen, : lengths[chosen].max()]
        symmetry = random.integers(len(_SYMMETRIES), size=_BATCH) * (random.random(_BATCH) < 0.15 * (1 - share))
        cloud, points = _warped(clouds[chosen], batch[..., :2].cumsum(1), symmetry, 0.6, random)
        pens, origin = torch.as_tensor(batch[..., 2:], device=device), torch.zeros_like(points[:, :1])
        form = standardised(forms.to(device)(cloud))
        mean, log_deviation = model.rows(torch.cat([points.diff(dim=1, prepend=origin), pens], -1), form)
        divergence = (mean.square() + (2 * log_deviation).exp() - 1).sum(-1) / 2 - log_deviation.sum(-1)
        read, seen = torch.cat([form, mean], -1), model.picture(cloud[:_PICTURES])
        spread = torch.cat([torch.full_like(form, 0.2), log_deviation.exp()], -1)
        noise = torch.randn_like(read)
        latent = torch.cat([seen + 0.2 * noise[:_PICTURES], (read + spread * noise)[_PICTURES:]])
        apart = (seen - read[:_PICTURES].detach()).square()
        drawn = _drawing_loss(model.decoder, latent, points, pens)
        price = kl_weight * min(1, 0.05 + 3 * share)
        return (drawn.mean() + price * divergence.mean()) / 12 + apart[:, :FORM].mean() + apart[:, FORM:].mean() / 4

    return loss_at


def _drawing_loss(decoder: RowDecoder, latent: Tensor, points: Tensor, pens: Tensor) -> Tensor:
    """Each glyph's negative log-likelihood. Noise on the pen's position teaches the decoder to recover."""
    before = nn.functional.pad(points + 0.02 * torch.randn_like(points), (0, 0, 1, -1))
    rows = torch.cat([before.diff(dim=1, prepend=before[:, :1]), nn.functional.pad(pens, (0, 0, 1, -1))], -1)
    state = latent.new_zeros(2, LAYERS, len(latent), WIDTH)
    offsets, odds, _ = decoder(latent, rows, before, state, latent.new_ones(()))
    moving = mixture_loss(offsets, points - before) * (1 - pens[..., 2])
    return (moving - 2 * (odds.log_softmax(-1) * pens).sum(-1) * (1 - rows[..., 4])).sum(1)


def _warped(
    clouds: np.ndarray, points: np.ndarray, symmetry: np.ndarray, amount: float, random: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Each cloud and its `points` under one random smooth warp, as another person might draw them, and recentred."""
    x, y = np.concatenate([clouds[..., :2], clouds[..., 2:4], points], 1, dtype=np.float32).transpose(2, 0, 1)
    warp = amount * random.normal(0, [0.13, 0.13, 0.07, 0.07, 0.07], (len(clouds), 2, 5)) + np.eye(2, 5)
    moved = (_SYMMETRIES[symmetry] @ warp).astype(np.float32) @ np.stack([x, y, x * y, x * x, y * y], 1)
    low, high = moved.min(-1, keepdims=True), moved.max(-1, keepdims=True)
    moved = (2 * moved - low - high) / np.maximum((high - low).max(1, keepdims=True), 1e-3)
    starts, ends, rest = torch.as_tensor(moved, device=training_device()).mT.tensor_split([PIECES, 2 * PIECES], 1)
    return torch.cat([starts, ends, torch.as_tensor(clouds[..., 4:], device=rest.device)], -1), rest


def _encode(forms: CloudEncoder, ductus: RowEncoder, clouds: Tensor, rows: Tensor) -> Tensor:
    form = standardised(forms(clouds))
    return torch.cat([form, ductus(rows, form)[0]], -1)


def train_sketch(data: Path, out: Path, seconds: float | None, report: Progress) -> None:
    """Train Sketch-RNN into `out`. `data` holds Omniglot's background alphabets, or else the user's own ink files."""
    torch.manual_seed(0)
    drawings, characters, alphabets = training_glyphs(data)
    # Lone strokes are drawn too, since `ink map` and `ink redraw` encode them.
    strokes = [[stroke] for each in drawings if len(each) > 1 for stroke in each]
    glyphs = [centred(each)[0] for each in drawings + strokes[::12]]
    clouds, rows = np.stack(list(map(cloud_of, glyphs))), np.stack(list(map(rows_of, glyphs)))
    recipe, forms, model = Recipe(RECIPE, out, seconds, report), CloudEncoder(), SketchVae()
    recipe.train("characters", forms, contrastive_loss(forms, clouds, characters, alphabets))
    model.picture.layers[1:].load_state_dict(forms.layers[1:].state_dict())
    # While the ductus is dear, the decoder learns to draw from the form; once it is cheap, to follow one hand.
    for stage, kl_weight in (("drawing", 0.5), ("detail", 0.04)):
        recipe.train(stage, model, vae_loss(model, forms, clouds, rows, kl_weight))
    encoder = partial(_encode, forms.cpu(), model.rows)
    some = np.random.default_rng(0).integers(len(drawings), size=(8, 512))
    latents = torch.cat([encoder(torch.from_numpy(clouds[each]), torch.from_numpy(rows[each])) for each in some])

    batch = Free(3)
    cloud, latent = {"clouds": (batch, PIECES, 5)}, (batch, LATENT)
    export_graph(encoder, cloud | {"rows": (batch, ROWS, 5)}, ["latents"], out / "ink_sketch_encoder.onnx")
    export_graph(model.picture, cloud, ["latents"], out / "ink_sketch_picture.onnx")
    export_graph(_prior(latents), {"noise": latent}, ["latents"], out / "ink_sketch_prior.onnx")
    step = {"latents": latent, "rows": (batch, 1, 5), "positions": (batch, 1, 2)}
    inputs = step | {"state": (2, LAYERS, batch, WIDTH), "fresh": ()}
    export_graph(model.decoder, inputs, ["offsets", "pens", "next_state"], out / "ink_sketch_decoder.onnx")


def training_glyphs(data: Path) -> tuple[list[Drawing], np.ndarray, np.ndarray]:
    """The drawings, with each one's character and alphabet."""
    found = collect([data], "omniglot50_background")
    glyphs = [glyph for glyph in found if glyph.alphabet not in VALIDATION] or found
    characters, alphabets = np.array([(glyph.character, glyph.alphabet) for glyph in glyphs]).T
    return [glyph.strokes for glyph in glyphs], characters, alphabets


def _prior(latents: Tensor) -> nn.Linear:
    """A layer that maps white noise to the Gaussian that fits `latents`, which the contrastive loss leaves uneven."""
    prior = nn.Linear(LATENT, LATENT).requires_grad_(False)
    prior.weight.copy_(torch.linalg.cholesky(latents.T.cov() + 1e-3 * torch.eye(LATENT)))
    prior.bias.copy_(latents.mean(0))
    return prior
