"""An eye as a camera, and its picture in a window."""

from OpenGL import GL

from ...scene.camera import Camera
from ...scene.pose import RigidPose
from ..gl import Target


def eye_camera(pose: RigidPose, tangents: tuple[float, float, float, float], largest: tuple[int, int]) -> Camera:
    """The camera with square pixels whose picture is exactly the view that `tangents` bound: left, right, up, down."""
    left, right, up, down = tangents
    focal_px = min(largest[0] / (right - left), largest[1] / (up - down))
    width, height = round(focal_px * (right - left)), round(focal_px * (up - down))
    return Camera(width, height, focal_px, (width * left / (left - right), height * up / (up - down)), pose)


def filling(camera: Camera, size: tuple[int, int]) -> Camera:
    """The middle of `camera`'s picture, enlarged to fill `size`."""
    zoom = max(size[0] / camera.width, size[1] / camera.height)
    return camera.cropped((camera.width - size[0] / zoom) / 2, (camera.height - size[1] / zoom) / 2, *size, zoom)


class WindowCopy:
    """Fills the window with the middle of an eye's picture."""

    def __init__(self) -> None:
        self._plain: Target | None = None  # a multisampled picture cannot be scaled as it is copied

    def show(self, picture: Target, size: tuple[int, int]) -> None:
        if self._plain is None or self._plain.size != picture.size:
            self.release()
            self._plain = Target(picture.size)
        picture.copy_to(self._plain.framebuffer)
        zoom = max(size[0] / picture.size[0], size[1] / picture.size[1])
        x, y = (round((whole - side / zoom) / 2) for whole, side in zip(picture.size, size, strict=True))
        GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, self._plain.framebuffer)
        GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, 0)
        source = x, y, picture.size[0] - x, picture.size[1] - y
        GL.glBlitFramebuffer(*source, 0, 0, *size, GL.GL_COLOR_BUFFER_BIT, GL.GL_LINEAR)

    def release(self) -> None:
        if self._plain:
            self._plain.release()
        self._plain = None
