"""Lifts a webcam's 2D body landmarks to 3D targets for the body solver.

Each joint lies on its landmark's ray, so the avatar covers the person. Depths are estimated relative to the head.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...scene.body.figure import Figure
from ...scene.body.joints import CHEST, HEAD, HIP_POINTS, HIPS, LANDMARK_OF, POSE_POINTS, SHOULDERS, SPINE, THIGHS
from ...scene.body.skeleton import Skeleton, resting_body
from ...scene.mesh import smoothstep
from ...scene.observation import Observation
from ...scene.pose import RigidPose
from ...scene.smoothing import AdaptiveSmoother
from ...scene.targets import BodyTargets, HandTarget
from .hand_lifting import HandLifter, LiftedHand
from .ik import Limb, length, unit

_TRIED_M = np.linspace(-0.3, 0.6, 46)  # towards the camera, from the limb's socket
_BUILD = 0.08  # how far a person's bones may differ from the avatar's: 2 cm in an arm, and 5 in a leg
_INSIDE_M = 0.02
_BULGES = (_TRIED_M[:, None] - _TRIED_M / 2) / 0.01
_OVERREACH_M = 0.02
_HEAD_MIDDLE, _HEAD_RADII = np.array([0, 0.065, 0.02]), np.array([0.095, 0.14, 0.125])  # from the head joint
_SKIN_M = 0.015  # from a landmark to the outside of its finger
_FALL = 2.5  # how steeply a solid's front falls away beyond its outline
_SEEN_AT, _UNSEEN_AT = 0.8, 0.4
_NOISE_M = np.full((POSE_POINTS, 1), 0.012)
_NOISE_M[HIP_POINTS] = 0.03
_DEPTH_NOISE_M, _LIMB_NOISE_M = 0.06, 0.04
_POSE_DEPTH_LAG_S, _LIMB_LAG_S = 0.12, 0.06  # the network's depths jump, and lag along a ray hardly shows
_DEPTH_SHARE = 0.75  # the pose network overstates how far limbs come forward
_MIDDLE_ERROR_M, _END_ERROR_M, _HAND_SIZE_ERROR = 0.07, 0.12, 0.13
_SHOULDER_TOP_M = np.array([0, 0.025, 0])  # the landmark is on the shoulder, above its joint
# How far the shoulders' middle may be from the avatar's own. Beyond this the two differ in build, not in pose.
_SHOULDERS_LEAST_M, _SHOULDERS_MOST_M = np.array([-0.1, -0.025, 0]), np.array([0.1, 0.06, 0])


@dataclass(frozen=True, slots=True)
class DepthEstimate:
    """A Gaussian estimate of how far a joint is towards the camera from its limb's socket."""

    metres: float
    error_m: float

    def cost(self, tried: np.ndarray) -> np.ndarray:
        return ((tried - self.metres) / self.error_m) ** 2

    def joined(self, other: "DepthEstimate") -> "DepthEstimate":
        own, others = self.error_m**-2, other.error_m**-2
        return DepthEstimate((self.metres * own + other.metres * others) / (own + others), (own + others) ** -0.5)


class BodyVolumes:
    """The head and the trunk as superellipsoids, which a visible hand must be in front of."""

    def __init__(self, figure: Figure) -> None:
        trunk = figure.vertices[np.isin(figure.bones[:, 0], (HIPS, SPINE, CHEST))] - figure.joints[HEAD]
        low, high = trunk.min(0), trunk.max(0)
        self._middles = np.array([_HEAD_MIDDLE, (low + high) / 2])
        self._radii = np.array([_HEAD_RADII, (high - low) / 2])
        self._squareness = np.array([[2.5], [5.0]])

    def front_z(self, places: np.ndarray, pivot: np.ndarray, turns: np.ndarray) -> np.ndarray:
        """The least z, (n,), in front of both volumes, rotated by `turns`, on the rays through `places`."""
        middles = pivot + (turns @ self._middles[..., None])[..., 0]
        depths = -(middles[:, None, 2:] + self._radii[:, None, 2:] / 2)
        aside = places[:, :2] / -places[:, 2:].clip(max=-0.05) * depths - middles[:, None, :2]
        radii = np.sqrt((turns**2 @ self._radii[..., None] ** 2)[..., 0])
        powers = (np.abs(aside / radii[:, None, :2]) ** self._squareness[..., None]).sum(-1)
        inside = 1 - powers ** (1 / self._squareness)
        height = np.where(inside > 0, 1 - (1 - inside) ** (2 * self._squareness), 2 * _FALL * inside)
        return (middles[:, 2:] + radii[:, 2:] * height).max(0) + _SKIN_M


