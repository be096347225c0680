"""Time and peak memory of `visavis enroll`, on 20 s of real video, on ten times that, and on 20 s at 1080p."""

import os
import subprocess
import sys
import tempfile
import time
from itertools import count, islice
from pathlib import Path

import cv2
from loop import MAXRSS_PER_MB

DATA = Path(__file__).resolve().parents[2] / "shared/data"


def frames_of(path):
    video = cv2.VideoCapture(str(path))
    while (frame := video.read()[1]) is not None:
        yield frame


def write(path, clip, seconds):
    """`clip`, repeated to the length, at 30 frames a second."""
    writer = None
    for frame in islice((frame for _ in count() for frame in clip()), 30 * seconds):
        writer = writer or cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, frame.shape[1::-1])
        writer.write(frame)
    writer.release()


def main():
    os.environ.setdefault("VISAVIS_MODELS", str(DATA / "models"))

    def webcam():
        return frames_of(DATA / "faces/liveportrait_d6.mp4")

    def phone():
        return (cv2.resize(frame, (1080, 1920)) for frame in frames_of(DATA / "faces/liveportrait_d13.mp4"))

    print("Targets: 20 s of video in 180 s and 4000 MB; ten times the video in less than ten times the memory.")
    for name, clip, seconds in (("480x480", webcam, 20), ("480x480", webcam, 200), ("1080x1920", phone, 20)):
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder, "in.mp4"), clip, seconds)
            command = [sys.executable, "-m", "visavis.runtime", "enroll", "in.mp4", "-o", "out.avatar"]
            start_s = time.perf_counter()
            process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"enrolment failed on {seconds} s at {name}")
            took_s, size_mb = time.perf_counter() - start_s, Path(folder, "out.avatar").stat().st_size / 1e6
        peak_mb = usage.ru_maxrss / MAXRSS_PER_MB
        print(f"{seconds:4} s at {name:10}{took_s:6.0f} s{peak_mb:7.0f} MB; avatar {size_mb:.1f} MB", flush=True)


if __name__ == "__main__":
    main()
