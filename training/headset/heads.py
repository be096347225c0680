"""Heads to wear a simulated headset: the patch that each camera sees, and the labels of their expressions."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from scipy import sparse

from ...models.headset.fit import weighed
from ...models.headset.reader import MIRRORS, MOUTH, MOUTH_CAMERA, local_frame
from ...scene.face import landmarks as where
from ...scene.face.arkit import ARKIT_NAMES
from ...scene.pose import fit_similarity
from ...scene.presence import LATENT_SIZE
from ...scene.storage.containers import load_npz
from ..common.template import GAZE_SHAPES, OTHER_SIDE, load_template, weights_of
from ..studio.head import LOWER_LIDS, UPPER_LIDS, StudioHead, eye_turns, restrained
from ..studio.surfaces import read_skin
from ..studio.takes import LOOKS

SKIN, FLESH, TEETH, EYEBALL, LASH = range(5)

# Among a head's outline points: each lid from the inner corner to the outer, or each lip from corner to corner.
UPPER, LOWER = slice(0, 4), slice(4, 8)
_REACH_M, _CELL_M = (0.05, 0.05, 0.105), (0.0021, 0.0021, 0.0036)
HELD_OUT = ("lps", "Black_F_1")  # the shipped avatars' subjects, whose skins and shapes pretraining never sees
_MATERIALS = {
    SKIN: ("face",),
    FLESH: ("mouth_socket", "gums_tongue", "eye_socket_L", "eye_socket_R"),
    TEETH: ("teeth",),
}
_OUTLINES = (
    UPPER_LIDS[0] + LOWER_LIDS[0], UPPER_LIDS[1][::-1] + LOWER_LIDS[1][::-1], [60, 61, 63, 64, 60, 67, 65, 64]
)  # fmt: skip
_BLINKS = [ARKIT_NAMES.index(name) for name in ("eyeBlinkLeft", "eyeBlinkRight")]
_HABITS = weights_of(mouthSmile=0.15, mouthFrown=0.15, mouthPucker=0.12, mouthRollLower=0.15, mouthRollUpper=0.15)
_HABITS += weights_of(mouthShrugLower=0.12, mouthStretch=0.1, browDown=0.3, browOuterUp=0.25, eyeSquint=0.25)
_SKIN_PX, _WARPS = 512, 6

# Each eye reading, as amounts of the left side's shapes. The sizes say how much each matters.
_EYE_READINGS = np.array([
    weights_of(eyeBlinkLeft=4, eyeLookDownLeft=1.3, eyeSquintLeft=1.3, eyeWideLeft=-1, eyeLookUpLeft=-0.6),
    weights_of(eyeLookOutLeft=5, eyeLookInLeft=-5),
    weights_of(eyeLookUpLeft=4.3, eyeLookDownLeft=-4.3),
    weights_of(eyeBlinkLeft=1),
    weights_of(eyeSquintLeft=1),
    weights_of(eyeWideLeft=1),
    weights_of(browDownLeft=2),
    weights_of(browInnerUp=2),
    weights_of(browOuterUpLeft=2),
    weights_of(cheekSquintLeft=1),
    weights_of(noseSneerLeft=1),
    weights_of(mouthSmileLeft=0.5),
]).T  # fmt: skip


class Patch:
    """The triangles of a head that one headset camera can see."""

    def __init__(
        self, camera: int, faces: np.ndarray, surface: np.ndarray, gaping: np.ndarray, outline: np.ndarray, thin: bool
    ) -> None:
        """The vertices `gaping` have lips and lids apart, so that thinning does not merge those."""
        arms = gaping - gaping[outline].mean(0)
        near = (np.linalg.norm(arms, axis=1) < _REACH_M[camera]) & ((surface[:, 2] != TEETH) | (arms[:, 2] > -0.03))
        # Cells grow away from the eye or the lips, where less happens.
        spread = 1 + (np.linalg.norm(arms, axis=1, keepdims=True) / (0.6 * _REACH_M[camera])) ** 2
        scale = spread**0.4 * _CELL_M[camera] * np.where(surface[:, 2:] == FLESH, 2.2, 1)
        cells = np.c_[np.rint(arms / scale), surface[:, 2], np.rint(surface[:, :2] * 3) * (surface[:, 2:] == SKIN)]
        used = np.unique(faces)
        _, first, cell = np.unique(cells[used], axis=0, return_index=True, return_inverse=True)
        stand_in = np.zeros(len(gaping), int)
        stand_in[used] = used[first][cell] if thin else used
        kept = stand_in[faces[near[faces].all(1)]]
        kept = np.unique(kept[(kept != np.roll(kept, 1, 1)).all(1)], axis=0)
        source, local = np.unique(kept, return_inverse=True)
        self.source = np.r_[source, outline]  # (V + 8,) into the head's vertices: the triangles' own, then the outline
        self.faces = local.reshape(-1, 3)[:, :: int(MIRRORS[camera, 0])]
        self.surface = surface[source].astype(np.float32)  # (V, 3): u, v and the material
        entries = (np.ones(local.size, np.float32), (self.faces.ravel(), np.arange(len(self.faces)).repeat(3)))
        self.gather = sparse.csr_array(entries)  # (V, F): which triangles meet at each vertex


@dataclass(frozen=True, eq=False)
class HeadRegion:
    """One patch of one head through some expressions, in millimetres. A right eye is mirrored into a left one."""

    patch: Patch
    rest: np.ndarray  # (V + 8, 3)
    shapes: np.ndarray  # (N, V + 8, 3)
    origin: np.ndarray  # (3,) and
    unit_mm: float  # of `reader.local_frame`
    skin: np.ndarray  # (side, side, 1) uint8, with a median of 128
    ball: np.ndarray | None = None  # (4,): the eyeball's centre and radius
    gazes: np.ndarray | None = None  # (N, 3) unit vectors
    filmed: np.ndarray | None = None  # (N, side, side, 1) uint8: textures that hold their own light, in place of `skin`


def grey_skin(picture: np.ndarray, uvs: np.ndarray) -> np.ndarray:
    """An RGB texture as `HeadRegion.skin`. Red counts most, being nearest infrared; `uvs` lie on the face."""
    grey = picture @ np.array([0.6, 0.3, 0.1], np.float32) + 4
    column, row = (uvs * len(grey)).astype(int).clip(0, len(grey) - 1).T
    return (128 * grey / np.median(grey[row, column])).clip(0, 255).astype(np.uint8)[..., None]


class StudioHeads:
    """A source of heads: the studio's `subject`, or with None a new random head at each call of `regions`."""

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
        self._patches = [Patch(i, faces, surface, gaping, head.landmarks[o], True) for i, o in enumerate(_OUTLINES)]
        pictures = (read_skin(head, folder, name, False)[0].picture for name in names)
        small = (cv2.resize(picture, (_SKIN_PX, _SKIN_PX), interpolation=cv2.INTER_AREA) for picture in pictures)
        self._skins = [grey_skin(picture, surface[head.landmarks, :2]) for picture in small]
        self._identity = load_npz(folder / "ict_head.npz")["identity"][: 60 * self._made_up].astype(np.float32)
        self._shapes = [np.ascontiguousarray(head.shapes[:, patch.source]) for patch in self._patches]

    def regions(self, weights: np.ndarray, rng: np.random.Generator) -> list[HeadRegion]:
        """Each camera's region of one head, animated by the ARKit `weights`, (N, 52)."""
        rest = self.head.rest + np.tensordot(rng.standard_normal(len(self._identity), np.float32), self._identity, 1)
        habits = self._made_up * _HABITS * rng.normal(0, 1, len(_HABITS)).astype(np.float32)
        gap_m, amounts = rng.uniform(0.0065, 0.0115), restrained(weights)
        landmarks, skin, regions = self.head.at_landmarks(rest), self._skins[rng.integers(len(self._skins))], []
        for camera, (patch, shapes) in enumerate(zip(self._patches, self._shapes, strict=True)):
            own, scaled = rest[patch.source] + np.tensordot(habits, shapes, 1), amounts.copy()
            if camera != MOUTH_CAMERA and self._made_up:
                blink = shapes[_BLINKS[camera]]
                own += blink * (gap_m - _gap(own)) / _gap(blink)
                scaled[:, _BLINKS[camera]] *= (gap_m + 0.0008) / -_gap(blink)
            moved = own + np.tensordot(scaled, shapes, 1)
            if self._made_up:
                moved += _random_warps(own, moved, rng)
            origin, unit_m = local_frame(landmarks, camera)
            to_mm, eye = 1000 * MIRRORS[camera], {}
            if camera != MOUTH_CAMERA:
                ball = self.head.eyeballs[camera]
                centre = self.head.eye_centres[camera] + (rest[ball] - self.head.rest[ball]).mean(0)
                radius_mm = 1000 * np.percentile(np.linalg.norm(rest[ball] - centre, axis=1), 60)
                gazes = eye_turns(weights, camera)[..., 2] * MIRRORS[camera]
                eye = {"ball": np.r_[centre * to_mm, radius_mm], "gazes": gazes}
            regions.append(HeadRegion(patch, own * to_mm, moved * to_mm, 1000 * origin, 1000 * unit_m, skin, **eye))
        return regions


