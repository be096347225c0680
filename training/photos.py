"""Keyframes from one photo or a few: finds the person in each, and brings all to the light of the best."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from ..capture.face_tracker import FaceTracker
from ..capture.region import Region
from ..capture.still import focal_per_diagonal, load_still
from ..capture.still_faces import faces_in, upright
from ..models.face.calibration import openings
from ..models.face.eye_reader import EyeReader
from ..models.face.sighting import align
from ..scene.camera import Camera
from ..scene.errors import VisavisError
from ..scene.landmarks import EYE_CORNERS
from ..scene.mesh import smoothstep
from ..scene.observation import Frame, Observation
from .flat_face import Flattener, likeness
from .intruders import MASK_SIZE, Intruders
from .keyframe import Chosen, Sight
from .relighting import is_grey, relit
from .screening import Reason

_LONGEST_PX = 4200
_FEWEST_EYE_SPAN_PX = 32
_PROMINENT = 1.4  # times the size of every other face, for one to be the subject
_BACKDROP = (128, 140, 152)  # where a photo is transparent; like no skin or hair
# Most photos that name no lens are crops, for which a video's usual lens would put the camera far too near.
_NEAREST_GUESS_M, _NEAREST_M, _FARTHEST_M = 0.7, 0.2, 5.0
# Of `likeness`: strict, since a stranger does more harm than one photo less; and lower for each radian of turn.
_SAME_PERSON, _SAME_PERSON_PER_TURN = 0.83, 0.4
_SPACING_S = 10.0  # so that nothing takes one photo for the next frame of another


class _Unusable(Exception):
    """Why a photo is of no use, as the end of "Left out 2 photos with ...", and what the user can do about it."""


@dataclass(frozen=True, slots=True, eq=False)
class _Photo:
    path: Path
    sight: Sight


def photo_keyframes(paths: list[Path], neutral: np.ndarray, progress: Callable[[float], None]) -> Chosen:
    """A keyframe for each photo that shows the person well. If none does, the first one's fault is raised."""
    tracker, flattener = FaceTracker(every_frame=True), Flattener(neutral)
    intruders, photos, faults = Intruders(tracker), [], {}
    for index, path in enumerate(paths):
        try:
            photos.append(_Photo(path, _look_at(path, index * _SPACING_S, tracker, intruders, flattener)))
        except _Unusable as fault:
            faults[path] = fault.args
        progress((index + 1) / len(paths))
    if not photos:
        reason, advice = faults[paths[0]]
        others = ", and no other is usable" * (len(paths) > 1)
        raise VisavisError(f"{paths[0]}: a photo with {reason}{others}\n{advice}")
    same = _one_person(photos)
    faults |= {photo.path: (Reason.STRANGER,) for photo in photos if photo not in same}
    if not all(greys := [is_grey(photo.sight) for photo in same]):
        faults |= {photo.path: ("no colour",) for photo, grey in zip(same, greys, strict=True) if grey}
    sights = [photo.sight for photo in photos if photo.path not in faults]
    best = max(sights, key=_merit)
    keyframes = [sight.keyframe if sight is best else relit(sight, best, flattener) for sight in sights]
    notes = [f"Left out {path}, a photo with {faults[path][0]}." for path in paths if path in faults]
    return Chosen(keyframes, len(paths), dict(Counter(str(fault[0]) for fault in faults.values())), notes)


def _look_at(path: Path, time_s: float, tracker: FaceTracker, intruders: Intruders, flattener: Flattener) -> Sight:
    pixels = upright(_on_backdrop(load_still(path, _LONGEST_PX)), tracker)
    frame = Frame(time_s, cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB))
    if not (faces := faces_in(frame.image, tracker)):
        raise _Unusable("no face that can be found", "Use one of the head and shoulders, from the front.")
    sides = [Region.around(face).side for face in faces]
    if len(faces) > 1 and sides[0] < _PROMINENT * sides[1]:
        raise _Unusable("several faces of about one size", "Crop it to the person whose avatar this is.")
    if np.hypot(*np.subtract(*faces[0][EYE_CORNERS[:, 0], :2])) < _FEWEST_EYE_SPAN_PX:
        raise _Unusable("too small a face", f"The eyes must span {_FEWEST_EYE_SPAN_PX} pixels, and 200 are best.")
    seen = Observation.of(frame, faces[0])
    landmarks = EyeReader().landmarks(seen)
    sight = Sight.of(frame, seen, landmarks, _camera(path, seen.size, landmarks, flattener.neutral), flattener)
    intruders.watch(frame, sight)
    if intruders.hand_covers_face(sight):
        raise _Unusable(Reason.HAND, "Take one with the whole face in view.")
    masks = [mask for mask in (intruders.foreign(sight), _transparent(pixels, sight)) if mask is not None]
    sight.keyframe.foreign = np.any(masks, axis=0) if masks else None
    return sight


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
    clear = pixels[y, x, 3] < 128
    return clear if clear.any() else None


def _camera(path: Path, size: tuple[int, int], landmarks: np.ndarray, neutral: np.ndarray) -> Camera:
    """With the lens that the photo names, unless that puts the face where it cannot have been, as after a crop."""
    usual = Camera.of_source(*size)
    px_per_m = usual.focal_px / -align(landmarks, usual, neutral)[1].position[2]
    focal_px = (focal_per_diagonal(path) or 0) * math.hypot(*size)
    if focal_px < _NEAREST_M * px_per_m:
        focal_px = max(usual.focal_px, _NEAREST_GUESS_M * px_per_m)
    return replace(usual, focal_px=float(min(focal_px, _FARTHEST_M * px_per_m)))


def _one_person(photos: list[_Photo]) -> list[_Photo]:
    """The photos of whoever is in most of them, or of two such people the first."""
    faces, views = [photo.sight.flat for photo in photos], np.array([photo.sight.view for photo in photos])
    turns = np.linalg.norm(views[:, None] - views, axis=-1)
    same = likeness(faces, faces) >= _SAME_PERSON - _SAME_PERSON_PER_TURN * turns
    group = same[same.sum(1).argmax()]
    # A photo that matches most of the group belongs to it, even if it does not match the one that the others do.
    return [photo for photo, alike in zip(photos, same, strict=True) if alike[group].mean() >= 0.5]


def _merit(sight: Sight) -> float:
    """Highest for a large, sharp face that is seen from the front, at rest."""
    left_eye, right_eye, mouth = openings(sight.aligned)
    at_rest = smoothstep(0.002, 0.006, min(left_eye, right_eye)) + smoothstep(0.008, 0.002, mouth)
    return float(sight.flat.sharpness * sight.view[2] ** 4 * (1 + at_rest))
