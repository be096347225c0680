"""How far along its line of sight each joint is. A ray is the point on it at a depth of one metre."""

from dataclasses import dataclass

import numpy as np

from ...scene.figure import Figure
from ...scene.mesh import smoothstep
from ...scene.skeleton import CHEST, HEAD, HIPS, SPINE
from .ik import Limb, length, unit

_TRIED_M = np.linspace(-0.3, 0.6, 46)  # towards the camera, from the limb's socket
_BUILD = 0.08  # how far a person's bones may differ from the avatar's: 2 cm in an arm, and 5 in a leg
_INSIDE_M = 0.02
_BULGES = (_TRIED_M[:, None] - _TRIED_M / 2) / 0.01
_OVERREACH_M = 0.02
_HEAD_MIDDLE, _HEAD_RADII = np.array([0, 0.065, 0.02]), np.array([0.095, 0.14, 0.125])  # from the head joint
_SKIN_M = 0.015  # from a landmark to the outside of its finger
_FALL = 2.5  # how steeply a solid's front falls away beyond its outline


@dataclass(frozen=True, slots=True)
class Hunch:
    """A guess at how far a joint is towards the camera from its limb's socket."""

    metres: float
    doubt_m: float

    def cost(self, tried: np.ndarray) -> np.ndarray:
        return ((tried - self.metres) / self.doubt_m) ** 2

    def joined(self, other: "Hunch") -> "Hunch":
        own, others = self.doubt_m**-2, other.doubt_m**-2
        return Hunch((self.metres * own + other.metres * others) / (own + others), (own + others) ** -0.5)


class Solids:
    """The head and the trunk, which a hand that the camera can see must be in front of."""

    def __init__(self, figure: Figure) -> None:
        trunk = figure.vertices[np.isin(figure.bones[:, 0], (HIPS, SPINE, CHEST))] - figure.joints[HEAD]
        low, high = trunk.min(0), trunk.max(0)
        self._middles = np.array([_HEAD_MIDDLE, (low + high) / 2])
        self._radii = np.array([_HEAD_RADII, (high - low) / 2])
        self._squareness = np.array([[2.5], [5.0]])

    def front_z(self, places: np.ndarray, pivot: np.ndarray, turns: np.ndarray) -> np.ndarray:
        """The least z, (n,), that is clear on the rays through `places`, (n, 3). Each solid has one of `turns`."""
        middles = pivot + (turns @ self._middles[..., None])[..., 0]
        aside = (
            places[:, :2] / -places[:, 2:].clip(max=-0.05) * -(middles[:, None, 2:] + self._radii[:, None, 2:] / 2)
            - middles[:, None, :2]
        )
        radii = np.sqrt((turns**2 @ self._radii[..., None] ** 2)[..., 0])
        inside = 1 - (np.abs(aside / radii[:, None, :2]) ** self._squareness[..., None]).sum(-1) ** (
            1 / self._squareness
        )
        height = np.where(inside > 0, 1 - (1 - inside) ** (2 * self._squareness), 2 * _FALL * inside)
        return (middles[:, 2:] + radii[:, 2:] * height).max(0) + _SKIN_M


def on_ray(ray: np.ndarray, z: float) -> np.ndarray:
    """The point on `ray` at `z`, or just in front of the camera."""
    return ray * max(-z, 0.1)


def limb_depths(
    socket: np.ndarray,
    limb: Limb,
    middle: tuple[np.ndarray, Hunch] | None,
    end: tuple[np.ndarray, Hunch] | None,
    least_m: float,
    bulge: float,
) -> np.ndarray:
    """How far, (2,), a limb's middle joint and end are towards the camera from its `socket`, given their rays.

    It is the mean over all depths, weighed by how well they suit the hunches and the bones. The best depths alone
    would jump between a limb that points at the camera and one that points away. The end is at least `least_m`.
    With a `bulge` of up to 1 the limb bends towards the camera, as a knee does, and with down to -1 away from it.
    """
    upper_m, lower_m, give_m = length(limb.upper), length(limb.lower), _BUILD * limb.reach_m**2
    depths = np.maximum(-socket[2] - _TRIED_M, 0.1)[:, None]
    costs = np.zeros((len(depths), len(depths)))
    if middle:
        middles = middle[0] * depths
        costs += (middle[1].cost(_TRIED_M) + _strain(middles - socket, upper_m, give_m) ** 2)[:, None]
    if end:
        ends = end[0] * depths
        costs += end[1].cost(_TRIED_M) + (np.maximum(least_m - _TRIED_M, 0) / _INSIDE_M) ** 2
        if middle:
            costs += ((_apart(middles, ends) - lower_m) / give_m) ** 2 + np.minimum(bulge * _BULGES, 0) ** 2
        costs += np.maximum(_strain(ends - socket, limb.reach_m, give_m), 0) ** 2
    weights = np.exp((costs.min() - costs) / 2)
    return np.array([weights.sum(1), weights.sum(0)]) @ _TRIED_M / weights.sum()


def within_reach(socket: np.ndarray, end: np.ndarray, reach_m: float) -> np.ndarray:
    """Someone with longer arms than their avatar's must not make it stoop."""
    return socket + unit(end - socket) * min(length(end - socket), reach_m + _OVERREACH_M)


def straightened(socket: np.ndarray, end: np.ndarray, reach_m: float) -> np.ndarray:
    """Nor must someone with shorter legs make it stand with bent knees."""
    span_m = length(end - socket)
    return end + unit(end - socket) * (reach_m - span_m) * smoothstep(0.85, 0.96, span_m / reach_m)


def _apart(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distances, (n, n), between two sets of points, (n, 3)."""
    return np.sqrt(np.abs(np.vecdot(first, first)[:, None] + np.vecdot(second, second) - 2 * first @ second.T))


def _strain(bones: np.ndarray, length_m: float, give_m: float) -> np.ndarray:
    return (np.sqrt(np.vecdot(bones, bones)) - length_m) / give_m
