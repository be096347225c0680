"""Keyframes from one photo or a few: keeps those of one person, and brings all to the best light."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import compress
from pathlib import Path

import numpy as np

from ..scene.errors import VisavisError
from .faults import BRIGHT, DARK, faults_in
from .flat_face import light_gap, likeness
from .keyframe import Chosen, Sight
from .photo_reader import Photo, PhotoReader, Unusable
from .relighting import is_grey, light_faults, relit
from .screening import Reason

# Of `likeness`: strict, since a stranger does more harm than one photo less; and lower for each radian of turn.
_SAME_PERSON, _SAME_PERSON_PER_TURN = 0.83, 0.4
_SAME_SITTING, _SAME_LIGHT = 0.95, 0.2
_SAME_VIEW, _COARSE = 0.25, 0.35


def photo_keyframes(paths: list[Path], neutral: np.ndarray, progress: Callable[[float], None]) -> Chosen:
    """A keyframe for each photo that shows the person well. If none does, the first one's fault is raised."""
    reader, photos, faults = PhotoReader(neutral), list[Photo](), dict[Path, Unusable]()

    def leave_out(reason: str, which: Iterable[bool]) -> None:
        faults.update((photo.path, Unusable(reason)) for photo in compress(photos, which))
        photos[:] = [photo for photo in photos if photo.path not in faults]

    for index, path in enumerate(paths):
        try:
            photos.append(reader.read(path))
        except Unusable as fault:
            faults[path] = fault.with_traceback(None)
        progress((index + 1) / len(paths))
    if not photos:
        first, others = faults[paths[0]], ", and no other is usable" * (len(paths) > 1)
        raise VisavisError(f"{paths[0]}: a photo with {first.reason}{others}\n{first.advice}")
    leave_out(Reason.STRANGER, ~one_person(photos))
    greys = np.array([is_grey(photo.sight) for photo in photos])
    leave_out("no colour", greys & ~greys.all())
    leave_out("far less detail than another", [_outdone(photo.sight, photos) for photo in photos])
    sights = [photo.sight for photo in photos]
    best = min(sights, key=lambda sight: light_faults(sight, reader.flattener))
    keyframes = [sight.keyframe if sight is best else relit(sight, best, reader.flattener) for sight in sights]
    notes = [f"Left out {path}, a photo with {faults[path].reason}." for path in paths if path in faults]
    notes += [fault.advice for fault in (DARK, BRIGHT) if fault in faults_in(best, 0.0)]  # all have its light now
    return Chosen(keyframes, len(paths), dict(Counter(str(fault.reason) for fault in faults.values())), notes)


def one_person(photos: list[Photo]) -> np.ndarray:
    """Which photos are of whoever is in most of them, or of two such people the first."""
    faces, views = [photo.sight.flat for photo in photos], np.array([photo.sight.view for photo in photos])
    turns = np.linalg.norm(views[:, None] - views, axis=-1)
    same = likeness(faces, faces) >= _SAME_PERSON - _SAME_PERSON_PER_TURN * turns
    # A grimace spoils that likeness, but leaves the head and the light of one sitting as they were.
    lights, looks = np.array([face.light for face in faces]), np.array([photo.look for photo in photos])
    same |= (looks @ looks.T > _SAME_SITTING) & (light_gap(lights[:, None] - lights) < _SAME_LIGHT)
    group = same[same.sum(1).argmax()]
    # A photo that matches most of the group belongs to it, even if it does not match the one that the others do.
    return same[:, group].mean(1) >= 0.5


def _outdone(sight: Sight, photos: list[Photo]) -> bool:
    """Whether another shows the same side of the face so much more finely that this one would only blur it."""
    near = [photo.sight for photo in photos if np.linalg.norm(photo.sight.view - sight.view) < _SAME_VIEW]
    own, *theirs = (each.keyframe.camera.focal_px / -each.head.position[2] for each in (sight, *near))
    return bool(own < _COARSE * max(theirs))
