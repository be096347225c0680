"""Keyframes from one photo or a few: keeps those of one person, and brings all to the best light."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import compress, count

import cv2
import numpy as np

from ....capture.tracking.face_tracker import FaceTracker, faces_in, thumbnail_of, upright
from ....capture.tracking.region import Region
from ....capture.video.photos import Photo, focal_per_diagonal, load_still
from ....models.face.eye_reader import EyeReader
from ....scene.camera import Camera
from ....scene.errors import VisavisError
from ....scene.face.landmarks import EYE_CORNERS
from ....scene.mesh import unit
from ....scene.observation import Frame, Observation
from ....scene.progress import Report
from .coach import BRIGHT, DARK, faults_in
from .keyframe import FaceSample, FaceWarper, Keyframe, KeyframeSet, light_gap, likely_lens, likeness, logarithms
from .masks import FOREIGN_SIZE, Occluders
from .screening import Reason, mouth_covered

_LONGEST_PX = 4200
_LEAST_SPAN_PX = 32  # of the eyes
_PROMINENT = 1.4  # times the size of every other face, for one to be the subject
_BACKDROP = (128, 140, 152)  # where a photo is transparent; like no skin or hair
_NEAREST_GUESS_M = 1.2  # most photos that name no lens are crops of portraits
_SPACING_S = 10.0  # so that nothing takes one photo for the next frame of another
_GREY_LEVELS = 4  # compression leaves this much colour in a grey picture
_ROUNDS = 4
_GRID = 32
_MOST_GAIN = 4.0

# Of `likeness`: strict, since a stranger does more harm than one photo less; and lower for each radian of turn.
_SAME_PERSON, _SAME_PERSON_PER_TURN = 0.83, 0.3
_SAME_SITTING, _SAME_LIGHT = 0.95, 0.2
_SAME_VIEW, _COARSE = 0.25, 0.35
# A strip from under the chin to above the crown: heights, offsets across, and how far behind the eyes its axis is.
_STRIP_Y, _STRIP_X, _STRIP_Z = np.linspace(-0.12, 0.17, 30), np.linspace(-0.035, 0.035, 15), -0.02
_STRIP_BLUR_M = 0.0025
_SAME_STRIP, _STRIP_PER_LIKENESS = 0.145, 0.1  # the mean gap in `logarithms` at a likeness of a half, and its slope


@dataclass
class UnusablePhoto(Exception):
    reason: str  # ends "a photo with ..."
    advice: str = ""


class PhotoReader:
    def __init__(self) -> None:
        self.warper, self._tracker = FaceWarper(), FaceTracker(every_frame=True)
        self._occluders, self._times_s = Occluders(self._tracker), count(0.0, _SPACING_S)

    def read(self, path: Photo) -> FaceSample:
        """Find and measure the face in a photo. Raises `UnusablePhoto` if the file is fine but shows nobody well."""
        pixels = upright(_on_backdrop(load_still(path, _LONGEST_PX)), self._tracker)
        frame = Frame(next(self._times_s), cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB))
        if not (faces := faces_in(frame.image, self._tracker)):
            raise UnusablePhoto("no face that can be found", "Use one of the head and shoulders, from the front.")
        sides = [Region.around(face).side for face in faces]
        if len(faces) > 1 and sides[0] < _PROMINENT * sides[1]:
            raise UnusablePhoto("several faces of about one size", "Crop it to the person whose avatar this is.")
        if np.hypot(*np.subtract(*faces[0][EYE_CORNERS[:, 0], :2])) < _LEAST_SPAN_PX:
            raise UnusablePhoto("too small a face", f"The eyes must span {_LEAST_SPAN_PX} pixels, and 200 are best.")
        seen = Observation.of(frame, faces[0])
        landmarks = EyeReader().landmarks(seen)
        stated_px = (focal_per_diagonal(path) or 0) * math.hypot(*seen.size)
        lens = likely_lens(seen.size, landmarks, _NEAREST_GUESS_M, stated_px)
        sample = FaceSample.of(frame, seen, landmarks, Camera.of_source(*seen.size, lens), self.warper)
        self._occluders.watch(frame, sample)
        if (hand := self._occluders.hand_covers_face(sample)) or mouth_covered(sample):
            raise UnusablePhoto(Reason.HAND if hand else Reason.COVERED, "Take one with the whole face in view.")
        masks = [mask for mask in (self._occluders.foreign(sample), _transparent(pixels, sample)) if mask is not None]
        sample.keyframe.foreign = np.any(masks, axis=0) if masks else None
        return sample


def _on_backdrop(pixels: np.ndarray) -> np.ndarray:
    """RGBA `pixels` with what is transparent painted over. A photo that is evenly translucent keeps its colours."""
    alpha = cv2.extractChannel(pixels, 3)
    if alpha.min() == alpha.max():
        return pixels if alpha.min() == 255 else cv2.cvtColor(pixels[..., :3], cv2.COLOR_RGB2RGBA)
    share = alpha.astype(np.float32) / alpha.max()
    backdrop = np.full_like(pixels, (*_BACKDROP, 0))
    return cv2.blendLinear(cv2.cvtColor(pixels[..., :3], cv2.COLOR_RGB2RGBA), backdrop, share, 1 - share)


def _transparent(pixels: np.ndarray, sample: FaceSample) -> np.ndarray | None:
    keyframe = sample.keyframe
    places = (np.indices((FOREIGN_SIZE, FOREIGN_SIZE))[::-1].transpose(1, 2, 0) + 0.5) / FOREIGN_SIZE
    places = keyframe.source_camera.project(keyframe.camera.rays(places * keyframe.image.shape[1::-1]))
    x, y = np.moveaxis(places.astype(int).clip(0, np.subtract(sample.observation.size, 1)), -1, 0)
    # Only what is well clear of the person, or this coarse mask would eat into their outline.
    clear = cv2.dilate(pixels[y, x, 3], np.ones((3, 3))) < 128
    return clear if clear.any() else None


def light_faults(sample: FaceSample, warper: FaceWarper) -> float:
    """A penalty for dim, tinted, one-sided or burnt-out light. Highlights, not skin tone, tell the first two."""
    pixels = cv2.resize(sample.keyframe.image, (64, 64), interpolation=cv2.INTER_AREA).reshape(-1, 3)
    white = logarithms(np.quantile(pixels, 0.99, axis=0)) - logarithms(np.array(255))
    face = sample.warped.colours
    lopsided = np.abs(logarithms(face) - logarithms(face[:, ::-1]))[warper.skin].mean()
    burnt = (face[warper.skin].max(1) >= 253).mean()
    return float(-white.mean() + np.ptp(white) + 2 * lopsided + 2 * burnt + 1 - sample.view[2])


def relit(sample: FaceSample, best: FaceSample, warper: FaceWarper) -> Keyframe:
    """The keyframe of `sample`, with a gain for each channel and a slope of light that match its skin to `best`."""
    keyframe, skin = sample.keyframe, sample.warped.seen & best.warped.seen & warper.skin
    if not skin.any():
        return keyframe
    wanted = np.log((best.warped.colours[skin] + 1.0) / (sample.warped.colours[skin] + 1.0))
    places = warper.places(keyframe.pixels())[1::3, 1::3][skin]
    middle, reach = places.mean(0), places.std(0).max()
    inputs, weights = np.c_[(places - middle) / reach, np.ones(len(places))], np.ones((len(places), 1))
    for _ in range(_ROUNDS):  # folds, highlights and stray hair are in one photo only, and must not count
        fit = np.linalg.lstsq(inputs * weights, wanted * weights)[0]
        weights = 1 / np.sqrt(np.abs(inputs @ fit - wanted).mean(1, keepdims=True) + 0.02)
    if np.linalg.norm(sample.view - best.view) > _SAME_VIEW:  # the side that has turned to the lamp is rightly lighter
        own, theirs = (np.quantile(e.warped.colours[e.warped.seen & warper.skin], 0.6, 0) for e in (sample, best))
        fit[:2], fit[2] = 0, np.log((theirs + 1) / (own + 1))
    size = keyframe.image.shape[1::-1]
    grid = (np.indices((_GRID, _GRID))[::-1].transpose(1, 2, 0) + 0.5) / _GRID * size
    # The slope is known only on the face, and is held beyond it.
    shading = ((grid - middle) / reach).clip(-2, 2) @ fit[:2].mean(1, keepdims=True)
    gains = np.exp(fit[2] + shading).clip(1 / _MOST_GAIN, _MOST_GAIN).astype(np.float32)
    return replace(keyframe, image=cv2.multiply(keyframe.image, cv2.resize(gains, size), dtype=cv2.CV_8U))


def photo_keyframes(paths: list[Photo], progress: Report) -> KeyframeSet:
    """A keyframe for each photo that shows the person well. If none does, the first one's fault is raised."""
    reader, kept, photos, faults = PhotoReader(), list[Photo](), list[FaceSample](), dict[Photo, UnusablePhoto]()

    def leave_out(reason: str, which: Iterable[bool]) -> None:
        faults.update((path, UnusablePhoto(reason)) for path in compress(kept, which))
        photos[:] = [photo for path, photo in zip(kept, photos, strict=True) if path not in faults]
        kept[:] = [path for path in kept if path not in faults]

    for index, path in enumerate(paths):
        try:
            photos.append(reader.read(path))
            kept.append(path)
        except UnusablePhoto as fault:
            faults[path] = fault.with_traceback(None)
        progress((index + 1) / len(paths))
    if not photos:
        first, others = faults[paths[0]], ", and no other is usable" * (len(paths) > 1)
        raise VisavisError(f"{paths[0]}: a photo with {first.reason}{others}\n{first.advice}")
    leave_out(Reason.STRANGER, ~one_person(photos))
    greys = np.array([np.ptp(photo.warped.colours, axis=-1).mean() < _GREY_LEVELS for photo in photos])
    leave_out("no colour", greys & ~greys.all())
    leave_out("far less detail than another", [_outdone(photo, photos) for photo in photos])
    best = min(photos, key=lambda sample: light_faults(sample, reader.warper))
    keyframes = [sample.keyframe if sample is best else relit(sample, best, reader.warper) for sample in photos]
    notes = [f"Left out {path}, a photo with {faults[path].reason}." for path in paths if path in faults]
    notes += [fault.advice for fault in (DARK, BRIGHT) if fault in faults_in(best, 0.0)]  # all have its light now
    return KeyframeSet(keyframes, len(paths), dict(Counter(str(fault.reason) for fault in faults.values())), notes)


