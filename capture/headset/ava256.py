"""The headset recordings of Meta's ava-256: a list of frames, and a zip of pictures for each camera."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from ...scene.errors import VisavisError
from ...scene.observation import Frame
from ..numbered import PICTURE_ENDINGS, NumberedFiles, read_frame_list
from ..source import Source
from ..video import USUAL_FPS

_CAMERAS = (("left-eye-atl-temporal",), ("right-eye-atl-temporal",), ("left-mouth", "right-mouth"))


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
    frame_ids = [frame_id for _, frame_id in read_frame_list(listed)]
    with ExitStack() as opened:
        sources: list[Source | None] = [
            opened.enter_context(_Zipped(path, frame_ids)) if path else None for path in zips
        ]
        opened.pop_all()
    return sources, [listed, *filter(None, zips)]


class _Zipped(Source):
    """The list gives no times, so its rows are played at the usual rate. Dropped frames leave a gap."""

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
