"""`visavis train handwriting`: the recogniser, on composed and real lines; then the network that writes."""

import difflib
import string
from collections.abc import Iterable, Sequence
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch
from torch import Tensor, nn

from ...models.ink import handwriting_networks as networks
from ...models.ink.line_picture import BANDS, CHANNELS, FRAME_PX, ROWS, LinePicture, line_picture
from ...models.ink.mixture import mixture_loss
from ...models.ink.planar import ALPHABET, LETTERS_AND_DIGITS, X_HEIGHT, Drawing, numbered
from ...models.ink.reader import Reader, letter_odds
from ...models.ink.writer import DOWN, LIFTED, MEMORY, OUTLINE_SIZE, STEP, Writer, outlines, path_lengths, pen_path
from ...scene.errors import VisavisError
from ...scene.progress import Progress
from ...scene.storage.containers import save_npz
from ...scene.storage.files import asset
from ..common.loop import Loss, Recipe, adamw, muon_optimisers, training_device
from ..common.onnx_export import Free, export_graph, load_weights
from .composing import LineComposer, WriterSamples, made_up_text, samples_of, shares, stroke_font, warped, writers_in
from .transcripts import Transcript, transcripts_in

_CHARACTERS = 200  # in a batch
_LENGTHS = (1, 2, 3, 4, 5, 6, 8, 8, 10, 12, 12, 16, 16, 20, 25, 33)
_UNKNOWN = -100
_WRITERS, _LETTERS, _MARKS = 10, 14, 2  # in a batch, and by each writer
_SETS = ("uji1_train", "pendigits_train", "omniglot8_raw_train")
_RECIPE = {"Learning to read": 720.0, "Learning to write": 480.0}
_FINE_TUNING_S = 300.0
_MOST_CUT, _MOST_STYLES = 4000, 9


