"""Keyframes from one photo or a few."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from ..capture.face_tracker import FaceTracker
from ..capture.region import Region
from ..capture.still import focal_per_diagonal, load_still
from ..models.face.eye_reader import EyeReader
from ..models.face.sighting import align
from ..scene.camera import Camera
from ..scene.errors import VisavisError
from ..scene.observation import Frame, Observation
from .keyframes import Chosen, Keyframe

_LONGEST_PX = 4200


def photo_keyframes(paths: list[Path], neutral: np.ndarray, progress: Callable[[float], None]) -> Chosen:
    tracker, keyframes = FaceTracker(every_frame=True), []
    for index, path in enumerate(paths):
        frame = Frame(float(index), cv2.cvtColor(load_still(path, _LONGEST_PX), cv2.COLOR_RGBA2RGB))
        if not (faces := tracker._faces(frame.image)):
            raise VisavisError(f"{path}: no face was found")
        observation = Observation.of(frame, max(faces, key=lambda face: Region.around(face).side))
        camera, landmarks = Camera.of_source(*observation.size), EyeReader().landmarks(observation)
        if stated := focal_per_diagonal(path):
            camera = replace(camera, focal_px=stated * math.hypot(*observation.size))
        else:
            distance_m = -align(landmarks, camera, neutral)[1].position[2]
            camera = replace(camera, focal_px=camera.focal_px * max(1, 0.7 / distance_m))
        keyframes.append(Keyframe.of(frame, observation, landmarks, camera, align(landmarks, camera, neutral)[1]))
        progress((index + 1) / len(paths))
    return Chosen(keyframes, len(paths))
