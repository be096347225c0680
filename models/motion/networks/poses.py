"""Poses as the networks hold them: 58 vectors in the room's frame, (3, ..., 58).

They are each joint's axis along its bone (19), its axis across it, forward in the T-pose (19), their cross product
(19), and the hips' position. Forward kinematics is then one matrix product, and an error in one joint does not turn
the next. The coordinate comes first so that element-wise work runs over long, unbroken rows.
"""

import numpy as np
import torch
from torch import Tensor, nn

from ....scene.body.joints import COLLARS, THIGHS
from ....scene.body.skeleton import JOINTS, PARENTS, USUAL_SKELETON

COUNT = len(JOINTS)
FREE = 2 * COUNT  # the axes that a network gives; the rest follow from them
TWINS = np.array(
    [JOINTS.index(j.replace("left", "right") if "left" in j else j.replace("right", "left")) for j in JOINTS]
)
MIRROR = np.array([-1.0, 1.0, 1.0])
# (19, 3, 3): a joint's three axes, as columns, in its own frame.
AXES = np.array(
    [
        [[1, 0, 0], [0, 0, -1], [0, 1, 0]] if COLLARS[0] <= joint < THIGHS[0] else [[0, 0, 1], [1, 0, 0], [0, 1, 0]]
        for joint in range(COUNT)
    ],
    np.float32,
)


def constant(values: np.ndarray | Tensor) -> Tensor:
    """`values` as a buffer that follows its module to a device, and stays out of checkpoints."""
    return nn.Buffer(torch.as_tensor(values, dtype=torch.float32).contiguous(), persistent=False)


def ancestors(joint: int) -> list[int]:
    """The joints from the hips down to this joint's parent."""
    return [] if PARENTS[joint] < 0 else [*ancestors(PARENTS[joint]), PARENTS[joint]]


def _links() -> np.ndarray:
    """(19, 19 * 19): for each bone, the joint that turns it and the joints that it carries."""
    links = np.zeros((COUNT, COUNT, COUNT), np.float32)
    for joint in range(COUNT):
        for bone in [*ancestors(joint), joint][1:]:
            links[bone, PARENTS[bone], joint] = 1
    return links.reshape(COUNT, -1)


class Kinematics(nn.Module):
    """Converts between poses, rotations and positions. It is a module so that its constants go with a network."""

    def __init__(self) -> None:
        super().__init__()
        to_axes = np.einsum("jck,ji->jcki", AXES, np.eye(COUNT)).reshape(3 * COUNT, -1)
        self.to_axes, self.links, self.parent_axes = map(constant, (to_axes, _links(), AXES[list(PARENTS)]))
        self.usual = constant(self._reach(constant(USUAL_SKELETON.offsets[None]))[0])
        self.mirror = constant(mixing(TWINS[None], np.diag(MIRROR))[0])

    def poses(self, turned: Tensor, hips: Tensor) -> Tensor:
        """Poses from the joints' rotations in the room, (..., 19, 3, 3), and the hips' position, (..., 3)."""
        axes = turned.movedim(-2, 0).flatten(-2) @ self.to_axes
        return torch.cat([axes, hips.movedim(-1, 0)[..., None]], -1)

    def turned(self, poses: Tensor) -> Tensor:
        """Each joint's rotation in the room, (..., 19, 3, 3)."""
        return (poses[..., : 3 * COUNT] @ self.to_axes.T).unflatten(-1, (COUNT, 3)).movedim(0, -2)

    def joints(self, poses: Tensor, offsets: Tensor | None = None) -> Tensor:
        """Positions from the hips, (3, B, ..., 19), on the skeletons `offsets`, (B, 19, 3), or on the usual one."""
        axes = poses[..., : 3 * COUNT]
        if offsets is None:
            return axes @ self.usual
        return (axes.flatten(2, -2) @ self._reach(offsets)).reshape(*axes.shape[:-1], COUNT)

    def mirrored(self, poses: Tensor) -> Tensor:
        """The left-right mirror image of poses, or of their `free_part`."""
        mirror = self.mirror if poses.shape[-1] == len(self.mirror) else free_part(free_part(self.mirror).T)
        x, y, z = (poses @ mirror).unbind()
        return torch.stack([-x, y, z])

    def _reach(self, offsets: Tensor) -> Tensor:
        """(B, 57, 19): how far each joint lies along each axis."""
        along_axes = (offsets[..., None] * self.parent_axes).sum(2)
        return (along_axes.mT @ self.links).reshape(-1, 3 * COUNT, COUNT)


def mixing(sources: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """What to multiply poses by, (B, 58, 58), to give each joint the rotation of `sources`, (B, 19), times `turns`."""
    count = len(sources)
    blocks = np.zeros((count, 3, COUNT, 3, COUNT), np.float32)
    blocks[np.arange(count)[:, None], :, sources, :, np.arange(COUNT)] = AXES.mT @ turns @ AXES
    matrices = np.pad(blocks.reshape(count, 3 * COUNT, -1), ((0, 0), (0, 1), (0, 1)))
    matrices[:, -1, -1] = 1
    return matrices


def straightened(vectors: Tensor) -> Tensor:
    """Whole poses from rough bone axes, (3, ..., 38), by Gram-Schmidt. Any further vectors are passed through."""
    along, across, rest = vectors.split([COUNT, COUNT, vectors.shape[-1] - FREE], -1)
    along = _unit(along.contiguous())
    across = _unit(across - along * (along * across).sum(0))
    (ax, ay, az), (bx, by, bz) = along.unbind(), across.unbind()
    return torch.cat([along, across, torch.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx]), rest], -1)


def free_part(poses: Tensor) -> Tensor:
    """The vectors that determine a pose, (3, ..., 39): two axes for each joint, and the hips' position."""
    return torch.cat([poses[..., :FREE], poses[..., -1:]], -1)


def heading(left: Tensor, forward: Tensor) -> Tensor:
    """The cosine and sine, (2, ...), of `scene.pose.heading_rad`, from a rotation's X and Z axes, (3, ...)."""
    return _unit(torch.stack([left[0] + forward[2] + 1e-5, forward[0] - left[2]]))


def hips_heading(poses: Tensor) -> Tensor:
    """The cosine and sine, (2, ..., 1), of the direction in which the hips face."""
    return heading(poses[..., FREE : FREE + 1], poses[..., COUNT : COUNT + 1])


def to_heading(vectors: Tensor, facing: Tensor) -> Tensor:
    return from_heading(vectors, (facing[0], -facing[1]))


def from_heading(vectors: Tensor, facing: Tensor | tuple[Tensor, Tensor]) -> Tensor:
    (x, y, z), cosine, sine = vectors.unbind(), facing[0], facing[1]
    return torch.stack([torch.addcmul(x * cosine, z, sine), y, torch.addcmul(z * cosine, x, -sine)])


def lengths(vectors: Tensor) -> Tensor:
    return ((vectors * vectors).sum(0) + 1e-12).sqrt()


def _unit(vectors: Tensor) -> Tensor:
    return vectors * ((vectors * vectors).sum(0) + 1e-12).rsqrt()
