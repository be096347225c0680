"""What the writing network learns from: composed words, cut into letters with their joins."""

import itertools
import string
from collections import deque

import numpy as np
import torch
from torch import Tensor, nn

from ...models.ink import handwriting_networks as networks
from ...models.ink.mixture import mixture_loss
from ...models.ink.planar import ACCENTS, ALPHABET, TYPOGRAPHIC, X_HEIGHT, Drawing, centred, numbered, parts_of
from ...models.ink.writer import LIFTED, MEMORY, STEP, contexts, outlines, path_lengths, pen_path
from ..common.loop import Loss, training_device
from .composing import LineComposer, warped

_WRITERS, _LETTERS, _MARKS = 10, 15, 3  # in a batch, and by each writer
_SMALL = string.ascii_lowercase + "aadeeehilmnnoorrsstt"
_OTHERS = [each for each in ALPHABET[1:] if not (each.isalnum() and parts_of(each)[0].isascii())]
_OTHERS += [*TYPOGRAPHIC, *2 * ACCENTS, *2 * ".,'-?!:"]


class WritingNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.prior, self.pen = networks.GlyphEncoder(), networks.GlyphPrior(), networks.PenDecoder()


def _new_hand(composer: LineComposer) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A new hand's glyphs: their pen paths, their characters' numbers, and whether each is joined to the last."""
    chance = composer.chance
    small = "".join(chance.choices(_SMALL, k=_LETTERS - 4))
    others = [*chance.choices(string.ascii_uppercase, k=3), chance.choice(string.digits)]
    others += chance.choices(_OTHERS, k=_MARKS)
    text = " ".join([small[: (cut := chance.randint(2, 8))], small[cut:], *others])
    strokes, owners = composer.line(text)
    glyphs: dict[int, Drawing] = {index: [] for index, each in enumerate(text) if each != " "}
    joined = np.zeros(len(text), bool)
    for stroke, own in zip(strokes, np.split(owners, np.cumsum([len(each) for each in strokes])[:-1]), strict=True):
        for start, end in itertools.pairwise([0, *np.flatnonzero(np.diff(own)) + 1, len(own)]):
            glyphs[own[start]].append(stroke[max(start - 1, 0) : end])
            joined[own[start]] |= start > 0
    paths = np.stack([pen_path(centred(glyph)) for glyph in glyphs.values()])
    return paths, numbered(text.replace(" ", "")), joined[[*glyphs]]


def writer_loss(network: WritingNetwork, composer: LineComposer) -> Loss:
    """The writing network's loss. Each glyph is predicted from the style of its writer's other characters."""
    random, device = np.random.default_rng(0), training_device()
    hands = deque((_new_hand(composer) for _ in range(5 * _WRITERS)), maxlen=20_000)

    def loss_at(share: float) -> Tensor:
        hands.append(_new_hand(composer))
        paths, numbers, joined = map(np.concatenate, zip(*composer.chance.choices(hands, k=_WRITERS), strict=True))
        paths = _varied_glyphs(paths, random)
        running_on = np.append(joined[1:], False)
        starts = paths[:, :2, :2] + random.normal(0, 0.012, (len(paths), 2, 2))
        told = torch.from_numpy(contexts(joined, running_on, starts[:, 0], starts[:, 1] - starts[:, 0])).to(device)
        # The encoder sees a glyph as it might be cut from real ink, and the decoder must draw it tidy.
        seen = paths.copy()
        seen[..., :2] = warped(paths[..., :2], random, 0.008) * random.lognormal(0, 0.06, (len(paths), 1, 1))
        seen[..., 1] += random.normal(0, 0.04, (len(paths), 1))
        views = outlines(seen, random.normal(0, 1, (len(paths), 2)) * (0.4 + np.column_stack([joined, running_on])))
        characters = torch.from_numpy(numbers).to(device)
        mean, votes, log_deviation, content = network.encoder(torch.from_numpy(views).to(device), characters)
        with torch.autocast(device.type, enabled=False):
            samples = torch.from_numpy(_style_samples(numbers, random)).to(device)
            styles = (samples @ votes.unflatten(0, (_WRITERS, -1))).flatten(0, 1)
            styles = styles + 0.1 * torch.randn_like(styles)
        forms, components = network.prior(characters, styles)
        form = mean + log_deviation.exp() * torch.randn_like(mean)
        divergence = mixture_loss(forms, form) - (log_deviation + 1.42).sum(-1)  # 1.42: a unit Gaussian's entropy
        apart = (content[:, None] - network.prior.components.weight).square().sum(-1) / 2
        naming = nn.functional.cross_entropy(-apart, characters) + 0.3 * apart.gather(1, characters[:, None]).mean()
        # Writing starts from the component's mean, so half the glyphs are drawn from there.
        inferred = torch.rand_like(content[:, :1]) < 0.5
        content = torch.where(inferred, content, components) + 0.2 * torch.randn_like(content)
        drawing = _drawing_loss(network.pen, torch.cat([content, form, styles, told], -1), paths, random)
        kept_small = 0.05 * votes.square().sum(-1).mean() + 0.02 * mean.square().sum(-1).mean()
        return (drawing + min(0.1 + 2 * share, 0.35) * divergence.mean() + naming + kept_small) / 20

    return loss_at


def _varied_glyphs(paths: np.ndarray, random: np.random.Generator) -> np.ndarray:
    habits = random.normal(0, [0.06, 0.08, 0.04], (_WRITERS, 3))
    lean, width, short = np.repeat(habits, _LETTERS + _MARKS, 0).T[..., None]
    x, y = warped(paths[..., :2], random, 0.017).transpose(2, 0, 1)
    y = y + np.interp(y, [-1, -X_HEIGHT, 0], [0, -X_HEIGHT, 0]) * short
    return np.stack([x * np.exp(width) - (y + 0.4) * lean, y, paths[..., 2]], -1).astype(np.float32)


def _style_samples(numbers: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Weights, (writers, glyphs, glyphs), that give each glyph the mean style of its writer's other characters."""
    characters = numbers.reshape(_WRITERS, -1, 1)
    seen = random.random((*characters.shape[:2], _LETTERS + _MARKS)) < random.uniform(0.2, 2, characters.shape)
    seen &= characters != characters.transpose(0, 2, 1)
    seen[..., _LETTERS:] = False
    return (seen / np.maximum(seen.sum(-1, keepdims=True), 1)).astype(np.float32)


