"""Glasses: finds the frame in the keyframes, lifts it off the face onto a card of its own, and gives it arms."""

import itertools
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter
from scipy.spatial import KDTree

from ....scene.avatar import ShellLayer
from ....scene.camera import view_direction
from ....scene.face.landmarks import BROWS, EYE_RIMS, OVAL
from ....scene.mesh import smoothstep
from ...baking.bust import grid_faces
from ...common.template import Part, Template, ear_share
from ..appearance.atlas import PosedFrame
from ..frames.keyframe import hull_mask
from ..frames.masks import tones
from .rims import FRONT_SIZE, TEXEL_M, FrameLine, frame_lines, in_metres, in_texels, sampled
from .sheet import MARGIN_PX, Painted, Sheet, on_head

_NOSE_BRIDGE, _TEXELS = 168, np.moveaxis(np.indices(FRONT_SIZE[::-1])[::-1], 0, -1)
_FAINTEST_BRIDGE = 0.06  # wrinkles and bags stand out less, and wire frames more
_LIFTS_M, _WRAPS = (
    np.arange(0.002, 0.017, 0.002),
    np.arange(2.0, 6),
)  # off the nose, and back by x squared
_CLEAR_M, _DOUBT_M = 0.002, 0.0012  # from the skin, and of the frame's place in any one keyframe
_EAR_M, _ARM_POINTS = np.array([0.008, -0.075]), 9  # the height and depth at which an arm usually rests
_RISES_M = np.arange(-0.016, 0.0301, 0.001)
_MOST_FRAMES, _THICK = 16, 3.5


