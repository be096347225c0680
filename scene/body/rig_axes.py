"""Works out a foreign rig's conventions: which side is left, which way is up, and each bone's local axes."""

import numpy as np

from ..mesh import unit
from ..pose import between, from_vectors
from .bvh import Clip, WorldPoses
from .hand import POINTS, hand_rotation
from .humanoid import Humanoid
from .joints import ANKLES, CHEST, COLLARS, ELBOWS, HEAD, HIPS, KNEES, NECK, SHOULDERS, SPINE, THIGHS, WRISTS
from .skeleton import JOINTS, PARENTS, USUAL_SKELETON

# The joint that each bone points at.
AIMS = {parent: joint for joint, parent in enumerate(PARENTS) if joint not in (HIPS, *COLLARS, *THIGHS)}
LEFT, UP, AHEAD = np.eye(3)
LIMBS = (*SHOULDERS, *ELBOWS, *THIGHS, *KNEES)
_AXES = np.concatenate([np.eye(3), -np.eye(3)])
_TOE_DROP_RAD = 0.45  # of the line from an ankle to the ball of a flat foot
_TRUNK_PLACES = (CHEST, HIPS, HEAD, 0.48), (SPINE, HIPS, CHEST, 0.53), (NECK, CHEST, HEAD, 0.8)  # if a rig lacks one


