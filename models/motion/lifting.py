"""From what a webcam saw to body targets in its frame.

Each joint lies on its landmark's line of sight, so the avatar covers the person. Depths are told from the head's.
"""

from dataclasses import dataclass

import numpy as np

from ...scene.body_landmarks import LANDMARK_OF, POSE_POINTS
from ...scene.camera import Camera
from ...scene.figure import Figure
from ...scene.observation import Observation, SeenBody
from ...scene.pose import RigidPose
from ...scene.resting import resting_body
from ...scene.skeleton import CHEST, HEAD, SHOULDERS, THIGHS, WRISTS
from ...scene.smoothing import Steadied
from ...scene.targets import BodyTargets, HandTarget
from .depth import Hunch, Solids, limb_depths, on_ray, within_reach
from .hand_lifting import HandLifter, LiftedHand
from .ik import Limb, length, unit

_SEEN_AT, _UNSEEN_AT = 0.8, 0.4
_NOISE_M = np.full((POSE_POINTS, 1), 0.012)
_NOISE_M[[LANDMARK_OF[joint] for joint in THIGHS]] = 0.03
_DEPTH_NOISE_M, _LIMB_NOISE_M = 0.06, 0.04
_DEPTH_SHARE = 0.75  # the pose network overstates how far limbs come forward
_MIDDLE_DOUBT_M, _END_DOUBT_M, _HAND_SIZE_DOUBT = 0.07, 0.12, 0.15
_SHOULDER_TOP_M = np.array([0, 0.025, 0])  # the landmark is on the shoulder, above its joint
# How far the shoulders' middle may be from the avatar's own. Beyond this the two differ in build, not in pose.
_SHOULDERS_LEAST_M, _SHOULDERS_MOST_M = np.array([-0.1, -0.025, 0]), np.array([0.1, 0.06, 0])
# A hand that cannot be made out keeps its shape while the pose's wrist stays near, or else for a moment.
_KEPT_S, _KEPT_WITHIN_M, _KEPT_BLIND_S = 1.5, 0.1, 0.15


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
        self._limbs = [Limb(figure.skeleton, socket) for socket in (*SHOULDERS, *THIGHS)]
        self._hands = [_KeptHand(HandLifter(figure, side)) for side in (0, 1)]
        self._rays, self._depths = Steadied(), Steadied()
        self._limb_depths = [Steadied() for _ in self._limbs]
        self._forward_m = np.zeros((len(self._limbs), 2))
        self._seen = np.zeros(POSE_POINTS, bool)

    def step(self, observation: Observation, head: RigidPose) -> BodyTargets:
        now_s, camera = observation.time_s, Camera.of_source(*observation.size)
        turned, rest = self._skeleton.hung(resting_body(head, now_s), head)
        depth_m = max(-rest[HEAD, 2], 0.1)
        pose = self._pose(now_s, camera, observation.body, depth_m)
        joints = _trunk(pose, rest)
        hands: list[HandTarget | None] = [None, None]
        for index, limb in enumerate(self._limbs):
            socket, hand = joints.get(limb.socket, rest[limb.socket]), None
            middle = pose.lead(limb.middle, limb.socket, _MIDDLE_DOUBT_M)
            end = pose.lead(limb.end, limb.socket, _END_DOUBT_M * (1 if middle else 2))
            if limb.end in WRISTS:
                hand = self._hands[index].step(observation, camera, index, end and end[0], depth_m)
            # With its elbow out of view, the pose network often makes up a wrist.
            end = end if middle or hand else None
            if not (middle or end or hand):
                continue
            wrist_m = max(-socket[2] - self._forward_m[index, 1], 0.1)
            if hand:
                by_size = Hunch(-socket[2] - hand.depth_m - hand.points[:, 2].mean(), _HAND_SIZE_DOUBT * hand.depth_m)
                end = hand.wrist_ray(wrist_m), by_size.joined(end[1]) if end else by_size
            least_m = -1.0
            if end and limb.end in WRISTS:
                points = np.r_[np.zeros((1, 3)), hand.points] if hand else np.zeros((1, 3))
                places = end[0] * wrist_m + points
                clear = self._solids.front_z(places / -places[:, 2:].clip(max=-0.05), rest[HEAD], turned[[HEAD, CHEST]])
                least_m = float((clear - points[:, 2]).max() - socket[2])
            found = limb_depths(socket, (length(limb.upper), length(limb.lower)), middle, end, least_m)
            self._forward_m[index] = self._limb_depths[index].step(now_s, now_s, found[:, None], _LIMB_NOISE_M)[:, 0]
            middle_z, end_z = socket[2] + self._forward_m[index]
            if middle:
                joints[limb.middle] = on_ray(middle[0], middle_z)
            if end:
                ray = hand.wrist_ray(max(-end_z, 0.1)) if hand else end[0]
                joints[limb.end] = within_reach(socket, on_ray(ray, end_z), limb.reach_m)
            if hand:
                hands[index] = HandTarget(RigidPose(hand.rotation, joints.pop(limb.end)), hand.fingers)
        return BodyTargets(now_s, head, (hands[0], hands[1]), joints)

    def _pose(self, now_s: float, camera: Camera, body: SeenBody | None, depth_m: float) -> _Pose:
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


class _KeptHand:
    """Blur and overlap hide a hand from its network far more often than its wrist from the pose's."""

    def __init__(self, lifter: HandLifter) -> None:
        self._lifter = lifter
        self._hand: LiftedHand | None = None
        self._wrist: np.ndarray | None = None
        self._seen_s = 0.0

    def step(
        self, observation: Observation, camera: Camera, side: int, wrist: np.ndarray | None, depth_m: float
    ) -> LiftedHand | None:
        if seen := observation.hands[side]:
            self._hand = self._lifter.step(observation.time_s, camera, seen)
            self._wrist, self._seen_s = wrist, observation.time_s
            return self._hand
        self._lifter.forget()
        away_s = observation.time_s - self._seen_s
        if self._hand and wrist is not None and self._wrist is not None:
            moved = wrist - self._wrist
            if away_s < _KEPT_S and length(moved) * depth_m < _KEPT_WITHIN_M:
                return self._hand.shifted(moved)
        elif away_s < _KEPT_BLIND_S:
            return self._hand
        self._hand = None
        return None
