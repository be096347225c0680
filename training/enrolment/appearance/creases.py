"""The shipped prior on how expressions shade and crease the skin, for those that an enrolment did not show."""

from dataclasses import dataclass

import cv2
import numpy as np

from ....models.face.fit import TRUST
from ....scene.face.landmarks import EYE_RIMS, IRISES
from ....scene.mesh import smoothstep
from ....scene.storage.containers import load_npz
from ....scene.storage.files import asset
from ...common.expressions import weights_of
from ...common.template import Part, Template
from .atlas import Atlas

# The maps show the resting template from straight ahead, in steps of the logarithm of a ratio of brightness.
MAP_SIZE, MAP_PIXEL_M, MAP_CENTRE_M, MAP_STEP = 320, 0.0007, (0.0, -0.02), 0.005
_RIDGE_M = 0.004
_FULL = 0.75  # of a group's weights, as the tracker understates a full expression
_SHOWN = 0.2  # an expression that every frame showed this much of is painted into the still texture
_UNDONE = 0.5  # only so much is taken out, since this face's folds do not lie just where the prior's do


@dataclass(frozen=True, slots=True)
class Group:
    """ARKit shapes that act together, with their weights in a full expression."""

    shapes: dict[str, float]
    sided: bool = False  # each side of the face can make it alone
    wrinkles_m: float = 0.005  # from one to the next


GROUPS = (
    Group({"mouthSmile": 0.7, "mouthUpperUp": 0.5, "mouthDimple": 0.4, "cheekSquint": 0.7}, sided=True),
    Group({"browInnerUp": 0.8, "browOuterUp": 0.8}, sided=True, wrinkles_m=0.009),
    Group({"browDown": 1.0}, wrinkles_m=0.009),
    Group({"noseSneer": 0.8}),
    Group({"mouthPucker": 0.9}),
    Group({"mouthFrown": 0.7, "mouthShrugLower": 0.7}),
    Group({"cheekPuff": 0.9}),
)
# These move the same landmarks as the groups do, and must not be taken for them.
_OTHERS = ("jawOpen", "jawLeft", "jawRight", "mouthLeft", "mouthRight", "mouthLowerDown", "mouthClose")


@dataclass(frozen=True, slots=True)
class Creases:
    """The texture changes by the sum of `changes`, each times `clip(latent . direction - start, 0, 1)`."""

    directions: np.ndarray  # (K, LATENT_SIZE)
    starts: np.ndarray  # (K,)
    changes: np.ndarray  # (K, size, size, 3), in levels


def creases(template: Template, texture: np.ndarray, moves: np.ndarray, latents: np.ndarray) -> Creases:
    """For the still `texture`, (size, size, 3), and a latent that `moves` the landmarks, (LATENT_SIZE, 478, 3).

    Each change starts where the keyframes' `latents` end, since within their range the texture is learnt.
    """
    atlas, rest = Atlas.of(template, len(texture)), template.landmarks
    x, y, z = np.moveaxis(atlas.rest, -1, 0)
    places = np.dstack([x - MAP_CENTRE_M[0], MAP_CENTRE_M[1] - y]) / MAP_PIXEL_M + (MAP_SIZE - 1) / 2
    bare = (atlas.part == Part.SKIN) * smoothstep(-0.075, -0.05, z) * smoothstep(0.075, 0.06, y)
    maps = load_npz(asset("creases.npz"))["maps"] * np.float32(MAP_STEP)
    ratios, shapes = [], []
    for group, drawn in zip(GROUPS, maps, strict=True):
        ratio = cv2.remap(drawn, places.astype(np.float32), None, cv2.INTER_LINEAR) * bare
        for side in (1, -1) if group.sided else (0,):
            ratios.append(ratio * _share(side, x))
            shapes.append(_moves(template, group.shapes) * _share(side, rest[:, :1]))
    amounts = _amounts(np.array([*shapes, *(_moves(template, {name: 1.0}) for name in _OTHERS)]), moves) / _FULL

    # Light bounces about within a fold, so its shade has more of the skin's own colour. A grey face stays grey.
    skin = np.median(texture[bare > 0.5], axis=0) + 1.0
    modes, depths = [], (skin.mean() / skin).clip(0.6, 1.3).astype(np.float32)
    for ratio, direction in zip(ratios, amounts, strict=False):
        shown = latents @ direction
        modes.append((direction, max(shown.max(), 0), ratio))
        if (least := shown.min()) > _SHOWN:  # as the face relaxes, the creases are taken out again
            modes.append((-direction / least, -1.0, -_UNDONE * min(least, 1) * ratio))
    directions, starts, logarithms = (np.array(each, np.float32) for each in zip(*modes, strict=True))
    return Creases(directions, starts, np.expm1(logarithms[..., None] * depths) * texture.astype(np.float32))


def _share(side: int, x_m: np.ndarray) -> np.ndarray:
    return smoothstep(-0.012, 0.012, side * x_m) if side else np.ones_like(x_m)


def _moves(template: Template, shapes: dict[str, float]) -> np.ndarray:
    return template.at_landmarks(np.tensordot(weights_of(**shapes), template.expression, 1))


def _amounts(shapes: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """How much of each of the landmarks' `shapes`, (S, 478, 3), is in each of `moves`, (M, 478, 3): (S, M)."""
    trust = TRUST[:, None] * (1, 1, 0.2)
    trust[np.r_[EYE_RIMS.ravel(), IRISES.ravel()]] = 0  # a blink or a glance is none of them
    shapes, moves = ((each * trust).reshape(len(each), -1) for each in (shapes, moves))
    return np.linalg.solve(shapes @ shapes.T + _RIDGE_M**2 * np.eye(len(shapes)), shapes @ moves.T)
