"""Reads a capture's folder: its meshes and poses, and a few hundred of its pictures as undistorted close-ups."""

from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

from ....capture.headset.datasets import NumberedFiles, read_text
from ....scene.camera import Camera
from ....scene.errors import VisavisError
from ....scene.mesh import split_seams
from ....scene.pose import RigidPose
from ...common import rig_formats
from ...common.meshes import farthest_first
from ...common.rasterise import in_picture
from ...common.rig_formats import TO_OPENCV, TOPOLOGY_NAME, FrameFolder, Moment

_MOST_OPEN = 4  # a zip's index takes half a kilobyte a frame
_HEAD_HEIGHTS_M = (0.15, 0.8)
_SPAN_M, _BELOW_CROWN_M = 0.36, 0.16
_SIDES_PX = (128, 720)
_FRONTAL_CAMERAS = 3  # any of which may have dropped a frame
_LEAST_DISTANCE_M = 0.25
_RING_DEG = (
    (0, 0), (35, 0), (-35, 0), (0, 30), (0, -30), (75, 10), (-75, 10), (125, 0), (-125, 0), (180, 0), (180, 55),
)  # fmt: skip
_MESHES_READ, _NEUTRAL_MESHES = 1500, 20
_SKETCH_VERTICES = 600
_VIEWS_OF_EACH = 3
_FRONT_CAMERAS, _REAR_CAMERAS = 15, 6


class Capture:
    """A multiface or ava-256 folder. Its `moments` are the listed frames with a mesh; other files may be missing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder = folder / "decoder" if (folder / "decoder").is_dir() else folder
        is_multiface = (folder / "KRT").exists() or (folder / "tracked_mesh").exists()
        self.layout = layout = rig_formats.MULTIFACE if is_multiface else rig_formats.AVA_256
        self._open: dict[tuple[str, FrameFolder], NumberedFiles] = {}
        self.lenses = layout.parse_lenses(read_text(folder / layout.calibration), str(folder / layout.calibration))
        listed = sorted(set(layout.list_moments(folder)))
        try:
            self.moments = [moment for moment in listed if self.has(layout.meshes, moment)]
            if not self.moments:
                raise VisavisError(f"{folder / Path(layout.meshes.place).parts[0]}: has no mesh for any listed frame")
            path = self._topology_path()
            self.topology = rig_formats.parse_topology(read_text(path), str(path))
        finally:
            self.close()
        self._segments = {segment for segment, _ in self.moments}

    def has(self, kind: FrameFolder, moment: Moment, camera: str = "") -> bool:
        return moment[1] in self._files(kind, moment, camera).names

    def holds(self, kind: FrameFolder, camera: str) -> bool:
        """Whether any of `camera`'s files were downloaded. It opens no zip."""
        places = {kind.place.format(segment=segment, camera=camera) for segment in self._segments}
        return any(_unzipped(self.folder / place).exists() for place in places)

    def mesh(self, moment: Moment) -> np.ndarray:
        """The vertices, (V, 3), in the capture's own head frame: +Y up and +Z out of the face."""
        files, topology = self._files(self.layout.meshes, moment), self.topology
        vertices = self.layout.parse_mesh(files.read(moment[1]), where := files.where(moment[1]))
        if len(vertices) != topology.listed:
            raise VisavisError(f"{where}: has {len(vertices)} vertices, but the topology has {topology.listed}")
        if not _HEAD_HEIGHTS_M[0] < np.ptp(vertices[topology.used, 1]) < _HEAD_HEIGHTS_M[1]:
            raise VisavisError(f"{where}: not the size of a head, in millimetres")
        return vertices[topology.used].astype(np.float32)

    def head(self, moment: Moment) -> RigidPose:
        files = self._files(self.layout.poses, moment)
        return rig_formats.parse_pose(files.read(moment[1]), files.where(moment[1]))

    def picture(self, kind: FrameFolder, moment: Moment, camera: str = "") -> np.ndarray:
        """One frame's picture as RGB, converted from the rig's levels to colours for display."""
        return cv2.LUT(self._files(kind, moment, camera).picture(moment[1], "RGB"), self.layout.display[:, None])

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def _files(self, kind: FrameFolder, moment: Moment, camera: str = "") -> NumberedFiles:
        key = (kind.place.format(segment=moment[0], camera=camera), kind)
        if key not in self._open:
            self._open[key] = NumberedFiles(_unzipped(self.folder / key[0]), kind.endings)
        self._open[key] = self._open.pop(key)  # the one that was used longest ago comes first
        if len(self._open) > _MOST_OPEN:
            self._open.pop(next(iter(self._open))).close()
        return self._open[key]

    def _topology_path(self) -> Path:
        """multiface has an OBJ file beside each mesh. ava-256 keeps one in its repository, for all captures."""
        beside = self._files(FrameFolder(self.layout.meshes.place, (".obj",)), self.moments[0])
        places = [beside.path / name for name in beside.names.values()][:1]
        places += [folder / TOPOLOGY_NAME for folder in (self.folder, *self.folder.resolve().parents[:2])]
        if path := next(filter(Path.is_file, places), None):
            return path
        raise VisavisError(
            f"{self.folder}: has no {TOPOLOGY_NAME}.\nCopy it there from assets/ in facebookresearch/ava-256 on GitHub."
        )