@dataclass(frozen=True, eq=False)
class Glasses:
    front: np.ndarray  # (height, width, 3): where each texel of the front lies, in the head's frame
    picture: np.ndarray  # (height, width, 4): the frame alone
    arms: np.ndarray  # (2, n, 3), from each hinge to behind its ear
    arm_half_m: float

    @staticmethod
    def of(template: Template, rest: np.ndarray, frames: list[PosedFrame], frontal: int) -> "Glasses | None":
        """The glasses on the head `rest`, if it wears any. `frontal` is the index of a frame that faces the camera."""
        views, marks = np.array([view_direction(frame.head) for frame in frames]), template.at_landmarks(rest)
        order, eye = np.linalg.norm(views - views[frontal], axis=1).argsort(), frames[frontal].head.inverse().position
        near = [frames[i] for i in order[: 1 + min(len(order) // 4, _MOST_FRAMES // 2)]]
        x, y = np.moveaxis(in_metres(_TEXELS), -1, 0)

        plane = np.dstack([x, y, np.full_like(x, marks[_NOSE_BRIDGE, 2])])
        toward = (eye - plane) / (eye - plane)[..., 2:]

        def surface(lift_m: float, wrap: float) -> np.ndarray:
            """Whatever its depth, it looks the same from the frontal view."""
            return plane + (lift_m - wrap * np.minimum(x**2, 0.06 * np.abs(x)))[..., None] * toward

        usual = np.array([_LIFTS_M[1], _WRAPS[1]])
        seen = _pictured(surface(*usual), near)
        flat = (marks + (plane[0, 0, 2] - marks[:, 2:]) * (eye - marks) / (eye - marks)[:, 2:])[:, :2]
        eyes, brows, face = (hull_mask(x.shape, *in_texels(flat[part])) for part in (EYE_RIMS, BROWS, OVAL[None]))
        eyes, face = cv2.dilate(eyes.view(np.uint8), np.ones((5, 5))), cv2.erode(face.view(np.uint8), np.ones((1, 11)))
        lids = cv2.blur(cv2.dilate(1.0 * eyes, np.ones((14, 3)), anchor=(1, 1)), (3, 3))
        trust = cv2.blur(1 - np.max([0.85 * lids, 0.4 * brows, 0.7 - 0.7 * face], 0), (5, 5))
        lines = frame_lines(tones(seen), trust, flat[EYE_RIMS].mean(1))
        if np.median(lines[2].contrasts) < _FAINTEST_BRIDGE:
            return None

        # The frame stays sharp in the average of many views only at its true depth.
        spared = eyes if np.median(lines[0].half_widths) > _THICK else lids  # a wire is no plainer than a lid's fold
        some = [frames[i] for i in order[:: -(-len(order) // _MOST_FRAMES)]]
        on_frame = _lifted(seen, lines, spared)[..., 3] > 0.3

        def blur(shape: tuple[float, float]) -> float:
            places = surface(*shape)[on_frame][None, ::3]
            spread = np.std([tones(_pictured(places, [frame]))[..., 0] for frame in some], axis=0).mean()
            return float((spread + 0.02) * (1 + np.abs(shape - usual) @ (4, 0.03)))

        front = surface(*min(itertools.product(_LIFTS_M, _WRAPS), key=blur))
        skin = rest[template.vertices_of(Part.SKIN) & (ear_share(template) < 0.05)]
        front += _shortfall_m(front, on_frame, skin)[..., None] * toward
        picture = _lifted(_pictured(front, near + some[: len(some) // 2]), lines, spared)
        hinges = np.array([sampled(front, line.texels[-1:])[0] for line in lines[3:]])
        half_m = TEXEL_M * np.clip(0.6 * np.quantile(lines[0].half_widths, 0.75), 1.3, 5)
        return Glasses(front, picture, _arms(hinges, skin, frames, views[:, 0]), float(half_m))

    def erased(self, frame: PosedFrame) -> PosedFrame:
        """`frame` with skin in place of the glasses."""
        keyframe, px_per_m = frame.keyframe, frame.px_per_m()
        mask: np.ndarray = np.zeros(keyframe.image.shape[:2], np.uint8)
        x, y = keyframe.camera.project(frame.head.apply(self.front[self.picture[..., 3] > 0.15])).astype(int).T
        mask[y.clip(0, len(mask) - 1), x.clip(0, mask.shape[1] - 1)] = 1
        mask = cv2.dilate(mask, np.ones((int(2 * _DOUBT_M * px_per_m) | 1,) * 2))
        towards = np.sign(self.arms[:, 0, 0]) * view_direction(frame.head)[0] > -0.1
        for arm in self.arms[towards, : _ARM_POINTS - 2]:
            halves_px = np.full(len(arm), self.arm_half_m + 2 * _DOUBT_M) * px_per_m
            _stroke(mask, keyframe.camera.project(frame.head.apply(arm)) - 0.5, halves_px)
        mask[hull_mask(mask.shape, *keyframe.pixels()[EYE_RIMS])] = 0
        image, (left, top, width, height) = keyframe.image.copy(), cv2.boundingRect(cv2.dilate(mask, np.ones((7, 7))))
        if width:
            box = np.s_[top : top + height, left : left + width]
            image[box] = cv2.inpaint(image[box], mask[box], 2, cv2.INPAINT_NS)
        return replace(frame, keyframe=replace(keyframe, image=image))

    def painted(self) -> list[Painted]:
        knots = np.s_[::10, ::10]
        card = _sheet(self.front[knots], _TEXELS[knots] + 0.5)
        picture = np.pad(self.picture, ((MARGIN_PX,) * 2, (MARGIN_PX,) * 2, (0, 0)), "edge")
        near_hinge = np.exp(-np.abs(self.front[..., None, :] - self.arms[:, 0]).sum(3).min(2) / 0.004)
        colour = np.average(self.picture[..., :3], (0, 1), self.picture[..., 3] ** 4 * near_hinge + 1e-9)
        # An arm is a ribbon twice as wide as itself, with soft edges and a little light along its top.
        across = np.linspace(-2, 2, 4 * MARGIN_PX + 1)[MARGIN_PX // 2 : -MARGIN_PX // 2, None, None] * 2
        ribbon = np.dstack([colour * (1 - 0.15 * across.clip(-1, 1)), smoothstep(1.4, 0.6, np.abs(across))])
        ribbon, parts = ribbon.repeat(3 * MARGIN_PX, 1), [Painted(ShellLayer.GLASSES, card, picture)]
        for arm in self.arms:
            along = np.gradient(arm, axis=0)
            up = np.c_[np.zeros(len(arm)), -along[:, 2], along[:, 1]] / np.hypot(*along[:, 1:].T)[:, None]
            grid = arm + np.array([2, -2])[:, None, None] * self.arm_half_m * up
            texels = np.broadcast_to(np.array([[[1, -1.0]], [[1, MARGIN_PX + 1]]]), (*grid.shape[:2], 2))
            parts.append(
                Painted(ShellLayer.GLASSES, _sheet(grid, texels), ribbon, min(600 * self.arm_half_m + 0.35, 1))
            )
        return parts


def _pictured(places: np.ndarray, frames: list[PosedFrame]) -> np.ndarray:
    """The mean colour of the `frames` at `places` in the head's frame, (rows, columns, 3)."""
    sums = np.zeros(places.shape, np.float32)
    for frame in frames:
        pixels = (frame.keyframe.camera.project(frame.head.apply(places)) - 0.5).astype(np.float32)
        sums += cv2.remap(frame.keyframe.image, pixels, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return sums / len(frames)


def _stroke(mask: np.ndarray, pixels: np.ndarray, half_widths: np.ndarray) -> None:
    ends = np.rint(16 * pixels).astype(int).tolist()
    for start, end, half in zip(ends, ends[1:], half_widths, strict=False):
        cv2.line(mask, start, end, 1, max(round(2 * half), 1), shift=4)


def _lifted(seen: np.ndarray, lines: list[FrameLine], eyes: np.ndarray) -> np.ndarray:
    """The colours and alpha that, laid over bare skin, give what was `seen` along the `lines`."""
    band = np.zeros(seen.shape[:2], np.uint8)
    for line in lines:
        _stroke(band, line.texels, line.half_widths + 1)
    skin = cv2.inpaint(seen.clip(0, 255).astype(np.uint8), band, 3, cv2.INPAINT_NS).astype(np.float32)
    # The least alpha would need pure black or white. A frame is taken to be less far from the skin than that.
    change = seen - skin
    least = np.maximum(-change / (skin + 4), change / (259 - skin)).max(2)
    alpha = (1.7 * least * cv2.blur(band * (1.0 - eyes), (2, 2))).clip(0, 1) * smoothstep(0.02, 0.06, least)
    return np.dstack([(skin + change / np.maximum(1.7 * least, 1e-3).clip(max=1)[..., None]).clip(0, 255), alpha])


def _shortfall_m(front: np.ndarray, on_frame: np.ndarray, skin: np.ndarray) -> np.ndarray:
    """How much nearer each texel of the `front` must come, for the frame to clear the nose and the cheeks."""
    facing, shortfall = skin[skin[:, 2] > -0.03], np.zeros(on_frame.shape, np.float32)
    depths = facing[KDTree(facing[:, :2]).query(front[on_frame][:, :2], 3)[1], 2].mean(1)
    shortfall[on_frame] = (depths + _CLEAR_M - front[on_frame][:, 2]).clip(0, 0.015)
    return cv2.blur(cv2.dilate(shortfall, np.ones((21, 21))), (31, 31))


def _arms(hinges: np.ndarray, skin: np.ndarray, frames: list[PosedFrame], turns: np.ndarray) -> np.ndarray:
    """Both arms, at the slope at which the frames that are turned furthest to each side show a line."""
    arms, votes = np.array([_arm(hinge, skin) for hinge in hinges]), -25 * _RISES_M**2
    rises = np.minimum(np.arange(_ARM_POINTS) / (_ARM_POINTS - 3), 1)[:, None] * (0, 1, 0)
    for arm in arms:
        tried = cv2.resize(arm[1:5, None] + rises[1:5, None] * _RISES_M[:, None], (len(_RISES_M), 12))
        for index in np.argsort(-turns * arm[0, 0])[:4]:
            light = tones(_pictured(tried, [frames[index]]))[..., 0].mean(0)
            votes += np.abs(light - median_filter(light, 25, mode="nearest")) / 8
    return arms + rises * _RISES_M[gaussian_filter1d(votes, 1.5).argmax()]


def _arm(hinge: np.ndarray, skin: np.ndarray) -> np.ndarray:
    """A path from the `hinge` past the temple to the top of the ear, then down behind it."""
    side, straight = np.sign(hinge[0]), np.linspace(hinge[1:], _EAR_M, _ARM_POINTS - 2)
    path, own = np.r_[straight, _EAR_M + np.array([[-0.004, -0.016], [-0.018, -0.029]])], skin[skin[:, 0] * side > 0.03]
    out_m = np.abs(own[KDTree(own[:, 1:]).query(path, 4)[1], 0]).mean(1) + 1.5 * _CLEAR_M
    out_m[: len(straight)] = np.maximum.accumulate(np.maximum(out_m[: len(straight)], abs(hinge[0])))
    out_m[:4] = np.linspace(abs(hinge[0]), out_m[3], 4)
    return np.c_[side * out_m, path]


def _sheet(grid: np.ndarray, texels: np.ndarray) -> Sheet:
    vertices, faces = grid.reshape(-1, 3), grid_faces(*grid.shape[:2])
    normals, skinning = np.tile((0.0, 0, 1), (len(vertices), 1)), on_head(np.ones(len(vertices)))
    return Sheet(vertices, normals, faces, texels.reshape(-1, 2) + MARGIN_PX, *skinning)
