"""Where a foreign rig's frames put our joints and finger points, still in the file's axes and units."""

import numpy as np

from .hand import POINTS
from .humanoid import Humanoid
from .rig import Clip, Posing
from .skeleton import ANKLES, CHEST, COLLARS, HEAD, HIPS, JOINTS, KNEES, NECK, PARENTS, SHOULDERS, SPINE, THIGHS, WRISTS

# The joint that each bone points at.
AIMS = {parent: joint for joint, parent in enumerate(PARENTS) if joint not in (HIPS, *COLLARS, *THIGHS)}


class RigReading:
    def __init__(self, clip: Clip, humanoid: Humanoid) -> None:
        self.humanoid, self._nodes = humanoid, clip.nodes
        self.sources = [self._source(joint) for joint in range(len(JOINTS))]  # the node that each joint turns with
        self._fill = np.eye(len(JOINTS))  # joints that the rig lacks lie between others
        lacks = [node is None for node in humanoid.joints]
        first = self.places(Posing(clip.frames([0])))[0]
        thigh, below = np.linalg.norm(
            [first[KNEES[0]] - first[THIGHS[0]], first[HIPS] - first[THIGHS,].mean(0)], axis=1
        )
        fill = self._fill
        if below > 0.25 * thigh:  # a root on the floor, or at the waist
            fill[HIPS] = fill[THIGHS,].mean(0)
        for joint, low, high, share in (
            (CHEST, HIPS, HEAD, 0.48),
            (SPINE, HIPS, CHEST, 0.53),
            (NECK, CHEST, HEAD, 0.8),
        ):
            if lacks[joint]:
                fill[joint] = fill[low] + share * (fill[high] - fill[low])
        for collar, near, far in zip(COLLARS, SHOULDERS, SHOULDERS[::-1], strict=True):
            if lacks[collar]:
                fill[collar] = 0.57 * fill[near] + 0.43 * fill[far]

    def places(self, posing: Posing) -> np.ndarray:
        """(T, 19, 3)"""
        return self._fill @ np.stack([posing.place(node or 0) for node in self.humanoid.joints], axis=1)

    def turns(self, posing: Posing) -> np.ndarray:
        """(T, 19, 3, 3)"""
        return np.stack([posing.turn(node) for node in self.sources], axis=1)

    def toes(self, posing: Posing) -> np.ndarray:
        """From each ankle to its toes, (T, 2, 3); zero without any."""
        ankles = [self.humanoid.joints[ankle] or 0 for ankle in ANKLES]
        pairs = zip(ankles, self.humanoid.toes, strict=True)
        return np.stack([posing.place(toe or ankle) - posing.place(ankle) for ankle, toe in pairs], axis=1)

    def jointed_fingers(self, side: int) -> list[int]:
        return sorted(finger for finger, chain in self.humanoid.fingers[side].items() if len(chain) > 2)

    def hand_points(self, posing: Posing, side: int) -> np.ndarray:
        """From the wrist, (T, 21, 3). A missing finger is its nearest neighbour, and a short one goes on straight."""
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
        """The last node of a bone, since twist joints along it add to its turn."""
        if joint in (HIPS, CHEST):
            return self.humanoid.pelvis if joint == HIPS else self.humanoid.chest
        node = self.humanoid.joints[AIMS.get(joint, joint)]
        if node is None:
            return self._source(AIMS[joint])
        return self._nodes[node].parent if joint in AIMS or self._nodes[node].name is None else node
