"""Controllers and the eyes' gaze, which OpenXR gives through actions, and reading any pose out of OpenXR."""

import ctypes
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import xr

from ...scene.pose import RigidPose, from_quaternions
from .reading import XrHand, holding

VALID = int(xr.SpaceLocationFlags.POSITION_VALID_BIT | xr.SpaceLocationFlags.ORIENTATION_VALID_BIT)
SIDES = ("/user/hand/left", "/user/hand/right")
GAZE = "XR_EXT_eye_gaze_interaction"
TIP_M = 0.04  # the pen's, ahead of the aim pose, which is inside some controllers
BUZZ_NS = 15_000_000

_KINDS = {
    "hold": xr.ActionType.POSE_INPUT,
    "aim": xr.ActionType.POSE_INPUT,
    "draw": xr.ActionType.FLOAT_INPUT,
    "grab": xr.ActionType.FLOAT_INPUT,
    "move": xr.ActionType.VECTOR2F_INPUT,
    "accept": xr.ActionType.BOOLEAN_INPUT,
    "recentre": xr.ActionType.BOOLEAN_INPUT,
    "buzz": xr.ActionType.VIBRATION_OUTPUT,
}
_LETTERS = "x/click|a/click", "y/click|b/click"
# For draw, grab, move, accept and recentre. Where the hands differ, the left's is before the bar.
PROFILES = {
    "khr/simple_controller": ("select/click", "", "", "", "menu/click"),
    "oculus/touch_controller": ("trigger/value", "squeeze/value", "thumbstick", *_LETTERS),
    "valve/index_controller": ("trigger/value", "squeeze/value", "thumbstick", "a/click", "b/click"),
    "htc/vive_controller": ("trigger/value", "squeeze/click", "trackpad", "", "menu/click"),
    "microsoft/motion_controller": ("trigger/value", "squeeze/click", "thumbstick", "trackpad/click", "menu/click"),
    "hp/mixed_reality_controller": ("trigger/value", "squeeze/value", "thumbstick", *_LETTERS),
    "htc/vive_focus3_controller": ("trigger/value", "squeeze/click", "thumbstick", *_LETTERS),
    "bytedance/pico4_controller": ("trigger/value", "squeeze/value", "thumbstick", *_LETTERS),
}
EXTENSIONS = (
    GAZE,
    "XR_EXT_hp_mixed_reality_controller",
    "XR_HTC_vive_focus3_controller_interaction",
    "XR_BD_controller_interaction",
)


def pose_of(pose: xr.Posef) -> RigidPose:
    numbers = np.frombuffer(pose, np.float32).astype(float)
    return RigidPose(from_quaternions(numbers[:4]), numbers[4:])


def locate(space: xr.Space, base: xr.Space, time_ns: int) -> RigidPose | None:
    location = xr.locate_space(space, base, time_ns)
    return pose_of(location.pose) if int(location.location_flags) & VALID == VALID else None


def extension_function(instance: xr.Instance, name: str) -> Callable[..., None]:
    """An OpenXR extension's function, made to raise on failure. pyopenxr's wrappers give it no arrays to fill."""
    function = ctypes.cast(xr.get_instance_proc_addr(instance, name), getattr(xr, f"PFN_{name}"))

    def call(*arguments: object) -> None:
        if (result := xr.check_result(xr.Result(function(*arguments)))).is_exception():
            raise result

    return call


