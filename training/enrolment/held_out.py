"""Preview pictures of an avatar, and its score on short excerpts of the video that were held out of training."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from skimage.metrics import structural_similarity

from ...capture.tracking.face_tracker import PersonMask
from ...models.face.arkit import from_arkit
from ...models.face.decoder import FaceDecoder
from ...models.face.solver import FaceSolver
from ...render.avatars.avatar import BACKGROUND, AvatarRenderer
from ...render.gl.context import make_headless_current
from ...render.gl.objects import Target
from ...scene.avatar import Avatar
from ...scene.camera import Camera, view_direction
from ...scene.face.landmarks import EYE_SOCKETS, OUTER_LIPS
from ...scene.observation import Observation
from ...scene.pose import RigidPose
from ...scene.presence import Presence, pack, unpack
from ..common.template import weights_of
from .frames.keyframe import Keyframe, hull_mask
from .frames.masks import tone_gap
from .frames.selection import FEWEST_FRAMES, most_varied

_WINDOW_PX = 7  # SSIM's
CELL_PX = (300, 350)
TURNTABLE_STEPS = 24
_WHOLE_YAWS = (0, 140)
_REST, _BLINK = weights_of(), weights_of(eyeBlink=1)
_SMILE = weights_of(mouthSmile=0.6, mouthUpperUp=0.35, mouthLowerDown=0.3, cheekSquint=0.3)
_SURPRISE = weights_of(jawOpen=0.45, browInnerUp=0.6, browOuterUp=0.6)
# The yaw and the expression of each picture.
_ROWS = [[(yaw, _REST) for yaw in (0, -45, 45, 90)], [(0, _SMILE), (0, _BLINK), (0, _SURPRISE), (180, _REST)]]
LARGEST_SHARE = 0.05
_LONGEST, _MOST_HELD = 6, 5  # frames in an excerpt, and excerpts
_MOST_CANDIDATES, _FIRST_SPACING = 16, 8
_COVERED_M, _FACING = 0.002, 0.35
_LEAD_IN = 8  # frames for the solver to settle in
_SCORED = 2  # from the middle of each excerpt, where the frames that were learnt from are farthest
_LEARNT_SHOWN = 3
_HAIR_PX, _SAME_TONE = 64, 0.3
_HEAD_SIDE = 1.9  # of a picture of the head, in heights of the face


@dataclass(frozen=True, slots=True)
class Score:
    psnr_db: float  # inside the face's outline
    eyes_mouth_db: float
    ssim: float


@dataclass(frozen=True, slots=True, eq=False)
class Comparison:
    """A picture from the source, and the avatar from the same camera. Both are (height, width, 3) uint8."""

    source: np.ndarray
    render: np.ndarray
    score: Score | None = None  # only for a picture that the avatar did not learn from
    hair: float | None = None  # the share of the head, outside the face, in which they agree


def score_face(source: np.ndarray, render: np.ndarray, landmarks: np.ndarray) -> Score:
    """Score a `render` against its `source` inside the face, whose `landmarks` are in the pictures' pixels."""
    points = np.rint(landmarks[:, :2] - 0.5).astype(np.int32)
    left, top = (points.min(0) - _WINDOW_PX).clip(0)
    right, bottom = points.max(0) + _WINDOW_PX
    source, render, points = source[top:bottom, left:right], render[top:bottom, left:right], points - (left, top)
    face = hull_mask(source.shape, points)
    features = hull_mask(source.shape, *points[EYE_SOCKETS], points[OUTER_LIPS])
    errors = np.square(source.astype(np.float32) - render).mean(2)
    face_db, features_db = (10 * np.log10(255**2 / max(errors[part].mean(), 1e-3)) for part in (face, features))
    # The background is not the avatar's to paint, so it must not reach into the windows at the outline.
    inlaid = np.where(face[..., None], render, source)
    likeness = structural_similarity(source, inlaid, win_size=_WINDOW_PX, channel_axis=2, full=True)[1]
    return Score(float(face_db), float(features_db), float(likeness[face].mean()))


