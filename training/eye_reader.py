"""Trains the eye reader on painted eyes and writes `assets/eye_reader.npz`: `python -m visavis.training.eye_reader`."""

import itertools
import math

import torch
from torch import Tensor
from torch.nn import functional

from ..models.face.networks import EYE_STRIDES, read_eyes
from ..scene.face.crops import EYE_HEIGHT, EYE_WIDTH, MM_PER_PIXEL
from ..scene.storage.containers import save_npz
from ..scene.storage.files import asset
from .common.loop import Schedule, fit, parameters_of

_FINE = 2
_SKINS = torch.tensor([[0.93, 0.76, 0.68], [0.82, 0.6, 0.46], [0.56, 0.36, 0.25], [0.28, 0.18, 0.14]])
_IRISES = torch.tensor([[0.08, 0.06, 0.05]] * 2 + [[0.24, 0.15, 0.09], [0.36, 0.33, 0.2], [0.35, 0.45, 0.52]])
_SCLERA, _CARUNCLE = torch.tensor([[1, 0.94, 0.91], [0.85, 0.62, 0.62]])[..., None, None]  # tints
_CHANNELS, _HIDDEN = (3, 16, 32, 32, 48), 96
_EXAMPLES, _BATCH, _STEPS = 160_000, 128, 22_000


class _Brush:
    """Random numbers and soft shapes for a batch. Lengths are in millimetres; values broadcast over pictures."""

    def __init__(self, count: int) -> None:
        self.count, step = count, MM_PER_PIXEL / _FINE
        self.x = (torch.arange(EYE_WIDTH * _FINE) - (EYE_WIDTH * _FINE - 1) / 2).reshape(1, 1, 1, -1) * step
        self.y = (torch.arange(EYE_HEIGHT * _FINE) - (EYE_HEIGHT * _FINE - 1) / 2).reshape(1, 1, -1, 1) * -step

    def between(self, low: float, high: float, channels: int = 1) -> Tensor:
        return low + (high - low) * torch.rand(self.count, channels, 1, 1)

    def about(self, spread: float, channels: int = 1) -> Tensor:
        return spread * torch.randn(self.count, channels, 1, 1)

    def chance(self, share: float) -> Tensor:
        return (self.between(0, 1) < share).float()

    def pick(self, colours: Tensor) -> Tensor:
        first, second = colours[torch.randint(len(colours), (2, self.count))][..., None, None]
        return first.lerp(second, self.between(0, 0.5)) * self.about(0.06, 3).exp()

    def mottle(self, rows: int, columns: int) -> Tensor:
        size = (EYE_HEIGHT * _FINE, EYE_WIDTH * _FINE)
        return functional.interpolate(torch.randn(self.count, 1, rows, columns), size, mode="bilinear")

    def blob(self, x: Tensor, y: Tensor, width: Tensor, height: Tensor) -> Tensor:
        return _edge((1 - torch.hypot((self.x - x) / width, (self.y - y) / height)) * torch.minimum(width, height))


def _edge(inside: Tensor, softness: Tensor | float = 0.35) -> Tensor:
    return (0.5 + inside / (2 * softness)).clamp(0, 1)


