"""Measures the handwriting models on Unipen's real words and lines, which no shipped weight has seen.

python benchmarks/handwriting.py DATA [--split dev] [--only reading|drawings|beautify|writing|speed] [--page FILE.png]
"""

import argparse
import difflib
import re
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from visavis.models.ink.handwriting import Edit, Handwriting
from visavis.models.ink.handwriting_networks import NormedConvolution
from visavis.models.ink.planar import Drawing, bounds, spaced
from visavis.models.ink.reader import Reader
from visavis.scene.errors import VisavisError
from visavis.scene.ink.datasets import find_set, load_set
from visavis.scene.ink.files import save_ink
from visavis.scene.ink.stroke import Ink, Plane
from visavis.training.common.loop import Schedule, fit, muon_optimisers

SENTENCES = (
    "The quick brown fox jumps over the lazy dog",
    "Pack my box with five dozen liquor jugs",
    "Meet me in room 204 at 9 on Friday",
    "Please bring the blue folder and a pencil",
    "We shipped 1875 units in July and 360 in May",
    "Move the camera a little to your left",
    "Check whether the window was fixed",
    "Good ideas often look obvious afterwards",
    "Victor and Kate will join us from Oslo",
)
SAMPLE_WORDS, JUDGE_STEPS = 12, 3000


@dataclass(frozen=True, slots=True)
class Written:
    text: str
    ink: Drawing
    writer: str
    kind: str  # cursive, mixed, printed or unknown


def unipen(data: Path, name: str) -> list[Written]:
    found = load_set(find_set(data, f"unipen_{name}"))
    inks = [[stroke.astype(float) for stroke in drawing] for drawing in found.drawings]
    return list(map(Written, found.labels.tolist(), inks, found.writers.tolist(), found.extras["style"].tolist()))


def in_a_row(words: Sequence[Written]) -> Drawing:
    """Words that were written one at a time, side by side."""
    height, strokes, x = np.median([np.ptp(bounds(word.ink), axis=0)[1] for word in words]), [], 0.0
    for word in words:
        points = np.concatenate(word.ink)
        strokes += [np.add(stroke, [x - points[:, 0].min(), -np.median(points[:, 1])]) for stroke in word.ink]
        x += np.ptp(points[:, 0]) + 0.9 * height
    return strokes


def applied(drawing: Drawing, edit: Edit) -> Drawing:
    return [s + edit.moved.get(i, 0) for i, s in enumerate(drawing) if i not in edit.removed] + edit.added


def edit_distance(first: str, second: str) -> int:
    row = list(range(len(second) + 1))
    for number, one in enumerate(first, 1):
        above, row = row, [number]
        for index, other in enumerate(second):
            row.append(min(above[index] + (one != other), above[index + 1] + 1, row[-1] + 1))
    return row[-1]


def print_accuracy(title: str, pairs: Sequence[tuple[str, str]]) -> None:
    """Characters are one minus the edit distance over the length. Spaces are removed, as the labels' are loose."""

    def accuracy(fold: Callable[[str], str]) -> str:
        folded = [["".join(fold(text).split()) for text in pair] for pair in pairs]
        wrong = np.array([edit_distance(truth, read) for truth, read in folded])
        characters = 1 - wrong.sum() / sum(len(truth) for truth, _ in folded)
        return f"{characters:.1%} of characters, {np.mean(wrong == 0):.1%} whole"

    print(f"  {title} ({len(pairs):,}): {accuracy(str)}; ignoring case, {accuracy(str.lower)}")


