"""The OpenXR system and session: states, frames, and reconnecting when the runtime has gone."""

import ctypes
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from time import perf_counter
from typing import TypeVar

import xr

from ...capture.xr import sensors
from ...capture.xr.controllers import extension_function
from ...capture.xr.reading import XrReading
from ...capture.xr.sensors import Sensors
from ...render.gl.objects import Target
from ...render.xr.swapchain import EGL_ENABLE, OPENGL, Swapchain, graphics_binding, uses_egl
from ...scene.errors import VisavisError, refusing
from ..options import Size
from ..text import plain
from .loader import hushed

PRESENCE = "XR_EXT_user_presence"
WANTED = {OPENGL, EGL_ENABLE, PRESENCE, *sensors.EXTENSIONS}
NO_RUNTIME = (
    "no OpenXR runtime answers\n"
    "Start your headset's own (such as SteamVR, Meta Quest Link, Monado or WiVRn), and make it the active one."
)
State = xr.SessionState
Event = TypeVar("Event", bound=ctypes.Structure)
RETRY_S = 2.0
LOST_S = 0.5  # tracking that drops out for less is not worth a word


class NoHeadset(VisavisError):
    """The runtime is there but has no headset, so it is worth asking again."""


class XrSystem:
    def __init__(self) -> None:
        with refusing(NO_RUNTIME, xr.XrException):
            offered = {each.extension_name.decode() for each in xr.enumerate_instance_extension_properties()}
            self.extensions = WANTED & offered
            about = xr.ApplicationInfo("Visavis")
            wanted = xr.InstanceCreateInfo(application_info=about, enabled_extension_names=sorted(self.extensions))
            self.instance = xr.create_instance(wanted)
        try:
            self.runtime_name = plain(xr.get_instance_properties(self.instance).runtime_name.decode(errors="replace"))
            self.id = xr.get_system(self.instance)
            self.name = plain(xr.get_system_properties(self.instance, self.id).system_name.decode(errors="replace"))
        except xr.XrException as error:
            self.close()
            raise NoHeadset("the OpenXR runtime finds no headset\nConnect it and switch it on.") from error

    def check_graphics(self, egl: bool) -> None:
        if OPENGL not in self.extensions:
            raise VisavisError(f"{self.runtime_name} takes no OpenGL\nMake another runtime, such as SteamVR, active.")
        if egl and EGL_ENABLE not in self.extensions:
            raise VisavisError(f"{self.runtime_name} takes no EGL\nRun in a window on X11 or XWayland, not --headless.")

    def close(self) -> None:
        """Destroy the OpenXR instance, and with it the session and all else that was made from it."""
        with suppress(xr.XrException):
            xr.destroy_instance(self.instance)


class XrSession:
    """An OpenXR session and its swapchains, in the calling thread's OpenGL context."""

    def __init__(self) -> None:
        self.state = State.IDLE
        self.running = False  # frames must be taken, even while nobody sees them
        self.moved = False  # the runtime has recentred; whoever acts on that clears it
        self._present, self._moves_ns = True, 0
        with ExitStack() as opened:
            self.system = XrSystem()
            opened.callback(self.system.close)
            self.system.check_graphics(uses_egl())
            try:
                self._open(self.system, opened)
            except xr.XrException as error:
                advice = "Check that the headset is connected, and that Python uses the GPU that drives it."
                raise VisavisError(f"the OpenXR runtime gives no session ({type(error).__name__})\n{advice}") from error
            self.close = opened.pop_all().close

    @property
    def worn(self) -> bool:
        return self._present and self.state in (State.VISIBLE, State.FOCUSED)

    def poll(self) -> None:
        while True:
            try:
                self._obey(xr.poll_event(self.system.instance))
            except xr.EventUnavailable:
                return

    @property
    def sizes(self) -> list[Size]:
        """The largest size of each eye's picture."""
        return [swapchain.size for swapchain in self._swapchains]

    def begin_frame(self) -> tuple[XrReading | None, bool]:
        """Wait for the runtime's next frame. Returns the reading for its display time, and whether to draw it."""
        frame = xr.wait_frame(self._handle)
        with suppress(xr.exception.FrameDiscarded):
            xr.begin_frame(self._handle)
        self._time_ns = frame.predicted_display_time
        if 0 < self._moves_ns <= self._time_ns:
            self.moved, self._moves_ns = True, 0
        reading = self.sensors.read(self._time_ns) if self.worn else None
        return reading, bool(reading and frame.should_render)

    def end_frame(self, pictures: Sequence[Target]) -> None:
        """Submit the frame, with a picture for each eye or with none."""
        views = [
            xr.CompositionLayerProjectionView(view.pose, view.fov, swapchain.send(picture))
            for picture, view, swapchain in zip(pictures, self.sensors.views, self._swapchains, strict=False)
        ]
        layers = [ctypes.pointer(xr.CompositionLayerProjection(space=self.sensors.space, views=views))] if views else []
        xr.end_frame(self._handle, xr.FrameEndInfo(self._time_ns, self._blend, layers=layers))

    def _open(self, system: XrSystem, opened: ExitStack) -> None:
        ask = extension_function(system.instance, "xrGetOpenGLGraphicsRequirementsKHR")
        ask(system.instance, system.id, xr.GraphicsRequirementsOpenGLKHR())  # a runtime refuses whoever has not
        binding = graphics_binding()
        wanted = xr.SessionCreateInfo(system_id=system.id, next=ctypes.addressof(binding))
        self._handle = xr.create_session(system.instance, wanted)
        self.sensors = Sensors(self._handle, system.extensions)
        stereo = system.instance, system.id, xr.ViewConfigurationType.PRIMARY_STEREO
        self._blend = xr.enumerate_environment_blend_modes(*stereo)[0]
        self._swapchains: list[Swapchain] = []
        for view in xr.enumerate_view_configuration_views(*stereo):
            size = view.recommended_image_rect_width, view.recommended_image_rect_height
            self._swapchains.append(Swapchain(self._handle, size))
            opened.callback(self._swapchains[-1].release)

    def _obey(self, event: xr.EventDataBuffer) -> None:
        kind, kinds = event._type, xr.StructureType  # `type` raises on an event that pyopenxr does not know
        if kind == kinds.EVENT_DATA_SESSION_STATE_CHANGED:
            self.state = State(_as(event, xr.EventDataSessionStateChanged).state)
            if self.state == State.READY:
                xr.begin_session(self._handle, xr.SessionBeginInfo())
                self.running = True
            elif self.state == State.STOPPING:
                self.running = False
                xr.end_session(self._handle)
            elif self.state == State.LOSS_PENDING:
                raise xr.SessionLostError
        elif kind == kinds.EVENT_DATA_INSTANCE_LOSS_PENDING:
            raise xr.InstanceLostError
        elif kind == kinds.EVENT_DATA_USER_PRESENCE_CHANGED_EXT:
            self._present = bool(_as(event, xr.EventDataUserPresenceChangedEXT).is_user_present)
        elif kind == kinds.EVENT_DATA_REFERENCE_SPACE_CHANGE_PENDING:
            self._moves_ns = max(_as(event, xr.EventDataReferenceSpaceChangePending).change_time, 1)


