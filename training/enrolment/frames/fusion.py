"""Fuses a keyframe with others of the same pose, which takes out the camera's noise and the video's blocks."""

from dataclasses import replace

import cv2
import numpy as np

from ....scene.mesh import smoothstep
from ....scene.pose import RigidPose, to_vectors
from .keyframe import Keyframe

_NEAREST_SHARE = 0.3  # of the keyframes. Neighbours in time repeat each other's blocks, so the choice is spread out.
_BEHIND_EYES_M = 0.05  # where the hair's outline and the collar are
_MISS = 3, 10  # in levels above the noise: a pixel counts fully up to the first miss, and not from the second
_SHARPENING = 0.4  # against the blur of resampling


def fused(keyframes: list[Keyframe], heads: list[RigidPose], index: int, most: int) -> Keyframe:
    """One keyframe, averaged with up to `most` others wherever optical flow brings them to match it."""
    own, head = keyframes[index], heads[index]
    turns = np.linalg.norm(to_vectors(np.array([each.rotation for each in heads]) @ head.rotation.T), axis=1)
    apart = turns + 2 * np.linalg.norm([each.position - head.position for each in heads], axis=1)
    near = [i for i in apart.argsort()[: max(int(_NEAREST_SHARE * len(heads)), most + 1)] if i != index]
    if not (most and near):
        return own
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    dis.setFinestScale(0)
    image, grey = own.image.astype(np.float32), cv2.cvtColor(own.image, cv2.COLOR_RGB2GRAY)
    pixels = np.moveaxis(np.indices(grey.shape, np.float32)[::-1], 0, -1)
    on_head = head.inverse().apply(own.camera.rays(pixels + 0.5) * (_BEHIND_EYES_M - head.position[2]))
    sums, weights = image.copy(), np.ones_like(image[..., :1])
    for i in near[:: -(-len(near) // most)]:
        other, places = keyframes[i].image, (keyframes[i].camera.project(heads[i].apply(on_head)) - 0.5).astype("f4")
        rough = _read(cv2.cvtColor(other, cv2.COLOR_RGB2GRAY), places)
        places = _read(places, pixels + dis.calc(grey, rough, np.empty(0, np.float32)))
        moved = _read(other, places, cv2.INTER_LANCZOS4).astype(np.float32)
        miss = cv2.blur(np.abs(cv2.blur(moved - image, (3, 3))).mean(2), (5, 5))
        weight = smoothstep(*_MISS[::-1], miss - np.quantile(miss[::4, ::4], 0.2))[..., None]
        sums, weights = sums + weight * moved, weights + weight
    mean = sums / weights
    mean += _SHARPENING * (1 - 1 / weights) * (mean - cv2.GaussianBlur(mean, (0, 0), 0.9))
    return replace(own, image=mean.round().clip(0, 255).astype(np.uint8))


def _read(picture: np.ndarray, places: np.ndarray, how: int = cv2.INTER_LINEAR) -> np.ndarray:
    return cv2.remap(picture, places, None, how, borderMode=cv2.BORDER_REPLICATE)
