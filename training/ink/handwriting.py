"""`visavis train handwriting`: the recogniser, on composed and real lines; then the network that writes."""

import difflib
import string
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from ...models.ink import handwriting_networks as networks
from ...models.ink.handwriting import Handwriting
from ...models.ink.layout import letters_of, set_line
from ...models.ink.line_picture import CHANNELS, ROWS
from ...models.ink.planar import LETTERS_AND_DIGITS, Drawing
from ...models.ink.reader import Line, ReadCharacter, Reader
from ...models.ink.spelling import spelling_tables
from ...models.ink.style import Posture
from ...models.ink.writer import MEMORY, OUTLINE_SIZE, Writer
from ...scene.errors import VisavisError, refusing
from ...scene.ink.datasets import load_set
from ...scene.progress import Progress
from ...scene.storage.containers import load_npz, save_npz
from ...scene.storage.files import asset
from ..common.loop import Recipe, muon_optimisers
from ..common.onnx_export import Free, export_graph, load_weights
from .composing import LineComposer, WriterSamples, samples_of, stroke_font, writers_in
from .reading import reader_loss
from .transcripts import Transcript, transcripts_in
from .writing import WritingNetwork, writer_loss

_SETS = ("uji1_train", "pendigits_train", "omniglot8_raw_train", "fonts_train")
_RECIPE = {"Learning to read": 1200.0, "Learning to write": 600.0}
_FINE_TUNING_S = 300.0
_MOST_CUT, _OWN_WORDS = 2000, 0.1  # lines that are cut into letters; the most of the word list that the data's may be


def train_handwriting(data: Path, out: Path, seconds: float | None, report: Progress) -> None:
    """Train into `out`: from scratch if `data` holds UJI's characters, and otherwise from the shipped weights."""
    sets = {name: path for name in _SETS for path in sorted(data.rglob(f"{name}.npz"))[:1]}
    transcripts, anew = transcripts_in(data), _SETS[0] in sets
    if not (anew or any(set(each.text) & set(LETTERS_AND_DIGITS) for each in transcripts)):
        if pickled := sorted(data.rglob("deepwriting*.npz")):
            cause = "holds pickled objects, which could run code and are never loaded"
            raise VisavisError(f"{pickled[0]}: {cause}\nUse the set's JSON files.")
        raise VisavisError(
            f"{data}: holds no handwriting with its text\nGive InkML with truth annotations, IAM-OnDB's lineStrokes "
            "and ascii folders, the DeepWriting set's JSON files, or an .npz set of words or lines."
        )
    stock = [writer for path in sets.values() for writer in writers_in(path)] + ([] if anew else _replayed())
    recipe = Recipe(_RECIPE, out, seconds or (None if anew else _FINE_TUNING_S), report)
    optimisers = partial(muon_optimisers, rate=3e-3 if anew else 7e-4)
    torch.manual_seed(0)

    recogniser, network, words = networks.Recogniser(), WritingNetwork(), _word_list(data, transcripts)
    if not anew:
        load_weights(recogniser, asset("ink_reader.onnx"))
        for name, part in network.named_children():
            load_weights(part, asset(f"ink_writer_{name}.onnx"))
    # Rare words are shown more often than they are written, for their rare runs of letters.
    weights = np.array([*words.values()]) ** 0.8
    shown = np.random.default_rng(0).choice(np.array([*words], object), 300_000, p=weights / weights.sum()).tolist()
    lines = [(each.text, each.strokes) for each in transcripts if len(each.text) > 1]
    drawings = [each for path in sorted(data.rglob("quickdraw_raw_train.npz"))[:1] for each in load_set(path).drawings]
    loss_at = reader_loss(recogniser, LineComposer(stock + _own_writers(transcripts), 0), shown, lines, drawings)
    recipe.train("Learning to read", recogniser, loss_at, optimisers)
    export_reader(recogniser, words, out)

    cut = _cut(transcripts, Reader(out))
    letters = [Transcript(name, c.text, c.ink) for name, line in cut for c in letters_of(line) if not c.joined]
    composer = LineComposer(stock + _own_writers([*transcripts, *letters]), 0, tidy=True)
    recipe.train("Learning to write", network, writer_loss(network, composer), optimisers)
    export_writer(network, [line for name, line in cut if name == cut[0][0]], out)


