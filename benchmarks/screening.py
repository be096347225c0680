"""What screening leaves out of each clip, what it costs, and how well portraits of two people are told apart.

python benchmarks/screening.py
"""

import os
import time
from collections import Counter
from itertools import combinations

from loop import DATA
from visavis.capture.sources import open_source
from visavis.training.enrolment.frames.photos import PhotoReader, one_person
from visavis.training.enrolment.frames.selection import Collector, watched


def main():
    os.environ.setdefault("VISAVIS_MODELS", str(DATA / "models"))
    print(f"{'':28}{'frames':>7}{'CPU ms':>8}{'masked':>8}  left out")
    for path in [*sorted(DATA.glob("faces/*.mp4")), *sorted(DATA.glob("bodies/*"))]:
        collector, start_s = Collector(300), time.process_time()
        with open_source(str(path)) as source:
            for frame in watched(source, None, lambda share: None):
                collector.add(frame)
        chosen = collector.chosen(path.name)
        each_ms = 1000 * (time.process_time() - start_s) / chosen.frames
        masked = sum(keyframe.foreign is not None for keyframe in chosen.keyframes)
        print(f"{path.name:28}{chosen.frames:7}{each_ms:8.1f}{masked:8}  {chosen.left_out or ''}", flush=True)

    reader = PhotoReader()
    photos = {path: reader.read(path) for path in sorted(DATA.glob("portraits/*.jpg"))}
    pairs = Counter(
        (len({path.stem.split("_")[1] for path in pair}), one_person([photos[path] for path in pair]).all())
        for pair in combinations(photos, 2)
    )
    for people, name in ((1, "one person"), (2, "two people")):
        print(f"Pairs of {name} taken for one: {pairs[people, True]} of {pairs[people, True] + pairs[people, False]}")
    turned = {path: reader.read(path) for path in sorted(DATA.glob("turns/*_3quarter.jpg"))}
    own, others = [], []
    for front in sorted(DATA.glob("portraits/*_neutral.jpg")):
        sides = [photo for path, photo in turned.items() if path.stem[:10] == front.stem[:10]]
        own += one_person([photos[front], *sides])[1:].tolist()
        others += [one_person([photos[front], photo])[1] for photo in turned.values() if photo not in sides]
    print(f"Half turns kept: {sum(own)} of {len(own)} of the same person, {sum(others)} of {len(others)} of another")


if __name__ == "__main__":
    main()
