"""From what a webcam saw to body targets in its frame.

Each joint lies on its landmark's line of sight, so the avatar covers the person. Depths are told from the head's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...scene.body_landmarks import HIP_POINTS, LANDMARK_OF, POSE_POINTS
from ...scene.camera import Camera
from ...scene.figure import Figure
from ...scene.mesh import smoothstep
from ...scene.observation import Observation
from ...scene.pose import RigidPose
from ...scene.resting import resting_body
from ...scene.skeleton import CHEST, HEAD, SHOULDERS, THIGHS, Skeleton
from ...scene.smoothing import Steadied
from ...scene.targets import BodyTargets, HandTarget
from .depth import Hunch, Solids, limb_depths, on_ray, straightened, within_reach
from .hand_lifting import HandLifter, LiftedHand
from .ik import Limb, length, unit

_SEEN_AT, _UNSEEN_AT = 0.8, 0.4
_NOISE_M = np.full((POSE_POINTS, 1), 0.012)
_NOISE_M[HIP_POINTS] = 0.03
_DEPTH_NOISE_M, _LIMB_NOISE_M = 0.06, 0.04
_POSE_DEPTH_LAG_S, _LIMB_LAG_S = 0.12, 0.06  # the network's depths jump, and lag along a ray hardly shows
_DEPTH_SHARE = 0.75  # the pose network overstates how far limbs come forward
_MIDDLE_DOUBT_M, _END_DOUBT_M, _HAND_SIZE_DOUBT = 0.07, 0.12, 0.13
_SHOULDER_TOP_M = np.array([0, 0.025, 0])  # the landmark is on the shoulder, above its joint
# How far the shoulders' middle may be from the avatar's own. Beyond this the two differ in build, not in pose.
_SHOULDERS_LEAST_M, _SHOULDERS_MOST_M = np.array([-0.1, -0.025, 0]), np.array([0.1, 0.06, 0])


@dataclass(frozen=True, slots=True, eq=False)
class _Pose:
    """The joints that are in view."""

    rays: dict[int, np.ndarray]
    forward_m: dict[int, float]  # towards the camera, from any one origin

    def lead(self, joint: int, socket: int, doubt_m: float) -> tuple[np.ndarray, Hunch] | None:
        if joint not in self.rays:
            return None
        return self.rays[joint], Hunch(self.forward_m[joint] - self.forward_m[socket], doubt_m)


class Lifter:
    """Follows one person, for one avatar."""

    def __init__(self, figure: Figure) -> None:
        self._skeleton, self._solids = figure.skeleton, Solids(figure)
        self._arms = [_LiftedLimb(figure.skeleton, socket) for socket in SHOULDERS]
        self._legs = [_LiftedLimb(figure.skeleton, socket) for socket in THIGHS]
        self._hands = [HandLifter(figure, side) for side in (0, 1)]
        self._rays, self._depths = Steadied(), Steadied(lag_s=_POSE_DEPTH_LAG_S)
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

    def _pose(self, observation: Observation, depth_m: float) -> _Pose:
        now_s, body, camera = observation.time_s, observation.body, Camera.of_source(*observation.size)
        if body is None:
            return _Pose({}, {})
        self._seen = body.seen > np.where(self._seen, _UNSEEN_AT, _SEEN_AT)
        rays = self._rays.step(now_s, body.time_s, camera.rays(body.pixels), _NOISE_M / depth_m)
        forward = _DEPTH_SHARE * self._depths.step(now_s, now_s, body.points[:, 2:], _DEPTH_NOISE_M)[:, 0]
        return _Pose(
            {joint: rays[point] for joint, point in LANDMARK_OF.items() if self._seen[point]},
            {joint: forward[point] for joint, point in LANDMARK_OF.items()},
        )


def _trunk(pose: _Pose, rest: np.ndarray) -> dict[int, np.ndarray]:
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
        self._middle_depth, self._end_depth = Steadied(lag_s=_LIMB_LAG_S), Steadied(lag_s=_LIMB_LAG_S)
        self._end_m = 0.2

    def step(
        self,
        now_s: float,
        pose: _Pose,
        socket: np.ndarray,
        bulge: float,
        hand: LiftedHand | None = None,
        front_z: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> dict[int, np.ndarray]:
        """The places of those of its two joints that are in view. `bulge` is for when it hangs down."""
        middle = pose.lead(self.middle, self.socket, _MIDDLE_DOUBT_M)
        # With its elbow out of view, the pose network often makes up a wrist.
        end = pose.lead(self.end, self.socket, _END_DOUBT_M) if middle else None
        wrist_m, points, least_m = max(-socket[2] - self._end_m, 0.1), np.zeros((1, 3)), -1.0
        if hand:
            by_size = Hunch(-socket[2] - hand.depth_m - hand.points[:, 2].mean(), _HAND_SIZE_DOUBT * hand.depth_m)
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
