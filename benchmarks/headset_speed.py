"""The CPU time from three 240x240 pictures, as the boards give, to a latent, on one core."""

import argparse
from time import thread_time

import cv2
import numpy as np
from visavis.capture.headset.cameras import HeadsetCameras
from visavis.capture.headset.pictures import Crop
from visavis.models.headset.fit import HeadsetFit, shipped_prior
from visavis.models.headset.reader import PICTURE_PX, HeadsetReader
from visavis.runtime.inputs.headset import DEMO_FILES, adapted_path, load_adapted
from visavis.runtime.library import open_avatar


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--adapted", action="store_true", help="after `visavis headset adapt lee`")
    adapted = parser.parse_args().adapted
    cv2.setNumThreads(0)
    rig, avatar = HeadsetCameras.of([str(path) for path in DEMO_FILES]), open_avatar()
    frames = [(time_s, [cv2.resize(each[..., 0], (240, 240)) for each in seen]) for time_s, seen in rig.frames()]
    rig.close()
    prior = load_adapted(adapted_path(avatar, None), avatar) if adapted else shipped_prior(avatar)
    reader, fit, stamps = HeadsetReader(), HeadsetFit(avatar, prior), []
    for time_s, seen in frames:
        start_s, pictures = thread_time(), [Crop().cut(*each) for each in zip(seen, PICTURE_PX, strict=True)]
        cropped_s, readings = thread_time(), reader.read(time_s, pictures)
        read_s = thread_time()
        fit.fit(readings)
        stamps.append((start_s, cropped_s, read_s, thread_time()))
    stages_ms = 1000 * np.diff(stamps)
    for name, times in zip(
        ("Cropping", "Reading", "Prior and fit", "In all"), (*stages_ms.T, stages_ms.sum(1)), strict=True
    ):
        print(f"{name:14} median {np.median(times):.2f} ms, 99th percentile {np.percentile(times, 99):.2f} ms")


if __name__ == "__main__":
    main()