def hair_agreement(source: np.ndarray, render: np.ndarray, landmarks: np.ndarray, segmenter: PersonMask) -> float:
    """The share of what either picture has round the face, down to the chin, that has about one colour in both."""
    zoom = _HAIR_PX / max(source.shape)
    drawn = np.abs(render - 255 * np.array(BACKGROUND[:3])).max(2) > 2
    source, render, drawn = (
        cv2.resize(each.astype(np.float32), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        for each in (source, render, drawn)
    )
    real, drawn = segmenter.of(source.astype(np.uint8)), drawn > 0.9
    around = ((real > 0.9) | drawn) & ~hull_mask(drawn.shape, landmarks * zoom)
    around[max(int(landmarks[:, 1].max() * zoom), 0) :] = False
    return float((around & drawn & (tone_gap(source, render) < _SAME_TONE)).sum() / max(around.sum(), 1))


class PreviewRenderer:
    """Draws one avatar, with no window. Pictures are (height, width, 3) uint8 RGB."""

    def __init__(self, avatar: Avatar, as_filmed: bool = False) -> None:
        make_headless_current()
        look = avatar.look if as_filmed else avatar.styled or avatar.look
        self._avatar, self._decoder, self._renderer = avatar, FaceDecoder(look), AvatarRenderer(look)

    def picture(self, presence: Presence, camera: Camera, turn: np.ndarray | None = None) -> np.ndarray:
        """The avatar from `camera`. `turn` is the direction of the person's own camera, as for `FaceDecoder.decode`."""
        target = Target((camera.width, camera.height), samples=4)
        target.begin(BACKGROUND)
        surface = self._decoder.decode(presence.face, view_direction(presence.head, camera), turn, presence.appearance)
        self._renderer.draw(surface, presence.head, camera)
        picture = cv2.cvtColor(target.read(), cv2.COLOR_RGBA2RGB)
        target.release()
        return picture

    def sheet(self) -> np.ndarray:
        """A contact sheet: views from several sides, three expressions, and the whole body."""
        rows = [[self._bust(yaw, weights) for yaw, weights in row] for row in _ROWS]
        wholes = [self._shot((0, -0.8, -0.1), yaw, 3.4, 1.9, _REST) for yaw in _WHOLE_YAWS]
        return np.vstack([np.hstack([*row, whole]) for row, whole in zip(rows, wholes, strict=True)])

    def turntable(self) -> np.ndarray:
        """A strip of `TURNTABLE_STEPS` pictures, side by side, that go once round the head."""
        return np.hstack([self._bust(360 * step / TURNTABLE_STEPS, _REST) for step in range(TURNTABLE_STEPS)])

    def close(self) -> None:
        self._renderer.release()

    def _bust(self, yaw_deg: float, weights: np.ndarray) -> np.ndarray:
        return self._shot((0, -0.035, -0.06), yaw_deg, 0.9, 0.33, weights)

    def _shot(self, aim: tuple, yaw_deg: float, distance_m: float, span_m: float, weights: np.ndarray) -> np.ndarray:
        camera = Camera.orbiting(CELL_PX, RigidPose(np.eye(3), np.array(aim)), yaw_deg, 0, distance_m, span_m)
        return self.picture(Presence(0, from_arkit(self._avatar, weights), RigidPose.identity()), camera, np.eye(3)[2])


@dataclass(frozen=True, slots=True)
class Excerpt:
    lead_in: list[Observation]
    frames: list[Keyframe] = field(default_factory=list)

    def holds(self, keyframe: Keyframe) -> bool:
        return self.frames[0].time_s <= keyframe.time_s <= self.frames[-1].time_s

    def middle(self, count: int) -> "Excerpt":
        first = max(len(self.frames) - count, 0) // 2
        passed = [frame.observation for frame in self.frames[:first] if frame.observation]
        return Excerpt(self.lead_in + passed, self.frames[first : first + count])


class HoldOutPicker:
    """Gathers evenly spaced excerpts to hold out. The spacing doubles as the source goes on, to bound their number."""

    def __init__(self) -> None:
        self._excerpts: list[Excerpt] = []
        self._recent: deque[Observation] = deque(maxlen=_LEAD_IN)
        self._faces, self._spacing, self._filling = 0, _FIRST_SPACING, False

    def add(self, frame: Keyframe | None) -> None:
        """Take the next frame, or None if it shows no face."""
        if frame is None or frame.observation is None:
            self._recent.clear()
            self._filling = False
            return
        self._faces += 1
        if self._faces % self._spacing == 0:
            self._excerpts.append(Excerpt(list(self._recent)))
            self._filling = True
        if self._filling:
            self._excerpts[-1].frames.append(_head_crop(frame))
            self._filling = len(self._excerpts[-1].frames) < _LONGEST
        if len(self._excerpts) == _MOST_CANDIDATES and not self._filling:
            self._excerpts, self._spacing = self._excerpts[1::2], 2 * self._spacing
        self._recent.append(frame.observation)

    def split(self, keyframes: list[Keyframe], spoilt: Callable[[float], bool]) -> tuple[list[Keyframe], list[Excerpt]]:
        """The keyframes to train on, and the held-out excerpts, in which none of them lies."""
        allowed = int(LARGEST_SHARE * self._faces)
        if not allowed:
            return keyframes, []
        excerpts = [each.middle(allowed) for each in self._excerpts]
        excerpts = [each for each in excerpts if not any(spoilt(frame.time_s) for frame in each.frames)]
        # The verdict is on the face as a call shows it, and the few turned frames are needed for the sides.
        usual = np.median([keyframe.view for keyframe in keyframes], axis=0)
        excerpts = [each for each in excerpts if np.linalg.norm(each.frames[0].view - usual) < _FACING]
        # The avatar would miss an excerpt that shows something of its own, such as the only wink.
        novelties = [_novelty_m(excerpt, keyframes) for excerpt in excerpts]
        limit_m = max(_COVERED_M, min(novelties, default=0))
        covered = {each.frames[0].time_s: each for each, m in zip(excerpts, novelties, strict=True) if m <= limit_m}
        count = min(_MOST_HELD, max(allowed // _LONGEST, 1))
        held: list[Excerpt] = []
        for first in most_varied([excerpt.frames[0] for excerpt in covered.values()], count):
            excerpt = covered[first.time_s]
            rest = [keyframe for keyframe in keyframes if not excerpt.holds(keyframe)]
            if len(rest) >= FEWEST_FRAMES:
                keyframes = rest
                held.append(excerpt)
        return keyframes, sorted(held, key=lambda excerpt: excerpt.frames[0].time_s)


def _novelty_m(excerpt: Excerpt, keyframes: list[Keyframe]) -> float:
    """How unlike every keyframe outside it the excerpt's most unusual frame is, in the trait that differs most."""
    others = np.array([keyframe.traits for keyframe in keyframes if not excerpt.holds(keyframe)])
    return max(float(np.abs(others - frame.traits).max(1).min()) for frame in excerpt.frames)


def compare_held_out(avatar: Avatar, excerpts: list[Excerpt]) -> list[Comparison]:
    return list(_driven(avatar, [excerpt.middle(_SCORED) for excerpt in excerpts], scored=True))


def compare_learnt(avatar: Avatar, keyframes: list[Keyframe]) -> list[Comparison]:
    """A few training frames beside the avatar's renders of them. They get no score, as they are no test."""
    excerpts = [Excerpt([], [_head_crop(frame)]) for frame in most_varied(keyframes, _LEARNT_SHOWN)]
    return list(_driven(avatar, excerpts, scored=False))


def _driven(avatar: Avatar, excerpts: list[Excerpt], scored: bool) -> Iterator[Comparison]:
    """Each frame, with the avatar as a peer would draw it from that frame's packet."""
    segmenter = PersonMask()
    with closing(PreviewRenderer(avatar, as_filmed=True)) as renderer:
        for excerpt in excerpts:
            solver = FaceSolver(avatar)
            for observation in excerpt.lead_in:
                solver.solve(observation)
            for frame in excerpt.frames:
                if frame.observation:
                    presence = unpack(pack(solver.solve(frame.observation)))
                    # Driving assumes a lens, where a photo may have stated its own.
                    wider = Camera.of_source(*frame.observation.size, avatar.look.lens).focal_px
                    wider /= frame.source_camera.focal_px
                    camera = replace(frame.camera, focal_px=frame.camera.focal_px * wider)
                    pair = frame.image, renderer.picture(presence, camera), frame.pixels()
                    yield Comparison(*pair[:2], score_face(*pair) if scored else None, hair_agreement(*pair, segmenter))


def _head_crop(frame: Keyframe) -> Keyframe:
    pixels, size = frame.pixels(), np.array(frame.image.shape[1::-1])
    side = np.minimum(_HEAD_SIDE * np.ptp(pixels, axis=0).max(), size).astype(int)
    left, top = (pixels.mean(0) - side * (0.5, 0.55)).clip(0, size - side).astype(int).tolist()
    image = frame.image[top : top + side[1], left : left + side[0]].copy()
    return replace(frame, image=image, camera=frame.camera.cropped(left, top, *side.tolist()))
