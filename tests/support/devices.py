"""Imitation devices: a sound card, and a recording of a headset's cameras."""

import io
import time
from functools import cache
from types import SimpleNamespace
from zipfile import ZipFile

import numpy as np
from callbed.scripted import babble
from PIL import Image
from visavis.capture.audio.blocks import BLOCK, BLOCK_S

SPEECH = babble(6).reshape(-1, BLOCK)


class PortAudio:
    """In place of `sounddevice`: a microphone that babbles, and speakers that keep what they are given."""

    class PortAudioError(Exception):
        pass

    def __init__(self):
        self.InputStream = self.OutputStream = self._stream
        self.played, self.opened, self.unplugged = [], [], False
        self._devices = [
            {"index": n, "name": name, "max_input_channels": inputs, "max_output_channels": outputs}
            for n, (name, inputs, outputs) in enumerate(
                [("Desk mic", 1, 0), ("Desk speakers", 0, 2), ("USB headset", 1, 1)]
            )
        ]

    def query_devices(self, index=None, kind=None):
        return self._devices[{"input": 0, "output": 1}[kind] if index is None else index] if kind else self._devices

    def _stream(self, rate, block, index, channels, dtype, latency, extra_settings):
        self.opened.append(index)
        blocks = iter(np.tile(SPEECH, (100, 1)))

        def paced(result):
            time.sleep(BLOCK_S)
            if self.unplugged:
                raise self.PortAudioError("Device unavailable")
            return result

        return SimpleNamespace(
            read=lambda _: paced((next(blocks)[:, None], False)),
            write=lambda samples: paced(self.played.append(samples)),
            **dict.fromkeys(("start", "abort", "close"), lambda: None),
            latency=latency,
            read_available=0,
        )


@cache
def encoded(level, kind="JPEG", size=(240, 240)):
    Image.new("L", size, level).save(file := io.BytesIO(), kind)
    return file.getvalue()


def ava_recording(folder, frame_list=b"seg_id,frame_id\nEXP_a,7\nEXP_a,9\nEXP_b,30\n"):
    (folder / "encoder/image").mkdir(parents=True, exist_ok=True)
    (folder / "encoder/frame_list.csv").write_bytes(frame_list)
    for name, frames in (("left-eye-atl-temporal", {7: 10, 9: 20, 30: 30}), ("right-mouth", {7: 110, 30: 130})):
        with ZipFile(folder / f"encoder/image/cam-{name}.zip", "w") as archive:
            for frame, level in frames.items():
                archive.writestr(f"cam-{name}/{frame:06d}.avif", encoded(level, "AVIF", (16, 16)))
    return folder
