"""A call's part of the wrist menu: its buttons, the list of what can be shared, and a chat message being written."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from ...capture.video.screen import ScreenSource, list_screens
from ..net.messages import MAX_CHAT_LENGTH, clean_name
from ..text import reporting

if TYPE_CHECKING:
    from ..call.call import Call

LISTED, MOST_FILES, TITLE_LETTERS = 6, 30, 34


def recent_files() -> list[Path]:
    """The newest that can be presented, from the usual folders, since a file dialog cannot be seen in a headset."""
    from ..call.presentation import PRESENTED_SUFFIXES

    usual = platformdirs.user_desktop_path(), platformdirs.user_documents_path(), platformdirs.user_downloads_path()
    changed_s: dict[Path, float] = {}
    for folder in (Path(), *usual):
        with suppress(OSError):
            for path in folder.resolve().iterdir():
                if path.suffix.lower() in PRESENTED_SUFFIXES and path.is_file():
                    changed_s[path] = path.stat().st_mtime
    return sorted(changed_s, key=changed_s.__getitem__, reverse=True)[:MOST_FILES]


class CallMenu:
    def __init__(self, call: "Call", say: Callable[[str], None]) -> None:
        self.chat_shown = self.with_sound = False
        self.draft: str | None = None  # of a chat message, while the keyboard is up
        self.choices: dict[str, Path | ScreenSource] = {}  # by their buttons' names, while the list is up
        self._call, self._say, self._first = call, say, 0

    @property
    def switches(self) -> dict[str, tuple[object, str]]:
        call = self._call
        switches = {"Hand": (call, "hand_raised"), "Chat": (self, "chat_shown"), "Record": (call, "recording")}
        switches |= {"With sound": (self, "with_sound")}
        return {**switches, "Mute": (call.audio, "muted"), "Stay out": (call.consent, "stay_out")}

    def rows(self) -> list[list[str]]:
        call = self._call
        if self.choices:
            listed = [[name] for name in self.choices][self._first :][:LISTED]
            return [*listed, ["With sound", *["More"] * (len(self.choices) > LISTED), "Cancel"]]
        turning = ["Back", "Next"] * (call.sharing.presenting or bool(call.page.model))
        sharing = "Stop sharing" if call.sharing.presenting else "Share"
        admitting = ["Admit"] * bool(call.host and call.host.waiting)
        return [["Hand", "Clap", "Chat", "Write", "Record"], [sharing, *turning, *admitting]]

    def lines(self) -> Iterator[str]:
        """Of the chat, for the wearer to read."""
        if self.chat_shown or self.draft is not None:
            messages = self._call.chat.messages[-LISTED:]
            yield from [f"{chat.name}: {chat.text}" for chat in messages] or ["No messages"]
        if self.draft is not None:
            yield f"To everyone: {self.draft}|"

    def type(self, words: str) -> None:
        self.draft = words[:MAX_CHAT_LENGTH]

    def press(self, name: str) -> None:
        call = self._call
        actions: dict[str, Callable[[], object]] = {
            "Clap": lambda: call.react("clap"),
            "Back": lambda: call.sharing.step(-1),
            "Next": lambda: call.sharing.step(1),
            "Stop sharing": call.sharing.stop,
            "Admit": self._admit,
            "Write": lambda: self.type(""),
            "Send": self._send,
            "Share": self._list,
            "More": self._turn,
            "Cancel": self._close,
        }
        with reporting(self._say):
            actions[name]() if name in actions else self._present(self.choices[name])

    def _close(self) -> None:
        self.draft, self.choices, self._first = None, {}, 0

    def _admit(self) -> None:
        if (host := self._call.host) and (waiting := host.waiting):
            host.admit(waiting[0].number)

    def _turn(self) -> None:
        self._first = self._first + LISTED if self._first + LISTED < len(self.choices) else 0

    def _send(self) -> None:
        self._call.chat.write(self.draft or "")  # if it is refused, the text stays
        self.chat_shown = True
        self._close()

    def _list(self) -> None:
        found: list[Path | ScreenSource] = [*recent_files()]
        try:
            found[:0] = list_screens()
        finally:  # the files are offered even where no screen can be captured
            titles = (clean_name(each.name if isinstance(each, Path) else each.title) for each in found)
            names = (f"{number}. {title[:TITLE_LETTERS]}" for number, title in enumerate(titles, 1))
            self.choices = dict(zip(names, found, strict=True))

    def _present(self, what: Path | ScreenSource) -> None:
        self._close()
        self._call.sharing.present(what if isinstance(what, Path) else replace(what, sound=self.with_sound))
