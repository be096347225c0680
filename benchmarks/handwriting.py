"""Measures the handwriting models on UJI's test writers, whom no training has seen.

python benchmarks/handwriting.py DATA [--only reading|legibility|style|speed] [--page FILE.png]
"""

import argparse
import itertools
import string
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import nn
from visavis.models.ink.handwriting import Handwriting
from visavis.models.ink.planar import ALPHABET, LETTERS_AND_DIGITS, Drawing, bounds, spaced
from visavis.scene.ink.datasets import find_set, load_set
from visavis.scene.ink.files import save_ink
from visavis.scene.ink.stroke import Ink, Plane
from visavis.training.common.loop import Schedule, adamw, fit
from visavis.training.ink.composing import WriterSamples, by_writer, shares, writers_in

Written = dict[str, list[Drawing]]  # one writer's two samples of each character, as they lay in the writing box

# The models have seen none of this text, and hold no words: only how often three letters follow one another.
SENTENCES = (
    "The quick brown fox jumps over the lazy dog",
    "Pack my box with five dozen liquor jugs",
    "Meet me in room 204 at 9 on Friday",
    "Please bring the blue folder and a pencil",
    "We shipped 1875 units in July and 360 in May",
    "Move the camera a little to your left",
    "ZERO DEFECTS BY NEXT QUARTER",
    "Check whether the window was fixed",
    "Good ideas often look obvious afterwards",
    "Victor and Kate will join us from Oslo",
)


def writers(data: Path, name: str) -> dict[str, Written]:
    found: dict[str, Written] = {}
    for writer, written in by_writer(load_set(find_set(data, name))).items():
        for character, drawing in written:
            found.setdefault(writer, {}).setdefault(character, []).append(drawing)
    return found


def composed(text: str, written: Written, random: np.random.Generator, sample: int | None = None) -> Drawing:
    """Each character keeps the size and the height in the box that its writer gave it. No training code is used.

    With `sample`, that one of the writer's two copies is used, at the writer's own slant.
    """
    size = np.median([np.ptp(np.concatenate(written[each][0])[:, 1]) for each in string.ascii_uppercase])
    gap, slant, scale = (
        random.uniform(0.08, 0.35),
        random.uniform(-0.2, 0.2) * (sample is None),
        10 ** random.uniform(-3, 1),
    )
    strokes, x = [], 0.0
    for character in text:
        if character == " ":
            x += size * (gap + random.uniform(0.4, 0.8))
            continue
        glyph = written[character][random.integers(2) if sample is None else sample]
        low, high = bounds(glyph)
        strokes += [np.add(stroke, [x - low[0], 0]) for stroke in glyph]
        x += high[0] - low[0] + size * gap * random.uniform(0.7, 1.3)
    return [stroke @ np.array([[1, 0], [slant, 1]]) * scale for stroke in strokes]


def edit_distance(first: str, second: str) -> int:
    row = list(range(len(second) + 1))
    for number, one in enumerate(first, 1):
        above, row = row, [number]
        for index, other in enumerate(second):
            row.append(min(above[index] + (one != other), above[index + 1] + 1, row[-1] + 1))
    return row[-1]


def print_accuracy(title: str, pairs: Sequence[tuple[str, str]]) -> None:
    def accuracy(fold: Callable[[str], str]) -> float:
        wrong = sum(edit_distance(fold(truth), fold(read)) for truth, read in pairs)
        return 1 - wrong / sum(len(truth.replace(" ", "")) for truth, _ in pairs)

    print(f"  {title}: {accuracy(str.lower):.1%} ignoring case, {accuracy(str):.1%} with it")


def reading(hand: Handwriting, unseen: dict[str, Written]) -> None:
    print("Characters read (1 - edit distance / characters; a wrong space is an error, a right one earns nothing)")
    random = np.random.default_rng(0)
    jumbles = [
        "".join(part) for _ in range(6) for part in np.array_split(random.permutation([*LETTERS_AND_DIGITS]), 10)
    ]
    texts = {
        "English sentences": 4 * SENTENCES,
        "their words, each alone": " ".join(SENTENCES).split(),
        "random small letters": ["".join(random.choice([*string.ascii_lowercase], 6)) for _ in range(60)],
        "random letters and digits, mixed": jumbles,
    }
    for title, each in texts.items():
        trials = itertools.product(each, unseen.values())
        print_accuracy(title, [(text, hand.read(composed(text, written, random))) for text, written in trials])
    print_accuracy("its own writing, English", [(text, hand.read(hand.write(text, columns=99))) for text in SENTENCES])
    ascii_ = ["".join(part) for _ in range(4) for part in np.array_split(random.permutation([*ALPHABET[1:]]), 8)]
    print_accuracy("its own writing, all of ASCII at random", [(text, hand.read(hand.write(text))) for text in ascii_])


