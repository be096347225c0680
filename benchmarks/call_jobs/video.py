"""The bit rate at which x264 shows a face as faithfully as its avatar does."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np
from visavis.capture.sources import open_source
from visavis.capture.trackers import open_tracker
from visavis.scene.presence import PACKET_SIZES

from .camera import Setup

OWNERS_BYTES = PACKET_SIZES[1]  # a face with its appearance code
ENROLLED_SHARE = 0.7


def compare(setup: Setup) -> Iterator[str]:
    """Both are scored inside the face's outline, on the part of the clip that enrolment has not seen."""
    for clip in setup.clips:
        with open_source(str(clip)) as source:
            frames, fps = list(source.frames()), source.fps
        tracker, first = open_tracker(smooth=False), round(ENROLLED_SHARE * len(frames))
        masks = [_mask(frame.image, tracker.track(frame).landmarks) for frame in frames][first:]
        images = [frame.image for frame in frames]
        target = _psnr(_avatar_pictures(clip, frames[first].time_s, setup.folder)[first:], images[first:], masks)
        size = f"{images[0].shape[1]}x{images[0].shape[0]}"
        yield f"{clip.name}, {size}: avatar {target:.1f} dB at {OWNERS_BYTES * fps / 125:.1f} kbit/s"
        left, top, width, height = cv2.boundingRect(np.any(masks, axis=0).astype(np.uint8))
        for name, box in (
            ("whole picture", np.s_[:, :]),
            ("face alone", np.s_[top : top + height, left : left + width]),
        ):
            cut, cut_masks = [_even(image[box]) for image in images], [_even(mask[box]) for mask in masks]
            for quality in range(51, 0, -1):
                pictures, sizes = _x264(cut, fps, quality)
                if (reached := _psnr(pictures[first:], cut[first:], cut_masks)) >= target:
                    break
            yield f"  x264, {name}: {reached:.1f} dB at {np.mean(sizes[first:]) * fps / 125:.1f} kbit/s (CRF {quality})"


def _avatar_pictures(clip: Path, seconds: float, folder: Path) -> list[np.ndarray]:
    avatar, out = folder / "compared.avatar", folder / "compared.mkv"
    for arguments in (
        ("enroll", clip, "--seconds", seconds, "-o", avatar, "--force"),
        ("drive", avatar, "--source", clip, "--headless", "--view", "source", "--out", out),
    ):
        subprocess.run([sys.executable, "-m", "visavis.runtime", *map(str, arguments)], check=True, capture_output=True)
    with open_source(str(out)) as source:
        return [frame.image for frame in source.frames()]


def _x264(images: list[np.ndarray], fps: float, quality: int) -> tuple[list[np.ndarray], list[int]]:
    """The decoded pictures and their sizes. There is one key frame, before the part that is scored."""
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.height, encoder.width = images[0].shape[:2]
    encoder.pix_fmt, encoder.framerate, encoder.thread_count, encoder.gop_size = "yuv420p", round(fps), 1, 10**6
    encoder.time_base = 1 / encoder.framerate
    encoder.options = {"preset": "veryfast", "tune": "zerolatency", "crf": str(quality), "sc_threshold": "0"}
    packets = [packet for image in images for packet in encoder.encode(av.VideoFrame.from_ndarray(image, "rgb24"))]
    pictures = [
        frame.to_ndarray(format="rgb24", interpolation="BICUBIC")
        for packet in packets
        for frame in decoder.decode(packet)
    ]
    return pictures, [packet.size for packet in packets]


def _even(image: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(image[: len(image) // 2 * 2, : image.shape[1] // 2 * 2])


def _mask(image: np.ndarray, landmarks: np.ndarray | None) -> np.ndarray:
    mask = np.zeros(image.shape[:2], np.uint8)
    if landmarks is not None:
        cv2.fillConvexPoly(mask, cv2.convexHull(landmarks[:, :2].round().astype(np.int32)), 1)
    return mask.astype(bool)


def _psnr(pictures: list[np.ndarray], images: list[np.ndarray], masks: list[np.ndarray]) -> float:
    errors = [
        np.mean((a[mask].astype(float) - b[mask]) ** 2)
        for a, b, mask in zip(pictures, images, masks, strict=True)
        if mask.any()
    ]
    return float(np.mean(10 * np.log10(255**2 / np.array(errors))))
