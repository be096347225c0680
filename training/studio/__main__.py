"""Films and rig captures of the studio subjects: `python -m visavis.training.studio DATA SUBJECT -o OUT`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from ...scene.errors import VisavisError
from ..common.rig_formats import LAYOUTS
from . import CAMERAS, LIGHTS, LOOKS, TAKES, Studio, film
from .rig_capture import write_capture


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m visavis.training.studio", description="Film a studio subject.")
    parser.add_argument("data", type=Path, help="the folder that holds studio/ and performances/")
    parser.add_argument("subject", choices=LOOKS)
    parser.add_argument("--styled", action="store_true", help="with strands of hair, and any glasses and collar")
    parser.add_argument("--take", choices=TAKES, default="enrolment")
    parser.add_argument("--camera", choices=CAMERAS, default="webcam")
    parser.add_argument("--light", choices=LIGHTS, default="daylight")
    parser.add_argument("--noise", type=float, default=0.0, help="sensor noise in grey levels; a fair webcam has 2")
    parser.add_argument("--seed", type=int, default=0, help="varies the noise, the speech and the head's sway")
    parser.add_argument("--rig", choices=LAYOUTS, help="write a capture in this layout, from 12 cameras, not a film")
    parser.add_argument("--every", type=int, default=1, help="keep one frame in so many")
    parser.add_argument("-o", "--out", type=Path, required=True, help="the .mp4 file or the rig's folder to write")
    options = parser.parse_args(arguments)
    if not options.rig and options.out.suffix.lower() != ".mp4":
        parser.error(f"{options.out}: the film must be an .mp4 file")
    if options.rig and options.styled:
        parser.error("a rig's tracked mesh has no hair, glasses or collar; leave out --styled")
    if options.seed < 0 or options.every < 1 or not 0 <= options.noise <= 255:
        parser.error("--seed must be 0 or more, --every 1 or more, and --noise from 0 to 255")
    try:
        take = TAKES[options.take](options.data / "performances/livelinkface_rom", options.seed)
        take, light = take.thinned(options.every), LIGHTS[options.light]
        studio = Studio(options.data / "studio", options.subject, options.styled)
        if options.rig:
            write_capture(studio, take, light, LAYOUTS[options.rig], options.out)
        else:
            film(studio, take, CAMERAS[options.camera], light, options.out, options.noise, options.seed)
        studio.release()
    except VisavisError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