def one_person(photos: list[FaceSample]) -> np.ndarray:
    """A mask of the photos of the person who is in most of them; in a tie, of the first."""
    faces, views = [photo.warped for photo in photos], np.array([photo.view for photo in photos])
    turns = np.linalg.norm(views[:, None] - views, axis=-1)
    alike = likeness(faces, faces)
    same = alike >= _SAME_PERSON - _SAME_PERSON_PER_TURN * turns
    # A grimace spoils that likeness, but leaves the head and the light of one sitting as they were.
    lights, keyframes = np.array([face.light for face in faces]), [photo.keyframe for photo in photos]
    regions = [Region.around(np.pad(each.pixels(), ((0, 0), (0, 1)))) for each in keyframes]
    looks = np.array([thumbnail_of(each.image, region) for each, region in zip(keyframes, regions, strict=True)])
    same |= (looks @ looks.T > _SAME_SITTING) & (light_gap(lights[:, None] - lights) < _SAME_LIGHT)
    # Half a turn spoils both, as highlights move over the skin. It leaves hair, brow and beard at their heights.
    strips = np.array([_strip(photo) for photo in photos])
    gaps = abs(strips[:, None] - strips).mean((2, 3))
    same |= (turns > _SAME_VIEW) & (gaps < _SAME_STRIP + _STRIP_PER_LIKENESS * (alike - 0.5))
    # One side of a face is like the other in a mirror.
    twins = likeness(faces, [replace(face, marks=face.marks[..., ::-1]) for face in faces]) >= _SAME_PERSON
    twins &= turns > _SAME_VIEW
    same |= twins
    group = same[same.sum(1).argmax()]
    # A photo that matches half of the rest of the group belongs to it, even if not the one that they all match.
    kept = 2 * (same[:, group].sum(1) - group) >= group.sum() - group
    return kept | twins[:, kept].any(1)


def _strip(sample: FaceSample) -> np.ndarray:
    """The head's usual colour at each height, (heights, 3) in `logarithms`, which is much the same from any side."""
    keyframe, (_, up, ahead) = sample.keyframe, sample.head.rotation.T
    middles = sample.head.position + _STRIP_Z * ahead + _STRIP_Y[:, None, None] * up
    pixels = keyframe.camera.project(middles + _STRIP_X[:, None] * unit(np.cross(up, (0, 0, 1)))).astype(np.float32)
    reach_px = _STRIP_BLUR_M * keyframe.camera.focal_px / -sample.head.position[2]
    blurred = cv2.GaussianBlur(keyframe.image, (0, 0), reach_px)
    return np.median(logarithms(cv2.remap(blurred, pixels, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)), 1)


def _outdone(sample: FaceSample, photos: list[FaceSample]) -> bool:
    """Whether another photo shows this side of the face in so much more detail that this one would only blur it."""
    near = [photo for photo in photos if np.linalg.norm(photo.view - sample.view) < _SAME_VIEW]
    own, *theirs = (each.keyframe.camera.focal_px / -each.head.position[2] for each in (sample, *near))
    return bool(own < _COARSE * max(theirs))
