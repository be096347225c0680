"""A clothed body: its mesh, its bind pose, the bones that bend it, and linear blend skinning on the CPU."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from ..mesh import unit
from ..pose import RigidPose, between, blend, from_vectors
from ..storage.containers import Layout
from .hand import chained, finger_angles, finger_rotations, hand_rotation
from .joints import ANKLES, COLLARS, ELBOWS, HEAD, KNEES, NECK, SHOULDERS, THIGHS, WRISTS
from .skeleton import JOINTS, PARENTS, BodyPose, Skeleton, in_room

# The bones are the skeleton's joints, then each hand's fifteen, then four helpers for each arm. Three are twist bones
# (sleeves), which take part of a joint's twist so the skin does not collapse. The cap turns half as far as the arm.
FINGER_BONES = len(JOINTS) + np.arange(30).reshape(2, 5, 3)
UPPER_SLEEVES, MID_SLEEVES, LOWER_SLEEVES, CAPS = FINGER_BONES.max() + 1 + np.arange(8).reshape(4, 2)
BONE_COUNT = int(CAPS[1]) + 1
JOINT_COUNT = int(UPPER_SLEEVES[0])  # the bones that have a place of their own
_SLEEVE_JOINTS = [*SHOULDERS, *ELBOWS, *ELBOWS]
_PIVOTS = [*range(JOINT_COUNT), *_SLEEVE_JOINTS, *SHOULDERS]
_SHRUGS_RAD = np.array([[0, 0, 0.26], [0, 0, -0.26]])  # with the arm level
_SLEEVE_TWISTS = np.kron([[-0.6, 0, 0], [0, -0.7, 0], [0, -0.3, 0.65]], np.eye(2))  # of shoulder, elbow and wrist
FIGURE_LAYOUT: Layout = {
    "vertices": ("f4", ("skinned", 3)),
    "normals": ("f2", ("skinned", 3)),
    "faces": ("i4", ("body_faces", 3)),
    "colours": ("u1", ("skinned", 4)),
    "bones": ("u1", ("skinned", 4)),
    "weights": ("f4", ("skinned", 4)),
    "joints": ("f4", (JOINT_COUNT, 3)),
    "bind_vectors": ("f4", (len(JOINTS), 3)),
    "bind_fingers": ("f4", (2, 5, 4)),
}
# A texture holds the room's own light. Cloth is lit from the viewer and above, so that its front keeps the colour that
# was filmed, and its form shows from every side.
# These are the ambient, frontal and overhead light, and an offset that lets black cloth show shading too.
CLOTH_LIGHT = (0.6, 0.45, 0.2, 0.06)
REACH_M, _SHORTEST_LIMB_M = 4.0, 0.01  # the first is from the eyes


@dataclass(frozen=True, eq=False)
class Figure:
    """A skinned body mesh in its bind pose and the head's frame. The first vertices are those of the look's bust."""

    vertices: np.ndarray  # (N, 3)
    normals: np.ndarray  # (N, 3)
    faces: np.ndarray  # (F, 3) below the bust, whose lowest vertices they share
    colours: np.ndarray  # (N, 4) uint8: RGB, and how much of the look's texture shows in its place
    bones: np.ndarray  # (N, 4) uint8
    weights: np.ndarray  # (N, 4), which sum to 1
    joints: np.ndarray  # (JOINT_COUNT, 3)
    bind_vectors: np.ndarray  # (19, 3): the bind pose's rotations
    bind_fingers: np.ndarray  # (2, 5, 4)

    @cached_property
    def bind(self) -> BodyPose:
        return BodyPose(from_vectors(self.bind_vectors), self.bind_fingers.astype(float))

    @cached_property
    def skeleton(self) -> Skeleton:
        parents = [0, *PARENTS[1:]]
        bones = self.joints[: len(JOINTS)] - self.joints[parents]
        offsets = (bones[:, None] @ in_room(self.bind.rotations)[parents])[:, 0]
        ankle_m = self.joints[: len(JOINTS), 1].min() - self.vertices[:, 1].min()
        return Skeleton(offsets, -self.joints[HEAD].astype(float), float(ankle_m))

    def part(self, kept: np.ndarray, faces: np.ndarray) -> "Figure":
        """The figure with only the vertices that are `kept`, and new `faces` that index those."""
        names = "vertices", "normals", "colours", "bones", "weights"
        return replace(self, faces=faces, **{name: getattr(self, name)[kept] for name in names})

    def holds_together(self, bone_count: int = BONE_COUNT) -> bool:
        """Whether the arrays, which may come from a file or a peer, are safe to pose and draw."""
        limbs = self.skeleton.offsets[[*ELBOWS, *WRISTS, *KNEES, *ANKLES]]
        return bool(
            0 <= self.faces.min() <= self.faces.max() < len(self.vertices)
            and self.bones.max() < bone_count
            and self.weights.min() >= 0
            and np.abs(self.weights.sum(1) - 1).max() < 0.01
            and max(np.abs(self.vertices).max(), np.abs(self.joints).max()) < REACH_M
            and np.linalg.norm(limbs, axis=1).min() > _SHORTEST_LIMB_M
        )

    def bone_moves(self, body: BodyPose, head: RigidPose) -> np.ndarray:
        """The matrices, (BONE_COUNT, 3, 4), that take each bone's vertices from the bind pose into the room."""
        return bone_moves([self], BodyPose.stacked([body]), RigidPose.stacked([head]))[0]

    @cached_property
    def unbound(self) -> np.ndarray:
        """The inverses of the bind pose's rotations, for every bone but the shoulder caps."""
        bind = BodyPose.stacked([self.bind])
        return _bone_rotations(in_room(bind.rotations), bind)[0].mT.copy()


