"""How long each rigged avatar takes to open and to draw: `python benchmarks/rigs.py ../shared/data/avatars`."""

import argparse
from pathlib import Path
from time import perf_counter

from visavis.runtime import Drive, Stage, View, open_avatar
from visavis.runtime.library import RIGGED_SUFFIXES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    stage = Stage.headless()
    for path in sorted(path for path in parser.parse_args().folder.rglob("*") if path.suffix in RIGGED_SUFFIXES):
        start_s = perf_counter()
        with Drive(open_avatar(path), source="demo") as drive:
            moments = drive.moments(4)
            stage.draw(next(moments).room, View(), (512, 512), smooth=False)
            opened_s, frames = perf_counter(), 0
            for moment in moments:
                stage.draw(moment.room, View(), (512, 512), smooth=False)
                frames += 1
            rate, triangles = frames / (perf_counter() - opened_s), len(drive.avatars[0].shown.figure.faces)
        size = f"{path.stat().st_size / 1e6:.1f} MB, {triangles:,} triangles"
        print(f"{path.name} ({size}): first picture in {opened_s - start_s:.2f} s, then {rate:.0f} frames a second")


if __name__ == "__main__":
    main()
