"""Poses out of OpenXR, and the extension calls that pyopenxr cannot make."""

import ctypes
from collections.abc import Callable

import numpy as np
import xr

from ...scene.pose import RigidPose

VALID = int(xr.SpaceLocationFlags.POSITION_VALID_BIT | xr.SpaceLocationFlags.ORIENTATION_VALID_BIT)


def pose_of(pose: xr.Posef) -> RigidPose:
    x, y, z, w, *position = np.frombuffer(pose, np.float32).tolist()
    across = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return RigidPose(np.eye(3) + 2 * w * across + 2 * across @ across, np.array(position))


def locate(space: xr.Space, base: xr.Space, time_ns: int) -> RigidPose | None:
    location = xr.locate_space(space, base, time_ns)
    return pose_of(location.pose) if int(location.location_flags) & VALID == VALID else None


def extension_function(instance: xr.Instance, name: str) -> Callable[..., None]:
    """pyopenxr's own wrappers give these no arrays to fill. Structures are passed by reference."""
    function = ctypes.cast(xr.get_instance_proc_addr(instance, name), getattr(xr, f"PFN_{name}"))

    def call(*arguments: object) -> None:
        if (result := xr.check_result(xr.Result(function(*arguments)))).is_exception():
            raise result

    return call
