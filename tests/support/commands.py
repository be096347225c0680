"""Runs `visavis` as a user does, and makes and reads its videos."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from visavis.render.avatars.avatar import BACKGROUND
from visavis.runtime.cli import main

VISAVIS = [sys.executable, "-m", "visavis.runtime"]
NO_DISPLAY = {name: value for name, value in os.environ.items() if name not in ("DISPLAY", "WAYLAND_DISPLAY")}
SMALL = ["--headless", "--size", "96x96"]


def frames_of(path):
    video, frames = cv2.VideoCapture(str(path)), []
    while (frame := video.read()[1]) is not None:
        frames.append(frame[..., ::-1])
    return frames


def eventually(check, patience_s=60):
    deadline_s = time.monotonic() + patience_s
    while not (result := check()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.03)
    return result


@contextmanager
def started(*arguments, env=NO_DISPLAY, command=VISAVIS):
    with subprocess.Popen([*command, *map(str, arguments)], env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def refusal(capfd, *arguments):
    """The message of a command that must fail."""
    capfd.readouterr()
    try:
        status = main([*map(str, arguments)])
    except SystemExit as stop:
        status = stop.code
    message = capfd.readouterr().err
    assert status and 1 <= len(message.splitlines()) <= 2, message
    return message


PLAIN = np.array(BACKGROUND[:3]) * 255


def write_clip(name, images, times_ms=None, codec="ffv1", pix_fmt="bgr0", turn=0):
    with av.open(name, "w") as container:
        stream = container.add_stream(codec, 30)
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        stream.codec_context.pix_fmt, stream.codec_context.time_base = pix_fmt, Fraction(1, 1000)
        if turn:
            stream.set_display_rotation(turn)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts, frame.time_base = times_ms[index] if times_ms else round(index * 100 / 3), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return name


def covered(picture):
    return np.abs(picture - PLAIN).max(axis=2) > 12


def unshared(namespace):
    """The start of a command that runs another in a namespace of its own."""
    command = ["unshare", "--map-root-user", namespace]
    if not shutil.which("unshare") or subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip("needs Linux's namespaces")
    return command