def _as(event: xr.EventDataBuffer, kind: type[Event]) -> Event:
    return kind.from_buffer(event)


class XrConnection:
    """Keeps an OpenXR session going through restarts of the runtime. If `needed`, a missing runtime raises."""

    def __init__(self, tell: Callable[[str], None], needed: bool, way_back: str) -> None:
        self.session: XrSession | None = None
        self._tell, self._needed, self._way_back = tell, needed, way_back
        self._due_s, self._told = 0.0, ""
        self._was_worn, self._tracked_s = False, math.inf

    @property
    def worn(self) -> bool:
        return self.session is not None and self.session.worn

    def begin_frame(self) -> XrReading | None:
        """Follow the runtime, and wait for its frame. A reading means that it wants pictures, through `end_frame`."""
        if self.session is None and perf_counter() >= self._due_s:
            self._open()
        if (session := self.session) is None:
            return None
        try:
            session.poll()
            reading, wanted = session.begin_frame() if session.running else (None, False)
            if session.running and not wanted:
                session.end_frame(())
        except xr.XrException as error:
            self._lose(error)
            return None
        if session.state == State.EXITING:  # asking again would start a runtime that the user has just closed
            self._drop(f"The OpenXR runtime has closed VR. All else carries on. {self._way_back}".strip(), math.inf)
        elif session.worn:
            self._was_worn, now_s = True, perf_counter()
            self._tracked_s = now_s if reading and reading.tracked else min(self._tracked_s, now_s)
            lost = "The headset has lost tracking. Check the light, and that nothing covers its sensors."
            self._report(lost if now_s - self._tracked_s > LOST_S else f"In VR, on {session.system.name}.")
        elif self._was_worn:
            self._tracked_s = math.inf
            self._report("The headset is off. All else carries on, and VR resumes when you put it on.")
        return reading if wanted else None

    def end_frame(self, pictures: Sequence[Target], buzzing: int | None) -> None:
        """Submit the frame. `buzzing` is the hand, if any, whose controller gives a haptic click."""
        assert self.session
        try:
            if buzzing is not None:
                self.session.sensors.controllers.buzz(buzzing)
            self.session.end_frame(pictures)
        except xr.XrException as error:
            self._lose(error)

    def retry(self) -> None:
        """Ask for VR again after the runtime has closed it."""
        if math.isinf(self._due_s):
            self._due_s, self._told = 0.0, ""

    def close(self) -> None:
        if self.session:
            with hushed():
                self.session.close()
        self.session, self._was_worn, self._tracked_s = None, False, math.inf

    def _open(self) -> None:
        needed, self._needed = self._needed, False
        try:
            with hushed():
                self.session = XrSession()
        except VisavisError as error:
            if needed and not isinstance(error, NoHeadset):
                raise VisavisError(f"--xr: {error}") from error
            if not self._told:
                self._report("Waiting for VR: {}. {}".format(*str(error).split("\n")))
            self._due_s = perf_counter() + RETRY_S

    def _lose(self, error: Exception) -> None:
        self._drop(f"The OpenXR runtime has stopped ({type(error).__name__}). VR resumes when it is back.", RETRY_S)

    def _drop(self, message: str, retry_s: float) -> None:
        self.close()
        self._due_s = perf_counter() + retry_s
        self._report(message)

    def _report(self, message: str) -> None:
        if message != self._told:
            self._told = message
            self._tell(message)
