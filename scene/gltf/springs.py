"""A VRM's spring bones, numbered on from a figure's."""

import numpy as np

from ..character.value import MAX_COLLIDERS, MAX_SPRINGS, Springs
from ..errors import VisavisError
from ..figure import BONE_COUNT
from .document import Json
from .nodes import Nodes

_LAST_BONE_M = 0.07  # version 0.x gives a bone with no child this length


def read_springs(
    given: Json, nodes: Nodes, bones: dict[int, int], loose: dict[int, int], turn: np.ndarray
) -> tuple[Springs, np.ndarray]:
    """The springs, and the bone that each node follows. `turn` stood the nodes up.

    `bones` has the humanoid's nodes, and `loose` a bone for every node that hangs from none of those.
    """
    joints: dict[int, tuple[Json, int | None, list[int]]] = {}
    for spring in given.get("springs", []):
        for joint, tail in zip(spring["joints"], spring["joints"][1:], strict=False):
            if joint["node"] not in bones:
                joints[joint["node"]] = joint, tail["node"], spring.get("colliderGroups", [])
    order, colliders = [node for node in nodes.order if node in joints], given.get("colliders", [])
    if len(order) > MAX_SPRINGS or len(colliders) > MAX_COLLIDERS:
        raise VisavisError(
            f"it has over {MAX_SPRINGS:,} spring bones or {MAX_COLLIDERS} colliders, which are the limits"
        )
    swinging = set(nodes.below(order))
    own = {node: bone for node, bone in loose.items() if node not in swinging} | bones
    follows = nodes.inherited(own | {node: BONE_COUNT + index for index, node in enumerate(order)}, -1)
    ends, settings, hits = (
        np.zeros((len(order), 2, 3)),
        np.zeros((len(order), 6)),
        np.zeros((len(order), len(colliders))),
    )
    for index, node in enumerate(order):
        (joint, tail, groups), head = joints[node], nodes.places[node]
        onward = head - nodes.places[nodes.parents[node]]
        ends[index] = (
            head,
            head + onward * _LAST_BONE_M / (np.linalg.norm(onward) + 1e-9) if tail is None else nodes.places[tail],
        )
        gravity = joint.get("gravityPower", 0) * turn @ joint.get("gravityDir", (0, -1, 0))
        settings[index] = joint.get("stiffness", 1), joint.get("dragForce", 0.5), joint.get("hitRadius", 0), *gravity
        for group in set(groups):
            hits[index, list(given["colliderGroups"][group]["colliders"])] = 1
    parents = [follows[parent] if (parent := nodes.parents[node]) >= 0 else loose[node] for node in order]
    # A collider on a swinging bone stays with the joint that the swing hangs from.
    carriers = nodes.inherited(loose | bones, -1)[[collider["node"] for collider in colliders]]
    capsules = np.array([_capsule(collider, nodes) for collider in colliders]).reshape(-1, 7)
    return Springs(np.array(parents, int), ends, settings, carriers, capsules, hits), follows


def _capsule(collider: Json, nodes: Nodes) -> list[float]:
    shape = collider["shape"].get("sphere") or collider["shape"].get("capsule") or {}
    start = shape.get("offset", (0, 0, 0))
    return [
        *nodes.place(collider["node"], start),
        *nodes.place(collider["node"], shape.get("tail", start)),
        shape.get("radius", 0),
    ]