def _drawing_loss(pen: networks.PenDecoder, latents: Tensor, paths: np.ndarray, random: np.random.Generator) -> Tensor:
    """The negative log-likelihood of a glyph's points. They are batched by length, to waste little on padding."""
    lengths = path_lengths(paths)
    seen = np.zeros((*paths.shape[:2], 4), np.float32)
    seen[:, 0, 2], seen[:, 1:, 2], seen[..., 3] = 1, paths[:, :-1, 2] == LIFTED, np.arange(paths.shape[1])
    # The pen is nudged off the path and asked for the way back, so that its own errors will not add up.
    nudges = random.normal(0, 1, paths[:, 1:, :2].shape) * random.uniform(0, 0.025, (len(paths), 1, 1))
    seen[:, 1:, :2] = paths[:, :-1, :2] + nudges
    wanted = np.concatenate([(paths[..., :2] - seen[..., :2]) / STEP, paths[..., 2:]], -1)
    total = latents.new_zeros(())
    for group in np.split(np.argsort(lengths), [len(paths) * 6 // 10]):
        longest = min(-(-lengths[group].max() // 4) * 4, paths.shape[1])
        parts = (seen[group, :longest], wanted[group, :longest], np.arange(longest) < lengths[group, None])
        given, target, real = (torch.from_numpy(part).to(latents.device) for part in parts)
        offsets, states, _ = pen(latents[group], given, latents.new_zeros(2, len(group), MEMORY))
        lifting = nn.functional.cross_entropy(states.transpose(1, 2), target[..., 2].long(), reduction="none")
        total = total + ((mixture_loss(offsets, target[..., :2]) + 3 * lifting) * real).sum()
    return total / len(paths)
