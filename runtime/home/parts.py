"""The home screen's own kinds of text, button and picture. Lengths are in lines of text, so that they scale."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from imgui_bundle import ImVec2, ImVec4, imgui, portable_file_dialogs

from ...render.gl import Texture
from ...render.interface_text import measure, put_line
from ...render.lettering import fitted
from ...render.theme import ACCENT, FAINT, TEXT, packed
from ...scene.errors import VisavisError
from ..widgets import label

_LEADING = {"button": (0.13, 0.47, 0.78, 1.0), "button_hovered": (0.18, 0.55, 0.88, 1.0)}
_DIALOG_PROGRAMS = ("zenity", "matedialog", "qarma", "kdialog")


@contextmanager
def larger(factor: float) -> Iterator[None]:
    imgui.push_font(None, factor * imgui.get_style().font_size_base)
    yield
    imgui.pop_font()


def gap(lines: float) -> None:
    imgui.dummy((0, lines * imgui.get_font_size()))


def title(text: str, below: str) -> None:
    with larger(1.7):
        label(text)
    label(below, FAINT)


def heading(text: str) -> None:
    gap(0.3)
    label(text, FAINT)


def leading_button(text: str) -> bool:
    """The one that most people want next."""
    for part, colour in _LEADING.items():
        imgui.push_style_color(getattr(imgui.Col_, part), ImVec4(*colour))
    with larger(1.1):
        pressed = imgui.button(text, (-1, 2.3 * imgui.get_font_size()))
    imgui.pop_style_color(len(_LEADING))
    return pressed


def switch(text: str, on: bool) -> tuple[bool, bool]:
    imgui.push_style_var(imgui.StyleVar_.frame_padding, imgui.get_style().frame_padding / 3)
    changed, on = imgui.checkbox(f" {text}", on)
    imgui.pop_style_var()
    return changed, on


def tile(key: str, caption: str, side: float, picture: Texture | str, chosen: bool = False) -> bool:
    """A square button with a picture or a large sign on it, and a caption below."""
    layer, corner, line = imgui.get_window_draw_list(), imgui.get_cursor_screen_pos(), imgui.get_font_size()
    pressed = imgui.invisible_button(key, (side, side + 1.3 * line), imgui.ButtonFlags_.enable_nav)
    end, rounding, hovered = corner + ImVec2(side, side), line / 2, imgui.is_item_hovered()
    if isinstance(picture, Texture):
        white = packed((1, 1, 1, 1))
        layer.add_image_rounded(imgui.ImTextureRef(picture.handle), corner, end, (0, 0), (1, 1), white, rounding)
    else:
        layer.add_rect_filled(corner, end, imgui.get_color_u32(imgui.Col_.button), rounding)
        with larger(2):
            put_line(layer, (corner + end - imgui.calc_text_size(picture)) / 2, picture, ACCENT)
    if chosen or hovered:
        layer.add_rect(corner, end, packed(ACCENT if chosen else FAINT), rounding, thickness=line / 6)
    with larger(0.9):
        caption = fitted(caption, 0.86 * imgui.get_font_size(), side)
        place = ImVec2(round(corner.x + (side - measure(caption)) / 2), end.y + line // 4)
        put_line(layer, place, caption, TEXT if chosen else FAINT)
    return pressed


class Picture:
    """A texture that is written only when its picture changes."""

    def __init__(self) -> None:
        self._texture, self._of, self.aspect = Texture(np.zeros((1, 1, 3), np.uint8)), object(), 1.0

    def update(self, of: object, paint: Callable[[], np.ndarray]) -> None:
        if of is not self._of:
            self._texture.write(picture := paint())
            self._of, self.aspect = of, picture.shape[0] / picture.shape[1]

    def put(self, corner: ImVec2, width: float, mirror: bool) -> None:
        end, flip = corner + ImVec2(width, width * self.aspect), float(mirror)
        imgui.get_background_draw_list().add_image_rounded(
            imgui.ImTextureRef(self._texture.handle),
            *(corner, end, ImVec2(flip, 0), ImVec2(1 - flip, 1)),
            packed((1, 1, 1, 1)),
            imgui.get_font_size() / 2,
        )

    def release(self) -> None:
        self._texture.release()


class FileDialog:
    """The system's own. The window goes on drawing while it is open."""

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
        try:
            return [Path(name) for name in dialog.result()]
        except UnicodeDecodeError as error:
            raise VisavisError("The file's name is not UTF-8; rename it.") from error

    def close(self) -> None:
        if self._open:
            self._open.kill()
