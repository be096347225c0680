"""Writes a studio subject as a capture rig would have recorded them, in the multiface or the ava-256 layout."""

import io
import json
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import cv2
import numpy as np
from PIL import Image

from ...scene.body.skeleton import pose_bust
from ...scene.camera import Camera
from ...scene.errors import VisavisError
from ...scene.pose import RigidPose, from_vectors
from ...scene.storage.files import failing_as
from ..common.rig_formats import AVA_256, MULTIFACE, TO_OPENCV, TOPOLOGY_NAME, CaptureLayout, FrameFolder, Moment
from .head import NECK
from .renderer import Studio
from .surfaces import above_collar
from .takes import Light, Take

# Yaw, pitch and roll of each camera. Real rigs mount some on their sides.
RIG_DEG = (
    (2, 3, 0), (-32, 8, 0), (34, -6, 0), (-62, -4, 0), (60, 12, 0), (-6, -28, 0), (8, 33, 180), (-100, 6, 0),
    (102, -3, 0), (172, 15, 90), (-150, 45, 0), (142, 0, 0),
)  # fmt: skip
RIG_SIZE = (667, 1024)
_AIM = RigidPose(np.eye(3), np.array([0, -0.04, -0.07]))
_DISTANCE_M, _SPAN_M = 1.05, 0.32
_DISTORTION = np.array([-0.4, 0.1, -0.003, 0.003])  # several times a real rig's, so that ignoring it shows
# Neither the room's frame nor the head's is ours.
_WORLD = RigidPose(from_vectors(np.array([3.0, 0.1, -0.2])), np.array([-0.03, 0.07, 1.15]))
RIG_HEAD = RigidPose(from_vectors(np.array([-0.08, 0.02, 0.01])), np.array([0, -0.035, -0.03]))
_SEGMENTS = {
    MULTIFACE: ("E001_Neutral_Eyes_Open", "EXP_ROM07_Facial_Expressions"),
    AVA_256: ("EXP_neutral_peak", "EXP_free_face"),
}


def write_capture(
    studio: Studio, take: Take, light: Light, layout: CaptureLayout, folder: Path, cameras_deg: Sequence = RIG_DEG
) -> None:
    """Write the capture to the new `folder`, whole or not at all. The take must start at rest."""
    if folder.exists():
        raise VisavisError(f"{folder}: is there already")
    with failing_as(folder, "cannot write"), tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        made = Path(scratch) / "capture"
        _write(studio, take, light, layout, made / "decoder" if layout is AVA_256 else made, cameras_deg)
        shutil.move(made, folder)


def _write(
    studio: Studio, take: Take, light: Light, layout: CaptureLayout, folder: Path, cameras_deg: Sequence
) -> None:
    folder.mkdir(parents=True)
    cameras = {str(400001 + index): _camera(*angles) for index, angles in enumerate(cameras_deg)}
    (folder / layout.calibration).write_text(_calibration(cameras, layout), "utf-8")
    moments = [(_SEGMENTS[layout][index > 0], 100 + 3 * index) for index in range(len(take.heads))]
    if layout is AVA_256:
        (folder / "frame_list.csv").write_text("seg_id,frame_id\n" + "".join(f"{s},{n}\n" for s, n in moments), "utf-8")
    else:
        (folder / "frame_list.txt").write_text("".join(f"{s} {n:06}\n" for s, n in moments), "utf-8")
    figure, (used, topology) = studio.figure, _topology(studio)
    develop = _developer(next(iter(cameras.values())), layout)

    for moment, weights, head in zip(moments, take.weights, take.heads, strict=True):
        posed = pose_bust(figure.dressed(studio.head.vertices(weights)), figure.head_share, NECK, head)[used]
        mesh_mm = (1000 * (head @ RIG_HEAD).inverse().apply(posed)).astype("<f4")
        obj = ("".join(f"v {x:.3f} {y:.3f} {z:.3f}\n" for x, y, z in mesh_mm) + topology).encode()
        if layout is MULTIFACE:
            _store(folder, moment, replace(layout.meshes, endings=(".obj",)), obj)
        elif moment == moments[0]:
            (folder.parent / TOPOLOGY_NAME).write_bytes(obj)
        _store(folder, moment, layout.meshes, _ply(mesh_mm) if layout is AVA_256 else mesh_mm.tobytes())
        _store(folder, moment, layout.poses, _rows(_in_mm(_WORLD @ head @ RIG_HEAD)[:3]).encode())
        for name, camera in cameras.items():
            _store(folder, moment, layout.pictures, develop(studio.render(weights, head, camera, light)), name)