def reading(hand: Handwriting, words: list[Written], lines: list[Written]) -> None:
    print("Reading")
    found = [hand.words(each.ink) for each in words]
    pairs = [(each.text, "".join(word.text for word in read)) for each, read in zip(words, found, strict=True)]
    print_accuracy("words", pairs)
    for kind in ("cursive", "mixed", "printed"):
        print_accuracy(kind, [pair for pair, each in zip(pairs, words, strict=True) if each.kind == kind])
    print_accuracy("with a digit", [pair for pair in pairs if re.search(r"\d", pair[0])])
    listed = {word.lower() for word in Reader().spelling.words}
    print_accuracy("not in the word list", [p for p in pairs if p[0].isalpha() and p[0].lower() not in listed])
    print_accuracy("lines", [(each.text, hand.read(each.ink)) for each in lines])
    right = np.array([truth.replace(" ", "") == read for truth, read in pairs])
    confidences = np.array([min((word.confidence for word in read), default=0) for read in found])
    for least, most in ((0, 0.5), (0.5, 0.9), (0.9, 1.01)):
        chosen = (least <= confidences) & (confidences < most)
        print(f"  confidence from {least}: {chosen.mean():.0%} of words, of which {right[chosen].mean():.1%} are right")
    print(f"  words taken for drawings: {np.mean([not read for read in found]):.2%}")


def drawings(hand: Handwriting, data: Path) -> None:
    chosen = [[s.astype(float) for s in each] for each in load_set(find_set(data, "quickdraw_raw_test")).drawings[::4]]
    read = [each for each in chosen if hand.words(each)]
    changed = sum(bool(beautified(hand, each).moved) for each in read)
    print(
        f"Of {len(chosen)} drawings, {1 - len(read) / len(chosen):.1%} read as nothing, and beautify changed {changed}"
    )


def beautified(hand: Handwriting, drawing: Drawing) -> Edit:
    try:
        return hand.beautify(drawing)
    except VisavisError:
        return Edit()


def beautifying(hand: Handwriting, lines: list[Written]) -> None:
    total = changed = moved = afresh = wrong = 0
    for line in lines:
        before, edit = hand.words(line.ink), beautified(hand, line.ink)
        texts = [word.text for word in before], hand.read(applied(line.ink, edit)).split()
        total += len(before)
        changed += len(before) - sum(
            block.size for block in difflib.SequenceMatcher(None, *texts).get_matching_blocks()
        )
        moved += sum(any(index in edit.moved for index in word.strokes) for word in before)
        rewritten = [word.text for word in before if set(word.strokes) & set(edit.removed)]
        afresh += len(rewritten)
        wrong += sum(text not in re.findall("[A-Za-z]+", line.text) for text in rewritten)
    print(f"Beautify, of {total:,} words in lines: {afresh / total:.1%} written afresh, {moved / total:.1%} evened")
    print(
        f"  {changed / total:.2%} read otherwise afterwards; {wrong / total:.2%} written as a word that the label lacks"
    )


