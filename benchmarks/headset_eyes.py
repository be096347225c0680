"""Real infrared eye videos as the left eye's camera, uncalibrated, against model-labelled blinks and glances.

The labels were read off contact sheets of about the first 26 s of each video, before any model was run on them.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from headset import Likeness, row
from scipy import ndimage
from visavis.capture.headset.pictures import Crop
from visavis.capture.sources import open_source
from visavis.models.face.arkit import gazes
from visavis.models.face.calibration import openings
from visavis.models.headset.fit import HeadsetFit, shipped_prior
from visavis.models.headset.reader import PICTURE_PX, HeadsetReader
from visavis.runtime.library import open_avatar
from visavis.scene.camera import Camera
from visavis.scene.pose import RigidPose

# The frames that were labelled; the crop, as a user would set it; the first and last frame of each shut eye; and frames
# in which the eye looks to the picture's left, up, right and down.
VIDEOS = {
    "etvr_demo2.mp4": (
        782, Crop(0.55, 0.5, 1.15), [(4, 4), (222, 222), (374, 374), (432, 432), (440, 440), (488, 488), (640, 640)],
        ([570], [80, 182, 606], [104, 240, 682], [120, 466, 542]),
    ),
    "etvr_demo3.mp4": (
        1422, Crop(0.5, 0.5, 1.3),
        [(372, 376), (408, 408), (436, 436), (452, 456), (492, 496), (520, 520), (1136, 1196), (1360, 1364),
         (1372, 1376)],
        ([48, 232, 612, 872], [690, 1100], [144, 296, 740, 940], [812]),
    ),
    "etvr_test2.mp4": (
        800, Crop(0.5, 0.5, 1.3), [(90, 90), (96, 98), (466, 466), (472, 472)],
        ([206, 642], [340, 750], [162, 556], [280, 516]),
    ),
    "etvr_test3.avi": (
        800, Crop(0.6, 0.45, 1.3),
        [(58, 64), (272, 278), (302, 310), (338, 350), (374, 374), (396, 400), (440, 514), (570, 654),
         (676, 682), (696, 698)],
        ([232], [210, 780], [92, 752], []),
    ),
}  # fmt: skip
SHUT_SHARE, SLACK_FRAMES, GLANCE_DEG = 0.4, 2, 5.0
WAYS = np.array([[-1, 0], [0, 1], [1, 0], [0, -1]])


def driven(avatar, path, count, crop):
    reader, fit, pictures, latents = HeadsetReader(), HeadsetFit(avatar, shipped_prior(avatar)), [], []
    with open_source(str(path)) as source:
        for _, frame in zip(range(count), source.frames(), strict=False):
            pictures.append(crop.cut(frame.image, PICTURE_PX[0]))
            latents.append(fit.fit(reader.read(frame.time_s, [pictures[-1], None, None])))
    return pictures, np.array(latents)


def counts(avatar, latents, blinks, glances):
    rest, basis = avatar.landmarks["rest"], avatar.landmarks["basis"][: latents.shape[1]]
    shut = openings(rest + np.tensordot(latents, basis, 1))[:, 0] < SHUT_SHARE * openings(rest)[0]
    events, count = ndimage.label(ndimage.binary_closing(shut, np.ones(3)) | shut)
    within = [set(events[max(first - SLACK_FRAMES, 0) : last + SLACK_FRAMES + 1]) - {0} for first, last in blinks]
    turned = np.degrees(gazes(avatar, latents) - gazes(avatar, 0 * latents[0]))[:, 0]
    right = [turned[frame] @ way > GLANCE_DEG for way, frames in zip(WAYS, glances, strict=True) for frame in frames]
    return len(blinks), sum(map(bool, within)), count - len(set().union(*within)), len(right), sum(right)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds eyes/")
    parser.add_argument("--picture", help="a .png file, for labelled frames above the avatar's eyes")
    options, avatar, totals, strips = parser.parse_args(), open_avatar(), [], []
    likeness, side = Likeness(avatar), PICTURE_PX[0]
    camera = Camera.orbiting((side, side // 2), RigidPose.identity(), 0, 0, 0.5, 0.05)
    row("", "Blinks", "Found", "False", "Glances", "Followed")
    for name, (count, crop, blinks, glances) in VIDEOS.items():
        pictures, latents = driven(avatar, options.data / "eyes" / name, count, crop)
        totals.append(counts(avatar, latents, blinks, glances))
        row(name, *map(str, totals[-1]))
        shown = np.resize([frame for frames in glances for frame in frames] + [sum(each) // 2 for each in blinks], 15)
        strips.append(np.hstack([cv2.cvtColor(pictures[i], cv2.COLOR_GRAY2RGB) for i in shown]))
        strips.append(np.hstack([likeness.drawn(latents[i], RigidPose.identity(), camera) for i in shown]))
    row("all", *map(str, np.sum(totals, 0)))
    if options.picture:
        cv2.imwrite(options.picture, np.vstack(strips)[..., ::-1])


if __name__ == "__main__":
    main()
