"""Reads all that an OpenXR session tracks at one predicted time, with the face trackers of Meta, Android XR and HTC."""

import ctypes
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import xr

from ...scene.pose import RigidPose
from . import controllers
from .controllers import VALID, extension_function, locate, pose_of
from .expressions import FACS, FACS_WITH_TONGUE, HTC_EYES, HTC_LIPS, LOOKS, mapping, merged
from .reading import JOINTS, POINTS, Eye, XrHand, XrReading, bare, tracked

FaceTracker = Callable[[int], np.ndarray | None]  # from a time in nanoseconds to 52 weights
HANDS, LOCAL_FLOOR = "XR_EXT_hand_tracking", "XR_EXT_local_floor"
_JOINT = np.dtype([("flags", "u8"), ("rotation", "f4", 4), ("position", "f4", 3), ("radius", "f4")])


def face_trackers(session: xr.Session, extensions: set[str]) -> list[FaceTracker]:
    """The trackers of the first extension that this headset has and its wearer allows. They end with the session."""
    trackers: list[FaceTracker] = []
    for extension, makers in _MAKERS.items():
        for make in makers if extension in extensions and not trackers else ():
            with suppress(xr.exception.ErrorResult):  # a runtime lists an extension whatever headset is plugged in
                trackers.append(make(session))
    return trackers


def _floats(count: int) -> ctypes.Array[ctypes.c_float]:
    return (ctypes.c_float * count)()


def _meta(session: xr.Session, version: str) -> FaceTracker:
    """`version` is "2" or "", as in the names of the two extensions' types."""
    if version:
        sources = [xr.FaceTrackingDataSource2FB.VISUAL, xr.FaceTrackingDataSource2FB.AUDIO]
        tracker = xr.create_face_tracker2_fb(session, xr.FaceTrackerCreateInfo2FB(requested_data_sources=sources))
    else:
        tracker = xr.create_face_tracker_fb(session, xr.FaceTrackerCreateInfoFB())
    names, state_type, info_type = (getattr(xr, f"FaceExpression{kind}{version}FB") for kind in ("", "Weights", "Info"))
    matrix = mapping(FACS_WITH_TONGUE if version else FACS, names.__members__)
    state = state_type(weights=_floats(matrix.shape[1]), confidences=_floats(2))
    get = extension_function(session.instance, f"xrGetFaceExpressionWeights{version}FB")

    def read(time_ns: int) -> np.ndarray | None:
        get(tracker, info_type(time_ns), state)
        weights, status = matrix @ state.weights, state if version else state.status
        if not status.is_eye_following_blendshapes_valid:
            weights[LOOKS] = np.nan
        return weights if status.is_valid else None

    return read


def _android(session: xr.Session) -> FaceTracker:
    tracker = xr.create_face_tracker_android(session, xr.FaceTrackerCreateInfoANDROID())
    matrix = mapping(FACS_WITH_TONGUE, xr.FaceParameterIndicesANDROID.__members__)
    weights = _floats(matrix.shape[1])
    state = xr.FaceStateANDROID(len(weights), parameters=weights)
    get = extension_function(session.instance, "xrGetFaceStateANDROID")

    def read(time_ns: int) -> np.ndarray | None:
        get(tracker, xr.FaceStateGetInfoANDROID(time_ns), state)
        return matrix @ weights if state.is_valid else None

    return read


def _htc(session: xr.Session, eyes: bool) -> FaceTracker:
    kind = xr.FacialTrackingTypeHTC.EYE_DEFAULT if eyes else xr.FacialTrackingTypeHTC.LIP_DEFAULT
    tracker = xr.create_facial_tracker_htc(session, xr.FacialTrackerCreateInfoHTC(kind))
    table, names = (HTC_EYES, xr.EyeExpressionHTC) if eyes else (HTC_LIPS, xr.LipExpressionHTC)
    matrix = mapping(table, names.__members__)
    state = xr.FacialExpressionsHTC(expression_weightings=_floats(matrix.shape[1]))
    get = extension_function(session.instance, "xrGetFacialExpressionsHTC")

    def read(time_ns: int) -> np.ndarray | None:
        state.sample_time = time_ns  # Monado reads it, though the specification only writes it
        get(tracker, state)
        return matrix @ state.expression_weightings if state.is_active else None

    return read


_MAKERS: dict[str, list[Callable[[xr.Session], FaceTracker]]] = {
    "XR_FB_face_tracking2": [partial(_meta, version="2")],
    "XR_FB_face_tracking": [partial(_meta, version="")],
    "XR_ANDROID_face_tracking": [_android],
    "XR_HTC_facial_tracking": [partial(_htc, eyes=True), partial(_htc, eyes=False)],
}
FACE_EXTENSIONS = tuple(_MAKERS)
EXTENSIONS = (HANDS, LOCAL_FLOOR, *controllers.EXTENSIONS, *FACE_EXTENSIONS)


class Sensors:
    def __init__(self, session: xr.Session, extensions: set[str]) -> None:
        self._session, kinds = session, xr.ReferenceSpaceType
        offered = list(xr.enumerate_reference_spaces(session))
        kind = next((each for each in (kinds.STAGE, kinds.LOCAL_FLOOR) if each in offered), kinds.LOCAL)
        self._floor_known = kind != kinds.LOCAL
        self.space = xr.create_reference_space(session, xr.ReferenceSpaceCreateInfo(kind))
        self._view = xr.create_reference_space(session, xr.ReferenceSpaceCreateInfo(kinds.VIEW))
        self.controllers = controllers.Controllers(session, extensions)
        self._faces = face_trackers(session, extensions)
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
