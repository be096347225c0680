"""A take as frames, or as a video file."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from ...scene.camera import Camera
from ...scene.errors import VisavisError
from ...scene.files import written_whole
from ...scene.observation import Frame
from .renderer import Studio
from .setups import Light
from .takes import FPS, Take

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
    pictures = (frame.image for frame in frames(studio, take, camera, light, noise, seed))
    write_video(pictures, (camera.width, camera.height), path)


def write_video(pictures: Iterable[np.ndarray], size: tuple[int, ...], path: Path, quality: int = 14) -> None:
    """Write grey or RGB pictures at the takes' rate. `quality` is x264's, so less is better."""
    if size[0] % 2 or size[1] % 2:
        raise VisavisError(f"{path}: H.264 needs an even width and height, not {size[0]}x{size[1]}")
    with written_whole(path) as scratch, av.open(str(scratch.absolute()), "w", format="mp4") as container:
        stream = container.add_stream("libx264", FPS, options={"crf": str(quality), "preset": "veryfast"})
        context = stream.codec_context
        (context.width, context.height), context.pix_fmt, context.colorspace = size, "yuv420p", _BT601
        for picture in pictures:
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24" if picture.ndim == 3 else "gray")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
