"""Heads to wear a simulated headset: the studio's subjects, and any number of made-up ones of the same model."""

from pathlib import Path

import cv2
import numpy as np

from ...models.face.headset_views import MIRRORS, MOUTH_CAMERA, local_frame
from ...scene.arkit import ARKIT_NAMES
from ..studio.head import LOWER_LIDS, UPPER_LIDS, StudioHead, eye_turns, read_arrays, restrained, weights_of
from ..studio.setups import LOOKS
from ..studio.skin import read_skin
from . import shaders
from .patches import LOWER, UPPER, Sitter, cut_patch, grey_skin

HELD_OUT = ("lps", "Black_F_1")  # the shipped avatars' subjects, whose skins and shapes pretraining never sees
_MATERIALS = {
    shaders.SKIN: ("face",),
    shaders.FLESH: ("mouth_socket", "gums_tongue", "eye_socket_L", "eye_socket_R"),
    shaders.TEETH: ("teeth",),
}
_OUTLINES = (
    UPPER_LIDS[0] + LOWER_LIDS[0], UPPER_LIDS[1][::-1] + LOWER_LIDS[1][::-1], [60, 61, 63, 64, 60, 67, 65, 64]
)  # fmt: skip
_BLINKS = [ARKIT_NAMES.index(name) for name in ("eyeBlinkLeft", "eyeBlinkRight")]
_HABITS = weights_of(mouthSmile=0.15, mouthFrown=0.15, mouthPucker=0.12, mouthRollLower=0.15, mouthRollUpper=0.15)
_HABITS += weights_of(mouthShrugLower=0.12, mouthStretch=0.1, browDown=0.3, browOuterUp=0.25, eyeSquint=0.25)
_SKIN_PX, _WARPS = 512, 6


class Heads:
    """`subject` as they are, or with None a new head at each call of `sitters`."""

    def __init__(self, folder: Path, subject: str | None = None) -> None:
        names = [subject] if subject else [name for name in LOOKS if name not in HELD_OUT]
        self.head = head = StudioHead(folder, subject)
        self._made_up = subject is None
        surface = np.zeros((len(head.rest), 3), np.float32)
        for material, parts in reversed(_MATERIALS.items()):
            chosen = head.part(*parts)
            surface[head.faces[chosen], :2] = (head.uvs[head.face_uvs[chosen]] - (0, 1)) * (1, -1)
            surface[head.faces[chosen], 2] = material
        faces = head.faces[head.part(*(part for parts in _MATERIALS.values() for part in parts))]
        gaping = head.vertices(weights_of(jawOpen=0.5, eyeBlink=0.4))
        self._patches = [cut_patch(i, faces, surface, gaping, head.landmarks[o]) for i, o in enumerate(_OUTLINES)]
        pictures = (read_skin(head, folder, name, False)[0].picture for name in names)
        self._skins = [
            grey_skin(
                cv2.resize(picture, (_SKIN_PX, _SKIN_PX), interpolation=cv2.INTER_AREA), surface[head.landmarks, :2]
            )
            for picture in pictures
        ]
        anchors = read_arrays(folder / "mediapipe478_on_ict.npz")
        self._anchors, self._shares = anchors["vertex_index"], anchors["barycentric"][..., None]
        self._identity = read_arrays(folder / "ict_head.npz")["identity"][: 60 * self._made_up].astype(np.float32)
        self._shapes = [np.ascontiguousarray(head.shapes[:, patch.source]) for patch in self._patches]

    def at_landmarks(self, vertices: np.ndarray) -> np.ndarray:
        """The tracker's landmarks, (..., 478, 3), on the head's `vertices`, (..., V, 3)."""
        return (vertices[..., self._anchors, :] * self._shares).sum(-2)

    def sitters(self, weights: np.ndarray, rng: np.random.Generator) -> list[Sitter]:
        """Each camera's patch of one head, through the ARKit `weights`, (N, 52)."""
        rest = self.head.rest + np.tensordot(rng.standard_normal(len(self._identity), np.float32), self._identity, 1)
        habits = self._made_up * _HABITS * rng.normal(0, 1, len(_HABITS)).astype(np.float32)
        gap_m, amounts = rng.uniform(0.0065, 0.0115), restrained(weights)
        landmarks, skin, sitters = self.at_landmarks(rest), self._skins[rng.integers(len(self._skins))], []
        for camera, (patch, shapes) in enumerate(zip(self._patches, self._shapes, strict=True)):
            own, scaled = rest[patch.source] + np.tensordot(habits, shapes, 1), amounts.copy()
            if camera != MOUTH_CAMERA and self._made_up:
                blink = shapes[_BLINKS[camera]]
                own += blink * (gap_m - _gap(own)) / _gap(blink)
                scaled[:, _BLINKS[camera]] *= (gap_m + 0.0008) / -_gap(blink)
            moved = own + np.tensordot(scaled, shapes, 1)
            if self._made_up:
                moved += _quirks(own, moved, rng)
            origin, unit_m = local_frame(landmarks, camera)
            to_mm, eye = 1000 * MIRRORS[camera], {}
            if camera != MOUTH_CAMERA:
                ball = self.head.eyeballs[camera]
                centre = self.head.eye_centres[camera] + (rest[ball] - self.head.rest[ball]).mean(0)
                radius_mm = 1000 * np.percentile(np.linalg.norm(rest[ball] - centre, axis=1), 60)
                eye = {
                    "ball": np.r_[centre * to_mm, radius_mm],
                    "gazes": eye_turns(weights, camera)[..., 2] * MIRRORS[camera],
                }
            sitters.append(Sitter(patch, own * to_mm, moved * to_mm, 1000 * origin, 1000 * unit_m, skin, **eye))
        return sitters


def _gap(points: np.ndarray) -> float:
    return float((points[-8:][UPPER][1:3, 1] - points[-8:][LOWER][1:3, 1]).mean())


def _quirks(rest: np.ndarray, moved: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Smooth shifts that grow with the expression, since no real face moves by this model's shapes."""
    waves = np.cos(rest @ rng.normal(0, 45, (3, _WARPS)) + rng.uniform(0, 2 * np.pi, _WARPS)).astype(np.float32)
    strength = 0.1 * np.abs(moved[:, -8:] - rest[-8:]).mean((1, 2), keepdims=True).clip(max=0.003)
    return waves @ (strength * rng.standard_normal((len(moved), _WARPS, 3), np.float32))
