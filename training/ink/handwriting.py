"""`visavis train handwriting`: the recogniser, and then the writing network."""

import difflib
from collections.abc import Iterable
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch

from ...models.ink.handwriting_networks import Recogniser
from ...models.ink.letters import LETTERS_AND_DIGITS
from ...models.ink.line_picture import CHANNELS, ROWS
from ...models.ink.planar import Drawing
from ...models.ink.reader import Reader, letter_odds
from ...models.ink.writer import MEMORY, Writer, outlines
from ...scene.errors import VisavisError
from ...scene.progress import Progress, Stages
from ...scene.storage.files import asset, written_whole
from ..common.loop import Schedule, fit, muon_optimisers, training_device
from ..common.onnx_export import export_graph, load_weights
from .composing import WriterSamples, font_hand, hand_of, hands_in
from .reader import reader_loss
from .transcripts import Transcript, transcripts_in
from .writer import WritingNetwork, hand_paths, writer_loss

_SETS = ("uji1_train", "pendigits_train", "omniglot8_raw_train")
_FROM_NOTHING_S, _FROM_SHIPPED_S, _READER_SHARE = 1200.0, 300.0, 0.6
_MOST_CUT, _MOST_STYLES = 4000, 9


def train_handwriting(data: Path, out: Path, seconds: float | None, report: Progress) -> None:
    """With UJI's characters in `data` the networks start from nothing. Otherwise they start from the shipped ones."""
    sets = {name: path for name in _SETS for path in sorted(data.rglob(f"{name}.npz"))[:1]}
    transcripts, anew = transcripts_in(data), _SETS[0] in sets
    if not (anew or any(set(each.text) & set(LETTERS_AND_DIGITS) for each in transcripts)):
        raise VisavisError(_nothing_to_learn(data))
    stock = [hand for path in sets.values() for hand in hands_in(path)] + [font_hand()] + ([] if anew else _recalled())
    seconds = seconds or (_FROM_NOTHING_S if anew else _FROM_SHIPPED_S)
    rate, device = 3.5e-3 if anew else 7e-4, training_device()
    costs = {"Learning to read": seconds * _READER_SHARE, "Learning to write": seconds * (1 - _READER_SHARE)}
    stages, (reading_s, writing_s) = Stages(costs, report), costs.values()
    torch.manual_seed(0)

    recogniser, reading = Recogniser(), stages.begin("Learning to read")
    if not anew:
        load_weights(recogniser, asset("ink_reader.onnx"))
    recogniser.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    lines = [(each.text, each.strokes) for each in transcripts if len(each.text) > 1]
    fit(
        recogniser,
        reader_loss(recogniser, stock + _own_hands(transcripts), lines),
        Schedule(seconds=reading_s, rate=rate, weight_decay=0.05),
        lambda share, _loss: reading(share),
        out / "ink_reader.checkpoint",
    )
    export_reader(recogniser, out)
    with written_whole(out / "ink_reader.npz") as scratch:  # Python's own help is English that every machine has
        np.savez(
            scratch,
            odds=letter_odds(" ".join([*topics.values(), *(each.text for each in transcripts if len(each.text) > 1)])),
        )

    own = _own_hands([*transcripts, *_characters_of(transcripts, Reader(out))])
    network, writing = WritingNetwork(), stages.begin("Learning to write")
    if not anew:
        for name, part in network.named_children():
            load_weights(part, asset(f"ink_writer_{name}.onnx"))
    fit(
        network.to(device),
        writer_loss(network, stock + own),
        Schedule(seconds=writing_s),
        lambda share, _loss: writing(share),
        out / "ink_writer.checkpoint",
        muon_optimisers(network, rate, 0.03),
    )
    export_writer(network, stock + own, out)


def export_reader(recogniser: Recogniser, out: Path) -> None:
    recogniser.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    example, path = {"pictures": torch.zeros(1, ROWS, 64, CHANNELS)}, out / "ink_reader.onnx"
    export_graph(recogniser, example, ["scores", "offsets"], path, {"pictures": [2]}, folded=False)


@torch.no_grad()
def export_writer(network: WritingNetwork, hands: list[WriterSamples], out: Path) -> None:
    network.cpu()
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

    views, characters = torch.zeros(3, views.shape[1]), torch.zeros(3)
    form, style, _, content = network.encoder(views, characters)
    latents, seen, memory = torch.cat([content, form, style], -1), torch.zeros(3, 1, 4), torch.zeros(2, 3, MEMORY)
    graphs = {
        "encoder": ({"outlines": views, "characters": characters}, ["form", "style", "log_deviation", "content"]),
        "prior": ({"characters": characters, "styles": style.contiguous()}, ["forms", "content"]),
        "pen": ({"latents": latents, "seen": seen, "memory": memory}, ["offsets", "states", "new_memory"]),
    }
    for name, part in network.named_children():
        inputs, outputs = graphs[name]
        free = {key: [int(key == "memory")] for key in inputs}
        export_graph(part, inputs, outputs, out / f"ink_writer_{name}.onnx", free, folded=False)


def _nothing_to_learn(data: Path) -> str:
    if pickled := sorted(data.rglob("deepwriting*.npz")):
        return (
            f"{pickled[0]}: holds pickled objects, which could run code and are never loaded\nUse the set's JSON files."
        )
    return (
        f"{data}: holds no handwriting with its text\nGive InkML with truth annotations, IAM-OnDB's lineStrokes "
        f"and ascii folders, the DeepWriting set's JSON files, or {_SETS[0]}.npz."
    )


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
