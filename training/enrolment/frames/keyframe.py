"""What enrolment keeps of a frame or a photo, and its face warped to the template's landmarks, for comparing."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
import scipy.sparse
from scipy.spatial import Delaunay

from ....models.face.fit import TRUST, align
from ....scene.camera import Camera, SourceLens, view_direction
from ....scene.face.crops import FaceCrop
from ....scene.face.landmarks import BROWS, EYE_RIMS, FEATURES, IRISES, LIP_RIM, OUTER_LIPS
from ....scene.observation import Frame, Observation
from ....scene.pose import RigidPose
from ...common.template import load_template

SIZE = 48
# Of `likeness`. In the footage and portraits, one person mostly scores 0.85 or more, and two people 0.77 or less.
SAME_PERSON = 0.8
_FINE = 3 * SIZE  # about a millimetre a pixel
_BLACK = 15  # added to levels before their logarithm is taken, so that noise in the dark does not count
_OTHER_BRIGHTNESS, _OTHER_HUE = 0.2, 0.07
TRAITS = 2 * len(FEATURES) + 2
_CROP_M = 0.56  # across head and shoulders
_FINEST_PX_PER_M = 2300  # the atlas holds no more
_OVERVIEW_SIZE = 128
_NEAREST_M, _FARTHEST_M = 0.2, 5.0
_VIEW_M = 0.06  # a turn of a tenth of a radian counts as much as one landmark that moves 6 mm


@dataclass(frozen=True, slots=True, eq=False)
class WarpedFace:
    colours: np.ndarray  # (SIZE, SIZE, 3) uint8
    seen: np.ndarray  # (SIZE, SIZE) bool: inside the face and the picture, and turned to the camera
    sharpness: float  # the contrast of the finest detail, as a share of coarser detail's, across or down
    light: np.ndarray  # (3,): the skin's typical `logarithms`
    marks: np.ndarray  # (2, SIZE, SIZE): the fine pattern of light and dark outside the mouth, and where it was seen


def logarithms(colours: np.ndarray) -> np.ndarray:
    """The logarithms of colour levels, in which a change of exposure or white balance is an offset."""
    return np.log(colours + np.float32(_BLACK))


def likeness(first: Sequence[WarpedFace], second: Sequence[WarpedFace]) -> np.ndarray:
    """How alike each pair of faces is: the correlation of their fine patterns, where both show. Light is ignored."""
    (a, a_seen), (b, b_seen) = (np.stack([f.marks.reshape(2, -1) for f in faces], 1) for faces in (first, second))
    return a @ b.T / np.sqrt(((a * a) @ b_seen.T) * (a_seen @ (b * b).T) + 1e-9)


def hull_mask(shape: tuple[int, ...], *outlines: np.ndarray) -> np.ndarray:
    """A boolean picture that is true inside the convex hull of any of `outlines`, each (n, 2) in pixels."""
    mask = np.zeros(shape[:2], np.uint8)
    for outline in outlines:
        cv2.fillConvexPoly(mask, cv2.convexHull(outline.astype(np.int32)), 1)
    return mask > 0


def likely_lens(size: tuple[int, int], landmarks: np.ndarray, guess_m: float, stated_px: float = 0.0) -> SourceLens:
    """The lens of a file that shows this face: the stated one, or else the usual one.

    A face nearer than `guess_m` is taken to be cropped from there, or all that lies behind it would be swollen.
    """
    usual = Camera.of_source(*size)
    px_per_m = usual.focal_px / -align(landmarks, usual, load_template().landmarks)[1].position[2]
    focal_px = stated_px if stated_px >= _NEAREST_M * px_per_m else max(usual.focal_px, guess_m * px_per_m)
    return SourceLens(size, float(np.float32(min(focal_px, _FARTHEST_M * px_per_m))))


def light_gap(difference: np.ndarray) -> np.ndarray:
    """The size of a `difference` between two faces' `light`, (..., 3). Over 1 means that the lighting changed."""
    brightness = difference.mean(-1, keepdims=True)
    return np.maximum(abs(brightness[..., 0]) / _OTHER_BRIGHTNESS, abs(difference - brightness).max(-1) / _OTHER_HUE)


