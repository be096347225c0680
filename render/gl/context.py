"""An OpenGL 3.3 core context with no window."""

import ctypes
import functools
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ...scene.errors import VisavisError

_PLATFORM_SURFACELESS = 0x31DD


def make_headless_current() -> None:
    """Make this process's one windowless context current on the calling thread."""
    _headless_context()()


@functools.cache
def _headless_context() -> Callable[[], object]:
    if sys.platform == "linux":
        return _egl_context()
    import imgui_bundle  # noqa: F401 (it points glfw at ImGui's copy of the library, which a later window needs)

    # isort: split
    import glfw

    return functools.partial(glfw.make_context_current, create_glfw_window((64, 64)))


def _egl_context() -> Callable[[], object]:
    try:
        from OpenGL import EGL, error
    except (ImportError, AttributeError, OSError) as cause:
        raise VisavisError("OpenGL: EGL is missing. On Debian: apt install libegl1 libgl1 libgl1-mesa-dri") from cause

    def integers(*values: int) -> ctypes.Array[ctypes.c_int]:
        return (ctypes.c_int * (len(values) + 1))(*values, EGL.EGL_NONE)

    def make_current(display: object, context: object) -> None:
        EGL.eglBindAPI(EGL.EGL_OPENGL_API)  # each thread has its own
        with suppress(error.Error):
            if EGL.eglMakeCurrent(display, EGL.EGL_NO_SURFACE, EGL.EGL_NO_SURFACE, context):
                return
        # With no context, every later call would do nothing and report no error.
        raise VisavisError("OpenGL: another thread or a window is drawing; draw from one thread, one way at a time")

    version = EGL.EGL_CONTEXT_MAJOR_VERSION, 3, EGL.EGL_CONTEXT_MINOR_VERSION, 3
    core = integers(*version, EGL.EGL_CONTEXT_OPENGL_PROFILE_MASK, EGL.EGL_CONTEXT_OPENGL_CORE_PROFILE_BIT)
    wanted = integers(EGL.EGL_SURFACE_TYPE, EGL.EGL_PBUFFER_BIT, EGL.EGL_RENDERABLE_TYPE, EGL.EGL_OPENGL_BIT)
    # Mesa needs the surfaceless platform; NVIDIA's default display works with no screen.
    for find_display in (
        lambda: EGL.eglGetPlatformDisplay(_PLATFORM_SURFACELESS, EGL.EGL_DEFAULT_DISPLAY, None),
        lambda: EGL.eglGetDisplay(EGL.EGL_DEFAULT_DISPLAY),
    ):
        try:
            display, config, count = find_display(), EGL.EGLConfig(), ctypes.c_int()
            if not EGL.eglInitialize(display, None, None):
                continue
            EGL.eglChooseConfig(display, wanted, ctypes.pointer(config), 1, ctypes.pointer(count))
            EGL.eglBindAPI(EGL.EGL_OPENGL_API)
            context = EGL.eglCreateContext(display, config, EGL.EGL_NO_CONTEXT, core)
        except error.Error:
            continue
        if context:
            return functools.partial(make_current, display, context)
    raise VisavisError("OpenGL: EGL gives no 3.3 core context. On Debian: apt install libegl-mesa0 libgl1-mesa-dri")


def create_glfw_window(size: tuple[int, int]) -> Any:
    """A hidden GLFW window with a 3.3 core context, which is not yet current."""
    import glfw

    glfw.ERROR_REPORTING = "raise"
    try:
        glfw.init()
        glfw.window_hint(glfw.VISIBLE, False)
        glfw.window_hint(glfw.CONTEXT_VERSION_MAJOR, 3)
        glfw.window_hint(glfw.CONTEXT_VERSION_MINOR, 3)
        glfw.window_hint(glfw.OPENGL_PROFILE, glfw.OPENGL_CORE_PROFILE)
        glfw.window_hint(glfw.OPENGL_FORWARD_COMPAT, True)  # macOS gives no core context without it
        return glfw.create_window(*size, "Visavis", None, None)
    except glfw.GLFWError as cause:
        reason = str(cause).partition(" b")[2][1:-1] or cause  # it comes as: (65550) b'X11: ...'
        raise VisavisError(f"cannot open a window: {reason}\nWith no screen, use --headless --out FILE.") from cause
    finally:
        glfw.ERROR_REPORTING = "log"
