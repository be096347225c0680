"""The runtime's images for one eye."""

import xr
from OpenGL import GL

from ...scene.errors import VisavisError
from ..gl import Target

LONGEST_WAIT_NS = 2_000_000_000


class Swapchain:
    """Our pictures are sRGB already. They are copied unchanged into images that the runtime knows to be so."""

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
        """Hand over a picture of at most `size`."""
        image = self._images[xr.acquire_swapchain_image(self._handle)]
        xr.wait_swapchain_image(self._handle, xr.SwapchainImageWaitInfo(LONGEST_WAIT_NS))
        GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, self._framebuffer)
        GL.glFramebufferTexture2D(GL.GL_FRAMEBUFFER, GL.GL_COLOR_ATTACHMENT0, GL.GL_TEXTURE_2D, image, 0)
        picture.copy_to(self._framebuffer)
        GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, 0)
        xr.release_swapchain_image(self._handle)
        return xr.SwapchainSubImage(self._handle, xr.Rect2Di(xr.Offset2Di(0, 0), xr.Extent2Di(*picture.size)))

    def release(self) -> None:
        """The images themselves end with the session."""
        GL.glDeleteFramebuffers(1, [self._framebuffer])