def paint_eyes(count: int) -> tuple[Tensor, Tensor]:
    """Synthetic close-ups of eyes, and their truth in millimetres, (count, 3): the iris's x and y, and the gap."""
    b = _Brush(count)
    kind = b.between(0, 1)
    gap = torch.where(kind < 0.18, 0, torch.where(kind < 0.4, b.between(0, 6), b.between(5, 11) + b.between(0, 3.5)))
    middle_x, middle_y, squeeze = b.about(1.1), b.about(1.0), 1 - 0.45 * b.between(0, 1) ** 3
    half, sag = b.between(11, 16.5) * squeeze, b.between(-1.5, 3) + gap * b.between(0, 0.25)
    along = (b.x - middle_x) / half
    arch, taper = (1 - along**2).clamp(min=-0.6), (1 - along**2).clamp(min=0)
    lower = middle_y + b.about(1.2) * along - sag * arch * (1 + b.about(0.2) * along)
    upper = lower + gap * taper ** b.between(0.6, 1.1) * (1 + b.about(0.2) * along)
    above, below, span = b.y - upper, lower - b.y, _edge((1.12 - along.abs()) * half, 2.0)

    skin = b.pick(_SKINS)
    hair = torch.minimum(skin * 0.5, b.between(0.02, 0.2)) * b.about(0.1, 3).exp()
    lid, fold = b.between(2, 7) + (10 - gap).clamp(min=0) * b.between(0.3, 0.9), b.between(0.5, 2.5)
    make_up = b.chance(0.3) * b.between(0, 0.85) * span * _edge(lid - above, 3.0) * _edge(b.between(0, 3) - below, 1.5)
    picture = skin.lerp(hair + b.between(0, 0.15, 3), make_up)
    picture = picture * (1 - b.between(0, 0.5) * span * _edge(fold / 2 - (above - lid * arch).abs(), fold))
    picture = picture * (1 - b.between(-0.15, 0.3) * span * _edge(1 - (below - b.between(2, 8) * arch).abs(), 1.5))
    brow = _edge(b.y - b.between(9, 24) + b.between(0, 0.02) * (b.x - b.about(5)) ** 2 + b.mottle(12, 20), 1.5)
    picture = picture.lerp(hair, brow * b.between(0.3, 1) * _edge(above - 2, 1.0))
    picture = picture * (1 + b.between(-0.1, 0.3) * _edge(0.6 - (below - 0.4).abs()) * taper.sqrt() * _edge(gap - 1, 1))
    # Lashes stand above an open eye and lie below a shut one.
    thick = b.between(0.2, 1.5) + b.between(0, 1.4) ** 2
    fringe = span * (thick * (0.7 + 0.3 * along) * (1 + 0.3 * b.mottle(1, 30))).clamp(min=0)
    lashes = _edge(fringe - (above - fringe * (gap / 4 - 0.7).clamp(max=0.8)).abs(), b.between(0.4, 1.2))
    lashes = lashes * b.between(0.4, 1) + b.between(0, 0.8) ** 2 * span * _edge(0.6 - (below - b.between(0, 1.5)).abs())
    picture = picture.lerp(hair, lashes.clamp(max=1))

    iris_x = middle_x + (b.about(0.27) * half).clamp(-0.7 * half, 0.7 * half)
    iris_y = middle_y - sag + 0.5 * gap + b.between(0, 2) + b.about(1.9).clamp(-4.5, 4.5)
    radius = b.between(4.9, 7)
    out = torch.hypot((b.x - iris_x) / (squeeze * b.between(0.85, 1.03)), b.y - iris_y)
    iris = b.pick(_IRISES) * (1 + 0.15 * b.mottle(20, 26)) * (1 - b.between(0, 0.6) * _edge(out - radius + 1, 0.8))
    white = b.between(0.3, 0.95) * (0.65 + 0.4 * skin.amax(1, keepdim=True)) * _SCLERA
    ball = (white * (1 - b.between(0, 0.5) * along**2)).lerp(iris, _edge(radius - out, b.between(0.3, 0.8)))
    ball = ball * (1 - 0.85 * _edge(b.between(1.2, 3.2) - out))
    ball = ball.lerp(skin * _CARUNCLE, _edge(-along - b.between(0.65, 1), 0.1))
    ball = ball * (1 - b.between(0, 0.7) * _edge(above + b.between(0.5, 3), 2.0))
    for share in (0.8, 0.35):
        glint = b.blob(iris_x + b.about(2.4), iris_y + b.about(2) + 1, b.between(0.4, 1.9), b.between(0.4, 1.6))
        ball = ball + b.chance(share) * b.between(0.1, 1) * glint
    picture = picture.lerp(ball, _edge(-above) * _edge(-below) * (2 * (upper - lower)).clamp(0, 1))
    socket = ((b.x - b.about(3)) / b.between(10, 22)) ** 2 + ((b.y - b.between(0, 5)) / b.between(4, 10)) ** 2
    picture = picture * (1 - b.between(0, 0.6) * b.between(0.85, 1.15, 3) * torch.exp(-socket))
    return _photographed(b, _with_glasses(b, picture)), torch.cat([iris_x, iris_y, gap], 1)[:, :, 0, 0]


