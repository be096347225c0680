"""Made-up expressions, to teach an avatar the ones that its video never showed."""

import numpy as np

from ...scene.face.arkit import ARKIT_NAMES
from .template import Template

SIDES = ("Left", "Right")
SHAPE_INDEX = {name: index for index, name in enumerate(ARKIT_NAMES)}
_MIRRORED = [name.replace("Left", "Right") if "Left" in name else name.replace("Right", "Left") for name in ARKIT_NAMES]
OTHER_SIDE = np.array([SHAPE_INDEX[name] for name in _MIRRORED])
_EYES = np.array([name.startswith("eye") for name in ARKIT_NAMES])


def weights_of(**amounts: float) -> np.ndarray:
    """ARKit weights, (52,), by name. A name without its Left or Right sets both."""
    weights = np.zeros(len(ARKIT_NAMES), np.float32)
    for name, amount in amounts.items():
        weights[[SHAPE_INDEX[name]] if name in SHAPE_INDEX else [SHAPE_INDEX[name + side] for side in SIDES]] = amount
    return weights


GAZE_SHAPES = weights_of(eyeLookIn=1, eyeLookOut=1, eyeLookUp=1, eyeLookDown=1) > 0


def sample_expressions(template: Template, count: int, rng: np.random.Generator) -> np.ndarray:
    """ARKit weights, (count, 52): draws from the recorded performances' mixture, single shapes, blinks and glances."""
    cluster = rng.integers(len(template.expression_means), size=count)
    spreads = template.expression_spreads[cluster]
    weights = template.expression_means[cluster] + np.einsum("nr,nrw->nw", rng.normal(size=spreads.shape[:2]), spreads)
    weights = np.where(rng.random((count, 1)) < 0.5, weights, weights[:, OTHER_SIDE])
    weights *= rng.random((count, 1)) * (rng.random((count, 1)) < 0.8)
    # The performer's eyes and mouth moved together; other people's need not.
    weights[:, _EYES] = weights[rng.permutation(count)][:, _EYES]

    def sometimes(chance: float) -> np.ndarray:
        return rng.random(count) < chance

    rows, single, amount = np.arange(count), rng.integers(len(ARKIT_NAMES), size=count), rng.random(count)
    weights[rows, single] += amount * sometimes(0.6)
    weights[rows, OTHER_SIDE[single]] += amount * sometimes(0.25)
    blink, both = rng.random(count) ** 0.5, sometimes(0.12)
    sideways, upward = rng.normal(0, 0.35, (2, count)) * sometimes(0.6)
    for side, outward in (("Left", sideways), ("Right", -sideways)):
        weights[:, SHAPE_INDEX[f"eyeBlink{side}"]] += blink * (both | sometimes(0.05))
        for direction, glance in (("Out", outward), ("In", -outward), ("Up", upward), ("Down", -upward)):
            weights[:, SHAPE_INDEX[f"eyeLook{direction}{side}"]] += glance.clip(0)
    weights = weights.clip(0, 1)
    weights[:, SHAPE_INDEX["mouthClose"]] = np.minimum(
        weights[:, SHAPE_INDEX["mouthClose"]], weights[:, SHAPE_INDEX["jawOpen"]]
    )
    weights[:, SHAPE_INDEX["tongueOut"]] = sometimes(0.01)
    return weights.astype(np.float32)
