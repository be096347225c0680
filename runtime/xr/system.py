"""Finds the OpenXR runtime and its headset."""

from contextlib import suppress

import xr

from ...capture.xr import sensors
from ...render.xr.binding import EGL_ENABLE, OPENGL
from ...scene.errors import VisavisError
from ..text import plain

PRESENCE = "XR_EXT_user_presence"
WANTED = {OPENGL, EGL_ENABLE, PRESENCE, *sensors.EXTENSIONS}
NO_RUNTIME = (
    "no OpenXR runtime answers\n"
    "Start your headset's own (such as SteamVR, Meta Quest Link, Monado or WiVRn), and make it the active one."
)


class NoHeadset(VisavisError):
    """The runtime answers, so a headset may yet be plugged in."""


class System:
    def __init__(self) -> None:
        try:
            offered = {each.extension_name.decode() for each in xr.enumerate_instance_extension_properties()}
            self.extensions = WANTED & offered
            about = xr.ApplicationInfo("Visavis")
            wanted = xr.InstanceCreateInfo(application_info=about, enabled_extension_names=sorted(self.extensions))
            self.instance = xr.create_instance(wanted)
        except xr.XrException as error:
            raise VisavisError(NO_RUNTIME) from error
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
        """This ends the session and all else that was made from the instance."""
        with suppress(xr.XrException):
            xr.destroy_instance(self.instance)