def on_ray(ray: np.ndarray, z: float) -> np.ndarray:
    """The point on `ray` at `z`, or just in front of the camera."""
    return ray * max(-z, 0.1)


Lead = tuple[np.ndarray, DepthEstimate] | None  # a joint's ray and likely depth, if it is in view
Front = Callable[[np.ndarray], np.ndarray] | None  # `BodyVolumes.front_z`, for an arm
Hand = LiftedHand | None


def limb_depths(socket: np.ndarray, limb: Limb, middle: Lead, end: Lead, least_m: float, bulge: float) -> np.ndarray:
    """How far, (2,), a limb's middle joint and end are towards the camera from its `socket`, given their rays.

    It is the mean over all depths, weighed by how well they suit the estimates and the bones. The best depths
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
    """Limit `end` to the limb's reach, so that a person with longer arms does not make the avatar stoop."""
    return socket + unit(end - socket) * min(length(end - socket), reach_m + _OVERREACH_M)


def straightened(socket: np.ndarray, end: np.ndarray, reach_m: float) -> np.ndarray:
    """Extend a nearly straight leg, so that a person with shorter legs does not bend the avatar's knees."""
    span_m = length(end - socket)
    return end + unit(end - socket) * (reach_m - span_m) * smoothstep(0.85, 0.96, span_m / reach_m)


