"""Recordings that keep a file for each frame, as Meta's ava-256 and multiface do, and ava-256's headset cameras."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

import numpy as np

from ...scene.errors import VisavisError, naming, refusing
from ...scene.observation import Frame
from ...scene.storage.containers import DAMAGE, open_zip, read_member
from ...scene.storage.files import failing_as, read_file
from ..video.decoding import USUAL_FPS
from ..video.live import Source
from .pictures import decode_picture

MAX_FILE_BYTES = 2**26
FRAME_NUMBER = r"[0-9]{1,12}"
PICTURE_ENDINGS = (".avif", ".png", ".jpg", ".jpeg")
_ZIP_ERRORS = (OSError, *DAMAGE)
_CAMERAS = (("left-eye-atl-temporal",), ("right-eye-atl-temporal",), ("left-mouth", "right-mouth"))


def as_text(data: bytes, where: object) -> str:
    with refusing(f"{where}: not UTF-8 text; save it as that", UnicodeDecodeError):
        return data.decode("utf-8-sig")


def read_text(path: Path) -> str:
    return as_text(read_file(path, MAX_FILE_BYTES, "a capture's file"), path)


def read_frame_list(path: Path) -> list[tuple[str, int]]:
    """The segment, in lower case, and the frame's number from each row of an ava-256 `frame_list.csv`."""
    lines = read_text(path).lower().splitlines()
    rows = ((number, re.findall(r'[^\s,;"]+', line)) for number, line in enumerate(lines, 1))
    header = next((fields for _, fields in rows if "frame_id" in fields), None)
    if header is None:
        raise VisavisError(f"{path}: has no frame_id column")
    column, frames = header.index("frame_id") - len(header), []
    for number, fields in rows:
        if fields and not (len(fields) >= -column and re.fullmatch(FRAME_NUMBER, fields[column])):
            raise VisavisError(f"{path}: line {number} has no whole number for its frame_id")
        if fields:
            frame_id = int(fields.pop(column))
            frames.append((" ".join(fields), frame_id))
    return frames


class NumberedFiles:
    """The files in a zip or a folder whose names are a frame's number and one of `endings`."""

    def __init__(self, path: Path, endings: tuple[str, ...]) -> None:
        self.path, self._zip = path, None
        if path.is_file():
            with refusing(f"{path}: not a whole zip file that can be read", *_ZIP_ERRORS, with_cause=True):
                self._zip = open_zip(path)
        with failing_as(path, "cannot read"):
            names = self._zip.namelist() if self._zip else [each.name for each in path.glob("*")]
        pattern = re.compile(f"({FRAME_NUMBER})(?:{'|'.join(map(re.escape, endings))})", re.IGNORECASE)
        matches = ((pattern.fullmatch(PurePosixPath(name).name), name) for name in names)
        self.names = {int(match[1]): name for match, name in matches if match}

    def where(self, number: int) -> str:
        return f"{self.path}: {self.names[number]}" if self._zip else str(self.path / self.names[number])

    def read(self, number: int) -> bytes:
        if self._zip is None:
            return read_file(self.path / self.names[number], MAX_FILE_BYTES, "a capture's file")
        with refusing(f"{self.where(number)} is damaged", *_ZIP_ERRORS), naming(self.path):
            return read_member(self._zip, self.names[number], MAX_FILE_BYTES)

    def picture(self, number: int, mode: str) -> np.ndarray:
        if (picture := decode_picture(self.read(number), ("AVIF", "PNG", "JPEG"), mode)) is None:
            raise VisavisError(f"{self.where(number)} is damaged, too large or not a picture")
        return picture

    def close(self) -> None:
        if self._zip:
            self._zip.close()


def is_rig(path: Path) -> bool:
    """Whether `path` is a folder in the multiface or the ava-256 layout, even if parts of it are missing."""
    return any((path / mark).exists() for mark in ("KRT", "tracked_mesh", "decoder", "kinematic_tracking"))


def open_recording(folder: Path) -> tuple[list[Source | None], list[Path]]:
    """The left eye, right eye and mouth sources of an ava-256 capture's folder, and the files that they read."""
    encoder = folder / "encoder" if (folder / "encoder").is_dir() else folder
    choices = ([encoder / "image" / f"cam-{name}.zip" for name in names] for names in _CAMERAS)
    zips = [next(filter(Path.is_file, paths), None) for paths in choices]
    if not any(zips):
        cause = "it has no encoder/image/cam-left-mouth.zip or the like"
        raise VisavisError(f"{folder}: not an ava-256 recording: {cause}")
    listed = encoder / "frame_list.csv"
    frame_ids = [frame_id for _, frame_id in read_frame_list(listed)]
    with ExitStack() as opened:
        sources = list[Source | None](opened.enter_context(_Zipped(p, frame_ids)) if p else None for p in zips)
        opened.pop_all()
    return sources, [listed, *filter(None, zips)]


class _Zipped(Source):
    """One camera's zip of frames. The frame list has no times, so it plays at the usual rate, with gaps for drops."""

    live, fps = False, USUAL_FPS

    def __init__(self, path: Path, frame_ids: list[int]) -> None:
        self.name, self._files = str(path), NumberedFiles(path, PICTURE_ENDINGS)
        self._frames = [(row, each) for row, each in enumerate(frame_ids) if each in self._files.names]
        if not self._frames:
            self.close()
            raise VisavisError(f"{path}: holds none of the frames that frame_list.csv names")

    def frames(self) -> Iterator[Frame]:
        for row, frame_id in self._frames:
            yield Frame(row / self.fps, self._files.picture(frame_id, "L"))

    def close(self) -> None:
        self._files.close()
