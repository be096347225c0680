"""Teaches the writing network. Each glyph is predicted from the style of other characters by the same hand."""

import string

import numpy as np
import torch
from torch import Tensor, nn

from ...models.ink.handwriting_networks import GlyphEncoder, GlyphPrior, PenDecoder
from ...models.ink.letters import LETTERS_AND_DIGITS, X_HEIGHT, numbered
from ...models.ink.mixture import mixture_loss
from ...models.ink.writer import DOWN, LIFTED, MEMORY, STEP, outlines, path_lengths, pen_path
from ..common.loop import Loss, training_device
from .composing import WriterSamples, font_hand, shares, warped

_HANDS, _LETTERS, _MARKS = 10, 14, 2  # in a batch, and by each hand


class WritingNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.prior, self.pen = GlyphEncoder(), GlyphPrior(), PenDecoder()


def hand_paths(hand: WriterSamples, characters: str = LETTERS_AND_DIGITS) -> tuple[np.ndarray, np.ndarray]:
    """The paths of the hand's glyphs, and their characters' numbers. A bare i, j or I is too unclear to learn."""
    pairs = [(each, glyph) for each in characters for glyph in hand.glyphs.get(each, ())]
    pairs = [(each, glyph) for each, glyph in pairs if each not in "ijI" or len(glyph) > 1] or pairs
    return np.stack([pen_path(glyph) for _, glyph in pairs]), numbered([each for each, _ in pairs])


def writer_loss(network: WritingNetwork, hands: list[WriterSamples]) -> Loss:
    random, device = np.random.default_rng(0), training_device()
    written = [(_upright(paths), characters) for paths, characters in map(hand_paths, hands)]
    marks, chances = hand_paths(font_hand(), string.punctuation), shares(hands)

    def loss_at(share: float) -> Tensor:
        chosen = []
        for three in random.choice(len(hands), (_HANDS, 3), p=chances):
            # Most hands are a blend. A style between two writers must pick one's form, not half of each.
            counts = random.multinomial(_LETTERS, random.dirichlet([0.6] * 3) if random.random() < 0.7 else [1, 0, 0])
            sources = [*(written[hand] for hand in three), marks]
            for (paths, numbers), count in zip(sources, [*counts, _MARKS], strict=True):
                index = random.integers(len(paths), size=count)
                chosen.append((paths[index], numbers[index]))
        paths, numbers = (np.concatenate(each) for each in zip(*chosen, strict=True))
        paths = _varied_glyphs(paths, random)
        characters = torch.from_numpy(numbers).to(device)
        mean, votes, log_deviation, content = network.encoder(torch.from_numpy(outlines(paths)).to(device), characters)
        with torch.autocast(device.type, enabled=False):
            samples = torch.from_numpy(_style_samples(numbers, random)).to(device)
            styles = (samples @ votes.unflatten(0, (_HANDS, -1))).flatten(0, 1)
            styles = styles + 0.1 * torch.randn_like(styles)
        forms, components = network.prior(characters, styles)
        form = mean + log_deviation.exp() * torch.randn_like(mean)
        divergence = mixture_loss(forms, form) - (log_deviation + 1.42).sum(-1)  # 1.42: a unit Gaussian's entropy
        apart = (content[:, None] - network.prior.components.weight).square().sum(-1) / 2
        naming = nn.functional.cross_entropy(-apart, characters) + 0.3 * apart.gather(1, characters[:, None]).mean()
        # Writing starts from the component's mean, so half the glyphs are drawn from there.
        inferred = torch.rand_like(content[:, :1]) < 0.5
        content = torch.where(inferred, content, components) + 0.2 * torch.randn_like(content)
        drawing = _drawing_loss(network.pen, torch.cat([content, form, styles], -1), paths, random)
        kept_small = 0.05 * votes.square().sum(-1).mean() + 0.02 * mean.square().sum(-1).mean()
        return (drawing + min(0.1 + 2 * share, 0.6) * divergence.mean() + naming + kept_small) / 20

    return loss_at


def _upright(paths: np.ndarray) -> np.ndarray:
    """With its own slant taken out, a hand can be given any, and slant no longer tells whose forms to expect."""
    across, down = np.diff(paths[..., :2], axis=1)[paths[:, :-1, 2] == DOWN].T
    steep = np.abs(across) < 0.8 * down
    upright = paths.copy()
    upright[..., 0] -= (paths[..., 1] + 0.4) * across[steep].sum() / (down[steep].sum() or 1)
    return upright


def _varied_glyphs(paths: np.ndarray, random: np.random.Generator) -> np.ndarray:
    def by_hand(deviation: float) -> np.ndarray:
        return np.repeat(random.normal(0, deviation, (_HANDS, 1)), _LETTERS + _MARKS, 0)

    def by_glyph(deviation: float) -> np.ndarray:
        return random.normal(0, deviation, (len(paths), 1))

    x, y = warped(paths[..., :2], random, 0.014).transpose(2, 0, 1)
    y = y + np.interp(y, [-1, -X_HEIGHT, 0], [0, -X_HEIGHT, 0]) * by_hand(0.1) + np.maximum(y, 0) * by_hand(0.2)
    y *= np.exp(by_hand(0.06))
    x = x * np.exp(by_hand(0.17) + by_glyph(0.06)) - (y + 0.4) * (0.1 + by_hand(0.2) + by_glyph(0.04))
    return np.stack([x, y, paths[..., 2]], -1).astype(np.float32)


def _style_samples(numbers: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Weights, (hands, glyphs, glyphs), that average some of the hand's other characters for each glyph."""
    characters = numbers.reshape(_HANDS, -1, 1)
    seen = random.random((*characters.shape[:2], _LETTERS + _MARKS)) < random.uniform(0.2, 2, characters.shape)
    seen &= characters != characters.transpose(0, 2, 1)
    seen[..., _LETTERS:] = False
    return (seen / np.maximum(seen.sum(-1, keepdims=True), 1)).astype(np.float32)


def _drawing_loss(pen: PenDecoder, latents: Tensor, paths: np.ndarray, random: np.random.Generator) -> Tensor:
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