def _apart(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distances, (n, n), between two sets of points, (n, 3)."""
    return np.sqrt(np.abs(np.vecdot(first, first)[:, None] + np.vecdot(second, second) - 2 * first @ second.T))


def _strain(bones: np.ndarray, length_m: float, give_m: float) -> np.ndarray:
    return (np.sqrt(np.vecdot(bones, bones)) - length_m) / give_m


@dataclass(frozen=True, slots=True, eq=False)
class _SeenPose:
    """The camera rays to the joints that are in view, and the pose network's depths."""

    rays: dict[int, np.ndarray]
    forward_m: dict[int, float]  # towards the camera, from any one origin

    def lead(self, joint: int, socket: int, error_m: float) -> Lead:
        if joint not in self.rays:
            return None
        return self.rays[joint], DepthEstimate(self.forward_m[joint] - self.forward_m[socket], error_m)


class Lifter:
    """Turns one person's observations into body targets with one avatar's proportions."""

    def __init__(self, figure: Figure) -> None:
        self._skeleton, self._solids = figure.skeleton, BodyVolumes(figure)
        self._arms = [_LiftedLimb(figure.skeleton, socket) for socket in SHOULDERS]
        self._legs = [_LiftedLimb(figure.skeleton, socket) for socket in THIGHS]
        self._hands = [HandLifter(figure, side) for side in (0, 1)]
        self._rays, self._depths = AdaptiveSmoother(), AdaptiveSmoother(lag_s=_POSE_DEPTH_LAG_S)
        self._seen = np.zeros(POSE_POINTS, bool)

    def step(self, observation: Observation, head: RigidPose) -> BodyTargets:
        now_s = observation.time_s
        turned, rest = self._skeleton.hung(resting_body(head, now_s), head)
        pose = self._pose(observation, max(-rest[HEAD, 2], 0.1))
        joints = _trunk(pose, rest)
        left, right = (joints.get(shoulder, rest[shoulder]) for shoulder in SHOULDERS)
        facing = unit(left - right)[0]
        front_z = partial(self._solids.front_z, pivot=rest[HEAD], turns=turned[[HEAD, CHEST]])
        hands: list[HandTarget | None] = []
        for arm, lifter, shoulder in zip(self._arms, self._hands, (left, right), strict=True):
            hand = lifter.step(observation, pose.rays.get(arm.end))
            joints |= arm.step(now_s, pose, shoulder, -facing, hand, front_z)
            hands.append(HandTarget(RigidPose(hand.rotation, joints.pop(arm.end)), hand.fingers) if hand else None)
        for leg in self._legs:
            if leg.socket in joints:
                joints |= leg.step(now_s, pose, joints[leg.socket], facing)
            if leg.end in joints:
                joints[leg.end] = straightened(joints[leg.socket], joints[leg.end], leg.reach_m)
        return BodyTargets(now_s, head, (hands[0], hands[1]), joints)

    def _pose(self, observation: Observation, depth_m: float) -> _SeenPose:
        now_s, body, camera = observation.time_s, observation.body, observation.camera
        if body is None:
            return _SeenPose({}, {})
        self._seen = body.seen > np.where(self._seen, _UNSEEN_AT, _SEEN_AT)
        rays = self._rays.step(now_s, body.time_s, camera.rays(body.pixels), _NOISE_M / depth_m)
        forward = _DEPTH_SHARE * self._depths.step(now_s, now_s, body.points[:, 2:], _DEPTH_NOISE_M)[:, 0]
        seen = {joint: rays[point] for joint, point in LANDMARK_OF.items() if self._seen[point]}
        return _SeenPose(seen, {joint: forward[point] for joint, point in LANDMARK_OF.items()})


def _trunk(pose: _SeenPose, rest: np.ndarray) -> dict[int, np.ndarray]:
    """The shoulders and hips that are in view, as far apart as the avatar's."""
    joints: dict[int, np.ndarray] = {}
    for left, right in (SHOULDERS, THIGHS):
        if left not in pose.rays or right not in pose.rays:
            break
        usual, half_m = (rest[left] + rest[right]) / 2, (pose.forward_m[left] - pose.forward_m[right]) / 2
        first, second = on_ray(pose.rays[left], usual[2] + half_m), on_ray(pose.rays[right], usual[2] - half_m)
        middle = (first + second) / 2
        if left in SHOULDERS:
            middle = usual + (middle - _SHOULDER_TOP_M - usual).clip(_SHOULDERS_LEAST_M, _SHOULDERS_MOST_M)
        else:
            middle = rest[HEAD] + unit(middle - rest[HEAD]) * length(usual - rest[HEAD])
        half = unit(first - second) * length(rest[left] - usual)
        joints[left], joints[right] = middle + half, middle - half
    return joints


class _LiftedLimb(Limb):
    def __init__(self, skeleton: Skeleton, socket: int) -> None:
        super().__init__(skeleton, socket)
        self._middle_depth, self._end_depth = AdaptiveSmoother(lag_s=_LIMB_LAG_S), AdaptiveSmoother(lag_s=_LIMB_LAG_S)
        self._end_m = 0.2

    def step(
        self, now_s: float, pose: _SeenPose, socket: np.ndarray, bulge: float, hand: Hand = None, front_z: Front = None
    ) -> dict[int, np.ndarray]:
        """The positions of the limb's two joints, if in view. `bulge` is its bend's direction when it hangs down."""
        middle = pose.lead(self.middle, self.socket, _MIDDLE_ERROR_M)
        # With its elbow out of view, the pose network often makes up a wrist.
        end = pose.lead(self.end, self.socket, _END_ERROR_M) if middle else None
        wrist_m, points, least_m = max(-socket[2] - self._end_m, 0.1), np.zeros((1, 3)), -1.0
        if hand:
            ahead_m = -socket[2] - hand.depth_m - hand.points[:, 2].mean()
            by_size = DepthEstimate(ahead_m, _HAND_SIZE_ERROR * hand.depth_m)
            end, points = (hand.wrist_ray(wrist_m), by_size.joined(end[1]) if end else by_size), hand.points
        if not (middle or end):
            return {}
        if end and front_z:
            least_m = float((front_z(end[0] * wrist_m + points) - points[:, 2]).max() - socket[2])
        bulge *= float(smoothstep(0, 0.1, (middle[0][1] - end[0][1]) * wrist_m)) if middle and end else 0
        found = limb_depths(socket, self, middle, end, least_m, bulge)
        joints = {}
        if middle:
            middle_m = self._middle_depth.step(now_s, now_s, found[:1], _LIMB_NOISE_M)[0]
            joints[self.middle] = on_ray(middle[0], socket[2] + middle_m)
        if end:
            self._end_m = self._end_depth.step(now_s, now_s, found[1:], _LIMB_NOISE_M)[0]
            ray = hand.wrist_ray(max(-socket[2] - self._end_m, 0.1)) if hand else end[0]
            joints[self.end] = within_reach(socket, on_ray(ray, socket[2] + self._end_m), self.reach_m)
        return joints