def pictures(glyphs: Sequence[Drawing]) -> torch.Tensor:
    """Each glyph at its own size and height on the line, (glyphs, 1, 32, 32)."""
    drawn = np.zeros((len(glyphs), 1, 32, 32), np.uint8)
    for picture, glyph in zip(drawn, glyphs, strict=True):
        centre = [np.mean(bounds(glyph), 0)[0], -0.3]
        lines = [np.int32(((np.vstack([stroke, stroke[-1:]]) - centre) * 17 + 16) * 16) for stroke in glyph]
        cv2.polylines(picture[0], lines, False, 255, 1, cv2.LINE_AA, 4)
        for line in (line for line in lines if np.ptp(line, axis=0).max() < 32):
            cv2.circle(picture[0], line[0].tolist(), 12, 255, -1, cv2.LINE_AA, 4)
    return torch.from_numpy(drawn) / 255


def labelled(hands: Sequence[WriterSamples]) -> tuple[list[str], list[Drawing]]:
    pairs = [(character, glyph) for hand in hands for character, alike in hand.glyphs.items() for glyph in alike]
    return [character for character, _ in pairs], [glyph for _, glyph in pairs]


def trained_judge(hands: list[WriterSamples]) -> Callable[[Sequence[Drawing]], list[str]]:
    """A classifier of pictures, trained on real characters only. It shares no weights or features with the models."""
    torch.manual_seed(0)
    text, glyphs = labelled(hands)
    images, labels = pictures(glyphs), torch.tensor([LETTERS_AND_DIGITS.index(each) for each in text])
    counts = [sum(map(len, hand.glyphs.values())) for hand in hands]
    chances = torch.tensor(np.repeat(shares(hands) / counts, counts))
    layers: list[nn.Module] = []
    for before, after, stride in ((1, 24, 2), (24, 48, 1), (48, 64, 2), (64, 96, 2)):
        layers += [nn.Conv2d(before, after, 5 if before == 1 else 3, stride, 2 if before == 1 else 1)]
        layers += [nn.BatchNorm2d(after), nn.ReLU()]
    judge = nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.3), nn.Linear(96 * 16, len(LETTERS_AND_DIGITS)))

    def loss_at(_share: float) -> torch.Tensor:
        index = torch.multinomial(chances, 64, replacement=True)
        with torch.autocast("cpu", enabled=False):
            moves = torch.eye(2, 3) + torch.randn(64, 2, 3) * torch.tensor([[0.15, 0.2, 0.05], [0.06, 0.08, 0.04]])
            grid = nn.functional.affine_grid(moves, [64, 1, 32, 32], align_corners=False)
            batch = nn.functional.grid_sample(images[index], grid, align_corners=False)
        return nn.functional.cross_entropy(judge(batch), labels[index], label_smoothing=0.05)

    fit(judge.to(memory_format=torch.channels_last), loss_at, [adamw(judge.parameters(), 3e-3)], Schedule(steps=2500))
    return lambda asked: [LETTERS_AND_DIGITS[index] for index in judge(pictures(asked)).argmax(1)]


def legibility(hand: Handwriting, unseen: dict[str, Written], judge: Callable, real: list[WriterSamples]) -> None:
    print("Characters that a separately trained classifier reads, one at a time, all 62 equally often")
    random = np.random.default_rng(0)
    text, glyphs = labelled(real)
    print_accuracy("real ones by the test writers, for scale", list(zip(text, judge(glyphs), strict=True)))
    samples = [composed(text, written, random) for written in unseen.values() for text in SENTENCES]
    for title, styles in (
        ("written in the default style", [None] * 10),
        ("written in the test writers' styles", samples),
    ):
        pairs = []
        for seed, style in enumerate(styles):
            parts = (string.ascii_lowercase, string.ascii_uppercase, string.digits)
            line = " ".join("".join(random.permutation([*part])) for part in parts)
            pairs += zip(line.replace(" ", ""), judge(hand.glyphs(line, style, columns=99, seed=seed)), strict=True)
        print_accuracy(title, pairs)


