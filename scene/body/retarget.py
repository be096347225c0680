"""Retargets between an animation on any humanoid rig and a `Motion` on our skeleton, both ways."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from ..errors import VisavisError, naming
from ..pose import between, from_vectors
from .bvh import Clip, Node, WorldPoses, load_bvh, save_bvh
from .hand import FINGER_FRAMES, FINGER_NAMES, RELAXED, finger_angles, finger_rotations
from .humanoid import find_humanoid
from .joints import ANKLES, HEAD, HIPS, KNEES, WRISTS
from .rig_axes import AIMS, LEFT, LIMBS, bone_axes, folds_backwards, is_a_pose, sided_joints, world_rotation
from .skeleton import JOINTS, PARENTS, USUAL_SKELETON, Motion, Skeleton, floor_under, in_parents, in_room

_UNITS_M = (1.0, 0.01, 0.001, 0.0254, 0.1)
_ADULT = (0.9, 1.2)  # of the usual height: 1.55 to 2.1 m
_CHILD = 0.5  # the least share of it, at about two years old
_SAMPLE_FRAMES = 240
_CHUNK_FRAMES = 2048  # at a time, since the working takes several times the memory of the result
_TURNS = ("Zrotation", "Xrotation", "Yrotation")
# An adult's left hand, in centimetres.
_KNUCKLES = np.array([[2.5, -1, 2.5], [9, 0, 2.3], [9.2, 0, 0], [8.7, 0, -2], [7.9, 0, -3.8]])
_PHALANGES = np.array([[4, 3.2, 2.7], [4, 2.4, 2.1], [4.4, 2.8, 2.2], [4.1, 2.6, 2.2], [3.2, 1.9, 1.9]])


def load_motion(path: Path) -> Motion:
    """The humanoid in a BVH file, at the file's rate and at its own size."""
    clip = load_bvh(path)
    with naming(path):
        return Retargeting(clip, as_adult=False).motion(clip)


def retargeting_of(clip: Clip, path: Path) -> "Retargeting":
    with naming(path):
        return Retargeting(clip)


