"""Face landmarks from MediaPipe's networks, run straight on LiteRT."""

from zipfile import ZipFile

import numpy as np

from ..scene.observation import LANDMARK_COUNT, Frame, Observation
from .face_detector import FAR_GRIDS, NEAR_GRIDS, FaceDetector
from .model_files import FACE_LANDMARKER, FAR_FACE_DETECTOR, model_path
from .network import Network
from .region import Region


class FaceTracker:
    def __init__(self, smooth: bool = True) -> None:
        with ZipFile(model_path(FACE_LANDMARKER)) as bundle:
            self._mesh = Network(bundle.read("face_landmarks_detector.tflite"))
            self._near = FaceDetector(bundle.read("face_detector.tflite"), NEAR_GRIDS)
        self._far = FaceDetector(model_path(FAR_FACE_DETECTOR).read_bytes(), FAR_GRIDS)
        self._region: Region | None = None

    def track(self, frame: Frame) -> Observation:
        height, width = frame.image.shape[:2]
        landmarks = self._landmarks(frame.image, self._region) if self._region else None
        if landmarks is None:
            whole = Region(width / 2, height / 2, max(width, height))
            for face in (self._near.find(frame.image, whole) or self._far.find(frame.image, whole))[:1]:
                landmarks = self._landmarks(frame.image, face)
                if landmarks is not None:
                    landmarks = self._landmarks(frame.image, Region.around(landmarks))
        self._region = None if landmarks is None else Region.around(landmarks)
        return Observation(frame.time_s, (width, height), landmarks)

    def close(self) -> None:
        self._region = None

    def _landmarks(self, image: np.ndarray, region: Region) -> np.ndarray | None:
        points, presence_logit, _ = self._mesh.run(region.crop(image, self._mesh.side))
        if presence_logit.item() <= 0:
            return None
        return region.to_picture(points.reshape(LANDMARK_COUNT, 3), self._mesh.side)
