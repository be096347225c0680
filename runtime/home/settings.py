"""What the home screen remembers. It holds no invite or other secret."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec

from ...scene.errors import VisavisError
from ..library import DEFAULT_AVATAR
from ..remembering import change_settings, config_folder, read_settings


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
    address: str = ""  # as for `host --address`; set only in the file


class Memory:
    """The settings. If their file cannot be read or written, `say` is told, and they last for this run alone."""

    def __init__(self, say: Callable[[object], object]) -> None:
        self.path, self.settings, self._say, self._saving = config_folder() / "settings.json", Settings(), say, True
        try:
            self.settings = read_settings(self.path, Settings)
        except VisavisError as error:
            self._give_up(error)

    def change(self, **values: Any) -> None:
        changed = {name: value for name, value in values.items() if getattr(self.settings, name) != value}
        self.settings = msgspec.structs.replace(self.settings, **changed)
        try:
            if changed and self._saving:
                change_settings(self.path, Settings, lambda stored: stored.update(changed))
        except VisavisError as error:
            self._give_up(error)

    def _give_up(self, error: VisavisError) -> None:
        self._saving = False
        self._say(f"Your choices will not be remembered. {error}")
