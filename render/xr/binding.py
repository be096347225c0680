"""Tells an OpenXR runtime of the calling thread's OpenGL context: by WGL, GLX or EGL."""

import ctypes
import sys

import xr

OPENGL, EGL_ENABLE = "XR_KHR_opengl_enable", "XR_MNDX_egl_enable"


def uses_egl() -> bool:
    """As with no window, and on Wayland."""
    if sys.platform != "linux":
        return False
    from OpenGL import EGL

    return bool(EGL.eglGetCurrentContext())


def graphics_binding() -> ctypes.Structure:
    return _egl() if uses_egl() else _glx() if sys.platform == "linux" else _wgl()


def _wgl() -> ctypes.Structure:
    from OpenGL import WGL

    return xr.GraphicsBindingOpenGLWin32KHR(WGL.wglGetCurrentDC(), WGL.wglGetCurrentContext())


def _glx() -> ctypes.Structure:
    from OpenGL import GLX

    # With no configuration, as in pyopenxr's own binding: asking Mesa 25 for a context's can end the process.
    display, drawable, context = GLX.glXGetCurrentDisplay(), GLX.glXGetCurrentDrawable(), GLX.glXGetCurrentContext()
    return xr.GraphicsBindingOpenGLXlibKHR(display, glx_drawable=drawable, glx_context=context)


def _egl() -> ctypes.Structure:
    from OpenGL import EGL

    display, context = EGL.eglGetCurrentDisplay(), EGL.eglGetCurrentContext()
    number, count, config = ctypes.c_int(), ctypes.c_int(), EGL.EGLConfig()
    EGL.eglQueryContext(display, context, EGL.EGL_CONFIG_ID, ctypes.pointer(number))
    wanted = (ctypes.c_int * 3)(EGL.EGL_CONFIG_ID, number.value, EGL.EGL_NONE)
    EGL.eglChooseConfig(display, wanted, ctypes.pointer(config), 1, ctypes.pointer(count))
    find = ctypes.cast(ctypes.CDLL("libEGL.so.1").eglGetProcAddress, xr.PFN_xrEglGetProcAddressMNDX)
    return xr.GraphicsBindingEGLMNDX(find, display, config, context)