class Retargeting:
    """The mapping between one rig and our skeleton. It is calibrated on `clip`, and then converts frame by frame.

    `as_adult` scales a child up, for the motion models, which know only adults.
    """

    def __init__(self, clip: Clip, as_adult: bool = True) -> None:
        sample = clip.frames(np.unique(np.linspace(0, len(clip.values) - 1, _SAMPLE_FRAMES).astype(int)))
        nodes, unturned = clip.nodes, clip.unturned()
        offsets = np.concatenate([unturned.shifts(index) for index in range(len(nodes))])
        humanoid = find_humanoid([node.name for node in nodes], [node.parent for node in nodes], offsets)
        self._reading = reading = sided_joints(sample, humanoid)
        moving = WorldPoses(sample)
        rest = reading.places(WorldPoses(unturned))[0]
        self._axes = bone_axes(reading, WorldPoses(unturned), at_rest=True)
        at_rest = is_a_pose(rest) and not folds_backwards(reading.turns(moving) @ self._axes)
        self.neutral = unturned if at_rest else clip.frames([0])  # a frame in which no joint is bent unnaturally
        reference = WorldPoses(unturned) if at_rest else moving
        self._axes = self._axes if at_rest else bone_axes(reading, moving, at_rest=False)
        self._world = world_rotation(reading.places(moving), rest if at_rest else None)

        places, turned = reading.places(reference), reading.turns(reference) @ self._axes
        bones = places[:, 1:] - places[:, PARENTS[1:]]
        offsets = np.insert(np.einsum("tjab,tja->jb", turned[:, PARENTS[1:]], bones) / len(bones), 0, 0, axis=0)
        size = _height(offsets) / _height(USUAL_SKELETON.offsets)
        if not (size > 1e-9 and np.linalg.norm(offsets[[AIMS[joint] for joint in LIMBS]], axis=1).min() > 0.02 * size):
            raise VisavisError("not a humanoid skeleton; some of its limbs have no length")
        # Only metric units tell a child: in inches, one is as many units high as many a rig with no unit.
        metric = () if as_adult else (unit for unit in _UNITS_M[:3] if _CHILD < unit * size < _ADULT[1])
        adult = (unit for unit in _UNITS_M if _ADULT[0] < unit * size < _ADULT[1])
        self.unit_m = next(chain(adult, metric), 1 / size)
        child = self.unit_m * size if self.unit_m * size < _ADULT[0] else 1.0
        self.skeleton = Skeleton(offsets * self.unit_m, ankle_m=child * USUAL_SKELETON.ankle_m)

        self.floor_y = 0.0  # in metres, in the file's world
        turned, places = self._in_room(moving)
        toes = np.einsum("tsab,tsa->sb", (reading.turns(reference) @ self._axes)[:, ANKLES], reading.toes(reference))
        for side, ankle in enumerate(ANKLES):
            if not at_rest or -toes[side, 1] < 0.25 * toes[side, 2]:  # the rest pose does not show a flat foot
                self._axes[ankle] = self._axes[ankle] @ from_vectors(_planted_pitch_rad(turned, places, side) * LEFT)
        floor_y = floor_under(places, self.skeleton)
        self.floor_y = floor_y if abs(floor_y) > 0.015 else 0.0

    def motion(self, clip: Clip, fingers: bool = True) -> Motion:
        count = len(clip.values)
        sides = [side for side in (0, 1) if fingers and set(self._reading.jointed_fingers(side)) - {0}]
        rotations, hips = np.empty((count, len(PARENTS), 3, 3)), np.empty((count, 3))
        angles = np.tile(RELAXED, (count, 2, 1, 1)) if sides else None
        for chunk in _chunks(count):
            posing = WorldPoses(clip.frames(chunk))
            turned, places = self._in_room(posing)
            rotations[chunk], hips[chunk] = in_parents(turned), places[:, HIPS]
            for side in sides:
                assert angles is not None
                points = self._reading.hand_points(posing, side) @ self._world.T @ turned[:, WRISTS[side]]
                first = 0 if 0 in self._reading.jointed_fingers(side) else 1
                angles[chunk, side, first:] = finger_angles(points, side)[:, first:]
        return Motion(self.skeleton, clip.fps, rotations, hips, angles)

    def clip(self, motion: Motion, base: Clip) -> Clip:
        """Apply `motion` to the rig of `base`, which has as many frames. Joints that we lack keep their channels."""
        result, nodes = replace(base, values=base.values.copy()), base.nodes
        placed = {node: joint for joint, node in enumerate(self._reading.humanoid.joints) if node is not None}
        hips = self._reading.humanoid.joints[HIPS] or 0
        placed[self._nearest_with(base, hips, "rotation")] = HIPS
        owners = {-1: -1}  # the joint whose bone each node is part of
        for index, node in enumerate(nodes):
            owners[index] = placed[index] if index in placed and node.axes("rotation")[0] else owners[node.parent]
        mover = self._nearest_with(base, hips, "position")
        for chunk in _chunks(len(base.values)):
            before, after = WorldPoses(base.frames(chunk)), result.frames(chunk)
            changes = self._world.T @ in_room(motion.rotations[chunk]) @ self._in_room(before)[0].mT @ self._world
            for index, node in enumerate(nodes):
                if owners[index] != owners[node.parent]:
                    above = before.turn(node.parent)
                    above = above if owners[node.parent] < 0 else changes[:, owners[node.parent]] @ above
                    after.set_rotations(index, above.mT @ changes[:, owners[index]] @ before.turn(index))
            bent = WorldPoses(after)
            short = (motion.hips[chunk] - self._places(bent)[:, HIPS]) @ self._world / self.unit_m
            axes, columns = nodes[mover].axes("position")
            after.values[:, columns] += np.einsum("tij,ti->tj", bent.turn(nodes[mover].parent), short)[:, axes]
        return result

    def neutral_but_for_face_and_fingers(self, clip: Clip) -> Clip:
        """`clip` with all that a headset does not track put in a neutral pose."""
        values = np.repeat(self.neutral.values, len(clip.values), axis=0)
        tracked = {self._reading.humanoid.joints[joint] for joint in (HEAD, *WRISTS)}
        for index, node in enumerate(clip.nodes):
            if node.parent in tracked:
                tracked.add(index)
                columns = slice(node.column, node.column + len(node.channels))
                values[:, columns] = clip.values[:, columns]
        return replace(clip, values=values)

    @staticmethod
    def _nearest_with(clip: Clip, index: int, kind: str) -> int:
        while len(clip.nodes[index].axes(kind)[0]) < 3 and clip.nodes[index].parent >= 0:
            index = clip.nodes[index].parent
        return index

    def _places(self, posing: WorldPoses) -> np.ndarray:
        return self._reading.places(posing) @ (self.unit_m * self._world.T) - (0, self.floor_y, 0)

    def _in_room(self, posing: WorldPoses) -> tuple[np.ndarray, np.ndarray]:
        turned, places = self._world @ self._reading.turns(posing) @ self._axes, self._places(posing)
        # A bone of ours may span several of the rig's, which bend.
        for joint, aim in AIMS.items():
            bone, chord = turned[:, joint] @ self.skeleton.offsets[aim], places[:, aim] - places[:, joint]
            if (bent := (np.abs(bone - chord).max(1) > 1e-7) & (np.linalg.norm(chord, axis=1) > 0.02)).any():
                turned[bent, joint] = between(bone[bent], chord[bent]) @ turned[bent, joint]
        return turned, places


