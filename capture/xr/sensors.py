"""Everything that a session tracks, read at one predicted time."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
import xr

from ...scene.pose import RigidPose
from . import controllers, faces
from .controllers import VALID, extension_function, locate, pose_of
from .expressions import merged
from .reading import JOINTS, POINTS, Eye, XrHand, XrReading, bare, tracked

HANDS, LOCAL_FLOOR = "XR_EXT_hand_tracking", "XR_EXT_local_floor"
EXTENSIONS = (HANDS, LOCAL_FLOOR, *controllers.EXTENSIONS, *faces.EXTENSIONS)
_JOINT = np.dtype([("flags", "u8"), ("rotation", "f4", 4), ("position", "f4", 3), ("radius", "f4")])


class Sensors:
    def __init__(self, session: xr.Session, extensions: set[str]) -> None:
        self._session, kinds = session, xr.ReferenceSpaceType
        offered = list(xr.enumerate_reference_spaces(session))
        kind = next((each for each in (kinds.STAGE, kinds.LOCAL_FLOOR) if each in offered), kinds.LOCAL)
        self._floor_known = kind != kinds.LOCAL
        self.space = xr.create_reference_space(session, xr.ReferenceSpaceCreateInfo(kind))
        self._view = xr.create_reference_space(session, xr.ReferenceSpaceCreateInfo(kinds.VIEW))
        self.controllers = controllers.Controllers(session, extensions)
        self._faces = faces.face_trackers(session, extensions)
        self._hands: list[xr.HandTrackerEXT] = []
        if HANDS in extensions:
            with suppress(xr.exception.ErrorResult):  # this headset has none, or its wearer has refused
                wanted = map(xr.HandTrackerCreateInfoEXT, (xr.HandEXT.LEFT, xr.HandEXT.RIGHT))
                self._hands = [xr.create_hand_tracker_ext(session, each) for each in wanted]
            self._locate_joints = extension_function(session.instance, "xrLocateHandJointsEXT")
            self._joints = (xr.HandJointLocationEXT * JOINTS)()
        self.views: list[xr.View] = []  # as the last reading found them, to be handed back with its pictures

    def read(self, time_ns: int) -> XrReading | None:
        """Everything that is tracked at `time_ns`; None while the runtime has no pose for the head."""
        self.controllers.sync()
        state, views = xr.locate_views(self._session, xr.ViewLocateInfo(display_time=time_ns, space=self.space))
        view, flags = locate(self._view, self.space, time_ns), int(state.view_state_flags)
        if view is None or flags & VALID != VALID:
            return None
        self.views = list(views)
        head = RigidPose(view.rotation * (-1, 1, -1), view.position)
        left, right = (self._hand(side, head, time_ns) for side in range(2))
        parts = []
        for read in self._faces:
            with suppress(xr.exception.ErrorResult):  # an unplugged face tracker must not end the session
                parts.append(read(time_ns))
        gaze, eyes = self.controllers.gaze(self._view, time_ns), tuple(map(_eye, views))
        sure = bool(flags & xr.ViewStateFlags.POSITION_TRACKED_BIT)
        return XrReading(time_ns / 1e9, head, eyes, (left, right), merged(parts), gaze, sure, self._floor_known)

    def _hand(self, side: int, head: RigidPose, time_ns: int) -> XrHand | None:
        """One hand, from its controller, its tracked joints, or both if the controller senses fingers."""
        held, points = self.controllers.hand(side, self.space, time_ns), self._points(side, time_ns)
        if points is None:
            return held
        if held is None or self.controllers.imitated(side):
            return bare(points, side, head.position)
        return replace(held, target=tracked(points, side))

    def _points(self, side: int, time_ns: int) -> np.ndarray | None:
        if not self._hands:
            return None
        found = xr.HandJointLocationsEXT(joint_locations=self._joints)
        self._locate_joints(self._hands[side], xr.HandJointsLocateInfoEXT(self.space, time_ns), found)
        joints = np.frombuffer(self._joints, _JOINT)[POINTS]
        seen = found.is_active and (joints["flags"] & VALID == VALID).all()
        return joints["position"].astype(float) if seen else None


def _eye(view: xr.View) -> Eye:
    fov = view.fov
    left, right, up, down = map(math.tan, (fov.angle_left, fov.angle_right, fov.angle_up, fov.angle_down))
    return Eye(pose_of(view.pose), (left, right, up, down))
