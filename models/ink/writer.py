"""Makes glyphs with the writing network, all of a batch at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from ...scene.storage.containers import load_npz
from ..engine import load_graph, model_file
from .planar import ALPHABET, X_HEIGHT, Drawing, Stroke, distances, numbered, sample_mixture, seated, spaced

DOWN, LIFTED, ENDED = range(3)
PEN_STATES = 3
STEP = 0.125  # between points on a straight stretch, in heights of a capital
MOST_POINTS, MEMORY = 56, 224
_OUTLINE_POINTS = 40
OUTLINE_SIZE = 5 * _OUTLINE_POINTS + 1
_FINE, _PER_RADIAN, _DOT, _TICK = 0.02, 0.075, 0.13, [[0.01, -0.02], [-0.01, 0.02]]
USUAL_GAP = 0.16
_VARIETY, _LEEWAY = 0.12, 0.035
_ALIKE_IN_BOTH_CASES = set("csvwxzCSVWXZ")


def pen_path(glyph: Drawing) -> np.ndarray:
    """A glyph as (MOST_POINTS, 3) rows of x, y and pen state, padded with the last. Points are closer in bends."""
    strokes = [_steadied(stroke) for stroke in glyph[: MOST_POINTS // 4]]
    efforts = [_effort(stroke) for stroke in strokes]
    step = max(STEP, sum(effort[-1] for effort in efforts) / (MOST_POINTS - 2 * len(strokes)))
    parts = []
    for stroke, effort in zip(strokes, efforts, strict=True):
        wanted = np.linspace(0, effort[-1], int(np.ceil(effort[-1] / step)) + 1)
        x, y = (np.interp(wanted, effort, axis) for axis in stroke.T)
        parts.append(np.column_stack([x, y, np.where(wanted == wanted[-1], LIFTED, DOWN)]))
    rows = np.concatenate(parts)[:MOST_POINTS]
    rows[-1, 2] = ENDED
    return rows[np.minimum(np.arange(MOST_POINTS), len(rows) - 1)].astype(np.float32)


def path_lengths(paths: np.ndarray) -> np.ndarray:
    return np.minimum((paths[..., 2] != ENDED).sum(-1) + 1, paths.shape[-2])


def outlines(paths: np.ndarray) -> np.ndarray:
    """The encoder's view of (glyphs, MOST_POINTS, 3) paths: each stretched to one length, (glyphs, OUTLINE_SIZE)."""
    lengths = path_lengths(paths)[:, None]
    along = np.linspace(0, 1 - 1e-6, _OUTLINE_POINTS) * (lengths - 1)
    glyph, index = np.arange(len(paths))[:, None], along.astype(int)
    before = paths[glyph, index]
    steps = paths[glyph, index + 1, :2] - before[..., :2]
    places = before[..., :2] + steps * (along % 1)[..., None] + [0, 0.4]
    points = np.concatenate([3 * places, np.tanh(steps / STEP), 2 * (before[..., 2:] == LIFTED)], -1)
    return np.column_stack([points.reshape(len(paths), -1), lengths / 12 - 2]).astype(np.float32)


def path_strokes(path: np.ndarray) -> Drawing:
    """The smooth strokes through a path's points. A dot is a short tick, which every program draws."""
    rows = path[: path_lengths(path)]
    strokes = np.split(rows[:, :2], np.flatnonzero(rows[:-1, 2] == LIFTED) + 1)
    return [rounded(stroke) if len(stroke) > 1 else np.add(stroke, _TICK) for stroke in strokes]


def rounded(points: Stroke | Sequence[Sequence[float]], halvings: int = 2) -> Stroke:
    """A curve through the points, by four-point subdivision."""
    curve = np.asarray(points, float)
    for _ in range(halvings if len(curve) > 2 else 0):
        padded = np.concatenate([2 * curve[:1] - curve[1:2], curve, 2 * curve[-1:] - curve[-2:-1]])
        finer = np.empty((2 * len(curve) - 1, 2))
        finer[::2], finer[1::2] = curve, (9 * (curve[:-1] + curve[1:]) - padded[:-3] - padded[3:]) / 16
        curve = finer
    return curve


def _steadied(stroke: Stroke) -> Stroke:
    if np.ptp(stroke, axis=0).max() < _DOT:
        return stroke.mean(0, keepdims=True)
    fine = spaced(stroke, max(_FINE, distances(stroke)[-1] / 1000))
    return cv2.GaussianBlur(fine, (1, 7), 1.3, borderType=cv2.BORDER_REPLICATE)


def _effort(stroke: Stroke) -> np.ndarray:
    if len(stroke) < 3:
        return distances(stroke)
    steps = np.diff(stroke[:, 0] + 1j * stroke[:, 1])
    turns = np.convolve(np.abs(np.angle(steps[1:] * steps[:-1].conj())), [0.5, 0.5])
    return distances(stroke) + _PER_RADIAN * np.concatenate([[0], np.cumsum(turns)])


@dataclass(frozen=True, slots=True)
class Style:
    """A person's handwriting."""

    code: np.ndarray  # what holds for all characters: slant, width, proportions, the kind of forms
    examples: Mapping[str, np.ndarray] = field(default_factory=dict)  # pen paths of the characters that were seen
    gap: float = USUAL_GAP  # between letters
    shape: np.ndarray = field(default_factory=lambda: np.eye(2))  # what slant and width the code leaves unexplained