class FaceWarper:
    """Warps a face so that its landmarks lie where the template's do, which lets any two be compared pixel by pixel."""

    def __init__(self) -> None:
        neutral = load_template().landmarks
        low, high = neutral[:, :2].min(0), neutral[:, :2].max(0)
        self._places = ((neutral[:, :2] - low) / (high - low) * (1, -1) + (0, 1)) * _FINE
        used = np.setdiff1d(np.arange(len(neutral)), IRISES)
        mesh, pixels = Delaunay(self._places[used]), np.indices((_FINE, _FINE))[::-1].reshape(2, -1).T + 0.5
        triangles = mesh.find_simplex(pixels)
        shares = np.einsum("nij,nj->ni", mesh.transform[triangles, :2], pixels - mesh.transform[triangles, 2])
        shares = np.c_[shares, 1 - shares.sum(1)] * (triangles >= 0)[:, None]
        entries = (shares.ravel(), (np.arange(len(pixels)).repeat(3), used[mesh.simplices[triangles]].ravel()))
        self._spread = scipy.sparse.csr_array(entries, (len(pixels), len(neutral)), np.float32)
        inside = cv2.erode((triangles >= 0).reshape(_FINE, _FINE).astype(np.uint8), np.ones((13, 13)), borderValue=0)
        self._inside = inside[1::3, 1::3] > 0
        self.eyes = [self._near(np.r_[rim, brow]) for rim, brow in zip(EYE_RIMS, BROWS, strict=True)]
        self.mouth = self._near(np.r_[LIP_RIM, OUTER_LIPS])
        self.tongue = np.maximum.accumulate(self.mouth)  # the mouth, and the chin below it
        self.skin = self._inside & ~(self.eyes[0] | self.eyes[1] | self.mouth)

    def warp(self, image: np.ndarray, pixels: np.ndarray) -> WarpedFace:
        """Warp the face in `image`, whose landmarks are at `pixels`, (478, 2), and measure its light and sharpness."""
        places = self.places(pixels - 0.5)
        fine = cv2.remap(image, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        places = places[1::3, 1::3]
        down, across = np.gradient(places, axis=(0, 1))
        areas = across[..., 0] * down[..., 1] - across[..., 1] * down[..., 0]
        in_picture = ((places >= 0) & (places < image.shape[1::-1])).all(-1)
        seen = self._inside & in_picture & (areas > 0.45 * np.median(areas[self._inside]))
        grey = cv2.cvtColor(fine, cv2.COLOR_RGB2GRAY).astype(np.float32)
        sharpness = min(_sharpness(grey, seen), _sharpness(grey.T, seen.T))
        colours = cv2.resize(fine, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
        levels, skin = logarithms(colours), seen & self.skin
        light = np.median(levels[skin if skin.any() else self.skin], axis=0)
        weighted = np.dstack([levels.mean(-1) * seen, seen])
        near, far = (cv2.GaussianBlur(weighted, (0, 0), reach) + 1e-6 for reach in (0.4, 1.5))
        marks = np.array([(near[..., 0] / near[..., 1] - far[..., 0] / far[..., 1]) * seen, seen])
        return WarpedFace(colours, seen, sharpness, light, marks * ~self.mouth)

    def places(self, pixels: np.ndarray) -> np.ndarray:
        """Where in the picture each point of a grid three times as fine as the warped face comes from."""
        return (self._spread @ pixels.astype(np.float32)).reshape(_FINE, _FINE, 2)

    def _near(self, landmarks: np.ndarray) -> np.ndarray:
        inside = hull_mask((SIZE, SIZE), self._places[landmarks] * SIZE / _FINE)
        return cv2.dilate(inside.view(np.uint8), np.ones((5, 5))) > 0


def _sharpness(grey: np.ndarray, seen: np.ndarray) -> float:
    """Fine contrast over coarse, along the rows only: motion blurs one direction and leaves the other."""
    slight, more, most = (cv2.blur(grey, (width, 3))[1::3, 1::3][seen] for width in (1, 3, 9))
    return float(np.linalg.norm(slight - more) / (np.linalg.norm(more - most) + 1))


@dataclass(eq=False)
class Keyframe:
    time_s: float
    image: np.ndarray  # head and shoulders, cut from the frame
    camera: Camera  # of `image`
    landmarks: np.ndarray  # in the whole frame's pixels
    source_camera: Camera
    overview: np.ndarray  # the whole frame, small and squeezed square
    stands_for: float = 1.0  # how many frames of the source were most like this one
    observation: Observation | None = None  # as driving would have seen it; None for a capture rig's frames
    # Small, square and stretched over `image`: True on hands, on other people and where a photo is transparent.
    foreign: np.ndarray | None = None
    # Expression and view, in metres. Frames are as alike as these are near.
    traits: np.ndarray = field(default_factory=lambda: np.zeros(TRAITS, np.float32))

    @property
    def view(self) -> np.ndarray:
        """The x and y of the direction from the head to the camera."""
        return self.traits[-2:] / _VIEW_M

    def in_image(self, pixels: np.ndarray) -> np.ndarray:
        """Convert `pixels`, (..., 2), from the whole frame's coordinates to those of the cropped `image`."""
        return self.camera.project(self.source_camera.rays(pixels))

    def face(self) -> FaceCrop:
        """The crop of the face that live driving would have fitted to for this frame."""
        if not (self.observation and self.observation.face):
            raise ValueError("the keyframe was not tracked")
        return self.observation.face

    def pixels(self) -> np.ndarray:
        """The landmarks' places in `image`, (478, 2)."""
        return self.in_image(self.landmarks[:, :2])


@dataclass(frozen=True, slots=True, eq=False)
class FaceSample:
    """One frame's face as enrolment measures it: keyframe, head pose, aligned landmarks and warped picture."""

    keyframe: Keyframe
    observation: Observation
    aligned: np.ndarray  # (478, 3) in the head's frame
    head: RigidPose
    view: np.ndarray  # (3,) from the head to the camera
    warped: WarpedFace
    blur_m: float = 0.0  # how far the face moved since the frame before
    crowded: bool = False  # whether a hand or another person is near the head or shoulders

    @staticmethod
    def of(frame: Frame, seen: Observation, landmarks: np.ndarray, camera: Camera, warper: FaceWarper) -> "FaceSample":
        """Measure a tracked `frame`. `landmarks` are those of `seen`, with the eyes corrected by the eye reader."""
        aligned, head = align(landmarks, camera, load_template().landmarks)
        view, overview = view_direction(head), cv2.resize(frame.image, (_OVERVIEW_SIZE, _OVERVIEW_SIZE))
        traits = np.r_[(aligned[:, :2] * TRUST[:, None])[FEATURES].ravel(), _VIEW_M * view[:2]].astype(np.float32)
        image, cropped = _crop(frame, camera, head)
        keyframe = Keyframe(frame.time_s, image, cropped, landmarks, camera, overview, observation=seen, traits=traits)
        return FaceSample(keyframe, seen, aligned, head, view, warper.warp(image, keyframe.pixels()))

    @property
    def time_s(self) -> float:
        return self.keyframe.time_s

    @property
    def landmarks(self) -> np.ndarray:
        return self.keyframe.landmarks

    @property
    def px_per_m(self) -> float:
        """How many of the whole frame's pixels a metre spans at the face's distance."""
        return float(self.keyframe.source_camera.focal_px / -self.head.position[2])


@dataclass(frozen=True, slots=True)
class KeyframeSet:
    """The keyframes to enrol on, and what was left out."""

    keyframes: list[Keyframe]  # in order
    frames: int  # how many frames or photos were looked at
    left_out: dict[str, int] = field(default_factory=dict)  # how many of those, for each reason
    notes: list[str] = field(default_factory=list)  # the same, in words for the user
    spoilt_s: list[tuple[float, float]] = field(default_factory=list)  # from when to when they were

    def spoilt(self, time_s: float) -> bool:
        return any(start_s < time_s < end_s for start_s, end_s in self.spoilt_s)


def _crop(frame: Frame, camera: Camera, head: RigidPose) -> tuple[np.ndarray, Camera]:
    px_per_m = camera.focal_px / -head.position[2]
    centre = camera.project(head.position) + np.array([0, 0.09 * px_per_m])
    corners = centre + np.array([[-0.5], [0.5]]) * _CROP_M * px_per_m
    (left, top), (right, bottom) = corners.clip(0, (camera.width, camera.height)).astype(int).tolist()
    zoom = min(1.0, _FINEST_PX_PER_M / px_per_m)
    image = cv2.resize(frame.image[top:bottom, left:right], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    return image, camera.cropped(left, top, image.shape[1], image.shape[0], zoom)