def _height(offsets: np.ndarray) -> float:
    """A skeleton's height from the ankles to the head, with every bone upright."""
    legs = np.linalg.norm(offsets[[*KNEES, *ANKLES]], axis=1).sum() / 2
    return float(legs + np.linalg.norm(offsets[: HEAD + 1].sum(0)))


def _planted_pitch_rad(turned: np.ndarray, places: np.ndarray, side: int) -> float:
    """How far a foot's toes point up while someone stands on it."""
    heights = places[:, ANKLES[side], 1]
    planted = (heights < np.percentile(places[:, ANKLES, 1], 10) + 0.02) & (turned[:, KNEES[side], 1, 1] > 0.85)
    ups = turned[planted, ANKLES[side], 1]
    pitch = float(np.median(np.arctan2(ups[:, 2], ups[:, 1]))) if planted.any() else 0.0
    return pitch if abs(pitch) < 0.6 else 0.0


def _chunks(count: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK_FRAMES) for start in range(0, count, _CHUNK_FRAMES))


def save_motion(path: Path, motion: Motion) -> None:
    """Write a BVH file, with fingers."""
    nodes: list[Node] = []
    turns: dict[int, np.ndarray] = {}
    fingers = np.tile(RELAXED, (len(motion.hips), 2, 1, 1)) if motion.fingers is None else motion.fingers
    bends = np.concatenate([finger_rotations(fingers[chunk]) for chunk in _chunks(len(fingers))])

    def add(name: str | None, parent: int, offset: np.ndarray, rotations: np.ndarray | None = None) -> int:
        channels = ("Xposition", "Yposition", "Zposition") * (parent < 0) + _TURNS * (rotations is not None)
        nodes.append(Node(name, parent, tuple(offset.tolist()), channels, 3 * len(turns) + 3 * (parent >= 0)))
        if rotations is not None:
            turns[len(nodes) - 1] = rotations
        return len(nodes) - 1

    def add_hand(side: int, wrist: int) -> None:
        mirror = (1 - 2 * side, 1, 1)
        for finger, names in enumerate(FINGER_NAMES):
            offsets = np.vstack([_KNUCKLES[finger], np.outer(_PHALANGES[finger], FINGER_FRAMES[finger, :, 0])]) * mirror
            node = wrist
            for i, name in enumerate(names):
                node = add(("left", "right")[side] + name, node, offsets[i], bends[:, side, finger, i])
            add(None, node, offsets[-1])

    placed = {-1: -1}
    for joint, name in enumerate(JOINTS):
        offset, rotations = 100 * motion.skeleton.offsets[joint], motion.rotations[:, joint]
        node = placed[joint] = add(name, placed[PARENTS[joint]], offset, rotations)
        if joint in WRISTS:
            add_hand(WRISTS.index(joint), node)
        elif joint in (HEAD, *ANKLES):
            add(None, node, np.array([0, 21, 0] if joint == HEAD else [0, -100 * motion.skeleton.ankle_m, 14]))
    clip = Clip(tuple(nodes), 1 / motion.fps, np.zeros((len(motion.hips), 3 * len(turns) + 3)))
    clip.values[:, :3] = 100 * motion.hips
    for node, rotations in turns.items():
        clip.set_rotations(node, rotations)
    save_bvh(path, clip)
