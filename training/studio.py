"""Films of the studio subjects: `python -m visavis.training.studio DATA SUBJECT --take TAKE -o OUT.mp4`."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import av
import cv2
import numpy as np

from ..scene.camera import Camera
from ..scene.errors import VisavisError
from ..scene.files import written_whole
from ..scene.observation import Frame
from .studio_renderer import Studio
from .studio_setups import CAMERAS, LIGHTS, LOOKS, Light
from .studio_takes import FPS, TAKES, Take

_GRAIN_MARGIN_PX = 128
_BT601 = 6  # what FFmpeg converts RGB with; untagged, players would take a picture this large for BT.709


def frames(
    studio: Studio, take: Take, camera: Camera, light: Light, noise: float = 0, seed: int = 0
) -> Iterator[Frame]:
    """The pictures of a take, with sensor noise whose standard deviation is `noise` grey levels."""
    random = np.random.default_rng(seed)
    # Fresh noise for every frame would cost a good part of drawing it, so each frame gets a window on one sheet.
    sheet = (camera.height + _GRAIN_MARGIN_PX, camera.width + _GRAIN_MARGIN_PX)
    grain = np.rint(noise * (0.8 * random.normal(size=(*sheet, 1)) + 0.6 * random.normal(size=(*sheet, 3))))
    grain = grain.astype(np.int16)
    for index, (weights, head) in enumerate(zip(take.weights, take.heads, strict=True)):
        top, left = random.integers(_GRAIN_MARGIN_PX, size=2)
        window = grain[top : top + camera.height, left : left + camera.width]
        yield Frame(index / FPS, cv2.add(studio.render(weights, head, camera, light), window, dtype=cv2.CV_8U))


def film(studio: Studio, take: Take, camera: Camera, light: Light, path: Path, noise: float = 0, seed: int = 0) -> None:
    """Write a take to `path` as H.264 in an MP4 file."""
    if camera.width % 2 or camera.height % 2:
        raise VisavisError(f"{path}: H.264 needs an even width and height, not {camera.width}x{camera.height}")
    with written_whole(path) as scratch, av.open(str(scratch), "w", format="mp4") as container:
        stream = container.add_stream("libx264", FPS, options={"crf": "14", "preset": "veryfast"})
        stream.width, stream.height, stream.pix_fmt = camera.width, camera.height, "yuv420p"
        stream.codec_context.colorspace = _BT601
        for frame in frames(studio, take, camera, light, noise, seed):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.image, format="rgb24")))
        container.mux(stream.encode())


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m visavis.training.studio", description="Film a studio subject.")
    parser.add_argument("data", type=Path, help="the folder that holds studio/ and performances/")
    parser.add_argument("subject", choices=LOOKS)
    parser.add_argument("--take", choices=TAKES, default="enrolment")
    parser.add_argument("--camera", choices=CAMERAS, default="webcam")
    parser.add_argument("--light", choices=LIGHTS, default="daylight")
    parser.add_argument("--noise", type=float, default=0.0, help="sensor noise in grey levels; a fair webcam has 2")
    parser.add_argument("--seed", type=int, default=0, help="varies the noise, the speech and the head's sway")
    parser.add_argument("-o", "--out", type=Path, required=True, help="the .mp4 file to write")
    options = parser.parse_args(arguments)
    if options.out.suffix.lower() != ".mp4":
        parser.error(f"{options.out}: the film must be an .mp4 file")
    if options.seed < 0 or not 0 <= options.noise <= 255:
        parser.error("--seed must be 0 or more, and --noise from 0 to 255")
    try:
        take = TAKES[options.take](options.data / "performances/livelinkface_rom", options.seed)
        with ExitStack() as stack:
            studio = Studio(options.data / "studio", options.subject)
            stack.callback(studio.release)
            film(studio, take, CAMERAS[options.camera], LIGHTS[options.light], options.out, options.noise, options.seed)
    except VisavisError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