def shape_distance(first: Drawing, second: Drawing) -> float:
    """Chamfer distance, once both are centred and of one size."""
    clouds = []
    for glyph in (first, second):
        low, high = bounds(glyph)
        clouds.append(
            np.concatenate([spaced((stroke - (low + high) / 2) / (high - low).max(), 0.04) for stroke in glyph])
        )
    apart = cdist(*clouds)
    return (apart.min(0).mean() + apart.min(1).mean()) / 2


def style(hand: Handwriting, unseen: dict[str, Written], seen: dict[str, Written]) -> None:
    print("Synthesis nearer to the style's writer than to another (one sentence as the sample, 10 letters compared)")
    random, everyone = np.random.default_rng(0), unseen | seen
    wins: dict[tuple[str, str], list[bool]] = {}
    for (name, written), (number, sentence), sample in itertools.product(unseen.items(), enumerate(SENTENCES), (0, 1)):
        imitated = hand.style_of(composed(sentence, written, random, sample))
        others = "".join(SENTENCES[:number] + SENTENCES[number + 1 :]).replace(" ", "")
        absent = [each for each in string.ascii_letters if each not in sentence]
        for seed, start in enumerate(random.integers(len(others) - 10, size=3)):
            texts = {
                "other English": others[start : start + 10],
                "letters not in the sample": random.choice(absent, 10),
            }
            for kind, text in texts.items():
                pairs = list(zip(text, hand.glyphs("".join(text), imitated, seed=seed), strict=True))
                # The sample and the comparison use different ones of the writer's two copies of a character.
                far = {
                    who: sum(shape_distance(glyph, real[each][1 - sample]) for each, glyph in pairs)
                    for who, real in everyone.items()
                }
                for who in sorted(everyone.keys() - {name}):
                    wins.setdefault((kind, "test" if who in unseen else "training"), []).append(far[name] < far[who])
    for (kind, rivals), won in sorted(wins.items()):
        print(f"  {kind}, against a {rivals} writer: {np.mean(won):.1%} of {len(won)}")


def speed(hand: Handwriting, unseen: dict[str, Written]) -> None:
    print("Time on one core, median and slowest")
    sample = composed(SENTENCES[1], next(iter(unseen.values())), np.random.default_rng(0))
    lines, long = [sentence[:20] for sentence in 3 * SENTENCES], " ".join(6 * SENTENCES)[:2000]
    jobs = {
        "write 20 characters": (hand.write, lines),
        "the same, learning the style from a sentence first": (lambda text: hand.write(text, sample), lines),
        "read 20 characters": (hand.read, [hand.write(text) for text in lines[:10]]),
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


def save_page(hand: Handwriting, unseen: dict[str, Written], path: Path) -> None:
    """The default style, and then each test writer's."""
    random = np.random.default_rng(0)
    lines = [hand.write(text, columns=99) for text in (SENTENCES[0], ALPHABET[1:48], ALPHABET[48:])]
    for written in unseen.values():
        imitated = hand.style_of(composed(SENTENCES[1], written, random))
        lines += [hand.write(text, imitated, columns=99) for text in (SENTENCES[0], f"{SENTENCES[4]}, didn't we?")]
    strokes = [np.add(stroke, [0, 2.1 * row]) * 0.007 for row, line in enumerate(lines) for stroke in line]
    save_ink(Ink(Plane().lift(strokes, width_m=0.0005)), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds uji1_train.npz and uji1_test.npz")
    parser.add_argument("--only", choices=("reading", "legibility", "style", "speed"))
    parser.add_argument("--page", type=Path, help="also write a page of samples")
    parser.add_argument("--weights", type=Path)
    given = parser.parse_args()
    torch.set_num_threads(1)
    hand, unseen = Handwriting(given.weights), writers(given.data, "uji1_test")
    if given.page:
        save_page(hand, unseen, given.page)
    if given.only in (None, "reading"):
        reading(hand, unseen)
    if given.only in (None, "legibility"):
        names = ("uji1_train", "pendigits_train", "omniglot8_raw_train")
        judge = trained_judge([each for name in names for each in writers_in(find_set(given.data, name))])
        legibility(hand, unseen, judge, writers_in(find_set(given.data, "uji1_test")))
    if given.only in (None, "style"):
        style(hand, unseen, writers(given.data, "uji1_train"))
    if given.only in (None, "speed"):
        speed(hand, unseen)


if __name__ == "__main__":
    main()
