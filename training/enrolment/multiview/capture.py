"""Reads a capture's folder, a file at a time."""

from pathlib import Path

import cv2
import numpy as np

from ....capture.headset.datasets import NumberedFiles, read_text
from ....scene.errors import VisavisError
from ....scene.pose import RigidPose
from ...common.rig_formats import AVA_256, MULTIFACE, TOPOLOGY_NAME, Moment, Shelf, parse_pose, parse_topology

_OPEN_SHELVES = 4  # a zip's index takes half a kilobyte a frame
_HEAD_HEIGHTS_M = (0.15, 0.8)


class Capture:
    """The frames that the list names and that have a mesh. Any of a frame's other parts may be missing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder = folder / "decoder" if (folder / "decoder").is_dir() else folder
        is_multiface = (folder / "KRT").exists() or (folder / "tracked_mesh").exists()
        self.layout = layout = MULTIFACE if is_multiface else AVA_256
        self._open: dict[tuple[str, Shelf], NumberedFiles] = {}
        self.lenses = layout.parse_lenses(read_text(folder / layout.calibration), str(folder / layout.calibration))
        listed = sorted(set(layout.list_moments(folder)))
        try:
            self.moments = [moment for moment in listed if self.has(layout.meshes, moment)]
            if not self.moments:
                raise VisavisError(f"{folder / Path(layout.meshes.place).parts[0]}: has no mesh for any listed frame")
            path = self._topology_path()
            self.topology = parse_topology(read_text(path), str(path))
        finally:
            self.close()
        self._segments = {segment for segment, _ in self.moments}

    def has(self, shelf: Shelf, moment: Moment, camera: str = "") -> bool:
        return moment[1] in self._files(shelf, moment, camera).names

    def holds(self, shelf: Shelf, camera: str) -> bool:
        """Whether anything of `camera`'s was downloaded. It opens no zip."""
        places = {shelf.place.format(segment=segment, camera=camera) for segment in self._segments}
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
        return parse_pose(files.read(moment[1]), files.where(moment[1]))

    def picture(self, shelf: Shelf, moment: Moment, camera: str = "") -> np.ndarray:
        """RGB, in the colours to show. Black stays black."""
        return cv2.LUT(self._files(shelf, moment, camera).picture(moment[1], "RGB"), self.layout.display[:, None])

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def _files(self, shelf: Shelf, moment: Moment, camera: str = "") -> NumberedFiles:
        key = (shelf.place.format(segment=moment[0], camera=camera), shelf)
        if key not in self._open:
            self._open[key] = NumberedFiles(_unzipped(self.folder / key[0]), shelf.endings)
        self._open[key] = self._open.pop(key)  # the one that was used longest ago comes first
        if len(self._open) > _OPEN_SHELVES:
            self._open.pop(next(iter(self._open))).close()
        return self._open[key]

    def _topology_path(self) -> Path:
        """multiface has an OBJ file beside each mesh. ava-256 keeps one in its repository, for all captures."""
        beside = self._files(Shelf(self.layout.meshes.place, (".obj",)), self.moments[0])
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
