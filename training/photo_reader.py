"""From a photo's file to a sight of the person in it."""

import math
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from ..capture.face_tracker import FaceTracker
from ..capture.region import Region
from ..capture.still import focal_per_diagonal, load_still
from ..capture.still_faces import faces_in, upright
from ..capture.subject import look_of
from ..models.face.eye_reader import EyeReader
from ..models.face.sighting import align
from ..scene.camera import Camera
from ..scene.landmarks import EYE_CORNERS
from ..scene.observation import Frame, Observation
from .flat_face import Flattener
from .intruders import MASK_SIZE, Intruders
from .keyframe import Sight
from .screening import Reason

_LONGEST_PX = 4200
_FEWEST_EYE_SPAN_PX = 32
_PROMINENT = 1.4  # times the size of every other face, for one to be the subject
_BACKDROP = (128, 140, 152)  # where a photo is transparent; like no skin or hair
# Most photos that name no lens are crops, for which a video's usual lens would put the camera far too near.
_NEAREST_GUESS_M, _NEAREST_M, _FARTHEST_M = 0.7, 0.2, 5.0
_SPACING_S = 10.0  # so that nothing takes one photo for the next frame of another


@dataclass
class Unusable(Exception):
    reason: str  # ends "a photo with ..."
    advice: str = ""


@dataclass(frozen=True, slots=True, eq=False)
class Photo:
    path: Path
    sight: Sight

    @property
    def look(self) -> np.ndarray:
        keyframe = self.sight.keyframe
        return look_of(keyframe.image, Region.around(np.pad(keyframe.pixels(), ((0, 0), (0, 1)))))


class PhotoReader:
    def __init__(self, neutral: np.ndarray) -> None:
        self.flattener, self._tracker = Flattener(neutral), FaceTracker(every_frame=True)
        self._intruders, self._times_s = Intruders(self._tracker), count(0.0, _SPACING_S)

    def read(self, path: Path) -> Photo:
        """Raises `Unusable` for a sound picture that shows nobody well."""
        pixels = upright(_on_backdrop(load_still(path, _LONGEST_PX)), self._tracker)
        frame = Frame(next(self._times_s), cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB))
        if not (faces := faces_in(frame.image, self._tracker)):
            raise Unusable("no face that can be found", "Use one of the head and shoulders, from the front.")
        sides = [Region.around(face).side for face in faces]
        if len(faces) > 1 and sides[0] < _PROMINENT * sides[1]:
            raise Unusable("several faces of about one size", "Crop it to the person whose avatar this is.")
        if np.hypot(*np.subtract(*faces[0][EYE_CORNERS[:, 0], :2])) < _FEWEST_EYE_SPAN_PX:
            raise Unusable("too small a face", f"The eyes must span {_FEWEST_EYE_SPAN_PX} pixels, and 200 are best.")
        seen = Observation.of(frame, faces[0])
        landmarks = EyeReader().landmarks(seen)
        sight = Sight.of(
            frame, seen, landmarks, _camera(path, seen.size, landmarks, self.flattener.neutral), self.flattener
        )
        self._intruders.watch(frame, sight)
        if (hand := self._intruders.hand_covers_face(sight)) or seen.hidden[2]:
            raise Unusable(Reason.HAND if hand else Reason.COVERED, "Take one with the whole face in view.")
        masks = [mask for mask in (self._intruders.foreign(sight), _transparent(pixels, sight)) if mask is not None]
        sight.keyframe.foreign = np.any(masks, axis=0) if masks else None
        return Photo(path, sight)


def _on_backdrop(pixels: np.ndarray) -> np.ndarray:
    """RGBA `pixels` with what is transparent painted over. A photo that is evenly translucent keeps its colours."""
    alpha = cv2.extractChannel(pixels, 3)
    if alpha.min() == alpha.max():
        return pixels if alpha.min() == 255 else cv2.cvtColor(pixels[..., :3], cv2.COLOR_RGB2RGBA)
    share = alpha.astype(np.float32) / alpha.max()
    backdrop = np.full_like(pixels, (*_BACKDROP, 0))
    return cv2.blendLinear(cv2.cvtColor(pixels[..., :3], cv2.COLOR_RGB2RGBA), backdrop, share, 1 - share)


def _transparent(pixels: np.ndarray, sight: Sight) -> np.ndarray | None:
    keyframe = sight.keyframe
    places = (np.indices((MASK_SIZE, MASK_SIZE))[::-1].transpose(1, 2, 0) + 0.5) / MASK_SIZE
    places = keyframe.source_camera.project(keyframe.camera.rays(places * keyframe.image.shape[1::-1]))
    x, y = np.moveaxis(places.astype(int).clip(0, np.subtract(sight.observation.size, 1)), -1, 0)
    # Only what is well clear of the person, or this coarse mask would eat into their outline.
    clear = cv2.dilate(pixels[y, x, 3], np.ones((3, 3))) < 128
    return clear if clear.any() else None


def _camera(path: Path, size: tuple[int, int], landmarks: np.ndarray, neutral: np.ndarray) -> Camera:
    """With the lens that the photo names, unless that puts the face where it cannot have been, as after a crop."""
    usual = Camera.of_source(*size)
    px_per_m = usual.focal_px / -align(landmarks, usual, neutral)[1].position[2]
    focal_px = (focal_per_diagonal(path) or 0) * math.hypot(*size)
    if focal_px < _NEAREST_M * px_per_m:
        focal_px = max(usual.focal_px, _NEAREST_GUESS_M * px_per_m)
    return replace(usual, focal_px=float(min(focal_px, _FARTHEST_M * px_per_m)))