def _unzipped(path: Path) -> Path:
    """`path`; or if that is a zip that is gone, the folder of its name that it was unpacked to."""
    return path.with_suffix("") if path.suffix == ".zip" and not path.exists() else path


@dataclass(frozen=True, slots=True, eq=False)
class CloseUp:
    image: np.ndarray  # (side, side, 3) uint8
    filmed: np.ndarray  # (side, side) bool: where the picture has anything
    camera: Camera  # in the capture's head frame
    shows_body: bool


class Views:
    """A capture's photographs; or, if it has none with a head pose, pictures of its meshes in their own textures."""

    def __init__(self, capture: Capture) -> None:
        self._capture, layout = capture, capture.layout
        first = capture.mesh(capture.moments[0])
        self._aim = (first.max(0) + first.min(0)).astype(np.float64) / 2
        self._aim[1] = first[:, 1].max() - _BELOW_CROWN_M
        self.directions: dict[str, np.ndarray] = {}  # from the head to each camera, the most frontal first
        self.fronts: dict[Moment, str] = {}  # the moments that can be used, each with its most frontal camera
        self._find_photographs([moment for moment in capture.moments if capture.has(layout.poses, moment)])
        self.photographed = bool(self.fronts)
        if not self.photographed:
            ring = (Camera.orbiting((1, 1), RigidPose.identity(), *angles, 1, 1).pose for angles in _RING_DEG)
            self.directions = {str(index): pose.position for index, pose in enumerate(ring)}
            self.fronts = {moment: "0" for moment in capture.moments if capture.has(layout.textures, moment)}
        if not self.fronts:
            raise VisavisError(
                f"{capture.folder}: no frame has a head pose and a picture from the front, or else an average texture"
            )

    def view(self, moment: Moment, camera: str) -> CloseUp | None:
        """The close-up of a frame from one camera, or None if that camera dropped that frame."""
        if not self.photographed:
            return self._rendered(moment, camera)
        is_filmed = self._capture.has(self._capture.layout.pictures, moment, camera)
        return self._photograph(moment, camera) if is_filmed else None

    def _find_photographs(self, posed: list[Moment]) -> None:
        capture, kind = self._capture, self._capture.layout.pictures
        if not posed:
            return
        to_head, directions = capture.head(posed[0]).inverse(), {}
        for name, lens in capture.lenses.items():
            toward = to_head.apply(lens.from_room.inverse().position) - self._aim
            if name.isalnum() and np.hypot(*toward[::2]) > _LEAST_DISTANCE_M and capture.holds(kind, name):
                directions[name] = toward / np.linalg.norm(toward)
        self.directions = dict(sorted(directions.items(), key=lambda item: -item[1][2]))
        for name in list(self.directions)[:_FRONTAL_CAMERAS]:
            self.fronts |= {each: name for each in posed if each not in self.fronts and capture.has(kind, each, name)}

    def _aimed(self, position: np.ndarray, px_per_m: float) -> Camera:
        x, y, z = toward = position - self._aim
        yaw_deg, pitch_deg = np.degrees([np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))])
        side, target = round(np.clip(_SPAN_M * px_per_m, *_SIDES_PX)), RigidPose(np.eye(3), self._aim)
        return Camera.orbiting((side, side), target, yaw_deg, pitch_deg, float(np.linalg.norm(toward)), _SPAN_M)

    def _photograph(self, moment: Moment, name: str) -> CloseUp:
        capture, lens = self._capture, self._capture.lenses[name]
        picture = capture.picture(capture.layout.pictures, moment, name)
        calibrated = np.array(capture.layout.calibrated_size or picture.shape[1::-1])
        from_head = lens.from_room @ capture.head(moment)
        position = from_head.inverse().position
        distance_m = max(float(np.linalg.norm(position - self._aim)), _LEAST_DISTANCE_M)
        px_per_m = lens.intrinsics[0, 0] * picture.shape[1] / calibrated[0] / distance_m
        camera = self._aimed(position, px_per_m)
        if (zoom := camera.width / _SPAN_M / px_per_m) < 0.8:
            size = np.ceil(zoom * np.array(picture.shape[1::-1])).astype(int).tolist()
            picture = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
        middle, turn = (camera.width - 1) / 2, TO_OPENCV @ (from_head.rotation @ camera.pose.rotation).T
        wanted = np.array([[camera.focal_px, 0, middle], [0, camera.focal_px, middle], [0, 0, 1]])
        places, _ = cv2.initUndistortRectifyMap(
            lens.intrinsics, lens.distortion, turn, wanted, (camera.width, camera.height), cv2.CV_32FC2
        )
        shares = (places + 0.5) / calibrated.astype(np.float32)
        return CloseUp(_sampled(picture, shares), (np.abs(shares - 0.5) < 0.5).all(2), camera, shows_body=True)

    def _rendered(self, moment: Moment, name: str) -> CloseUp:
        capture, camera = self._capture, self._aimed(self._aim + self.directions[name], np.inf)
        faces, vertex, uv = split_seams(capture.topology.faces, capture.topology.face_uvs)
        uvs = np.pad(capture.topology.uvs[uv], ((0, 0), (0, 1)))
        surface = in_picture(faces, capture.mesh(moment)[vertex], uvs, camera)
        texture, shares = capture.picture(capture.layout.textures, moment), surface[..., :2]
        # Texels that no camera saw are black. So may a pupil be, but only in specks.
        known = cv2.morphologyEx(np.where(texture.any(2), 255, 0).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((25, 25)))
        filmed = (surface[..., 3] > 0) & (_sampled(known, shares) > 250)
        return CloseUp(_sampled(texture, shares) * filmed[..., None], filmed, camera, shows_body=False)