class RigJoints:
    def __init__(self, clip: Clip, humanoid: Humanoid) -> None:
        self.humanoid, self._nodes = humanoid, clip.nodes
        self.sources = [self._source(joint) for joint in range(len(JOINTS))]  # the node that each joint turns with
        self._fill = np.eye(len(JOINTS))  # joints that the rig lacks lie between others
        lacks = [node is None for node in humanoid.joints]
        first = self.places(WorldPoses(clip.frames([0])))[0]
        thigh = np.linalg.norm(first[KNEES[0]] - first[THIGHS[0]])
        below = np.linalg.norm(first[HIPS] - first[THIGHS,].mean(0))
        fill = self._fill
        if below > 0.25 * thigh:  # a root on the floor, or at the waist
            fill[HIPS] = fill[THIGHS,].mean(0)
        for joint, low, high, share in _TRUNK_PLACES:
            if lacks[joint]:
                fill[joint] = fill[low] + share * (fill[high] - fill[low])
        for collar, near, far in zip(COLLARS, SHOULDERS, SHOULDERS[::-1], strict=True):
            if lacks[collar]:
                fill[collar] = 0.57 * fill[near] + 0.43 * fill[far]

    def places(self, posing: WorldPoses) -> np.ndarray:
        """The position of each of our joints in each frame, (T, 19, 3)."""
        return self._fill @ np.stack([posing.place(node or 0) for node in self.humanoid.joints], axis=1)

    def turns(self, posing: WorldPoses) -> np.ndarray:
        """The rotation of the node that each of our joints follows, (T, 19, 3, 3)."""
        return np.stack([posing.turn(node) for node in self.sources], axis=1)

    def toes(self, posing: WorldPoses) -> np.ndarray:
        """The vector from each ankle to its toes, (T, 2, 3); zero if the rig has none."""
        ankles = [self.humanoid.joints[ankle] or 0 for ankle in ANKLES]
        pairs = zip(ankles, self.humanoid.toes, strict=True)
        return np.stack([posing.place(toe or ankle) - posing.place(ankle) for ankle, toe in pairs], axis=1)

    def jointed_fingers(self, side: int) -> list[int]:
        return sorted(finger for finger, chain in self.humanoid.fingers[side].items() if len(chain) > 2)

    def hand_points(self, posing: WorldPoses, side: int) -> np.ndarray:
        """A hand's points from its wrist, (T, 21, 3). A missing finger copies a neighbour; a short one is extended."""
        chains = self.humanoid.fingers[side]
        wrist = posing.place(self.humanoid.joints[WRISTS[side]] or 0)
        points = [wrist]
        for finger in range(POINTS // 4):
            nearest = min(
                chains,
                key=lambda has: abs(has - finger) + 9 * ((has == 0) != (finger == 0)) + 5 * (len(chains[has]) < 3),
            )
            chain = [wrist, *map(posing.place, chains[nearest])]
            while len(chain) < 5:
                chain.append(2 * chain[-1] - chain[-2])
            points += chain[1:]
        return np.stack(points, axis=1) - wrist[:, None]

    def _source(self, joint: int) -> int:
        """The node whose rotation a joint takes: the last of its bone, since twist joints along it add to it."""
        if joint in (HIPS, CHEST):
            return self.humanoid.pelvis if joint == HIPS else self.humanoid.chest
        node = self.humanoid.joints[AIMS.get(joint, joint)]
        if node is None:
            return self._source(AIMS[joint])
        return self._nodes[node].parent if joint in AIMS or self._nodes[node].name is None else node


def sided_joints(sample: Clip, humanoid: Humanoid) -> RigJoints:
    """The rig's joints with left and right settled by where its toes and bent knees point, whatever their names."""
    reading, posing = RigJoints(sample, humanoid), WorldPoses(sample)
    places = reading.places(posing)
    left = _across(places, THIGHS)
    crossed = bool(np.vecdot(left, _across(places, SHOULDERS)).mean() < 0)
    ahead = np.cross(left, unit(places[:, THIGHS] - places[:, ANKLES]).transpose(1, 0, 2)).transpose(1, 0, 2)
    knees = unit(places[:, KNEES] - places[:, THIGHS]) - unit(places[:, ANKLES] - places[:, KNEES])
    backwards = bool(np.vecdot(ahead, unit(reading.toes(posing)) + knees).mean() < -0.3 * humanoid.sided)
    return RigJoints(sample, humanoid.swapped(backwards != (crossed and not humanoid.sided), backwards))


def is_a_pose(places: np.ndarray) -> bool:
    """Whether joints, (19, 3), stand as a person can. Some rigs lay every bone along one axis instead."""
    up, left = unit(places[NECK] - places[HIPS]), _across(places, THIGHS)
    legs, arms = unit(places[ANKLES,] - places[THIGHS,]), unit(places[WRISTS,] - places[SHOULDERS,])
    mirrored = arms[0] - 2 * (arms[0] @ left) * left
    apart = _across(places, SHOULDERS) @ left > 0.9 and abs(up @ left) < 0.3 and arms[0] @ left > -0.3
    return bool(apart and (legs @ up < -0.7).all() and (arms @ up < 0.7).all() and mirrored @ arms[1] > 0.7)


def folds_backwards(turned: np.ndarray) -> bool:
    """Whether elbows or knees mostly bend the wrong way in `turned`, (T, 19, 3, 3), as a limb rolled over does."""
    uppers, lowers = [*SHOULDERS, *THIGHS], [*ELBOWS, *KNEES]
    bones = unit(USUAL_SKELETON.offsets[[AIMS[joint] for joint in lowers]])
    folds = np.vecdot(turned[..., 2][:, uppers], np.einsum("tjab,jb->tja", turned[:, lowers], bones)) * (1, 1, -1, -1)
    return bool((folds.mean(0) < -0.25).any())


def world_rotation(places: np.ndarray, rest: np.ndarray | None) -> np.ndarray:
    """The rotation from the file's axes to ours, given its joints, (T, 19, 3), and its rest pose if it has one."""
    body = places[:, HEAD] - places[:, ANKLES].mean(1)
    size = np.linalg.norm(places[:, ANKLES] - places[:, THIGHS], axis=-1).max()
    # Someone may lie down for a whole take, so a floor near zero, the rest pose and habit count as well.
    grounded = np.abs(np.median((places @ _AXES.T).min(1), axis=0)) < 0.2 * size
    scores = 1.1 * _AXES @ unit(body).mean(0) + 0.5 * grounded + (-0.2, 0.35, 0, -0.2, -0.2, -0.1)
    scores += 0 if rest is None else 0.35 * (_AXES @ unit(rest[HEAD] - rest[HIPS])).clip(0)
    return between(_AXES[scores.argmax()], UP).round()


def bone_axes(reading: RigJoints, reference: WorldPoses, at_rest: bool) -> np.ndarray:
    """The axes of our T-pose, (19, 3, 3), in the local frame of the rig's node for each joint.

    `reference` is the rig's rest pose, or else frames of its motion. A bone's direction is plain from either. Its
    twist comes from a bent elbow or knee, or from the knuckles; failing those it is taken to be like its parent's.
    """
    places, turns = reading.places(reference), reading.turns(reference)

    def own(joint: int, vectors: np.ndarray) -> np.ndarray:
        return np.einsum("tij,ti->j", turns[:, joint], unit(vectors)) / len(turns)

    bones = {joint: places[:, aim] - places[:, joint] for joint, aim in AIMS.items()}
    # Where a rig lays its bones along their own axes, an estimate need only pick the right axis.
    square = not at_rest and all(np.abs(unit(own(joint, bones[joint]))).max() > 0.97 for joint in LIMBS)
    axes = np.empty((len(JOINTS), 3, 3))
    left = _snapped(own(HIPS, _across(places, THIGHS)), 0.985)
    up = _snapped(own(HIPS, places[:, NECK if at_rest else CHEST] - places[:, HIPS]), 0 if square else 0.97)
    axes[HIPS] = _turn(LEFT, UP, left, up)
    for joint, parent in enumerate(PARENTS[1:], 1):
        above = turns[:, parent] @ axes[parent]
        if reading.sources[joint] == reading.sources[parent] or (at_rest and joint not in LIMBS):
            axes[joint] = axes[parent]
        else:
            usual = unit(USUAL_SKELETON.offsets[AIMS[joint]]) if joint in (*LIMBS, *COLLARS) else UP
            usual = unit(USUAL_SKELETON.offsets[joint]) if joint in WRISTS else usual
            if joint in bones and unit(bones[joint]).any():
                along = unit(own(joint, bones[joint]))
                along = along if joint in (*LIMBS, *COLLARS) else _snapped(along, 0.85 if square else 1)
            else:
                along = _settled(own(joint, above @ usual), axes[parent] @ usual, square and joint not in ANKLES)
            ahead = own(joint, between(above @ usual, turns[:, joint] @ along) @ above @ AHEAD)
            ahead = _settled(ahead, axes[parent] @ AHEAD * (along @ axes[parent] @ usual > 0.8), square, along)
            if joint in (*SHOULDERS, *THIGHS):
                lower = np.einsum("tij,ti->tj", turns[:, joint], unit(bones[joint + 1]))
                lower = -lower if joint in THIGHS else lower
                ahead = _hinged(ahead, lower - np.outer(lower @ along, along))
            axes[joint] = _turn(usual, AHEAD, along, ahead)
    for side, (wrist, ankle) in enumerate(zip(WRISTS, ANKLES, strict=True)):
        fingers = reading.humanoid.fingers[side]
        if len(set(reading.jointed_fingers(side)) - {0}) > 1:
            axes[wrist] = hand_rotation((reading.hand_points(reference, side) @ turns[:, wrist]).mean(0), side)
        elif square and 0 in fingers:
            thumb = own(wrist, reading.hand_points(reference, side)[:, 2])
            axes[wrist] = _turn(LEFT, AHEAD, axes[wrist, :, 0], _settled(thumb, 0 * thumb, True, axes[wrist, :, 0]))
        toe = own(ankle, reading.toes(reference)[:, side])
        if at_rest and toe @ axes[ankle, :, 1] > -0.85:  # unless the rest pose points its toes straight down
            if axes[ankle, :, 1] @ axes[HIPS, :, 1] > 0.975:  # feet stay flat under legs a little apart
                axes[ankle] = axes[HIPS]
        elif toe.any():
            left = _settled(own(ankle, turns[:, ankle - 1] @ axes[ankle - 1] @ LEFT), 0 * toe, square, unit(toe))
            axes[ankle] = _turn(AHEAD, LEFT, toe, left) @ from_vectors(-_TOE_DROP_RAD * LEFT)
    return axes


def _hinged(guess: np.ndarray, bends: np.ndarray) -> np.ndarray:
    """The direction in which a limb bends, from its lower bone's sideways parts, (T, 3); `guess` if it hardly bends."""
    clear = bends[np.linalg.norm(bends, axis=1) > 0.45]
    return _snapped(clear.sum(0), 0.96) if len(clear) and np.linalg.norm(unit(clear).mean(0)) > 0.5 else guess


def _settled(seen: np.ndarray, parents: np.ndarray, square: bool, across: np.ndarray = 0 * UP) -> np.ndarray:
    """If `square`, the coordinate axis nearest `seen`, favouring the parent's and avoiding `across`; else `seen`."""
    return _AXES[(_AXES @ (unit(seen) + 0.7 * parents) - 9 * (_AXES @ across) ** 4).argmax()] if square else unit(seen)


def _snapped(direction: np.ndarray, least_cosine: float) -> np.ndarray:
    cosines = _AXES @ unit(direction)
    return _AXES[cosines.argmax()] if cosines.max() > least_cosine else unit(direction)


def _turn(first: np.ndarray, second: np.ndarray, onto_first: np.ndarray, onto_second: np.ndarray) -> np.ndarray:
    """The rotation that maps `first` exactly onto its target, and `second` as nearly as it then can."""
    swing, axis = between(first, onto_first), unit(onto_first)
    start, end = np.cross(axis, swing @ second), np.cross(axis, onto_second)
    return from_vectors(axis * np.arctan2(np.cross(start, end) @ axis, start @ end)) @ swing


def _across(places: np.ndarray, pair: tuple[int, int]) -> np.ndarray:
    return unit(places[..., pair[0], :] - places[..., pair[1], :])
