"""Asking the user for a file."""

import shutil
import sys
from pathlib import Path

from imgui_bundle import portable_file_dialogs

from ...scene.errors import VisavisError, refusing

_DIALOG_PROGRAMS = ("zenity", "matedialog", "qarma", "kdialog")


class FileDialog:
    """The system's own file dialog. The window goes on drawing while it is open."""

    def __init__(self) -> None:
        self._open: portable_file_dialogs.open_file | None = None

    def ask(self, kind: str, suffixes: tuple[str, ...]) -> None:
        if sys.platform == "linux" and not any(map(shutil.which, _DIALOG_PROGRAMS)):
            raise VisavisError("Drop the file on this window.\nFor a file dialog, install zenity or kdialog.")
        patterns = " ".join(f"*{form}" for suffix in suffixes for form in (suffix, suffix.upper()))
        filters = [kind, patterns, "All files", "*"]
        self._open = self._open or portable_file_dialogs.open_file(f"Visavis: {kind}", "", filters)

    def chosen(self) -> list[Path]:
        if not (self._open and self._open.ready(0)):
            return []
        dialog, self._open = self._open, None
        with refusing("The file's name is not UTF-8; rename it.", UnicodeDecodeError):
            return [Path(name) for name in dialog.result()]

    def close(self) -> None:
        if self._open:
            self._open.kill()
