"""The shape of a studio subject: the ICT-FaceKit head with eyeballs that turn, and the truth measured on it.

The head's frame has its origin midway between the centres of the eyeballs.
"""

from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from ...models.face.arkit import GAZE_PITCH_DEG, GAZE_YAW_DEG
from ...scene.camera import Camera
from ...scene.errors import VisavisError
from ...scene.face.arkit import ARKIT_NAMES
from ...scene.face.landmarks import OVAL
from ...scene.pose import RigidPose, fit_similarity
from ...scene.rotations import from_vectors
from ..common.meshes import nearest_places

NECK = np.array([0.0, -0.115, -0.085])  # the point that the head turns about
SIDES = ("Left", "Right")
# Among the 68 landmarks. Outlines run from the subject's right to their left; pairs are left, then right.
UPPER_LIP, LOWER_LIP = [60, 61, 62, 63, 64], [60, 67, 66, 65, 64]
UPPER_LIDS, LOWER_LIDS = ([42, 43, 44, 45], [36, 37, 38, 39]), ([42, 47, 46, 45], [36, 41, 40, 39])

_AT = {name: index for index, name in enumerate(ARKIT_NAMES)}
_LID_SHAPES = ("LookDown", "LookIn", "LookOut", "LookUp", "Squint", "Wide")
_RESTING_LID_GAP_M, _SHUT_LID_GAP_M = 0.0086, -0.0007

_SAMPLES, _STEPS = 1500, 4


@dataclass(frozen=True, slots=True)
class Truth:
    """What a face is doing, measured on its geometry in the head's frame."""

    mouth_m: float  # between the inner edges of the lips, at their middle
    left_lid_m: float  # between the lids of the subject's left eye
    right_lid_m: float
    gaze_yaw_rad: float  # the mean of both eyes; positive to the subject's left
    gaze_pitch_rad: float  # positive upwards


def weights_of(**amounts: float) -> np.ndarray:
    """ARKit weights, (52,), by name. A name without its Left or Right sets both."""
    weights = np.zeros(len(ARKIT_NAMES), np.float32)
    for name, amount in amounts.items():
        weights[[_AT[name]] if name in _AT else [_AT[name + side] for side in SIDES]] = amount
    return weights


def restrained(weights: np.ndarray) -> np.ndarray:
    """The amounts of the shapes, (..., 52). Summed freely, they would push lips and lids through each other."""
    amounts = np.array(weights, np.float32)
    amounts[..., _AT["mouthClose"]] = np.minimum(amounts[..., _AT["mouthClose"]], amounts[..., _AT["jawOpen"]])
    for side in SIDES:
        lids = [_AT[f"eye{shape}{side}"] for shape in _LID_SHAPES]
        amounts[..., lids] *= 1 - amounts[..., _AT[f"eyeBlink{side}"], None]
    return amounts


def eye_turns(weights: np.ndarray, side: int) -> np.ndarray:
    """The rotation, (..., 3, 3), of the left or the right eyeball."""
    down, inner, outer, up = (weights[..., _AT[f"eye{shape}{SIDES[side]}"]] for shape in _LID_SHAPES[:4])
    angles = np.stack([(1 - 2 * side) * (outer - inner) * GAZE_YAW_DEG, (down - up) * GAZE_PITCH_DEG], -1)
    return Rotation.from_euler("YX", angles, degrees=True).as_matrix()


class StudioHead:
    """One subject's mesh, or with None the model's mean, as a function of the 52 ARKit weights. It needs no OpenGL."""

    def __init__(self, folder: Path, subject: str | None) -> None:
        model, identities = read_arrays(folder / "ict_head.npz"), read_arrays(folder / "identity_coefficients.npz")
        if subject is not None and subject not in identities:
            raise VisavisError(f"{folder}: has no subject {subject}; it has {', '.join(identities)}")
        self.faces, self.uvs, self.face_uvs = model["faces"], model["uvs"], model["face_uvs"]
        self.landmarks = model["landmarks68"]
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

    def vertices(self, weights: np.ndarray) -> np.ndarray:
        """The mesh, (V, 3) in the head's frame, for `weights`, (52,)."""
        vertices = self.rest + np.einsum("w,wvk->vk", restrained(weights), self.shapes)
        for side, (eyeball, centre) in enumerate(zip(self.eyeballs, self.eye_centres, strict=True)):
            vertices[eyeball] = (self.rest[eyeball] - centre) @ eye_turns(weights, side).T + centre
        return vertices

    def truth(self, weights: np.ndarray) -> Truth:
        return self.measure(self.vertices(weights))

    def measure(self, vertices: np.ndarray) -> Truth:
        """The truth of a mesh from `vertices`."""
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
        """The model has one blink for every identity: it leaves some eyes ajar, and others look sleepy at rest."""
        for side, name in enumerate(SIDES):
            blink = self.shapes[_AT[f"eyeBlink{name}"]]
            self.rest += blink * (_RESTING_LID_GAP_M - self._lid_gap(self.rest, side)) / self._lid_gap(blink, side)
            blink *= (_SHUT_LID_GAP_M - _RESTING_LID_GAP_M) / self._lid_gap(blink, side)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with np.load(path) as archive:
            return dict(archive)
    except OSError as error:
        raise VisavisError(f"{path}: cannot read: {error.strerror or error}") from error
    except (ValueError, EOFError, BadZipFile) as error:
        raise VisavisError(f"{path}: not a whole .npz file") from error


