"""The files and folders of multiface and ava-256 captures. Files are in millimetres; what is returned is in metres."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np

from ...capture.headset.datasets import FRAME_NUMBER, PICTURE_ENDINGS, as_text, read_frame_list, read_text
from ...scene.errors import VisavisError, refusing
from ...scene.pose import RigidPose

MOST_VERTICES, MOST_TRIANGLES, MOST_CAMERAS = 12_000, 24_000, 1000
TO_OPENCV = np.diag([1.0, -1, -1])  # from the axes of our cameras
_FARTHEST_MM = 100_000
_KRT_VALUES = 1 + 9 + 5 + 12
_PLY_TYPES = {"float": "f4", "float32": "f4", "double": "f8", "float64": "f8", "uchar": "u1", "uint8": "u1"}
TOPOLOGY_NAME = "face_topology.obj"
Moment = tuple[str, int]  # a segment's name and a frame's number


@dataclass(frozen=True, slots=True, eq=False)
class Topology:
    """The triangles that every frame's mesh shares. Vertices that none of them uses are left out."""

    listed: int  # how many vertices a frame's file holds
    used: np.ndarray  # (V,): which of those are kept
    faces: np.ndarray  # (F, 3), into the kept ones
    uvs: np.ndarray  # (U, 2), with v running down the texture's rows
    face_uvs: np.ndarray  # (F, 3)


class Lens:
    """A calibrated camera in OpenCV's terms: it looks along +Z with +Y down, and pixel centres are whole numbers."""

    def __init__(self, intrinsics: np.ndarray, distortion: np.ndarray, extrinsics: np.ndarray) -> None:
        """`intrinsics` is (3, 3), and `distortion` is k1, k2, p1, p2 and perhaps k3."""
        if intrinsics[[0, 1], [0, 1]].min() < 1 or (intrinsics[2] != (0, 0, 1)).any() or len(distortion) not in (4, 5):
            raise ValueError("not a pinhole camera")
        self.intrinsics, self.distortion, self.from_room = intrinsics, distortion, _rigid(extrinsics)


def _expecting(what: str, where: str) -> AbstractContextManager[None]:
    return refusing(f"{where}: not {what}", ValueError, LookupError, OverflowError, RecursionError, msgspec.DecodeError)


def _bounded(values: object, *shape: int) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # a damaged file may hold signalling NaNs
        array = np.array(values, np.float64).reshape(shape)
    if not (np.abs(array) < _FARTHEST_MM).all():
        raise ValueError("out of range")
    return array


def _rigid(matrix: np.ndarray) -> RigidPose:
    rotation = matrix[:3, :3]
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.01) or np.linalg.det(rotation) < 0:
        raise ValueError("not a rotation")
    return RigidPose(rotation, matrix[:3, 3] / 1000)


def parse_pose(data: bytes, where: str) -> RigidPose:
    with _expecting("a head pose: three rows of a rotation and a shift", where):
        return _rigid(_bounded(as_text(data, where).split(), -1, 4)[[0, 1, 2]])


def parse_bin(data: bytes, where: str) -> np.ndarray:
    with _expecting("a mesh: x, y and z in float32 for each vertex", where):
        return _bounded(np.frombuffer(data, "<f4"), -1, 3) / 1000


def parse_ply(data: bytes, where: str) -> np.ndarray:
    with _expecting("a whole PLY file that starts with its vertices", where):
        head, body = re.split(rb"end_header\r?\n", data, maxsplit=1)
        opening, vertex, *_ = head.decode("latin-1").split("\nelement ")
        count = int(vertex.removeprefix("vertex").split()[0])
        fields = [(name, _PLY_TYPES[kind]) for kind, name in re.findall(r"\nproperty (\w+) (\w+)", vertex)]
        axes = [[name for name, _ in fields].index(axis) for axis in "xyz"]
        if "format ascii" in opening:
            return _bounded(body.decode().split()[: count * len(fields)], count, len(fields))[:, axes] / 1000
        order = ">" if "format binary_big_endian" in opening else "<"
        rows = np.frombuffer(body, [(name, order + kind) for name, kind in fields], count)
        return _bounded(np.stack([rows[axis] for axis in "xyz"], 1), count, 3) / 1000