def _word_list(data: Path, transcripts: list[Transcript]) -> dict[str, float]:
    """Each word's chance, in the data's word_list.npz or else the shipped list, with the transcripts' words added."""
    if paths := sorted(data.rglob("word_list.npz")):
        with refusing(f"{paths[0]}: not a word list", KeyError, ValueError):
            arrays = load_npz(paths[0])
            words = dict(zip(arrays["words"].tobytes().decode("latin-1").split(), arrays["chances"], strict=True))
    else:
        spelling = Reader().spelling
        words = dict(zip(spelling.words, spelling.chances, strict=True))
    own = Counter(word for each in transcripts for word in each.text.split() if len(word) > 1 and word.isalpha())
    return words | {word: words.get(word, 0) + _OWN_WORDS * n / (own.total() + 2000) for word, n in own.items()}


def export_reader(recogniser: networks.Recogniser, words: dict[str, float], out: Path) -> None:
    pictures = {"pictures": (1, ROWS, Free(64), CHANNELS)}
    export_graph(recogniser, pictures, ["scores", "offsets"], out / "ink_reader.onnx", folded=False)
    save_npz(spelling_tables(words), out / "ink_reader.npz", compressed=True)


def export_writer(network: WritingNetwork, own: list[Line], out: Path) -> None:
    """Write the graphs and two styles: the default, which is that of the lines `own` if any, and a joined-up one."""
    batch = Free(3)
    glyphs = {"outlines": (batch, OUTLINE_SIZE), "characters": (batch,)}
    step = {"latents": (batch, networks.LATENT_SIZE), "seen": (batch, 1, 4), "memory": (2, batch, MEMORY)}
    graphs = {
        "encoder": (glyphs, ["form", "style", "log_deviation", "content"]),
        "prior": ({"characters": (batch,), "styles": (batch, networks.STYLE_SIZE)}, ["forms", "content"]),
        "pen": (step, ["offsets", "states", "new_memory"]),
    }
    for name, part in network.named_children():
        export_graph(part, *graphs[name], out / f"ink_writer_{name}.onnx", folded=False)
    writer, styles, plain = Writer(out), dict[str, np.ndarray](), stroke_font().glyphs
    for name, joined in (("default", False), ("joined", True)):
        font = plain | {each: stroke_font(joined).glyphs[each] for each in string.ascii_lowercase}
        inks = set_line(LETTERS_AND_DIGITS, [font[each][0] for each in LETTERS_AND_DIGITS], [False] * 62, 0.16, 0)
        word = [ReadCharacter(each, ink, [], joined) for each, ink in zip(LETTERS_AND_DIGITS, inks, strict=True)]
        style = replace(writer.style_of([[word]]), posture=Posture(slant=0.25 if joined else 0.08))
        styles |= (writer.style_of(own) if own and not joined else style).arrays(name)
    save_npz(styles, out / "ink_writer.npz")


def _replayed() -> list[WriterSamples]:
    """Hands invented by the shipped network, so that fine-tuning does not forget what it learned from other sets."""
    writer, random, usual, text = Writer(), np.random.default_rng(0), Handwriting().default_style, LETTERS_AND_DIGITS
    styles = [replace(usual, code=usual.code + random.normal(0, 0.3, usual.code.shape).astype("f")) for _ in range(12)]
    hands = (writer.glyphs(text, writer.latents(text, each, random, 1), np.zeros(62, bool), each) for each in styles)
    return [samples_of("font/", zip(text, glyphs, strict=True)) for glyphs in hands]


def _own_writers(transcripts: Iterable[Transcript]) -> list[WriterSamples]:
    written: dict[str, list[tuple[str, Drawing]]] = {}
    for each in transcripts:
        written.setdefault(each.writer, []).append((each.text, each.strokes))
    return [writer for name, inks in written.items() if (writer := samples_of(name, inks, own=True)).glyphs]


def _cut(transcripts: list[Transcript], reader: Reader) -> list[tuple[str, Line]]:
    """Transcripts' writers and characters, wherever the recogniser's reading lines up with the text."""
    found = []
    for line in transcripts[:: len(transcripts) // _MOST_CUT + 1]:
        read = [each for word in reader.read_line(line.strokes, range(len(line.strokes))) for each in word]
        text, word = line.text.replace(" ", ""), []
        matcher = difflib.SequenceMatcher(None, [each.text.lower() for each in read], text.lower(), autojunk=False)
        for _, start, end, first, last in matcher.get_opcodes():
            if end - start == last - first:
                pairs = zip(text[first:last], read[start:end], strict=True)
                word += [replace(each, text=character, clarity=1, confidence=1) for character, each in pairs]
        found += [(line.writer, [word])] * bool(letters_of([word]))
    return found
