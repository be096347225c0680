#!/usr/bin/env python3
"""Fetch handwriting fonts and a word list, and write them as `visavis train handwriting` reads them.

python scripts/handwriting_data.py DATA OUT

DATA holds uji1_train.npz. It needs `npm`, `apt-get` and `dpkg-deb`, and installs nothing. Each font is thinned to
centre lines by the tracer. A font has no pen order, so each known way to write the character is then walked along
those lines, and the walk that fits best is kept.

The shipped weights were trained on OUT, with the four other sets that docs/models.md names copied into it.
"""

import argparse
import json
import re
import subprocess
import tarfile
import tempfile
from collections import Counter
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree
from visavis.models.ink.planar import LETTERS_AND_DIGITS, X_HEIGHT, Drawing, bounds, slant_of, spaced, steps_of
from visavis.models.ink.tracing import trace
from visavis.scene.ink.datasets import find_set
from visavis.scene.storage.containers import save_npz
from visavis.training.ink.composing import stroke_font, writers_in

FONTS_VERSION, SCOWL = "5.3.0", "scowl=2020.12.07-2"
FONTS = """
alex-brush allura annie-use-your-telescope architects-daughter bad-script birthstone caveat cedarville-cursive
chilanka comic-neue cookie corinthia covered-by-your-grace damion dancing-script delicious-handrawn delius ephesis
farsan gaegu gloria-hallelujah gochi-hand grand-hotel great-vibes handlee herr-von-muellerhoff homemade-apple
indie-flower italianno itim kalam licorice liu-jian-mao-cao long-cang mansalva marck-script mr-de-haviland ms-madi
nanum-brush-script nanum-pen-script neucha oooh-baby parisienne patrick-hand playpen-sans poor-story reenie-beanie
rochester sacramento satisfy schoolbell shadows-into-light shantell-sans short-stack sriracha sue-ellen-francisco
swanky-and-moo-moo the-girl-next-door twinkle-star vibur whisper yellowtail yomogi zen-kurenaido zhi-mang-xing
"""
LICENCES = ("OFL-1.1", "Apache-2.0")
# SCOWL sorts words into levels by how common they are. This is each level's share of what people write.
LEVELS = {10: 0.5, 20: 0.16, 35: 0.14, 40: 0.02, 50: 0.08, 55: 0.005, 60: 0.02, 70: 0.03}
STEP, MOST_WAYS = 0.05, 14


def word_list(scratch: Path) -> dict[str, float]:
    """Each word's chance. Within a level, short words are the commoner."""
    subprocess.run(["apt-get", "download", "-qq", SCOWL], cwd=scratch, check=True)
    subprocess.run(["dpkg-deb", "-x", *scratch.glob("scowl*.deb"), scratch], check=True)
    chances: dict[str, float] = {}
    for level, share in LEVELS.items():
        paths = sorted(scratch.glob(f"usr/share/dict/scowl/*.{level}"))
        paths = [path for path in paths if re.match("(english|american|british)-(?!abbrev)", path.name)]
        found = Counter(re.findall(r"[^\W\d_]+", " ".join(path.read_text("utf-8") for path in paths)))
        words = [each for each in found if each not in chances and max(each) <= "\xff"]
        words = [each for each in words if len(each) > 1 or each in "aIst"]
        weights = np.exp(-(0.45 if level == 10 else 0.15) * np.array([max(len(each), 3) for each in words]))
        chances |= zip(words, share * weights / weights.sum(), strict=True)
    return chances


def fetched_fonts(scratch: Path) -> dict[str, ImageFont.FreeTypeFont]:
    packages = [f"@fontsource/{name}@{FONTS_VERSION}" for name in FONTS.split()]
    subprocess.run(["npm", "pack", "--silent", *packages], cwd=scratch, check=True, stdout=subprocess.DEVNULL)
    fonts = {}
    for name in FONTS.split():
        with tarfile.open(scratch / f"fontsource-{name}-{FONTS_VERSION}.tgz") as archive:
            wanted = ("package/package.json", f"package/files/{name}-latin-400-normal.woff")
            files = {
                each.name: file.read()
                for each in archive
                if each.name in wanted and (file := archive.extractfile(each))
            }
        if (licence := json.loads(files[wanted[0]])["license"]) not in LICENCES:
            raise SystemExit(f"{name}: its licence is {licence}")
        fonts[name] = ImageFont.truetype(BytesIO(files[wanted[1]]), 130)
    return fonts