def _gap(points: np.ndarray) -> float:
    return float((points[-8:][UPPER][1:3, 1] - points[-8:][LOWER][1:3, 1]).mean())


def _random_warps(rest: np.ndarray, moved: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Smooth shifts that grow with the expression, since no real face moves by this model's shapes."""
    waves = np.cos(rest @ rng.normal(0, 45, (3, _WARPS)) + rng.uniform(0, 2 * np.pi, _WARPS)).astype(np.float32)
    strength = 0.1 * np.abs(moved[:, -8:] - rest[-8:]).mean((1, 2), keepdims=True).clip(max=0.003)
    return waves @ (strength * rng.standard_normal((len(moved), _WARPS, 3), np.float32))


class Labels:
    """Linear maps from ARKit weights to the readers' targets and the prior's code, fitted on a `sample`, (N, 52)."""

    def __init__(self, head: StudioHead, sample: np.ndarray) -> None:
        self.moves = head.at_landmarks(head.shapes)  # (52, 478, 3) metres
        rest = head.at_landmarks(head.rest)
        for shape in np.flatnonzero(GAZE_SHAPES):
            turned = head.at_landmarks(head.vertices(0.5 * np.eye(len(ARKIT_NAMES))[shape]))
            self.moves[shape, where.IRISES] = 2 * (turned - rest)[where.IRISES]
        shown, lower = as_shown(sample), self.moves[:, rest[:, 1] < -0.035]
        mouth = _principal(shown, 1000 * lower.reshape(len(lower), -1) / np.sqrt(lower.shape[1]), MOUTH.readings)
        self._readings = (_EYE_READINGS, _EYE_READINGS[OTHER_SIDE], mouth)
        self.mouth_mirror = np.linalg.lstsq(shown @ mouth, shown[:, OTHER_SIDE] @ mouth)[0].astype(np.float32)
        # A video does not tell a head's size, so avatars have about the template's.
        self.moves *= fit_similarity(rest, load_template().landmarks, np.ones(len(rest)))[1]
        self.to_code = _principal(shown, weighed(self.moves), LATENT_SIZE)  # (52, LATENT_SIZE)
        self.to_weights = np.linalg.lstsq(shown @ self.to_code, shown)[0].astype(np.float32)

    def readings(self, weights: np.ndarray, camera: int) -> np.ndarray:
        shown = restrained(weights) @ self._readings[camera]
        if camera < 2:  # a lid follows the gaze less as it shuts, but the eyeball does not
            shown[..., 1:3] = weights @ self._readings[camera][:, 1:3]
        return shown

    def codes(self, weights: np.ndarray) -> np.ndarray:
        """The expression in the space that the shipped prior is over, whose unit is about a millimetre."""
        return as_shown(weights) @ self.to_code


def as_shown(weights: np.ndarray) -> np.ndarray:
    """ARKit weights adjusted so that a linear model matches the studio head, whose lids and gaze interact."""
    blink = np.where(GAZE_SHAPES, weights[..., np.arange(len(ARKIT_NAMES)).clip(max=7) // 7 * 7], 0)
    return np.where(GAZE_SHAPES, weights.clip(max=1) * (1 - blink**3), restrained(weights))


def _principal(weights: np.ndarray, moves: np.ndarray, count: int) -> np.ndarray:
    """The map from ARKit weights to the first `count` principal components of the motion that `moves` gives them."""
    flat = moves.astype(np.float64)
    metric = np.linalg.cholesky(flat @ flat.T + 1e-8 * np.eye(len(flat)))
    placed = weights @ metric
    axes = metric @ np.linalg.eigh(placed.T @ placed)[1][:, ::-1][:, :count]
    return (axes * np.sign(axes[np.abs(axes).argmax(0), np.arange(count)])).astype(np.float32)