def bone_moves(figures: Sequence[Figure], bodies: BodyPose, heads: RigidPose) -> np.ndarray:
    """`Figure.bone_moves` for stacks of bodies and heads, in one pass: (people, BONE_COUNT, 3, 4)."""
    bound = np.array([each.joints for each in figures], float)
    turned, joints = Skeleton.stacked([each.skeleton for each in figures]).hung(bodies, heads)
    turns = _bone_rotations(turned, bodies) @ np.array([each.unbound for each in figures])
    turns = np.concatenate([turns, turns[:, UPPER_SLEEVES]], axis=1)
    places = joints.take(_PIVOTS, axis=1, mode="clip")  # the fingers' follow
    before = np.array(WRISTS)[:, None]
    for bones in np.moveaxis(FINGER_BONES, -1, 0):
        places[:, bones], before = _carried(bound, bones, before, turns, places), bones
    _shrug(bound, turns, places)
    return np.concatenate([turns, places[..., None] - turns @ bound[:, _PIVOTS, :, None]], axis=3)


def _carried(bound: np.ndarray, joints: np.ndarray, by: np.ndarray, turns: np.ndarray, at: np.ndarray) -> np.ndarray:
    return at[:, by] + (turns[:, by] @ (bound[:, joints] - bound[:, by])[..., None])[..., 0]


def _shrug(bound: np.ndarray, turns: np.ndarray, places: np.ndarray) -> None:
    """Lift each shoulder as its arm rises, which trackers seldom report. The elbow stays where it is."""
    collars, shoulders, elbows = np.array([COLLARS, SHOULDERS, ELBOWS])
    bound_arms, arms = bound[:, elbows] - bound[:, shoulders], places[:, elbows] - places[:, shoulders]
    heights = (arms * turns[..., 1][:, collars]).sum(-1) - bound_arms[..., 1]
    raised = np.maximum(heights, 0.3 * heights) / np.linalg.norm(bound_arms, axis=-1)
    turns[:, collars] = turns[:, collars] @ from_vectors(raised[..., None] * _SHRUGS_RAD)
    lifted = _carried(bound, shoulders, collars, turns, places)
    aim = between(arms, places[:, elbows] - lifted)
    turns[:, shoulders], turns[:, UPPER_SLEEVES] = aim @ turns[:, shoulders], aim @ turns[:, UPPER_SLEEVES]
    turns[:, CAPS] = blend(turns[:, collars], turns[:, UPPER_SLEEVES], 0.5)
    places[:, UPPER_SLEEVES] = places[:, CAPS] = places[:, shoulders] = lifted
    places[:, shoulders] += places[:, elbows] - _carried(bound, elbows, shoulders, turns, places)