def picture(word: Drawing) -> np.ndarray:
    """A word as the judge sees it: 32 rows, with nothing of the pen's order, direction or rate."""
    step = max(np.ptp(bounds(word), axis=0)[1] / 40, 1e-6)
    points = np.concatenate([spaced(stroke, step) for stroke in word])
    scale = min(5 / (points[:, 1].std() + step), 300 / (np.ptp(points[:, 0]) + step))
    origin = np.array([points[:, 0].min() - 8 / scale, points[:, 1].mean() - 16 / scale])
    drawn = np.zeros((32, -(-int(np.ptp(points[:, 0]) * scale + 16) // 32) * 32), np.uint8)
    lines = [np.round((np.vstack([stroke, stroke[-1:]]) - origin) * scale * 16).astype(np.int32) for stroke in word]
    return cv2.polylines(drawn, lines, False, 255, 1, cv2.LINE_AA, 4)


class Judge(nn.Module):
    """Reads a word's picture, with no word list, and describes its hand. It learns from Unipen's dev writers alone."""

    def __init__(self) -> None:
        super().__init__()
        sizes = ((1, 16, (4, 4), (2, 2)), (16, 64, (4, 4), (2, 2)), (64, 64, (3, 3), (1, 1)), (64, 96, (3, 3), (2, 1)))
        self.shapes = nn.Sequential(*(NormedConvolution(*each) for each in sizes), NormedConvolution(96, 160, (4, 3)))
        self.context = nn.Sequential(*(NormedConvolution(160, 160, (1, 3)) for _ in range(2)))
        self.characters, self.manner = nn.Linear(160, 2 * 95), nn.Sequential(nn.Linear(160, 192), nn.ReLU())
        self.hand, self.writers = nn.Linear(192, 96), nn.Linear(96, 400, bias=False)

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        shapes = self.shapes(pictures.contiguous(memory_format=torch.channels_last))
        features = nn.functional.dropout(self.context(shapes)[:, :, 0].mT, 0.1, self.training)
        scores = self.characters(features).float().unflatten(-1, (2, -1)).flatten(1, 2).log_softmax(-1)
        inked = nn.functional.max_pool2d(pictures, (32, 4))[:, 0].mT
        manner = (self.manner(shapes[:, :, 0].mT) * inked).sum(1) / (inked.sum(1) + 1)
        return scores, nn.functional.normalize(self.hand(manner).float())

    def judged(self, words: Sequence[Drawing]) -> tuple[list[str], np.ndarray]:
        """What each word says, and a unit vector for their hand."""
        with torch.no_grad():
            outputs = [self(torch.from_numpy(picture(word))[None, None] / 255) for word in words]
        texts = ["".join(chr(32 + n) for n in scores[0].argmax(1).unique_consecutive() if n) for scores, _ in outputs]
        return texts, nn.functional.normalize(sum(hand * len(s[0]) for s, hand in outputs))[0].numpy()


def trained_judge(data: Path, checkpoint: Path | None) -> Judge:
    torch.manual_seed(0)
    judge, random, by_width = Judge(), np.random.default_rng(0), defaultdict(list)
    words = [each for each in unipen(data, "words_dev") if "@" not in each.text]
    names = sorted({each.writer for each in words})
    for each in words:
        drawn, text = picture(each.ink), each.text.replace(" ", "")
        by_width[drawn.shape[1]].append((drawn, [ord(character) - 32 for character in text], names.index(each.writer)))
    shares = np.array([width * len(alike) for width, alike in by_width.items()], float)

    def loss_at(_share: float) -> Tensor:
        alike = by_width[width := int(random.choice([*by_width], p=shares / shares.sum()))]
        drawn, texts, writers = zip(*(alike[i] for i in random.integers(len(alike), size=3072 // width)), strict=True)
        with torch.autocast("cpu", enabled=False):
            deviations = torch.tensor([[0.04, 3 / width, 4 / width], [0.05, 0.08, 0.06]])
            moves, batch = (
                torch.eye(2, 3) + torch.randn(len(texts), 2, 3) * deviations,
                torch.tensor(np.array(drawn))[:, None] / 255,
            )
            grid = nn.functional.affine_grid(moves, [*batch.shape], align_corners=False)
            batch = nn.functional.grid_sample(batch, grid, align_corners=False)
        scores, hands = judge(batch)
        lengths = (width // 2,) * len(texts), tuple(map(len, texts))
        targets = torch.tensor([number for text in texts for number in text])
        spelling = nn.functional.ctc_loss(scores.transpose(0, 1), targets, *lengths, 0, "sum", zero_infinity=True)
        likeness = 16 * hands @ nn.functional.normalize(judge.writers.weight).T
        return (spelling + nn.functional.cross_entropy(likeness, torch.tensor(writers), reduction="sum")) / 150

    fit(judge, loss_at, muon_optimisers(judge), Schedule(steps=JUDGE_STEPS), checkpoint=checkpoint)
    return judge


def by_writer(words: list[Written]) -> list[list[Written]]:
    """Each writer's words, shuffled, if there are enough for a sample and as many again."""
    found = defaultdict(list)
    for index in np.random.default_rng(0).permutation(len(words)):
        found[words[index].writer].append(words[index])
    return [each for _, each in sorted(found.items()) if len(each) >= 2 * SAMPLE_WORDS]


def writing(hand: Handwriting, judge: Judge, writers: list[list[Written]]) -> None:
    print(f"Writing a sentence in each of {len(writers)} hands, from {SAMPLE_WORDS} words of each, before the judge")
    known = np.array([judge.judged([word.ink for word in own[SAMPLE_WORDS:]])[1] for own in writers])

    def report(title: str, written: list[tuple[list[str], list[Drawing]]], matched: bool = True) -> None:
        verdicts = [judge.judged(inks) for _, inks in written]
        print_accuracy(
            title,
            [p for (texts, _), (read, _) in zip(written, verdicts, strict=True) for p in zip(texts, read, strict=True)],
        )
        if matched:  # the chance that none of nine others, drawn at random, is nearer than the hand's own writer
            likeness = np.array([vector for _, vector in verdicts]) @ known.T
            further, drawn = (likeness < np.diag(likeness)[:, None]).sum(1, keepdims=True), np.arange(9)
            print(f"    matched among ten: {((further - drawn).clip(0) / (len(known) - 1 - drawn)).prod(1).mean():.1%}")

    def written(sentence: str, style: object) -> tuple[list[str], list[Drawing]]:
        glyphs = iter(hand.glyphs(sentence, style, columns=99))  # type: ignore[arg-type]
        return sentence.split(), [[stroke for _ in word for stroke in next(glyphs)] for word in sentence.split()]

    report("their own words, for scale", [([w.text for w in own[:9]], [w.ink for w in own[:9]]) for own in writers])
    samples = [in_a_row(own[:SAMPLE_WORDS]) for own in writers]
    report("ours", [written(SENTENCES[number % len(SENTENCES)], each) for number, each in enumerate(samples)])
    for title, style in (
        ("ours in the default style", hand.default_style),
        ("ours in the joined style", hand.joined_style),
    ):
        report(title, [written(sentence, style) for sentence in SENTENCES], matched=False)


def speed(hand: Handwriting, sample: Drawing) -> None:
    print("Time on one core, median and slowest")
    lines, long = [sentence[:20] for sentence in SENTENCES], " ".join(6 * SENTENCES)[:2000]
    jobs = {
        "write 20 characters": (hand.write, lines),
        "the same, learning the style from real words first": (lambda text: hand.write(text, sample), lines[:3]),
        "read 20 characters": (hand.read, [hand.write(text) for text in lines]),
        "write 2,000 characters": (hand.write, [long]),
        "read 2,000 characters": (hand.read, [hand.write(long)]),
    }
    for title, (job, inputs) in jobs.items():
        times_ms = []
        for each in inputs:
            start = time.process_time()
            job(each)
            times_ms.append(1000 * (time.process_time() - start))
        print(f"  {title}: {np.median(times_ms):.0f} ms, {max(times_ms):.0f} ms")


def save_page(hand: Handwriting, writers: list[list[Written]], path: Path) -> None:
    """The two built-in styles, and then the first writers' styles. None of their own ink is shown."""
    lines = [hand.write("Zoë\u2019s café: \u201cgroß\u201d \u2013 12,50 € ¿señor?", columns=99)]
    styles = [hand.joined_style, *(hand.style_of(in_a_row(own[:SAMPLE_WORDS])) for own in writers[:5])]
    lines += [hand.write(text, style, columns=99) for text, style in zip(SENTENCES, styles, strict=False)]
    strokes = [np.add(stroke, [0, 2.1 * row]) * 0.007 for row, line in enumerate(lines) for stroke in line]
    save_ink(Ink(Plane().lift(strokes, width_m=0.0005)), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds Unipen's words and lines, and Quick, Draw!")
    parser.add_argument("--split", choices=("dev", "test"), default="test", help="choose designs on dev")
    parser.add_argument("--only", choices=("reading", "drawings", "beautify", "writing", "speed"), action="append")
    parser.add_argument("--page", type=Path, help="also write a page of samples")
    parser.add_argument("--judge", type=Path, help="a file in which to keep the judge between runs")
    parser.add_argument("--weights", type=Path)
    given = parser.parse_args()
    torch.set_num_threads(1)
    hand = Handwriting(given.weights)
    words, lines = (unipen(given.data, f"{kind}_{given.split}") for kind in ("words", "lines"))
    writers = by_writer(words)
    if given.page:
        save_page(hand, writers, given.page)
    parts: dict[str, Callable[[], None]] = {
        "reading": lambda: reading(hand, words, lines),
        "drawings": lambda: drawings(hand, given.data),
        "beautify": lambda: beautifying(hand, lines[::2]),
        "writing": lambda: writing(hand, trained_judge(given.data, given.judge), writers),
        "speed": lambda: speed(hand, in_a_row(writers[0][:SAMPLE_WORDS])),
    }
    for name in given.only or parts:
        parts[name]()


if __name__ == "__main__":
    main()