def _store(folder: Path, moment: Moment, kind: FrameFolder, data: bytes, camera: str = "") -> None:
    place, name = folder / kind.place.format(segment=moment[0], camera=camera), f"{moment[1]:06}{kind.endings[0]}"
    if place.suffix != ".zip":
        place.mkdir(parents=True, exist_ok=True)
        (place / name).write_bytes(data)
        return
    place.parent.mkdir(exist_ok=True)
    with ZipFile(place, "a") as archive:
        archive.writestr(f"{place.stem}/{name}" if name.endswith(".avif") else name, data)


def _camera(yaw_deg: float, pitch_deg: float, roll_deg: float) -> Camera:
    camera = Camera.orbiting(RIG_SIZE, _AIM, yaw_deg, pitch_deg, _DISTANCE_M, _SPAN_M)
    roll = RigidPose(from_vectors(np.radians([0, 0, roll_deg])), np.zeros(3))
    return replace(camera, pose=camera.pose @ roll, centre_px=(camera.centre_px[0] + 14, camera.centre_px[1] - 23))


def _intrinsics(camera: Camera, zoom: float = 1.0) -> np.ndarray:
    (x, y), focal_px = zoom * np.array(camera.centre_px) - 0.5, zoom * camera.focal_px
    return np.array([[focal_px, 0, x], [0, focal_px, y], [0, 0, 1]])


def _calibration(cameras: dict[str, Camera], layout: CaptureLayout) -> str:
    """The text of the layout's calibration file."""
    zoom, blocks, entries = (layout.calibrated_size or RIG_SIZE)[0] / RIG_SIZE[0], [], []
    models = {"projectionModel": "Pinhole", "distortionModel": "RadialAndTangential"}
    for name, camera in cameras.items():
        intrinsics = _intrinsics(camera, zoom)
        from_room = _in_mm(RigidPose(TO_OPENCV, np.zeros(3)) @ (_WORLD @ camera.pose).inverse())
        blocks.append(f"{name}\n{_rows(intrinsics)}{_rows(np.r_[_DISTORTION, 0][None])}{_rows(from_room[:3])}\n")
        entries.append({"cameraId": name, **models, "K": intrinsics.T, "distortion": _DISTORTION, "T": from_room.T})
    return "".join(blocks) if layout is MULTIFACE else json.dumps({"KRT": entries}, indent=4, default=np.ndarray.tolist)


def _developer(camera: Camera, layout: CaptureLayout) -> Callable[[np.ndarray], bytes]:
    """A function from a render to the distorted, encoded file that the rig's camera would have saved."""
    pixels, intrinsics = np.indices(RIG_SIZE, np.float32).T.reshape(-1, 1, 2), _intrinsics(camera)
    places = cv2.undistortPoints(pixels, intrinsics, _DISTORTION, P=intrinsics).reshape(*RIG_SIZE[::-1], 2)
    raw = np.abs(np.arange(256)[:, None, None] - layout.display).argmin(1).astype(np.uint8)[:, None]
    kind = "AVIF" if layout is AVA_256 else "PNG"

    def develop(render: np.ndarray) -> bytes:
        file, distorted = io.BytesIO(), cv2.remap(render, places, None, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)
        Image.fromarray(cv2.LUT(distorted, raw)).save(file, kind, quality=85, speed=10, compress_level=1)
        return file.getvalue()

    return develop


def _topology(studio: Studio) -> tuple[np.ndarray, str]:
    """The vertices that the rig tracks (the skin above the collar), and their OBJ file's UV and face lines."""
    head = studio.head
    chosen = head.part("face", "head_neck") & (above_collar(head.rest)[head.faces].min(1) > -0.002)
    used, faces = np.unique(head.faces[chosen], return_inverse=True)
    u, v = head.uvs[head.face_uvs[chosen]].reshape(-1, 2).T
    # The face's tile and the head's share one picture.
    flat = np.c_[np.where(head.part("face")[chosen].repeat(3), 0.7 * u, 0.4 + 0.3 * u), v]
    uvs, face_uvs = np.unique(flat, axis=0, return_inverse=True)
    corners = 1 + np.stack([faces.ravel(), face_uvs.ravel()], 1).reshape(-1, 6)
    return used, _rows(uvs, "vt ") + "".join("f {}/{} {}/{} {}/{}\n".format(*row) for row in corners.tolist())


def _ply(vertices: np.ndarray) -> bytes:
    properties = "".join(f"property float {axis}\n" for axis in "xyz")
    head = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(vertices)}\n{properties}end_header\n"
    return head.encode() + vertices.tobytes()


def _in_mm(pose: RigidPose) -> np.ndarray:
    return RigidPose(pose.rotation, 1000 * pose.position).matrix()


def _rows(matrix: np.ndarray, start: str = "") -> str:
    return "".join(start + " ".join(f"{value:.8g}" for value in row) + "\n" for row in matrix.tolist())
