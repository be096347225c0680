"""The avatars to choose from: the shipped ones, those enrolled here, and files that were opened."""

import os
import re
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

from ...scene.avatar import Avatar
from ...scene.errors import VisavisError
from ...scene.files import failing_as
from ..library import DEFAULT_AVATAR, open_avatar, shipped_avatars
from ..remembering import data_folder
from .settings import Memory

MOST_OPENED = 12


def own_folder() -> Path:
    return data_folder() / "avatars"


def new_path(name: str) -> Path:
    """For the user's next avatar. It is always numbered, which also keeps clear of the names that Windows reserves."""
    folder, name = own_folder(), re.sub(r'[<>:"/\\|?*.]', "", name).strip() or "Me"
    with failing_as(folder, "cannot enrol there"):
        folder.mkdir(parents=True, exist_ok=True)
    paths = (folder / f"{name} {number}.avatar" for number in count(1))
    return next(path for path in paths if not os.path.lexists(path))


class Wardrobe:
    """Files load on another thread, and `advance` takes in the results."""

    def __init__(self, memory: Memory, say: Callable[[object], object], wake: Callable[[], object]) -> None:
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
        """If it cannot be opened, the cause is said and the avatar stays as it was."""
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
        """Returns the avatars that want a picture. They load one at a time, and only the chosen one is kept."""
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
