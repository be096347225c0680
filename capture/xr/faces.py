"""The face trackers of Meta, Android XR and HTC."""

import ctypes
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import xr

from .controllers import extension_function
from .expressions import FACS, FACS_WITH_TONGUE, HTC_EYES, HTC_LIPS, LOOKS, mapping

FaceTracker = Callable[[int], np.ndarray | None]  # from a time in nanoseconds to 52 weights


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
EXTENSIONS = tuple(_MAKERS)