def _sampled(picture: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """`picture` at places, (height, width, 2), that run from 0 to 1 across it."""
    places = (shares * picture.shape[1::-1] - 0.5).astype(np.float32)
    return cv2.remap(picture, places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def choose_moments(capture: Capture, views: Views, pictures: int) -> list[Moment]:
    """The frames to train on: a resting face, and then others by farthest-point sampling of their meshes."""
    moments = sorted(views.fronts)
    neutral = [moment for moment in moments if "neutral" in moment[0].lower() and "closed" not in moment[0].lower()]
    moments = sorted({*_evenly(moments, _MESHES_READ), *_evenly(neutral, _NEUTRAL_MESHES)})
    first = capture.mesh(moments[0])
    # The neck moves with the head's pose, and the face is the front of the rest.
    face = np.flatnonzero((first[:, 1] > first[:, 1].max() - 0.26) & (first[:, 2] > np.median(first[:, 2])))
    sketches = np.array([capture.mesh(each)[face[:: 1 + len(face) // _SKETCH_VERTICES]].ravel() for each in moments])
    calm = np.flatnonzero([not neutral or moment[0] == neutral[0][0] for moment in moments])
    resting = calm[np.abs(sketches[calm] - np.median(sketches[calm], axis=0)).sum(1).argmin()]
    return [moments[index] for index in farthest_first(sketches, int(resting), max(pictures // _VIEWS_OF_EACH, 1))]


def choose_cameras(views: Views, moments: list[Moment], pictures: int) -> list[tuple[str, Moment]]:
    """Pairs of a side or rear camera and a frame, sorted by camera. The cameras share the frames out in turn."""
    names, directions = np.array(list(views.directions)), np.array(list(views.directions.values()))
    front = directions[:, 2] > min(0.25, directions[0, 2] - 1e-6)
    others = names[front][farthest_first(directions[front], 0, _FRONT_CAMERAS)[1:]].tolist()
    if not front.all():
        others += names[~front][farthest_first(directions[~front], 0, _REAR_CAMERAS)].tolist()
    turns, each = cycle(others), min(max(pictures // len(moments) - 1, 1), len(others))
    chosen = [(name, moment) for moment in moments for name in islice(turns, each)]
    return sorted(pair for pair in chosen if pair[0] != views.fronts[pair[1]])


def _evenly(moments: list[Moment], most: int) -> list[Moment]:
    return moments[:: 1 + len(moments) // most]