def traced_font(font: ImageFont.FreeTypeFont) -> dict[str, Drawing]:
    """A font's letters and digits as upright centre lines, with short, tall and hanging ones of the usual heights."""
    glyphs = {}
    for character in LETTERS_AND_DIGITS:
        picture = Image.new("RGBA", (300, 300))
        ImageDraw.Draw(picture).text((60, 190), character, "black", font, "ls")
        if strokes := trace(None, np.asarray(picture)).strokes:
            glyphs[character] = strokes
    slant = slant_of(steps_of([stroke for each in "bdhiklmnptu" for stroke in glyphs.get(each, [])]))
    glyphs = {character: [stroke @ [[1, 0], [slant, 1]] for stroke in glyph] for character, glyph in glyphs.items()}

    def level(characters: str, side: int) -> float:
        return float(np.median([bounds(glyphs[each])[side][1] for each in characters if each in glyphs]))

    base, short = level("acemnou", 1), level("acemnou", 0)
    size = base - short
    tall, tail = min(level("bdhkl", 0), short - 0.2 * size), max(level("gpqy", 1), base + 0.2 * size)
    heights = [tall - 3 * size, tall, short, base, tail, tail + 3 * size], [-2.5, -1, -X_HEIGHT, 0, 0.42, 2]
    placed = {}
    for character, glyph in glyphs.items():
        if character.islower():
            across = (X_HEIGHT / size * (1.42 / (tail - tall))) ** 0.5
            placed[character] = [np.column_stack([s[:, 0] * across, np.interp(s[:, 1], *heights)]) for s in glyph]
        else:
            low, high = bounds(glyph)
            floor = base if character in "GJQYZ" else high[1]
            placed[character] = [(stroke - (0, floor)) / (floor - low[1]) for stroke in glyph]
    return placed


def walked(lines: np.ndarray, way: Drawing) -> tuple[float, Drawing]:
    """The walk over the points of centre `lines` that is most like `way`, by Viterbi, and how ill it fits."""
    (low, high), (least, most) = bounds(way), bounds([lines])
    scale = (most - least + 0.1) / (high - low + 0.1)
    apart, near = KDTree(lines).query(lines, min(12, len(lines)))
    moves, barred = lines[:, None] - lines[near], np.where(apart > 2.2 * STEP, np.inf, 0)
    strokes, total = [], 0.0
    for stroke in way:
        wanted = spaced((stroke - (low + high) / 2) * scale + (least + most) / 2, STEP)
        places = np.square(wanted[:, None] - lines).sum(-1)
        steps = 12 * np.square(np.diff(wanted, axis=0)[:, None, None] - moves).sum(-1) + barred
        costs, sources = places[0], []
        for place, step in zip(places[1:], steps, strict=True):
            options = costs[near] + step
            sources.append(options.argmin(1))
            costs = options.min(1) + place
        path = [costs.argmin()]
        for source in reversed(sources):
            path.append(near[path[-1], source[path[-1]]])
        strokes.append(gaussian_filter1d(lines[path[::-1]], 0.7, axis=0, mode="nearest"))
        total += costs.min()
    points = np.concatenate(strokes)
    missed = (KDTree(points).query(lines)[0] > 1.5 * STEP).mean()
    return total / len(points) + 0.15 * missed, strokes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    given = parser.parse_args()
    hands = [stroke_font(), stroke_font(joined=True), *writers_in(find_set(given.data, "uji1_train"))]
    with tempfile.TemporaryDirectory() as scratch:
        words, fonts = word_list(Path(scratch)), fetched_fonts(Path(scratch))
    found = []
    for number, font in enumerate(fonts.values()):
        for character, glyph in traced_font(font).items():
            lines = np.concatenate([spaced(stroke, 0.7 * STEP) for stroke in glyph])
            ways = [way for hand in hands for way in hand.glyphs.get(character, [])][:MOST_WAYS]
            if len(lines) > 5:
                misfit, strokes = min((walked(lines, way) for way in ways), key=lambda walk: walk[0])
                if misfit < 0.05:
                    found.append((number, LETTERS_AND_DIGITS.index(character), strokes))
    strokes = [stroke for *_, glyph in found for stroke in glyph]
    arrays = {
        "points": np.concatenate(strokes).astype(np.float32),
        "stroke_offsets": np.cumsum([0, *map(len, strokes)]),
        "sample_offsets": np.cumsum([0, *(len(glyph) for *_, glyph in found)]),
        "labels": np.array([label for _, label, _ in found]),
        "label_names": np.array([*LETTERS_AND_DIGITS]),
        "writers": np.array([writer for writer, *_ in found]),
        "writer_names": np.array([f"font/{name}" for name in fonts]),
    }
    given.out.mkdir(parents=True, exist_ok=True)
    save_npz(arrays, given.out / "fonts_train.npz")
    listed = {
        "words": np.frombuffer("\n".join(words).encode("latin-1"), np.uint8),
        "chances": np.array([*words.values()]),
    }
    save_npz(listed, given.out / "word_list.npz")
    print(f"{len(found):,} glyphs of {len(fonts)} fonts, and {len(words):,} words")


if __name__ == "__main__":
    main()
