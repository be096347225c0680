"""The face trackers of Meta, Android XR and HTC."""

import ctypes
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import xr

from .controllers import extension_function
from .expressions import FACS, FACS_WITH_TONGUE, HTC_EYES, HTC_LIPS, LOOKS, mapping

FaceTracker = Callable[[int], np.ndarray | None]  # from a time in nanoseconds to 52 weights


def face_trackers(session: xr.Session, extensions: set[str]) -> Iterator[FaceTracker]:
    """Those that this headset has, and that its wearer allows. They end with the session."""
    for extension, makers in _MAKERS.items():
        found = False
        for make in makers if extension in extensions else ():
            try:
                tracker = make(session)
            except xr.exception.ErrorResult:  # a runtime lists an extension whatever headset is plugged in
                continue
            found = True
            yield tracker
        if found:
            return


def _floats(count: int) -> ctypes.Array[ctypes.c_float]:
    return (ctypes.c_float * count)()


def _fb2(session: xr.Session) -> FaceTracker:
    sources = [xr.FaceTrackingDataSource2FB.VISUAL, xr.FaceTrackingDataSource2FB.AUDIO]
    tracker = xr.create_face_tracker2_fb(session, xr.FaceTrackerCreateInfo2FB(requested_data_sources=sources))
    matrix = mapping(FACS_WITH_TONGUE, xr.FaceExpression2FB.__members__)
    state = xr.FaceExpressionWeights2FB(weights=_floats(matrix.shape[1]), confidences=_floats(2))
    get = extension_function(session.instance, "xrGetFaceExpressionWeights2FB")

    def read(time_ns: int) -> np.ndarray | None:
        get(tracker, xr.FaceExpressionInfo2FB(time_ns), state)
        return _of_meta(matrix @ state.weights, state)

    return read


def _fb(session: xr.Session) -> FaceTracker:
    tracker = xr.create_face_tracker_fb(session, xr.FaceTrackerCreateInfoFB())
    matrix = mapping(FACS, xr.FaceExpressionFB.__members__)
    state = xr.FaceExpressionWeightsFB(weights=_floats(matrix.shape[1]), confidences=_floats(2))
    get = extension_function(session.instance, "xrGetFaceExpressionWeightsFB")

    def read(time_ns: int) -> np.ndarray | None:
        get(tracker, xr.FaceExpressionInfoFB(time_ns), state)
        return _of_meta(matrix @ state.weights, state.status)

    return read


def _of_meta(weights: np.ndarray, status: xr.FaceExpressionStatusFB) -> np.ndarray | None:
    if not status.is_eye_following_blendshapes_valid:
        weights[LOOKS] = np.nan
    return weights if status.is_valid else None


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
    "XR_FB_face_tracking2": [_fb2],
    "XR_FB_face_tracking": [_fb],
    "XR_ANDROID_face_tracking": [_android],
    "XR_HTC_facial_tracking": [partial(_htc, eyes=True), partial(_htc, eyes=False)],
}
EXTENSIONS = tuple(_MAKERS)