def _bone_rotations(turned: np.ndarray, bodies: BodyPose) -> np.ndarray:
    """For a stack of bodies, the rotation in the room of every bone but the caps, given the joints'."""
    fingers = finger_rotations(bodies.fingers)
    fingers[:, :, :, 0] = turned[:, WRISTS, None] @ fingers[:, :, :, 0]
    arms = bodies.rotations[:, [*SHOULDERS, *ELBOWS, *WRISTS]]
    twists = np.arctan2(arms[..., 2, 1] - arms[..., 1, 2], arms[..., 1, 1] + arms[..., 2, 2])
    # Near half a turn the twist could be either way, so the sleeves let go of it there and never flip.
    twists *= np.minimum(1, (np.pi - np.abs(twists)) / 0.8)
    sleeves = turned[:, _SLEEVE_JOINTS] @ from_vectors((twists @ _SLEEVE_TWISTS.T)[..., None] * (1, 0, 0))
    return np.concatenate([turned, chained(fingers).reshape(len(turned), -1, 3, 3), sleeves], axis=1)


def bind_pose(
    joints: np.ndarray, tips: np.ndarray | None = None, hinged: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate a bind pose: the joint rotations in the room, (19, 3, 3), and finger angles that match `joints`.

    With no `tips`, (2, 5, 3), each finger goes straight on. Elbows that are clearly bent can be taken as `hinged`,
    which gives the arms their twist.
    """
    turned, fingers = np.tile(np.eye(3), (len(JOINTS), 1, 1)), []
    for side, sign in enumerate((1, -1)):
        shoulder, elbow, wrist = SHOULDERS[side], ELBOWS[side], WRISTS[side]
        upper, lower = np.diff(joints[[shoulder, elbow, wrist]], axis=0) * sign
        if hinged:
            hinge = np.cross(lower, upper) * sign
            for joint, along in ((shoulder, upper), (elbow, lower)):
                turned[joint] = unit(np.array([along, hinge, np.cross(along, hinge)])).T
        else:
            turned[shoulder] = between(np.eye(3)[0], upper)
            turned[elbow] = between(turned[shoulder, :, 0], lower) @ turned[shoulder]
        chains = joints[FINGER_BONES[side]]
        ends = 2 * chains[:, 2] - chains[:, 1] if tips is None else tips[side]
        points = np.r_[joints[[wrist]], np.concatenate([chains, ends[:, None]], axis=1).reshape(-1, 3)]
        hand = hand_rotation(points, side)
        turned[wrist] = hand if np.trace(hand @ turned[elbow].T) > 1 else turned[elbow]  # unless the hand is misshapen
        fingers.append(finger_angles((points - points[0]) @ turned[wrist], side))
        leg = (joints[ANKLES[side]] - joints[THIGHS[side]]) * (1, 1, 0)
        turned[THIGHS[side] : ANKLES[side]] = between(np.array([0.0, -1, 0]), leg)
    return turned, np.array(fingers)


class Skinned(Protocol):
    @property
    def vertices(self) -> np.ndarray: ...
    @property
    def normals(self) -> np.ndarray: ...
    @property
    def bones(self) -> np.ndarray: ...
    @property
    def weights(self) -> np.ndarray: ...


class Skin:
    def __init__(self, figure: Skinned) -> None:
        # With the vertices along the last axis, NumPy works on long contiguous runs.
        self._bones = np.ascontiguousarray(figure.bones.T, np.intp)
        self._weights = np.ascontiguousarray(figure.weights.T, np.float32)
        self._bound = np.zeros((2, 4, len(figure.vertices)), np.float32)
        self._bound[0, :3], self._bound[0, 3], self._bound[1, :3] = figure.vertices.T, 1, figure.normals.T

    def posed(self, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Positions and normals in the room, (N, 3) float32 each, for `moves` as from `Figure.bone_moves`."""
        columns = np.ascontiguousarray(moves.reshape(-1, 12).T, np.float32)
        blended = np.einsum("ikn,kn->in", columns.take(self._bones, axis=1), self._weights)
        positions, normals = np.einsum("ijn,kjn->kin", blended.reshape(3, 4, -1), self._bound).mT
        return positions, normals


def headless(figure: Figure, moves: np.ndarray, more_parents: Sequence[int] | np.ndarray = ()) -> np.ndarray:
    """Bone matrices for a first-person view: the head shrinks to a point, which closes the collar.

    A character has more bones than a figure's own, each after its parent.
    """
    on_head, moves = [HEAD], moves.copy()
    for bone, parent in enumerate(more_parents, BONE_COUNT):
        on_head += [bone] * (parent in on_head)
    moves[on_head] = np.c_[np.zeros((3, 3)), moves[NECK] @ (*figure.joints[NECK], 1)]
    return moves
