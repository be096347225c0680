"""Where multiface and ava-256 keep each part of a capture, and how they store it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...capture.numbered import FRAME_NUMBER, PICTURE_ENDINGS, read_frame_list, read_text
from ...scene.errors import VisavisError
from .formats import Lens, parse_bin, parse_calibration, parse_krt, parse_ply

TOPOLOGY_NAME = "face_topology.obj"
Moment = tuple[str, int]  # a segment's name and a frame's number


@dataclass(frozen=True, slots=True)
class Shelf:
    """A folder or a zip with a file for each frame."""

    place: str  # within the capture, with {segment} and {camera} to fill in
    endings: tuple[str, ...]  # the first is the usual one


@dataclass(frozen=True, slots=True, eq=False)
class Layout:
    calibration: str
    meshes: Shelf
    poses: Shelf
    pictures: Shelf
    textures: Shelf  # averaged over the cameras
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
    """The cameras' levels are linear, and green."""
    balanced, black = np.linspace(0, 1, 256)[:, None] * (1.4, 1.1, 1.6) / 1.1, 3 / 255
    return np.rint(255 * np.sqrt(0.95 * (balanced - black).clip(0) / (1 - black)) - 15).clip(0, 255).astype(np.uint8)


MULTIFACE = Layout(
    calibration="KRT",
    meshes=Shelf("tracked_mesh/{segment}", (".bin",)),
    poses=Shelf("tracked_mesh/{segment}", ("_transform.txt",)),
    pictures=Shelf("images/{segment}/{camera}", (".png", *PICTURE_ENDINGS)),
    textures=Shelf("unwrapped_uv_1024/{segment}/average", (".png", *PICTURE_ENDINGS)),
    parse_lenses=parse_krt,
    parse_mesh=parse_bin,
    list_moments=_multiface_moments,
    display=_multiface_display(),
)
AVA_256 = Layout(
    calibration="camera_calibration.json",
    meshes=Shelf("kinematic_tracking/registration_vertices.zip", (".ply",)),
    poses=Shelf("head_pose/head_pose.zip", (".txt",)),
    pictures=Shelf("image/cam{camera}.zip", PICTURE_ENDINGS),
    textures=Shelf("uv_image/color.zip", PICTURE_ENDINGS),
    parse_lenses=parse_calibration,
    parse_mesh=parse_ply,
    list_moments=lambda folder: read_frame_list(folder / "frame_list.csv"),
    display=np.arange(256, dtype=np.uint8).repeat(3).reshape(-1, 3),
    calibrated_size=(2668, 4096),
)
LAYOUTS = {"multiface": MULTIFACE, "ava-256": AVA_256}
