"""What the home screen remembers, and the sources and avatars that it offers. No secret is stored."""

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, Literal

import msgspec

from ...capture.video.live import CameraDevice
from ...capture.video.photos import is_photo
from ...scene.avatar import Avatar
from ...scene.errors import VisavisError
from ...scene.storage.files import failing_as
from ..library import DEFAULT_AVATAR, open_avatar, shipped_avatars
from ..paths import change_settings, config_folder, data_folder, read_settings
from ..text import reporting

MOST_OPENED = 12


class Settings(msgspec.Struct, frozen=True):
    name: str = ""  # empty for the avatar's
    avatar: str = DEFAULT_AVATAR  # a shipped one's name, or a path
    opened_avatars: list[str] = []  # oldest first
    source: Literal["camera", "video", "voice", "demo"] = "camera"
    camera: str = ""  # its model, since an index does not last; empty for the first
    camera_device: str = ""  # tells two of one model apart
    video: str = ""
    virtual_camera: bool = False
    microphone: bool = False  # moves the lips outside a call
    map_port: bool = False
    tunnel: bool = False
    keep_room: bool = False  # as `host --room`, with a file in the data folder
    address: str = ""  # as for `host --address`; set only in the file


class SettingsStore:
    """The settings. If their file cannot be read or written, `say` is told, and they last for this run alone."""

    def __init__(self, say: Callable[[object], object]) -> None:
        self.path, self.settings, self._say, self._saving = config_folder() / "settings.json", Settings(), say, True
        with reporting(self._give_up):
            self.settings = read_settings(self.path, Settings)

    def change(self, **values: Any) -> None:
        changed = {name: value for name, value in values.items() if getattr(self.settings, name) != value}
        self.settings = msgspec.structs.replace(self.settings, **changed)
        with reporting(self._give_up):
            if changed and self._saving:
                change_settings(self.path, Settings, lambda stored: stored.update(changed))

    def _give_up(self, error: str) -> None:
        self._saving = False
        self._say(f"Your choices will not be remembered. {error}")


@dataclass(frozen=True, slots=True)
class Choice:
    title: str
    source: str  # as `--source` takes it
    settings: dict[str, str] = field(compare=False)  # what finds it again
    is_camera: bool = False


DEMO = Choice("Demo (no camera)", "demo", {"source": "demo"})
VOICE = Choice("My voice (no camera)", "none", {"source": "voice"})
_STAND_IN = "The demo moves the avatar here, and your voice will in a call."


def of_video(path: Path) -> Choice:
    return Choice(path.name, str(path.absolute()), {"source": "video", "video": str(path.absolute())})


def of_cameras(cameras: Sequence[CameraDevice]) -> list[Choice]:
    models, choices = [camera.name for camera in cameras], []
    for camera in cameras:
        title = f"{camera.name} ({camera.index})" if models.count(camera.name) > 1 else camera.name
        settings = {"source": "camera", "camera": camera.name, "camera_device": camera.path}
        choices.append(Choice(title, str(camera.index), settings, is_camera=True))
    return choices


def recalled(settings: Settings, cameras: Sequence[CameraDevice]) -> tuple[Choice, str]:
    """The remembered source; or if that has gone, another and a message."""
    if settings.source in ("demo", "voice"):
        return DEMO if settings.source == "demo" else VOICE, ""
    if settings.source == "video":
        if is_photo(Path(settings.video)):
            return DEMO, f"A photo cannot move an avatar. {_STAND_IN}"
        if os.path.exists(settings.video):  # noqa: PTH110 (Path.exists raises on a name that is too long)
            return of_video(Path(settings.video)), ""
        # Not a camera: whoever chose a video does not expect to be filmed.
        return DEMO, f"The video {settings.video} has gone. {_STAND_IN}"
    if not cameras:
        gone = f"The camera {settings.camera} has gone" if settings.camera else "No camera was found"
        return DEMO, f"{gone}. {_STAND_IN}"

    def likeness(choice: Choice) -> tuple[bool, bool]:
        return choice.settings["camera"] == settings.camera, choice.settings["camera_device"] == settings.camera_device

    best = max(of_cameras(cameras), key=likeness)
    gone = f"The camera {settings.camera} has gone, so {best.title} is used."
    return best, "" if likeness(best)[0] or not settings.camera else gone


def own_folder() -> Path:
    return data_folder() / "avatars"