class Controllers:
    def __init__(self, session: xr.Session, extensions: set[str]) -> None:
        self._session, self._instance = session, session.instance
        self._sides = [self._path(side) for side in SIDES]
        self._plainest = self._path("/interaction_profiles/khr/simple_controller").value
        self._set = xr.create_action_set(self._instance, xr.ActionSetCreateInfo("visavis", "Visavis"))
        self._actions = {name: self._action(name, kind, self._sides) for name, kind in _KINDS.items()}
        for profile in PROFILES:
            self._suggest(profile, _bindings(profile))
        self._gaze: xr.Space | None = None
        if GAZE in extensions:
            self._actions["gaze"] = self._action("gaze", xr.ActionType.POSE_INPUT, [])
            if self._suggest("ext/eye_gaze_interaction", [("gaze", "/user/eyes_ext/input/gaze_ext/pose")]):
                self._gaze = self._space("gaze", 0)
        self._spaces = [(self._space("hold", side), self._space("aim", side)) for side in self._sides]
        xr.attach_session_action_sets(session, xr.SessionActionSetsAttachInfo(action_sets=[self._set]))
        self._sync = xr.ActionsSyncInfo(active_action_sets=[xr.ActiveActionSet(self._set)])
        self._asks = [{n: xr.ActionStateGetInfo(self._actions[n], side) for n in _KINDS} for side in self._sides]

    def sync(self) -> None:
        with suppress(xr.exception.SessionNotFocused):  # the runtime's own menu is up, and every action reads as idle
            xr.sync_actions(self._session, self._sync)

    def hand(self, side: int, base: xr.Space, time_ns: int) -> XrHand | None:
        grip, aim = (locate(space, base, time_ns) for space in self._spaces[side])
        if grip is None or aim is None:
            return None
        session, asks = self._session, self._asks[side]
        draw, grab = (xr.get_action_state_float(session, asks[name]).current_state for name in ("draw", "grab"))
        buttons = (bool(xr.get_action_state_boolean(session, asks[n]).current_state) for n in ("accept", "recentre"))
        stick = xr.get_action_state_vector2f(session, asks["move"]).current_state
        tip = RigidPose(aim.rotation, aim.apply(np.array([0, 0, -TIP_M])))
        return XrHand(holding(grip, side, draw, grab), tip, draw, grab, (stick.x, stick.y), *buttons)

    def imitated(self, side: int) -> bool:
        """Whether this hand has the simple controller profile, which runtimes use to emulate a bare hand."""
        profile = xr.get_current_interaction_profile(self._session, self._sides[side]).interaction_profile
        return bool(profile == self._plainest)

    def gaze(self, view: xr.Space, time_ns: int) -> np.ndarray | None:
        """The direction, (3,), in which the eyes look, in our head's frame."""
        pose = locate(self._gaze, view, time_ns) if self._gaze else None
        return None if pose is None else pose.rotation[:, 2] * (1, -1, 1)

    def buzz(self, side: int) -> None:
        where = xr.HapticActionInfo(self._actions["buzz"], self._sides[side])
        with suppress(xr.exception.SessionNotFocused):
            xr.apply_haptic_feedback(self._session, where, xr.HapticVibration(BUZZ_NS, amplitude=0.4))

    def _path(self, text: str) -> xr.Path:
        return xr.string_to_path(self._instance, text)

    def _action(self, name: str, kind: xr.ActionType, sides: list[xr.Path]) -> xr.Action:
        wanted = xr.ActionCreateInfo(name, kind, subaction_paths=sides or None, localized_action_name=name.title())
        return xr.create_action(self._set, wanted)

    def _space(self, name: str, side: xr.Path) -> xr.Space:
        return xr.create_action_space(self._session, xr.ActionSpaceCreateInfo(self._actions[name], side))

    def _suggest(self, profile: str, bindings: list[tuple[str, str]]) -> bool:
        """Suggest bindings for an interaction profile. Returns False if the runtime does not know it."""
        pairs = [xr.ActionSuggestedBinding(self._actions[name], self._path(path)) for name, path in bindings]
        wanted = xr.InteractionProfileSuggestedBinding(self._path(f"/interaction_profiles/{profile}"), None, pairs)
        try:
            xr.suggest_interaction_profile_bindings(self._instance, wanted)
        except xr.PathUnsupportedError:
            return False
        return True


def _bindings(profile: str) -> list[tuple[str, str]]:
    found = [("buzz", f"{side}/output/haptic") for side in SIDES]
    for name, path in zip(_KINDS, ("grip/pose", "aim/pose", *PROFILES[profile]), strict=False):
        found += [(name, f"{side}/input/{path.split('|')[-index]}") for index, side in enumerate(SIDES) if path]
    return found