def parse_topology(text: str, where: str) -> Topology:
    """The triangles and texture coordinates of an OBJ file. Polygons are cut into triangles."""
    listed, uvs, corners = 0, [], list[list[str]]()
    with _expecting("an OBJ mesh with texture coordinates from 0 to 1", where):
        for kind, *values in filter(None, map(str.split, text.splitlines())):
            listed += kind == "v"
            if kind == "vt":
                uvs.append(values[:2])
            for last in range(2, min(len(values), MOST_TRIANGLES + 3) if kind == "f" else 0):
                corners += [values[corner].split("/")[:2] for corner in (0, last - 1, last)]
            if listed > MOST_VERTICES or len(corners) > 3 * MOST_TRIANGLES or len(uvs) > 3 * MOST_TRIANGLES:
                raise VisavisError(f"{where}: past the limit of {MOST_VERTICES} vertices or {MOST_TRIANGLES} triangles")
        indices, flat = np.array(corners, np.int32).reshape(len(corners) // 3, 3, 2), _bounded(uvs, len(uvs), 2)
        if indices.min() < 1 or (indices > (listed, len(uvs))).any() or np.abs(flat - 0.5).max() > 0.51:
            raise ValueError("out of range")
    used, faces = np.unique(indices[..., 0] - 1, return_inverse=True)
    return Topology(listed, used, faces.reshape(-1, 3), flat.clip(0, 1) * (1, -1) + (0, 1), indices[..., 1] - 1)


def parse_krt(text: str, where: str) -> dict[str, Lens]:
    """The cameras of a multiface KRT file, each a name, K, five distortion values and [R|t]."""
    with _expecting(f"a KRT file of up to {MOST_CAMERAS} cameras, each a name and 26 numbers", where):
        words, lenses = text.split(maxsplit=MOST_CAMERAS * _KRT_VALUES), {}
        for start in range(0, len(words), _KRT_VALUES):
            values = _bounded(words[start + 1 : start + _KRT_VALUES], _KRT_VALUES - 1)
            lenses[words[start]] = Lens(values[:9].reshape(3, 3), values[9:14], values[14:].reshape(3, 4))
        return lenses


class _CameraJson(msgspec.Struct):
    name: str | int = msgspec.field(name="cameraId")
    intrinsics: list[list[float]] = msgspec.field(name="K")
    extrinsics: list[list[float]] = msgspec.field(name="T")
    distortion: tuple[float, ...] = (0, 0, 0, 0)
    model: Literal["RadialAndTangential"] = msgspec.field(name="distortionModel", default="RadialAndTangential")


class _Calibrations(msgspec.Struct):
    cameras: Annotated[list[_CameraJson], msgspec.Meta(max_length=MOST_CAMERAS)] = msgspec.field(name="KRT")


def parse_calibration(text: str, where: str) -> dict[str, Lens]:
    """The cameras of an ava-256 calibration file, whose matrices are stored transposed."""
    with _expecting(f"a calibration of up to {MOST_CAMERAS} pinhole cameras, each with cameraId, K and T", where):
        cameras = msgspec.json.decode(text, type=_Calibrations).cameras
        return {
            str(each.name): Lens(
                _bounded(each.intrinsics, 3, 3).T, _bounded(each.distortion, -1), _bounded(each.extrinsics, 4, 4).T
            )
            for each in cameras
        }


@dataclass(frozen=True, slots=True)
class FrameFolder:
    """A folder or a zip with a file for each frame."""

    place: str  # within the capture, with {segment} and {camera} to fill in
    endings: tuple[str, ...]  # the first is the usual one


@dataclass(frozen=True, slots=True, eq=False)
class CaptureLayout:
    calibration: str
    meshes: FrameFolder
    poses: FrameFolder
    pictures: FrameFolder
    textures: FrameFolder  # averaged over the cameras
    parse_lenses: Callable[[str, str], dict[str, Lens]]
    parse_mesh: Callable[[bytes, str], np.ndarray]
    list_moments: Callable[[Path], list[Moment]]
    display: np.ndarray  # (256, 3) uint8: the colour to show for each stored level
    calibrated_size: tuple[int, int] | None = None  # if the pictures may have been shrunk since


def _multiface_moments(folder: Path) -> list[Moment]:
    path, moments = folder / "frame_list.txt", []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if row := re.fullmatch(rf"([^\s/\\:]+)\s+({FRAME_NUMBER})", line.strip()):
            moments.append((row[1], int(row[2])))
        elif line.strip():
            raise VisavisError(f"{path}: line {number} is not a segment's name and a frame's number")
    return moments


def _multiface_display() -> np.ndarray:
    """A lookup table from multiface's levels, which are linear and greenish, to colours for display."""
    balanced, black = np.linspace(0, 1, 256)[:, None] * (1.4, 1.1, 1.6) / 1.1, 3 / 255
    return np.rint(255 * np.sqrt(0.95 * (balanced - black).clip(0) / (1 - black)) - 15).clip(0, 255).astype(np.uint8)


MULTIFACE = CaptureLayout(
    calibration="KRT",
    meshes=FrameFolder("tracked_mesh/{segment}", (".bin",)),
    poses=FrameFolder("tracked_mesh/{segment}", ("_transform.txt",)),
    pictures=FrameFolder("images/{segment}/{camera}", (".png", *PICTURE_ENDINGS)),
    textures=FrameFolder("unwrapped_uv_1024/{segment}/average", (".png", *PICTURE_ENDINGS)),
    parse_lenses=parse_krt,
    parse_mesh=parse_bin,
    list_moments=_multiface_moments,
    display=_multiface_display(),
)
AVA_256 = CaptureLayout(
    calibration="camera_calibration.json",
    meshes=FrameFolder("kinematic_tracking/registration_vertices.zip", (".ply",)),
    poses=FrameFolder("head_pose/head_pose.zip", (".txt",)),
    pictures=FrameFolder("image/cam{camera}.zip", PICTURE_ENDINGS),
    textures=FrameFolder("uv_image/color.zip", PICTURE_ENDINGS),
    parse_lenses=parse_calibration,
    parse_mesh=parse_ply,
    list_moments=lambda folder: read_frame_list(folder / "frame_list.csv"),
    display=np.arange(256, dtype=np.uint8).repeat(3).reshape(-1, 3),
    calibrated_size=(2668, 4096),
)
LAYOUTS = {"multiface": MULTIFACE, "ava-256": AVA_256}
