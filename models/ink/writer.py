"""Makes glyphs with the writing network, all of a batch at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...scene.zips import load_npz
from ..engine import load_graph, model_file
from .letters import ALPHABET, X_HEIGHT, numbered, seated
from .pen_path import ENDED, LIFTED, MEMORY, MOST_POINTS, STEP, outlines, path_strokes, pen_path
from .planar import Drawing, spaced
from .sampling import sample_mixture

USUAL_GAP = 0.16
_VARIETY, _LEEWAY = 0.12, 0.035
_ALIKE_IN_BOTH_CASES = set("csvwxzCSVWXZ")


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
        """From letters and digits in any units. Of several of one character, the first is its example."""
        paths = np.stack([pen_path(glyph) for glyph in seated(inks, text)])
        examples = dict(zip(text[::-1], paths[::-1], strict=True))
        code, seen = self._encoded(paths, text)[1].mean(0), list(examples)
        made = self.glyphs(seen, Style(code), np.random.default_rng(0))
        errors = [
            posture(path_strokes(examples[each])) - posture(glyph) for each, glyph in zip(seen, made, strict=True)
        ]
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
        """Paths. Where a guide is not NaN the pen keeps near it, since the latents cannot hold a form never met."""
        paths = np.full(guides.shape, ENDED, np.float32)
        going, memory = np.arange(len(latents)), np.zeros((2, len(latents), MEMORY), np.float32)
        seen = np.tile(np.array([0, 0, 1, 0], np.float32), (len(latents), 1))
        pull = np.zeros((len(latents), 2))
        for count in range(MOST_POINTS):
            offsets, logits, memory = self._pen.run(latents=latents[going], seen=seen[:, None], memory=memory)
            free = np.column_stack(
                [seen[:, :2] + STEP * sample_mixture(offsets[:, 0], random, 0), logits[:, 0].argmax(1)]
            )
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
    """Its slant, and the logarithm of its width over its height."""
    spread = np.cov(np.concatenate([spaced(stroke, 0.04) for stroke in glyph]).T, bias=True) + 0.002 * np.eye(2)
    slant = spread[0, 1] / spread[1, 1]
    return np.array([slant, np.log(spread[0, 0] / spread[1, 1] - slant**2) / 2])
