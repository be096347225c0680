"""The features of the decoder's texture branch: radial units for each region of the face, and the crease prior."""

from dataclasses import dataclass

import cv2
import numpy as np

from ....models.face.fit import TRUST
from ....scene.face.landmarks import EYE_RIMS, IRISES
from ....scene.mesh import smoothstep
from ....scene.presence import LATENT_SIZE, SHAPE_SIZE
from ....scene.storage.containers import load_npz
from ....scene.storage.files import asset
from ...common.meshes import farthest_first
from ...common.template import Part, Template, weights_of
from .atlas import Atlas

REGIONS = 6
RIM, MOUTH, INSIDE = 3, 4, 5
LOCAL = 16  # directions of motion that a region tells apart
_UNITS = 64  # in a region; more are narrower
_MOUTH_CODE = np.arange(SHAPE_SIZE, LATENT_SIZE)
_RIM_VIEW_RAD = 0.2
_VIEW_MM = 10.0  # the motion that a radian of view is worth

# The maps show the resting template from straight ahead, in steps of the logarithm of a ratio of brightness.
MAP_SIZE, MAP_PIXEL_M, MAP_CENTRE_M, MAP_STEP = 320, 0.0007, (0.0, -0.02), 0.005
_RIDGE_M = 0.004
_FULL = 0.75  # of a group's weights, as the tracker understates a full expression
_SHOWN = 0.2  # an expression that every frame showed this much of is painted into the still texture
_UNDONE = 0.5  # only so much is taken out, since this face's folds do not lie just where the prior's do


def region_shares(points: np.ndarray) -> np.ndarray:
    """How much resting template `points`, (..., 3), belong to each region: (REGIONS, ...).

    They are each eye, the rest of the face, its rim, the mouth, and the mouth's inside. The rim moves as the rest does,
    and the inside as the mouth does; `DetailSamples` tells their texels apart.
    """
    x, y, z = np.moveaxis(points, -1, 0)
    eyes = smoothstep(0.036, 0.022, np.hypot(np.abs(x) - 0.032, (y - 0.006) / 0.9)) * smoothstep(-0.05, -0.03, z)
    mouth = (1 - eyes) * smoothstep(0.062, 0.04, np.hypot(x / 1.1, y + 0.075))
    left = smoothstep(-0.006, 0.006, x)
    rest = 1 - eyes - mouth
    return np.array([eyes * left, eyes * (1 - left), rest, rest, mouth, mouth], np.float32)


def design_regions(
    rest: np.ndarray, moves: np.ndarray, codes: np.ndarray, mouth_code_mm: np.ndarray | float = 0.0, units: int = _UNITS
) -> dict[str, np.ndarray]:
    """The texture branch's radial units, placed on the keyframes' `codes`, which move landmarks at `rest` by `moves`.

    To the mouth, a unit of the mouth code is worth `mouth_code_mm` of motion.
    """
    maps, centres = [], []
    for region, share in enumerate(region_shares(rest)):
        weights = share * TRUST**2
        moved = (1000 * moves[:-2, :, :2] * np.sqrt(weights / weights.sum())[:, None]).reshape(len(moves) - 2, -1)
        metric = np.diag(np.r_[np.full(len(moved), 1e-8), _VIEW_MM**2, _VIEW_MM**2])
        metric[:-2, :-2] += moved.astype(float) @ moved.T  # float32 would round by more than the diagonal adds
        if region in (MOUTH, INSIDE):
            metric[_MOUTH_CODE, _MOUTH_CODE] += np.square(mouth_code_mm)
        root = np.linalg.cholesky(metric)
        variances, axes = np.linalg.eigh(np.cov((codes @ root).T, bias=True))
        maps.append(root @ axes[:, -LOCAL:] / np.sqrt(variances.sum() + 0.05) * max(min(units, len(codes)) / _UNITS, 1))
        points = codes @ maps[-1]
        centres.append(points[farthest_first(points, int(np.square(points - points.mean(0)).sum(1).argmin()), units)])
    local = codes @ np.array(maps)
    low, high = local.min(1, keepdims=True), local.max(1, keepdims=True)
    # Teeth seen through a slit are no guide to a wide mouth, so there the change fades out instead of being held.
    low[INSIDE], high[INSIDE] = low[INSIDE] - 4, high[INSIDE] + 4
    # The rim was seen edge-on, so its texture is right only from where it was filmed.
    falloff = (np.arange(REGIONS) == RIM)[:, None] / _RIM_VIEW_RAD**2
    arrays = {"shyness": falloff, "maps": maps, "centres": centres, "low": low, "high": high}
    return {f"region_{name}": np.array(array, np.float32) for name, array in arrays.items()}


@dataclass(frozen=True, slots=True)
class ShapeGroup:
    """ARKit shapes that act together, with their weights in a full expression."""

    shapes: dict[str, float]
    sided: bool = False  # each side of the face can make it alone
    wrinkles_m: float = 0.005  # from one to the next


GROUPS = (
    ShapeGroup({"mouthSmile": 0.7, "mouthUpperUp": 0.5, "mouthDimple": 0.4, "cheekSquint": 0.7}, sided=True),
    ShapeGroup({"browInnerUp": 0.8, "browOuterUp": 0.8}, sided=True, wrinkles_m=0.009),
    ShapeGroup({"browDown": 1.0}, wrinkles_m=0.009),
    ShapeGroup({"noseSneer": 0.8}),
    ShapeGroup({"mouthPucker": 0.9}),
    ShapeGroup({"mouthFrown": 0.7, "mouthShrugLower": 0.7}),
    ShapeGroup({"cheekPuff": 0.9}),
)
# These move the same landmarks as the groups do, and must not be taken for them.
_OTHERS = ("jawOpen", "jawLeft", "jawRight", "mouthLeft", "mouthRight", "mouthLowerDown", "mouthClose")


class Creases:
    """The texture changes by the sum of `changes`, each times `clip(latent . direction - start, 0, 1)`."""

    def __init__(self, template: Template, texture: np.ndarray, moves: np.ndarray, latents: np.ndarray) -> None:
        """For a still `texture`, and a latent that moves the landmarks by `moves`, (latent, 478, 3).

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
        self.directions, self.starts, logarithms = (np.array(each, np.float32) for each in zip(*modes, strict=True))
        self.changes = np.expm1(logarithms[..., None] * depths) * texture.astype(np.float32)  # (K, size, size, 3)


def _share(side: int, x_m: np.ndarray) -> np.ndarray:
    return smoothstep(-0.012, 0.012, side * x_m) if side else np.ones_like(x_m)


def _moves(template: Template, shapes: dict[str, float]) -> np.ndarray:
    return template.at_landmarks(np.tensordot(weights_of(**shapes), template.expression, 1))


def _amounts(shapes: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Least-squares amounts, (S, M), of the landmark `shapes`, (S, 478, 3), in each of `moves`, (M, 478, 3)."""
    trust = TRUST[:, None] * (1, 1, 0.2)
    trust[np.r_[EYE_RIMS.ravel(), IRISES.ravel()]] = 0  # a blink or a glance is none of them
    shapes, moves = ((each * trust).reshape(len(each), -1) for each in (shapes, moves))
    return np.linalg.solve(shapes @ shapes.T + _RIDGE_M**2 * np.eye(len(shapes)), shapes @ moves.T)
