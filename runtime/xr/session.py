"""One OpenXR session: its states, and its frames. A runtime that has gone raises `xr.XrException`."""

import ctypes
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import TypeVar

import xr

from ...capture.xr.reading import Reading
from ...capture.xr.sensors import Sensors
from ...capture.xr.spaces import extension_function
from ...render.gl import Target
from ...render.xr.binding import graphics_binding, uses_egl
from ...render.xr.swapchain import Swapchain
from ...scene.errors import VisavisError
from ..options import Size
from .system import System

State = xr.SessionState
Event = TypeVar("Event", bound=ctypes.Structure)


class Session:
    """It draws with the calling thread's OpenGL context."""

    def __init__(self) -> None:
        self.state = State.IDLE
        self.running = False  # frames must be taken, even while nobody sees them
        self.moved = False  # the runtime has recentred; whoever acts on that clears it
        self._present, self._moves_ns = True, 0
        with ExitStack() as opened:
            self.system = System()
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

    def begin_frame(self) -> tuple[Reading | None, bool]:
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
        """With a picture for each eye, or none."""
        views = [
            xr.CompositionLayerProjectionView(view.pose, view.fov, swapchain.send(picture))
            for picture, view, swapchain in zip(pictures, self.sensors.views, self._swapchains, strict=False)
        ]
        layers = [ctypes.pointer(xr.CompositionLayerProjection(space=self.sensors.space, views=views))] if views else []
        xr.end_frame(self._handle, xr.FrameEndInfo(self._time_ns, self._blend, layers=layers))

    def _open(self, system: System, opened: ExitStack) -> None:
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