def reader_loss(
    network: networks.Recogniser, writers: list[WriterSamples], lines: Sequence[tuple[str, Drawing]]
) -> Loss:
    composer, random = LineComposer(writers, seed=0), np.random.default_rng(0)
    chance, device = composer.chance, training_device()
    real_share = min(0.5, len(lines) / 200)

    def loss_at(_share: float) -> Tensor:
        examples: list[tuple[str, LinePicture, np.ndarray | None]] = []
        if chance.random() < real_share:
            while sum(len(text) for text, _, _ in examples) < _CHARACTERS and len(examples) < 40:
                text, strokes = chance.choice(lines)
                examples.append((text, line_picture(_varied_line(strokes, random)), None))
        else:
            length = chance.choice(_LENGTHS)
            for _ in range(_CHARACTERS // (length + 3)):
                text = made_up_text(length, chance)
                strokes, owners = composer.line(text)
                examples.append((text, line_picture(strokes), owners))
        pictures, centres, offsets = (torch.from_numpy(each).to(device) for each in _batch(examples))
        scores, guessed = network(pictures)
        targets = torch.from_numpy(numbered("".join(text for text, _, _ in examples))).to(device)
        frames = torch.tensor([picture.pixels.shape[1] // FRAME_PX for _, picture, _ in examples])
        lengths = torch.tensor([len(text) for text, _, _ in examples])
        by_frame, blank = scores.transpose(0, 1), len(ALPHABET)
        spelling = nn.functional.ctc_loss(by_frame, targets, frames, lengths, blank, "sum", zero_infinity=True)
        # CTC alone would put a character's peak anywhere; points can be labelled only if it is at the centre.
        centring = nn.functional.nll_loss(scores.flatten(0, 1), centres.flatten(), reduction="sum")
        known = offsets.isfinite()
        pointing = nn.functional.smooth_l1_loss(guessed[known], offsets[known], reduction="sum")
        return (spelling + 0.15 * centring + 0.03 * pointing) / len(targets)

    return loss_at


def _varied_line(strokes: Drawing, random: np.random.Generator) -> Drawing:
    points = np.concatenate(strokes)
    points = (points - points.mean(0)) / (3.6 * points[:, 1].std() or 1)
    points = warped(points[None], random, 0.025)[0] @ (np.eye(2) + random.normal(0, [[0.12, 0.01], [0.15, 0]]))
    return np.split(points, np.cumsum([len(stroke) for stroke in strokes])[:-1])


def _batch(examples: Sequence[tuple[str, LinePicture, np.ndarray | None]]) -> tuple[np.ndarray, ...]:
    columns = -(-max(picture.pixels.shape[1] for _, picture, _ in examples) // 16) * 16
    pictures = np.zeros((len(examples), ROWS, columns, CHANNELS), np.float32)
    centres = np.full((len(examples), columns // FRAME_PX), _UNKNOWN)
    offsets = np.full((*centres.shape, BANDS), np.nan, np.float32)
    for row, (text, picture, owners) in enumerate(examples):
        pictures[row, :, : picture.pixels.shape[1]] = picture.pixels
        if owners is None:
            continue
        counts = np.bincount(owners)
        middles = np.bincount(owners, picture.places[:, 0]) / np.maximum(counts, 1) / FRAME_PX
        frames, bands = picture.cells()
        offsets[row, frames, bands] = middles[owners] - frames - 0.5
        centres[row, middles[counts > 0].astype(int)] = numbered(text)[counts > 0]
    return pictures, centres, offsets


class WritingNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.prior, self.pen = networks.GlyphEncoder(), networks.GlyphPrior(), networks.PenDecoder()


def glyph_paths(writer: WriterSamples, characters: str = LETTERS_AND_DIGITS) -> tuple[np.ndarray, np.ndarray]:
    """A writer's pen paths, and their characters' numbers. A one-stroke i, j or I is too ambiguous to learn from."""
    pairs = [(each, glyph) for each in characters for glyph in writer.glyphs.get(each, ())]
    pairs = [(each, glyph) for each, glyph in pairs if each not in "ijI" or len(glyph) > 1] or pairs
    return np.stack([pen_path(glyph) for _, glyph in pairs]), numbered([each for each, _ in pairs])


def writer_loss(network: WritingNetwork, writers: list[WriterSamples]) -> Loss:
    """The writing network's loss. Each glyph is predicted from the style of its writer's other characters."""
    random, device = np.random.default_rng(0), training_device()
    written = [(_upright(paths), characters) for paths, characters in map(glyph_paths, writers)]
    marks, chances = glyph_paths(stroke_font(), string.punctuation), shares(writers)

    def loss_at(share: float) -> Tensor:
        chosen = []
        for three in random.choice(len(writers), (_WRITERS, 3), p=chances):
            # Most writers are a blend. A style between two writers must pick one's form, not half of each.
            counts = random.multinomial(_LETTERS, random.dirichlet([0.6] * 3) if random.random() < 0.7 else [1, 0, 0])
            sources = [*(written[writer] for writer in three), marks]
            for (paths, numbers), count in zip(sources, [*counts, _MARKS], strict=True):
                index = random.integers(len(paths), size=count)
                chosen.append((paths[index], numbers[index]))
        paths, numbers = (np.concatenate(each) for each in zip(*chosen, strict=True))
        paths = _varied_glyphs(paths, random)
        characters = torch.from_numpy(numbers).to(device)
        mean, votes, log_deviation, content = network.encoder(torch.from_numpy(outlines(paths)).to(device), characters)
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
        drawing = _drawing_loss(network.pen, torch.cat([content, form, styles], -1), paths, random)
        kept_small = 0.05 * votes.square().sum(-1).mean() + 0.02 * mean.square().sum(-1).mean()
        return (drawing + min(0.1 + 2 * share, 0.6) * divergence.mean() + naming + kept_small) / 20

    return loss_at


def _upright(paths: np.ndarray) -> np.ndarray:
    """`paths` with the writer's slant removed, so that any slant can be added and it no longer identifies them."""
    across, down = np.diff(paths[..., :2], axis=1)[paths[:, :-1, 2] == DOWN].T
    steep = np.abs(across) < 0.8 * down
    upright = paths.copy()
    upright[..., 0] -= (paths[..., 1] + 0.4) * across[steep].sum() / (down[steep].sum() or 1)
    return upright


def _varied_glyphs(paths: np.ndarray, random: np.random.Generator) -> np.ndarray:
    def per_writer(deviation: float) -> np.ndarray:
        return np.repeat(random.normal(0, deviation, (_WRITERS, 1)), _LETTERS + _MARKS, 0)

    def per_glyph(deviation: float) -> np.ndarray:
        return random.normal(0, deviation, (len(paths), 1))

    x, y = warped(paths[..., :2], random, 0.014).transpose(2, 0, 1)
    y = y + np.interp(y, [-1, -X_HEIGHT, 0], [0, -X_HEIGHT, 0]) * per_writer(0.1) + np.maximum(y, 0) * per_writer(0.2)
    y *= np.exp(per_writer(0.06))
    x = x * np.exp(per_writer(0.17) + per_glyph(0.06)) - (y + 0.4) * (0.1 + per_writer(0.2) + per_glyph(0.04))
    return np.stack([x, y, paths[..., 2]], -1).astype(np.float32)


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
            f"and ascii folders, the DeepWriting set's JSON files, or {_SETS[0]}.npz."
        )
    stock = [writer for path in sets.values() for writer in writers_in(path)] + [stroke_font()]
    stock += [] if anew else _replayed()
    recipe = Recipe(_RECIPE, out, seconds or (None if anew else _FINE_TUNING_S), report)
    rate = 3.5e-3 if anew else 7e-4
    torch.manual_seed(0)

    recogniser, lines = networks.Recogniser(), [(each.text, each.strokes) for each in transcripts if len(each.text) > 1]
    if not anew:
        load_weights(recogniser, asset("ink_reader.onnx"))
    recogniser.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    loss_at = reader_loss(recogniser, stock + _own_writers(transcripts), lines)
    recipe.train("Learning to read", recogniser, loss_at, lambda model: [adamw(model.parameters(), rate, 0.05)])
    recogniser.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    pictures = {"pictures": (1, ROWS, Free(64), CHANNELS)}
    export_graph(recogniser, pictures, ["scores", "offsets"], out / "ink_reader.onnx", folded=False)
    english = " ".join([*topics.values(), *(text for text, _ in lines)])  # every machine has Python's own help
    save_npz({"odds": letter_odds(english)}, out / "ink_reader.npz")

    network, writers = WritingNetwork(), stock + _own_writers([*transcripts, *_characters_of(transcripts, Reader(out))])
    if not anew:
        for name, part in network.named_children():
            load_weights(part, asset(f"ink_writer_{name}.onnx"))
    recipe.train("Learning to write", network, writer_loss(network, writers), lambda m: muon_optimisers(m, rate, 0.03))
    _export_writer(network, writers, out)


def _export_writer(network: WritingNetwork, writers: list[WriterSamples], out: Path) -> None:
    writers = sorted(writers, key=lambda writer: (writer.own, len(writer.glyphs)), reverse=True)[:_MOST_STYLES]
    styles, examples = [], {}
    for writer in writers:
        paths, numbers = glyph_paths(writer)
        views, characters = torch.from_numpy(outlines(paths)), torch.from_numpy(numbers).float()
        styles.append(network.encoder(views, characters)[1].mean(0).numpy())
    if writers[0].own:
        paths, numbers = glyph_paths(writers[0])
        numbers, firsts = np.unique(numbers, return_index=True)
        examples = {"paths": paths[firsts], "characters": numbers}
    else:  # the default: as plain as the font, which is first, but a person's
        styles.insert(0, (styles[0] + np.mean(styles, 0)) / 2)
    save_npz({"styles": np.array(styles), **examples}, out / "ink_writer.npz")

    batch, latent_size = Free(3), networks.CONTENT_SIZE + networks.FORM_SIZE + networks.STYLE_SIZE
    glyphs = {"outlines": (batch, OUTLINE_SIZE), "characters": (batch,)}
    step = {"latents": (batch, latent_size), "seen": (batch, 1, 4), "memory": (2, batch, MEMORY)}
    graphs = {
        "encoder": (glyphs, ["form", "style", "log_deviation", "content"]),
        "prior": ({"characters": (batch,), "styles": (batch, networks.STYLE_SIZE)}, ["forms", "content"]),
        "pen": (step, ["offsets", "states", "new_memory"]),
    }
    for name, part in network.named_children():
        export_graph(part, *graphs[name], out / f"ink_writer_{name}.onnx", folded=False)


def _replayed() -> list[WriterSamples]:
    """Samples written by the shipped network in each of its styles, so that fine-tuning does not forget those."""
    writer, random, text = Writer(), np.random.default_rng(0), 2 * LETTERS_AND_DIGITS
    return [samples_of("", zip(text, writer.glyphs(text, style, random, 0.3), strict=True)) for style in writer.styles]


def _own_writers(transcripts: Iterable[Transcript]) -> list[WriterSamples]:
    written: dict[str, list[tuple[str, Drawing]]] = {}
    for each in transcripts:
        written.setdefault(each.writer, []).append((each.text, each.strokes))
    return [writer for name, inks in written.items() if (writer := samples_of(name, inks, own=True)).glyphs]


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
