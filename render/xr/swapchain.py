"""Gives an OpenXR runtime the thread's OpenGL context (by WGL, GLX or EGL), and each eye's pictures."""

import ctypes
import sys

import xr
from OpenGL import GL

from ...scene.errors import VisavisError
from ..gl.objects import Target

OPENGL, EGL_ENABLE = "XR_KHR_opengl_enable", "XR_MNDX_egl_enable"
LONGEST_WAIT_NS = 2_000_000_000


def uses_egl() -> bool:
    """Whether the current OpenGL context is EGL's, as it is with no window and on Wayland."""
    if sys.platform != "linux":
        return False
    from OpenGL import EGL

    return bool(EGL.eglGetCurrentContext())


def graphics_binding() -> ctypes.Structure:
    """The structure that describes the current OpenGL context to the runtime."""
    if sys.platform != "linux":
        from OpenGL import WGL

        return xr.GraphicsBindingOpenGLWin32KHR(WGL.wglGetCurrentDC(), WGL.wglGetCurrentContext())
    if not uses_egl():
        from OpenGL import GLX

        # With no configuration, as in pyopenxr's own binding: asking Mesa 25 for a context's can end the process.
        display, drawable, context = GLX.glXGetCurrentDisplay(), GLX.glXGetCurrentDrawable(), GLX.glXGetCurrentContext()
        return xr.GraphicsBindingOpenGLXlibKHR(display, glx_drawable=drawable, glx_context=context)
    from OpenGL import EGL

    display, context = EGL.eglGetCurrentDisplay(), EGL.eglGetCurrentContext()
    number, count, config = ctypes.c_int(), ctypes.c_int(), EGL.EGLConfig()
    EGL.eglQueryContext(display, context, EGL.EGL_CONFIG_ID, ctypes.pointer(number))
    wanted = (ctypes.c_int * 3)(EGL.EGL_CONFIG_ID, number.value, EGL.EGL_NONE)
    EGL.eglChooseConfig(display, wanted, ctypes.pointer(config), 1, ctypes.pointer(count))
    find = ctypes.cast(ctypes.CDLL("libEGL.so.1").eglGetProcAddress, xr.PFN_xrEglGetProcAddressMNDX)
    return xr.GraphicsBindingEGLMNDX(find, display, config, context)


class Swapchain:
    """One eye's OpenXR swapchain. Our pictures are already sRGB, so they are copied unchanged into sRGB images."""

    def __init__(self, session: xr.Session, size: tuple[int, int]) -> None:
        if int(GL.GL_SRGB8_ALPHA8) not in list(xr.enumerate_swapchain_formats(session)):
            raise VisavisError("the OpenXR runtime takes no 8-bit sRGB images\nMake another runtime active.")
        uses = xr.SwapchainUsageFlags
        wanted = xr.SwapchainCreateInfo(
            usage_flags=uses.COLOR_ATTACHMENT_BIT | uses.TRANSFER_DST_BIT | uses.SAMPLED_BIT,
            format=GL.GL_SRGB8_ALPHA8,
            width=size[0],
            height=size[1],
            **dict.fromkeys(("sample_count", "face_count", "array_size", "mip_count"), 1),
        )
        self.size, self._handle = size, xr.create_swapchain(session, wanted)
        self._images = [each.image for each in xr.enumerate_swapchain_images(self._handle, xr.SwapchainImageOpenGLKHR)]
        self._framebuffer = GL.glGenFramebuffers(1)

    def send(self, picture: Target) -> xr.SwapchainSubImage:
        """Copy a picture of at most `size` into the next image, and release that to the runtime."""
        image = self._images[xr.acquire_swapchain_image(self._handle)]
        xr.wait_swapchain_image(self._handle, xr.SwapchainImageWaitInfo(LONGEST_WAIT_NS))
        GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, self._framebuffer)
        GL.glFramebufferTexture2D(GL.GL_FRAMEBUFFER, GL.GL_COLOR_ATTACHMENT0, GL.GL_TEXTURE_2D, image, 0)
        picture.copy_to(self._framebuffer)
        GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, 0)
        xr.release_swapchain_image(self._handle)
        return xr.SwapchainSubImage(self._handle, xr.Rect2Di(xr.Offset2Di(0, 0), xr.Extent2Di(*picture.size)))

    def release(self) -> None:
        """Free the framebuffer. The images themselves are freed with the session."""
        GL.glDeleteFramebuffers(1, [self._framebuffer])
