"""Makes one input: python -m cases.inputs DATA SCALE PATH. The path's name says which."""

import sys
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from enrolment import frames_of, write
from visavis.runtime import Drive, Ink, Options, Plane, run, save_ink
from visavis.scene.body.bvh import load_bvh, save_bvh
from visavis.scene.ink.datasets import load_set
from visavis.scene.ink.stroke import Label

PANGRAM = "The quick brown fox jumps over the lazy dog. "


def video(clip, seconds):
    return lambda data, scale, path: write(path, lambda: frames_of(data / clip), seconds * scale)


def recording(data, scale, path):
    with Drive(source=None) as drive:
        run(drive, Options(headless=True, seconds=10 * scale, record=path))


def take(data, scale, path):
    """A Live Link Face take, repeated under a timecode that goes on."""
    header, *rows = (data / "performances/livelinkface_rom/alex_rom_3.csv").read_text().splitlines()
    lines = [
        f"{n // 108_000:02}:{n // 1800 % 60:02}:{n // 30 % 60:02}:{2 * (n % 30):02}.000,{row.partition(',')[2]}"
        for n, row in enumerate(islice(cycle(rows), 300 * scale))
    ]
    path.write_text("\n".join([header, *lines]))


def walk(data, scale, path):
    clip = load_bvh(data / "motion/bvh/cmu_daz_02_01.bvh")
    there_and_back = np.r_[clip.values[1:], clip.values[:0:-1]]
    frames = round(12 * scale * clip.fps)
    save_bvh(path, replace(clip, values=np.resize(there_and_back, (frames, clip.values.shape[1]))))


def text(data, scale, path):
    path.write_text(PANGRAM * 3 * scale)


def writing(data, scale, path):
    from visavis.models.ink.handwriting import Handwriting

    save_ink(Ink(Plane().lift([line / 100 for line in Handwriting().write(PANGRAM * 3 * scale)])), path)


def sheet(drawings):
    """The drawings' strokes in a square grid of 5 cm cells."""
    lines, columns = [], int(np.ceil(len(drawings) ** 0.5))
    for index, drawing in enumerate(drawings):
        points = np.concatenate(drawing)
        low, size = points.min(0), max(np.ptp(points, axis=0).max(), 1)
        lines += [0.05 * (0.8 * (line - low) / size + divmod(index, columns)[::-1]) for line in drawing]
    return Plane().lift(lines)


def page(data, scale, path):
    drawings, doodles = [], cycle(load_set(data / "ink/drawings/quickdraw_raw_test.npz").drawings)
    while sum(map(len, drawings)) < 300 * scale:
        drawings.append(next(doodles))
    save_ink(Ink(sheet(drawings)), path)


def glyphs(data, scale, path):
    found = load_set(data / "ink/omniglot/omniglot50_evaluation.npz")
    drawings, ends = found.drawings[: 60 * scale], np.cumsum([0, *map(len, found.drawings)]).tolist()
    labels = [Label(str(found.labels[n]), tuple(range(ends[n], ends[n + 1]))) for n in range(len(drawings))]
    save_ink(Ink(sheet(drawings), labels), path)


MAKERS = {
    "talk.mp4": video("faces/liveportrait_d6.mp4", 2),
    "signing.mp4": video("bodies/asl_book.mkv", 1),
    "enrolment.mp4": video("faces/liveportrait_d6.mp4", 20),
    "talk.rec": recording,
    "take.csv": take,
    "walk.bvh": walk,
    "text": text,
    "writing.ink": writing,
    "glyphs.inkml": glyphs,
    **dict.fromkeys(("page.ink", "page.inkml", "page.svg", "page.png"), page),
}

if __name__ == "__main__":
    MAKERS[Path(sys.argv[3]).name](Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
