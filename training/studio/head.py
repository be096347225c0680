"""The shape of a studio subject: the ICT-FaceKit head with eyeballs that turn, and the truth measured on it.

The head's frame has its origin midway between the centres of the eyeballs.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ...models.face.arkit import GAZE_PITCH_DEG, GAZE_YAW_DEG
from ...scene.errors import VisavisError
from ...scene.face.arkit import ARKIT_NAMES
from ...scene.pose import fit_similarity
from ...scene.storage.containers import load_npz
from ..common.template import JAW_OPEN, MOUTH_CLOSE, SHAPE_INDEX, SIDES

NECK = np.array([0.0, -0.115, -0.085])  # the point that the head turns about
# Among the 68 landmarks. Outlines run from the subject's right to their left; pairs are left, then right.
UPPER_LIP, LOWER_LIP = [60, 61, 62, 63, 64], [60, 67, 66, 65, 64]
UPPER_LIDS, LOWER_LIDS = ([42, 43, 44, 45], [36, 37, 38, 39]), ([42, 47, 46, 45], [36, 41, 40, 39])
_LID_SHAPES = ("LookDown", "LookIn", "LookOut", "LookUp", "Squint", "Wide")
_RESTING_LID_GAP_M, _SHUT_LID_GAP_M = 0.0086, -0.0007


@dataclass(frozen=True, slots=True)
class Truth:
    """Ground truth for a face: how open its mouth and eyes are and where it looks, measured in the head's frame."""

    mouth_m: float  # between the inner edges of the lips, at their middle
    left_lid_m: float  # between the lids of the subject's left eye
    right_lid_m: float
    gaze_yaw_rad: float  # the mean of both eyes; positive to the subject's left
    gaze_pitch_rad: float  # positive upwards


def restrained(weights: np.ndarray) -> np.ndarray:
    """ARKit `weights`, (..., 52), limited so that their shapes do not push lips and lids through each other."""
    amounts = np.array(weights, np.float32)
    amounts[..., MOUTH_CLOSE] = np.minimum(amounts[..., MOUTH_CLOSE], amounts[..., JAW_OPEN])
    for side in SIDES:
        lids = [SHAPE_INDEX[f"eye{shape}{side}"] for shape in _LID_SHAPES]
        amounts[..., lids] *= 1 - amounts[..., SHAPE_INDEX[f"eyeBlink{side}"], None]
    return amounts


def eye_turns(weights: np.ndarray, side: int) -> np.ndarray:
    """The rotation, (..., 3, 3), of the left or the right eyeball."""
    down, inner, outer, up = (weights[..., SHAPE_INDEX[f"eye{shape}{SIDES[side]}"]] for shape in _LID_SHAPES[:4])
    angles = np.stack([(1 - 2 * side) * (outer - inner) * GAZE_YAW_DEG, (down - up) * GAZE_PITCH_DEG], -1)
    return Rotation.from_euler("YX", angles, degrees=True).as_matrix()


class StudioHead:
    """One subject's mesh, or with None the model's mean, as a function of the 52 ARKit weights. It needs no OpenGL."""

    def __init__(self, folder: Path, subject: str | None) -> None:
        model, identities = load_npz(folder / "ict_head.npz"), load_npz(folder / "identity_coefficients.npz")
        if subject is not None and subject not in identities:
            raise VisavisError(f"{folder}: has no subject {subject}; it has {', '.join(identities)}")
        self.faces, self.uvs, self.face_uvs = model["faces"], model["uvs"], model["face_uvs"]
        self.landmarks, self._anchors = model["landmarks68"], load_npz(folder / "mediapipe478_on_ict.npz")
        self._parts = model["part_names"][model["face_part"]]
        # The eye pictures show the iris, so the model's inner iris shell is left out.
        self._parts[np.char.startswith(model["material_names"], "M_Iris")[model["face_material"]]] = "iris"

        rest = model["neutral"]
        if subject is not None:
            rest = rest + np.einsum("i,ivk->vk", identities[subject], model["identity"], dtype=np.float32)
        self.eyeballs = [np.unique(self.faces[self.part(name)]) for name in ("eyeball_L", "eyeball_R")]
        centres = np.array([_eyeball_centre(rest[eyeball]) for eyeball in self.eyeballs], np.float32)
        self.rest, self.eye_centres = rest - centres.mean(axis=0), centres - centres.mean(axis=0)
        order = [list(model["arkit_names"]).index(name) for name in ARKIT_NAMES]
        self.shapes = np.tensordot(model["arkit_to_expression"][order], model["expression"].astype(np.float32), 1)
        self._settle_lids()

    def part(self, *names: str) -> np.ndarray:
        """Which of `faces`, (F,) bool, belong to the model's parts of these names."""
        return np.isin(self._parts, names)

    def at_landmarks(self, vertices: np.ndarray) -> np.ndarray:
        """The tracker's landmarks, (..., 478, 3), on the head's `vertices`, (..., V, 3)."""
        return (vertices[..., self._anchors["vertex_index"], :] * self._anchors["barycentric"][..., None]).sum(-2)

    def vertices(self, weights: np.ndarray) -> np.ndarray:
        """The mesh, (V, 3) in the head's frame, for `weights`, (52,)."""
        vertices = self.rest + np.einsum("w,wvk->vk", restrained(weights), self.shapes)
        for side, (eyeball, centre) in enumerate(zip(self.eyeballs, self.eye_centres, strict=True)):
            vertices[eyeball] = (self.rest[eyeball] - centre) @ eye_turns(weights, side).T + centre
        return vertices

    def truth(self, weights: np.ndarray) -> Truth:
        return self.measure(self.vertices(weights))

    def measure(self, vertices: np.ndarray) -> Truth:
        """The ground truth, measured on posed `vertices` of this head."""
        turns = [fit_similarity(self.rest[ball], vertices[ball], np.ones(len(ball)))[0] for ball in self.eyeballs]
        x, y, z = np.mean([turn.rotation[:, 2] for turn in turns], axis=0)
        mouth = self._gap(vertices, UPPER_LIP[2:3], LOWER_LIP[2:3])
        left, right = (max(self._lid_gap(vertices, side), 0.0) for side in (0, 1))
        return Truth(max(mouth, 0.0), left, right, float(np.arctan2(x, z)), float(np.arctan2(y, np.hypot(x, z))))

    def _gap(self, vertices: np.ndarray, upper: list[int], lower: list[int]) -> float:
        return float(np.mean(vertices[self.landmarks[upper], 1] - vertices[self.landmarks[lower], 1]))

    def _lid_gap(self, vertices: np.ndarray, side: int) -> float:
        return self._gap(vertices, UPPER_LIDS[side][1:3], LOWER_LIDS[side][1:3])

    def _settle_lids(self) -> None:
        """Scale the model's one blink to this identity, whose eyes would otherwise stay ajar or look sleepy."""
        for side, name in enumerate(SIDES):
            blink = self.shapes[SHAPE_INDEX[f"eyeBlink{name}"]]
            self.rest += blink * (_RESTING_LID_GAP_M - self._lid_gap(self.rest, side)) / self._lid_gap(blink, side)
            blink *= (_SHUT_LID_GAP_M - _RESTING_LID_GAP_M) / self._lid_gap(blink, side)


def _eyeball_centre(points: np.ndarray) -> np.ndarray:
    """The centre of the sphere through `points`, less the cornea, which bulges out of it."""
    ball = points[points[:, 2] < points[:, 2].max() - 0.005].astype(np.float64)
    return np.linalg.lstsq(np.column_stack([2 * ball, np.ones(len(ball))]), (ball**2).sum(axis=1))[0][:3]