def new_path(name: str) -> Path:
    """A free path for the user's next avatar. It is numbered, which also avoids the names that Windows reserves."""
    folder, name = own_folder(), re.sub(r'[<>:"/\\|?*.]', "", name).strip() or "Me"
    with failing_as(folder, "cannot enrol there"):
        folder.mkdir(parents=True, exist_ok=True)
    paths = (folder / f"{name} {number}.avatar" for number in count(1))
    return next(path for path in paths if not os.path.lexists(path))


class AvatarList:
    """The avatars on the home screen. Files load on another thread, and `advance` takes in the results."""

    def __init__(self, memory: SettingsStore, say: Callable[[object], object], wake: Callable[[], object]) -> None:
        self.chosen: Path | None = None
        self.avatar: Avatar | None = None
        self._memory, self._say, self._wake = memory, say, wake
        self._loader = ThreadPoolExecutor(1, "avatars")
        self._shipped = shipped_avatars()
        self._wanted: tuple[Path, Future[Avatar], bool] | None = None
        self._portrait: tuple[Path, Future[Avatar]] | None = None
        self._portrayed: set[Path] = set()
        self._list()
        self.choose(self._shipped.get(memory.settings.avatar) or Path(memory.settings.avatar), remember=False)

    @property
    def loading(self) -> bool:
        return self._wanted is not None

    def choose(self, path: Path, remember: bool = True) -> None:
        """Wear an avatar. If it cannot be opened, say why and keep the present one."""
        if self._wanted:
            self._wanted[1].cancel()
        self._wanted = path.absolute(), self._load(path), remember

    def is_opened(self, path: Path) -> bool:
        return str(path) in self._memory.settings.opened_avatars

    def forget(self, path: Path) -> None:
        """Take an opened file off the list. The file itself stays."""
        self._memory.change(opened_avatars=[each for each in self._memory.settings.opened_avatars if each != str(path)])
        self._list()
        if path == self.chosen:
            self.choose(self._shipped[DEFAULT_AVATAR])

    def advance(self) -> list[tuple[Path, Avatar]]:
        """Take in finished loads, and return the avatars that need a thumbnail. Only the chosen one is kept."""
        loaded = []
        if self._wanted and self._wanted[1].done():
            (path, future, remember), self._wanted = self._wanted, None
            try:
                self._wear(path, future.result(), remember)
                loaded.append((path, future.result()))
            except VisavisError as error:
                self._fall_back(path, error)
        if self._portrait and self._portrait[1].done():
            (path, future), self._portrait = self._portrait, None
            with suppress(VisavisError):  # it is said if the user chooses that one
                loaded.append((path, future.result()))
        if not (self._wanted or self._portrait):
            for path in [path for path in self.paths if path not in self._portrayed][:1]:
                self._portrayed.add(path)
                self._portrait = path, self._load(path)
        return loaded

    def close(self) -> None:
        self._loader.shutdown(cancel_futures=True)

    def _load(self, path: Path) -> Future[Avatar]:
        future = self._loader.submit(open_avatar, path)
        future.add_done_callback(lambda _: self._wake())
        return future

    def _wear(self, path: Path, avatar: Avatar, remember: bool) -> None:
        self.chosen, self.avatar = path, avatar
        self._portrayed.add(path)
        self._list()
        if path not in self.paths:
            self._memory.change(opened_avatars=[*self._memory.settings.opened_avatars, str(path)][-MOST_OPENED:])
            self._list()
        if remember:
            self._memory.change(avatar=path.stem if path in self._shipped.values() else str(path))
            for note in avatar.notes:
                self._say(note)

    def _fall_back(self, path: Path, error: VisavisError) -> None:
        if self.avatar:
            self._say(error)
            return
        if path == self._shipped[DEFAULT_AVATAR]:
            raise error
        self._say(f"Your avatar cannot be opened, so {DEFAULT_AVATAR} stands in. {error}")
        self.choose(self._shipped[DEFAULT_AVATAR], remember=False)

    def _list(self) -> None:
        # A file on a drive that is unplugged is hidden, not forgotten.
        opened = map(Path, filter(os.path.isfile, self._memory.settings.opened_avatars[-MOST_OPENED:]))
        self.paths = list(dict.fromkeys([*self._shipped.values(), *sorted(own_folder().glob("*.avatar")), *opened]))
