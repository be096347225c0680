"""What the headset's networks are taught to say of an expression."""

import numpy as np

from ...models.face.headset_fit import weighed
from ...models.face.headset_views import MOUTH
from ...scene import landmarks as where
from ...scene.arkit import ARKIT_NAMES
from ...scene.pose import fit_similarity
from ...scene.presence import LATENT_SIZE
from ..expressions import OTHER_SIDE
from ..studio.head import restrained, weights_of
from ..template.value import load_template
from .heads import Heads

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
_GAZE = weights_of(eyeLookIn=1, eyeLookOut=1, eyeLookUp=1, eyeLookDown=1) > 0


class Labels:
    """Linear maps from ARKit weights, designed on a sample of them, (N, 52)."""

    def __init__(self, heads: Heads, sample: np.ndarray) -> None:
        self.moves = heads.at_landmarks(heads.head.shapes)  # (52, 478, 3) metres
        rest = heads.at_landmarks(heads.head.rest)
        for shape in np.flatnonzero(_GAZE):
            turned = heads.at_landmarks(heads.head.vertices(0.5 * np.eye(len(ARKIT_NAMES))[shape]))
            self.moves[shape, where.IRISES] = 2 * (turned - rest)[where.IRISES]
        shown, lower = as_shown(sample), self.moves[:, rest[:, 1] < -0.035]
        mouth = _principal(shown, 1000 * lower.reshape(len(lower), -1) / np.sqrt(lower.shape[1]), MOUTH.readings)
        self._readings = (_EYE_READINGS, _EYE_READINGS[OTHER_SIDE], mouth)
        self.mouth_mirror = np.linalg.lstsq(shown @ mouth, shown[:, OTHER_SIDE] @ mouth)[0].astype(np.float32)
        template = load_template()  # a video does not tell a head's size, so avatars have about the template's
        self.moves *= fit_similarity(rest, template.at_landmarks(template.vertices), np.ones(len(rest)))[1]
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
    """The weights that a linear model needs to show what the studio's head does."""
    blink = np.where(_GAZE, weights[..., np.arange(len(ARKIT_NAMES)).clip(max=7) // 7 * 7], 0)
    return np.where(_GAZE, weights.clip(max=1) * (1 - blink**3), restrained(weights))


def _principal(weights: np.ndarray, moves: np.ndarray, count: int) -> np.ndarray:
    """From weights to the main components, about rest, of the motion that the rows of `moves` give."""
    flat = moves.astype(np.float64)
    metric = np.linalg.cholesky(flat @ flat.T + 1e-8 * np.eye(len(flat)))
    placed = weights @ metric
    axes = metric @ np.linalg.eigh(placed.T @ placed)[1][:, ::-1][:, :count]
    return (axes * np.sign(axes[np.abs(axes).argmax(0), np.arange(count)])).astype(np.float32)