def _eyeball_centre(points: np.ndarray) -> np.ndarray:
    """The centre of the sphere through `points`, less the cornea, which bulges out of it."""
    ball = points[points[:, 2] < points[:, 2].max() - 0.005].astype(np.float64)
    return np.linalg.lstsq(np.column_stack([2 * ball, np.ones(len(ball))]), (ball**2).sum(axis=1))[0][:3]


class FaceRegion:
    """The skin inside the tracker's outline of the face: forehead to chin, and cheek to cheek."""

    def __init__(self, head: StudioHead, folder: Path) -> None:
        anchors = read_arrays(folder / "mediapipe478_on_ict.npz")
        self._corners, self._mix = anchors["vertex_index"], anchors["barycentric"][..., None]
        faces, outline = head.faces[head.part("face")], self.landmarks(head.rest)[OVAL].astype(np.float32)
        a, b, c = head.rest[faces.T]
        middles, flat = (a + b + c) / 3, np.ascontiguousarray(outline[:, :2])
        inside = np.array([cv2.pointPolygonTest(flat, point, False) > 0 for point in middles[:, :2].tolist()])
        inside &= middles[:, 2] > outline[:, 2].min()
        areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)[inside].astype(np.float64)
        self._faces = faces[inside]
        self._samples = np.random.default_rng(0).choice(self._faces, _SAMPLES, p=areas / areas.sum())

    def landmarks(self, truth: np.ndarray) -> np.ndarray:
        return (truth[self._corners] * self._mix).sum(1)

    def mask(self, truth: np.ndarray, camera: Camera) -> np.ndarray:
        """The pixels, (height, width) bool, of the region of the mesh `truth`, with the eyes and mouth inside it."""
        mask = np.zeros((camera.height, camera.width), np.uint8)
        for triangle in (16 * camera.project(truth[self._faces]) - 8).round().astype(np.int32):
            cv2.fillConvexPoly(mask, triangle, 1, shift=4)
        outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        return cv2.drawContours(mask, outlines, -1, 1, cv2.FILLED) > 0

    def aligned(
        self, vertices: np.ndarray, faces: np.ndarray, landmarks: np.ndarray, truth: np.ndarray
    ) -> tuple[RigidPose, float, np.ndarray]:
        """The pose and scale that bring a mesh nearest `truth`, starting from its `landmarks`; and the distances left.

        Those are in metres, from points spread evenly over the true region to the nearest point of the mesh.
        """
        points = truth[self._samples].mean(1)
        pose, scale = fit_similarity(landmarks.astype(np.float64), self.landmarks(truth), np.ones(len(landmarks)))
        for _ in range(_STEPS):
            moved = pose.apply(scale * vertices)
            places = nearest_places(moved, faces, points)
            near, (a, b, c) = places.read(moved), moved[places.corners.T]
            normals = np.cross(b - a, c - a)
            normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-20
            rows = np.c_[np.cross(near, normals), normals, (near * normals).sum(1)]
            step = np.linalg.lstsq(rows, ((points - near) * normals).sum(1))[0]
            grown = RigidPose(pose.rotation, (1 + step[6]) * pose.position)
            pose, scale = RigidPose(from_vectors(step[:3]), step[3:6]) @ grown, (1 + step[6]) * scale
        moved = pose.apply(scale * vertices)
        return pose, scale, np.linalg.norm(nearest_places(moved, faces, points).read(moved) - points, axis=1)
