"""`visavis enroll` as a user runs it: the time to a first avatar and to the end, and peak memory.

python benchmarks/enrolment.py [CASE...]
"""

import os
import subprocess
import sys
import tempfile
import time
from itertools import count, islice
from pathlib import Path

import cv2
from loop import DATA, MAXRSS_PER_MB, VIRTUAL_SCREEN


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


def webcam():
    return frames_of(DATA / "faces/liveportrait_d6.mp4")


def phone():
    return (cv2.resize(frame, (1080, 1920)) for frame in frames_of(DATA / "faces/liveportrait_d13.mp4"))


# Each has its video, that video's seconds, and more arguments. In a window, the video plays as a camera would.
CASES = {
    "video": (webcam, 20, []),
    "long": (webcam, 200, []),
    "1080p": (phone, 20, []),
    "window": (webcam, 21, ["--window", "--seconds", "20"]),
    "photo": (None, 0, []),
}


def measure(clip, seconds, more, folder):
    source = folder / "in.mp4" if clip else DATA / "portraits/london_006_neutral.jpg"
    if clip:
        write(source, clip, seconds)
    command = [sys.executable, "-m", "visavis.runtime", "enroll", source, "-o", "out.avatar", *more]
    if "--window" in more and sys.platform == "linux" and "DISPLAY" not in os.environ:
        command = [*VIRTUAL_SCREEN, *command]
    start_s = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    said = [(time.perf_counter() - start_s, line) for line in process.stdout]
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("".join(line for _, line in said))
    whole_s = time.perf_counter() - start_s
    first_s = next((time_s for time_s, line in said if line.startswith("A first avatar")), whole_s)
    cpu_s, size_mb = usage.ru_utime + usage.ru_stime, (folder / "out.avatar").stat().st_size / 1e6
    return first_s, whole_s, cpu_s, usage.ru_maxrss / MAXRSS_PER_MB, size_mb


def main():
    os.environ.setdefault("VISAVIS_MODELS", str(DATA / "models"))
    names = sys.argv[1:] or list(CASES)
    if not set(names) <= set(CASES):
        sys.exit(f"The cases are: {', '.join(CASES)}")
    print("Targets: for 20 s of video, a first avatar in 10 s and the end in 90 s; for a photo, 20 s.")
    print(f"{'':8}", *(f"{title:>10}" for title in ("first, s", "whole, s", "CPU, s", "peak, MB", "file, MB")))
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{name:8}", *(f"{value:10.1f}" for value in measure(*CASES[name], Path(folder))), flush=True)


if __name__ == "__main__":
    main()