def _with_glasses(b: _Brush, picture: Tensor) -> Tensor:
    worn = b.chance(0.35)
    rim = torch.hypot((b.x - b.about(5)) * b.between(0.5, 0.9), b.y - b.about(5) + 3) - b.between(14, 24)
    colour = b.between(0, 0.95) ** 2 * b.about(0.1, 3).exp()
    picture = picture.lerp(colour, worn * _edge(b.between(0.3, 1.5) - rim.abs()))
    glare = b.blob(b.about(10), b.about(8), b.between(2, 12), b.between(2, 9)) * b.chance(0.6) * b.between(0, 0.35, 3)
    return picture + worn * (glare + b.between(0, 0.12))


def _photographed(b: _Brush, picture: Tensor) -> Tensor:
    light = b.between(0, 0.25) * b.mottle(3, 4) + b.between(0, 0.1) * b.mottle(8, 11) + b.between(-1.1, 0.3)
    picture = (picture * light.exp() * b.about(0.1, 3).exp()).clamp(1e-3, 1) ** b.between(0.7, 1.3)
    picture = picture.mean(1, keepdim=True).lerp(picture, b.between(0.3, 1.4)) + b.between(0, 0.4) ** 2
    picture = functional.avg_pool2d(picture, _FINE)
    taps = torch.exp(-0.5 * (torch.arange(-3, 4) / (0.35 + b.between(0, 1.05) ** 2)) ** 2).repeat_interleave(3, 0)
    taps = taps / taps.sum(-1, keepdim=True)
    picture = functional.pad(picture, (3, 3, 3, 3), "replicate").flatten(0, 1)[None]
    for kernel in (taps, taps.mT):
        picture = functional.conv2d(picture, kernel, groups=len(taps))
    picture = picture.reshape(b.count, 3, EYE_HEIGHT, EYE_WIDTH)
    picture = picture + b.between(0, 0.11) ** 2 * (torch.randn_like(picture[:, :1]) + 0.4 * torch.randn_like(picture))
    return (255 * picture).round().clamp(0, 255).to(torch.uint8).permute(0, 2, 3, 1)


def _start_weights() -> dict[str, Tensor]:
    weights = {}
    for layer, (inputs, outputs) in enumerate(itertools.pairwise(_CHANNELS)):
        side = 4 if layer == 0 else 3
        weights[f"eye_{layer}"] = torch.randn(outputs, inputs, side, side) * math.sqrt(2 / inputs) / side
        weights[f"eye_{layer}_bias"] = torch.zeros(outputs)
    flat = _CHANNELS[-1] * EYE_HEIGHT * EYE_WIDTH // math.prod(EYE_STRIDES) ** 2
    weights |= {"eye_hidden": torch.randn(flat, _HIDDEN) / math.sqrt(flat), "eye_hidden_bias": torch.zeros(_HIDDEN)}
    return weights | {"eye_out": 0.02 * torch.randn(_HIDDEN, 6), "eye_out_bias": torch.zeros(6)}


def main() -> None:
    torch.manual_seed(0)
    eyes, truth = (torch.cat(parts) for parts in zip(*(paint_eyes(50) for _ in range(_EXAMPLES // 50)), strict=True))
    model = parameters_of({name: value.numpy() for name, value in _start_weights().items()})
    weights = dict(model.items())

    def loss_at(_: float) -> Tensor:
        rows = torch.randint(len(eyes), (_BATCH,))
        found, log_spread = read_eyes(weights, eyes[rows].float())
        # A Laplace likelihood. The floor keeps shut eyes, whose gap is exactly zero, from taking all the effort.
        return (((found - truth[rows]).abs() + 0.1) / log_spread.exp() + log_spread).mean()

    optimiser = torch.optim.AdamW(model.parameters(), 3e-3, weight_decay=0.05, fused=True)
    schedule = Schedule(_STEPS, one_cycle=True, low_precision=False)
    fit(model, loss_at, [optimiser], schedule, lambda share: print(f"{share:.0%}", end="\r"))
    save_npz({name: value.detach().numpy() for name, value in weights.items()}, asset("eye_reader.npz"))


if __name__ == "__main__":
    main()