class Writer:
    def __init__(self, folder: Path | None = None) -> None:
        parts = ("encoder", "prior", "pen")
        self._encoder, self._prior, self._pen = (load_graph(f"ink_writer_{part}", folder=folder) for part in parts)
        stored = load_npz(model_file("ink_writer.npz", folder))
        self.styles = [Style(code) for code in stored["styles"]]  # the default, then hands that it learned from
        if "paths" in stored:  # the user's own glyphs
            text = [ALPHABET[number] for number in stored["characters"]]
            self.styles[0] = self.style_of([path_strokes(path) for path in stored["paths"]], text)

    def style_of(self, inks: Sequence[Drawing], text: Sequence[str], gap: float = USUAL_GAP) -> Style:
        """Estimate a style from letters and digits in any units. Each character's first glyph is its example."""
        paths = np.stack([pen_path(glyph) for glyph in seated(inks, text)])
        examples = dict(zip(text[::-1], paths[::-1], strict=True))
        code, seen = self._encoded(paths, text)[1].mean(0), list(examples)
        made = self.glyphs(seen, Style(code), np.random.default_rng(0))
        shown = (path_strokes(examples[each]) for each in seen)
        errors = [posture(own) - posture(glyph) for own, glyph in zip(shown, made, strict=True)]
        slant, width = np.clip(np.median(errors, 0) * len(seen) / (len(seen) + 2), -0.35, 0.35)
        for character in sorted(_ALIKE_IN_BOTH_CASES & examples.keys()):
            scale = 1 / X_HEIGHT if character.islower() else X_HEIGHT
            twin = [stroke * scale * [scale**-0.2, 1] for stroke in path_strokes(examples[character])]
            examples.setdefault(character.swapcase(), pen_path(twin))
        return Style(code, examples, gap, np.array([[np.exp(width), 0], [slant, 1]]))

    def glyphs(
        self, text: Sequence[str], style: Style, random: np.random.Generator, boldness: float = 0.0
    ) -> list[Drawing]:
        """A glyph for each character, in the form that the style makes likeliest or shows an example of.

        With `boldness`, up to 1, forms are drawn more freely and the examples are set aside.
        """
        codes = np.tile(style.code, (len(text), 1))
        mixture, content = self._prior.run(characters=numbered(text).astype(np.float32), styles=codes)
        mixture[..., 0] *= _VARIETY / max(2 * boldness, 1e-3)
        forms = sample_mixture(mixture, random, _VARIETY)
        guides = np.full((len(text), MOST_POINTS, 3), np.nan, np.float32)
        if shown := [index for index, character in enumerate(text) if character in style.examples and not boldness]:
            guides[shown] = [style.examples[text[index]] for index in shown]
            # No hand writes a letter twice alike.
            guides[shown, :, :2] @= np.eye(2) + random.normal(0, [[0.04, 0.02], [0.03, 0.02]], (len(shown), 2, 2))
            forms[shown] = self._encoded(guides[shown], [text[index] for index in shown])[0]
        paths = self._drawn(np.column_stack([content, forms, codes]), guides, random)
        paths[np.isnan(guides[:, 0, 0]), :, :2] @= style.shape
        return [path_strokes(path) for path in paths]

    def _encoded(self, paths: np.ndarray, text: Sequence[str]) -> list[np.ndarray]:
        return self._encoder.run(outlines=outlines(paths), characters=numbered(text).astype(np.float32))

    def _drawn(self, latents: np.ndarray, guides: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Decode latents to pen paths. Where a guide is not NaN the pen stays near it, to keep unusual forms."""
        paths = np.full(guides.shape, ENDED, np.float32)
        going, memory = np.arange(len(latents)), np.zeros((2, len(latents), MEMORY), np.float32)
        seen = np.tile(np.array([0, 0, 1, 0], np.float32), (len(latents), 1))
        pull = np.zeros((len(latents), 2))
        for count in range(MOST_POINTS):
            offsets, logits, memory = self._pen.run(latents=latents[going], seen=seen[:, None], memory=memory)
            step = STEP * sample_mixture(offsets[:, 0], random, 0)
            free = np.column_stack([seen[:, :2] + step, logits[:, 0].argmax(1)])
            guide = guides[going, count]
            pull[going] = 0.7 * pull[going] + 0.3 * np.clip(free[:, :2] - guide[:, :2], -_LEEWAY, _LEEWAY)
            guide[:, :2] += pull[going]
            paths[going, count] = rows = np.where(np.isnan(guide), free, guide)
            seen[:, :2], seen[:, 2], seen[:, 3] = rows[:, :2], rows[:, 2] == LIFTED, count + 1
            if not (more := rows[:, 2] != ENDED).any():
                break
            going, seen, memory = going[more], seen[more], np.ascontiguousarray(memory[:, more])
        return paths


def posture(glyph: Drawing) -> np.ndarray:
    """A glyph's slant, and the logarithm of its width over its height."""
    spread = np.cov(np.concatenate([spaced(stroke, 0.04) for stroke in glyph]).T, bias=True) + 0.002 * np.eye(2)
    slant = spread[0, 1] / spread[1, 1]
    return np.array([slant, np.log(spread[0, 0] / spread[1, 1] - slant**2) / 2])
