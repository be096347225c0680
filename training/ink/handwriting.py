"""`visavis train handwriting`: the recogniser, and then the writing network."""

import difflib
from collections.abc import Iterable
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch

from ...models.ink.handwriting_networks import CONTENT_SIZE, FORM_SIZE, STYLE_SIZE, Recogniser
from ...models.ink.letters import LETTERS_AND_DIGITS
from ...models.ink.line_picture import CHANNELS, ROWS
from ...models.ink.planar import Drawing
from ...models.ink.reader import Reader, letter_odds
from ...models.ink.writer import MEMORY, OUTLINE_SIZE, Writer, outlines
from ...scene.errors import VisavisError
from ...scene.progress import Progress
from ...scene.storage.files import asset, written_whole
from ..common.loop import Recipe, adamw, muon_optimisers
from ..common.onnx_export import Free, export_graph, load_weights
from .composing import WriterSamples, font_hand, hand_of, hands_in
from .reader import reader_loss
from .transcripts import Transcript, transcripts_in
from .writer import WritingNetwork, hand_paths, writer_loss

_SETS = ("uji1_train", "pendigits_train", "omniglot8_raw_train")
_RECIPE = {"Learning to read": 720.0, "Learning to write": 480.0}
_FINE_TUNING_S = 300.0
_MOST_CUT, _MOST_STYLES = 4000, 9


def train_handwriting(data: Path, out: Path, seconds: float | None, report: Progress) -> None:
    """With UJI's characters in `data` the networks start from nothing. Otherwise they start from the shipped ones."""
    sets = {name: path for name in _SETS for path in sorted(data.rglob(f"{name}.npz"))[:1]}
    transcripts, anew = transcripts_in(data), _SETS[0] in sets
    if not (anew or any(set(each.text) & set(LETTERS_AND_DIGITS) for each in transcripts)):
        if pickled := sorted(data.rglob("deepwriting*.npz")):
            cause = "holds pickled objects, which could run code and are never loaded"
            raise VisavisError(f"{pickled[0]}: {cause}\nUse the set's JSON files.")
        raise VisavisError(
            f"{data}: holds no handwriting with its text\nGive InkML with truth annotations, IAM-OnDB's lineStrokes "
            f"and ascii folders, the DeepWriting set's JSON files, or {_SETS[0]}.npz."
        )
    stock = [hand for path in sets.values() for hand in hands_in(path)] + [font_hand()] + ([] if anew else _recalled())
    recipe = Recipe(_RECIPE, out, seconds or (None if anew else _FINE_TUNING_S), report)
    rate = 3.5e-3 if anew else 7e-4
    torch.manual_seed(0)

    recogniser, lines = Recogniser(), [(each.text, each.strokes) for each in transcripts if len(each.text) > 1]
    if not anew:
        load_weights(recogniser, asset("ink_reader.onnx"))
    recogniser.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    loss_at = reader_loss(recogniser, stock + _own_hands(transcripts), lines)
    recipe.train("Learning to read", recogniser, loss_at, lambda model: [adamw(model.parameters(), rate, 0.05)])
    recogniser.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    pictures = {"pictures": (1, ROWS, Free(64), CHANNELS)}
    export_graph(recogniser, pictures, ["scores", "offsets"], out / "ink_reader.onnx", folded=False)
    with written_whole(out / "ink_reader.npz") as scratch:  # Python's own help is English that every machine has
        np.savez(scratch, odds=letter_odds(" ".join([*topics.values(), *(text for text, _ in lines)])))

    network, hands = WritingNetwork(), stock + _own_hands([*transcripts, *_characters_of(transcripts, Reader(out))])
    if not anew:
        for name, part in network.named_children():
            load_weights(part, asset(f"ink_writer_{name}.onnx"))
    recipe.train("Learning to write", network, writer_loss(network, hands), lambda m: muon_optimisers(m, rate, 0.03))
    _export_writer(network, hands, out)


def _export_writer(network: WritingNetwork, hands: list[WriterSamples], out: Path) -> None:
    hands = sorted(hands, key=lambda hand: (hand.own, len(hand.glyphs)), reverse=True)[:_MOST_STYLES]
    styles, examples = [], {}
    for hand in hands:
        paths, numbers = hand_paths(hand)
        views, characters = torch.from_numpy(outlines(paths)), torch.from_numpy(numbers).float()
        styles.append(network.encoder(views, characters)[1].mean(0).numpy())
    if hands[0].own:
        paths, numbers = hand_paths(hands[0])
        numbers, firsts = np.unique(numbers, return_index=True)
        examples = {"paths": paths[firsts], "characters": numbers}
    else:  # the default: as plain as the font, which is first, but a person's
        styles.insert(0, (styles[0] + np.mean(styles, 0)) / 2)
    with written_whole(out / "ink_writer.npz") as scratch:
        np.savez(scratch, styles=styles, **examples)  # type: ignore[arg-type]

    batch, latent_size = Free(3), CONTENT_SIZE + FORM_SIZE + STYLE_SIZE
    glyphs = {"outlines": (batch, OUTLINE_SIZE), "characters": (batch,)}
    step = {"latents": (batch, latent_size), "seen": (batch, 1, 4), "memory": (2, batch, MEMORY)}
    graphs = {
        "encoder": (glyphs, ["form", "style", "log_deviation", "content"]),
        "prior": ({"characters": (batch,), "styles": (batch, STYLE_SIZE)}, ["forms", "content"]),
        "pen": (step, ["offsets", "states", "new_memory"]),
    }
    for name, part in network.named_children():
        export_graph(part, *graphs[name], out / f"ink_writer_{name}.onnx", folded=False)


def _recalled() -> list[WriterSamples]:
    """Hands written by the shipped network, so that learning a new one does not wipe out the rest."""
    writer, random, text = Writer(), np.random.default_rng(0), 2 * LETTERS_AND_DIGITS
    return [hand_of("", zip(text, writer.glyphs(text, style, random, 0.3), strict=True)) for style in writer.styles]


def _own_hands(transcripts: Iterable[Transcript]) -> list[WriterSamples]:
    written: dict[str, list[tuple[str, Drawing]]] = {}
    for each in transcripts:
        written.setdefault(each.writer, []).append((each.text, each.strokes))
    return [hand for name, inks in written.items() if (hand := hand_of(name, inks, own=True)).glyphs]


def _characters_of(transcripts: list[Transcript], reader: Reader) -> Iterable[Transcript]:
    """Cuts words and lines into characters, wherever the recogniser's reading lines up with the text."""
    lines = [each for each in transcripts if len(each.text) > 1]
    for line in lines[:: len(lines) // _MOST_CUT + 1]:
        read = [each for word in reader.read_line(line.strokes, range(len(line.strokes))) for each in word]
        text = line.text.replace(" ", "")
        matcher = difflib.SequenceMatcher(None, [each.text.lower() for each in read], text.lower(), autojunk=False)
        for _, start, end, first, last in matcher.get_opcodes():
            if end - start == last - first:
                pairs = zip(text[first:last], read[start:end], strict=True)
                yield from (Transcript(line.writer, character, each.ink) for character, each in pairs if each.ink)
