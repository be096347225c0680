"""An eye as a camera."""

from ...scene.camera import Camera
from ...scene.pose import RigidPose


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
