"""The headset recordings of Meta's ava-256: a list of frames, and a zip of pictures for each camera."""

import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from zipfile import BadZipFile, ZipFile

from ...scene.errors import VisavisError
from ...scene.observation import Frame
from ..source import Source
from ..video import USUAL_FPS
from .pictures import decode_grey

_CAMERAS = (("left-eye-atl-temporal",), ("right-eye-atl-temporal",), ("left-mouth", "right-mouth"))
_MAX_LIST_BYTES, _MAX_PICTURE_BYTES = 2**26, 2**24
_ZIP_ERRORS = (OSError, BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, RuntimeError)


def open_recording(folder: Path) -> tuple[list[Source | None], list[Path]]:
    """The left eye, right eye and mouth of a capture's folder, or of its `encoder`; and the files that are read."""
    encoder = folder / "encoder" if (folder / "encoder").is_dir() else folder
    choices = ([encoder / "image" / f"cam-{name}.zip" for name in names] for names in _CAMERAS)
    zips = [next(filter(Path.is_file, paths), None) for paths in choices]
    if not any(zips):
        raise VisavisError(
            f"{folder}: not an ava-256 recording: it has no encoder/image/cam-left-mouth.zip or the like"
        )
    listed = encoder / "frame_list.csv"
    frame_ids = _frame_ids(listed)
    with ExitStack() as opened:
        sources: list[Source | None] = [
            opened.enter_context(_Zipped(path, frame_ids)) if path else None for path in zips
        ]
        opened.pop_all()
    return sources, [listed, *filter(None, zips)]


def _frame_ids(path: Path) -> list[int]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_LIST_BYTES + 1)
    except OSError as error:
        raise VisavisError(f"{path}: cannot read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise VisavisError(f"{path}: not UTF-8 text; save it as that") from error
    if len(text) > _MAX_LIST_BYTES:
        raise VisavisError(f"{path}: larger than the limit of {_MAX_LIST_BYTES // 2**20} MB")
    rows = ((number, re.findall(r'[^\s,;"]+', line)) for number, line in enumerate(text.lower().splitlines(), 1))
    header = next((fields for _, fields in rows if "frame_id" in fields), None)
    if header is None:
        raise VisavisError(f"{path}: has no frame_id column")
    column, frame_ids = header.index("frame_id") - len(header), []
    for number, fields in rows:
        if fields and not (len(fields) >= -column and re.fullmatch(r"[0-9]{1,12}", fields[column])):
            raise VisavisError(f"{path}: line {number} has no whole number for its frame_id")
        frame_ids += [int(fields[column])] if fields else []
    return frame_ids


class _Zipped(Source):
    """The list gives no times, so its rows are played at the usual rate. Dropped frames leave a gap."""

    live, fps = False, USUAL_FPS

    def __init__(self, path: Path, frame_ids: list[int]) -> None:
        self.name = str(path)
        try:
            self._zip = ZipFile(path)
        except _ZIP_ERRORS as error:
            raise VisavisError(f"{path}: not a whole zip file") from error
        stems = ((PurePosixPath(member.filename).stem, member) for member in self._zip.infolist())
        members = {int(stem): member for stem, member in stems if re.fullmatch(r"[0-9]{1,12}", stem)}
        self._members = [(row, members[each]) for row, each in enumerate(frame_ids) if each in members]
        if not self._members:
            self.close()
            raise VisavisError(f"{path}: holds none of the frames that frame_list.csv names")

    def frames(self) -> Iterator[Frame]:
        for row, member in self._members:
            try:
                with self._zip.open(member) as file:
                    picture = decode_grey(file.read(_MAX_PICTURE_BYTES), ("AVIF", "PNG", "JPEG"))
            except _ZIP_ERRORS:
                picture = None
            if picture is None:
                raise VisavisError(f"{self.name}: {member.filename} is damaged, too large or not a picture")
            yield Frame(row / self.fps, picture)

    def close(self) -> None:
        self._zip.close()
