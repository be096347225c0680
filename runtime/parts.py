"""The text, buttons and pictures of the home screen and of enrolment. Lengths are in lines, so that they scale."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from imgui_bundle import ImVec2, ImVec4, imgui

from ..render.gl import Texture
from ..render.interface_text import measure, put_line
from ..render.theme import ACCENT, FAINT, TEXT, packed
from ..scene.lettering import fitted
from .overlays import FLOATING
from .panel import PLAIN
from .widgets import label

SIZE, COLUMN_WIDTH = (1100, 680), 380
FRAME_S = 1 / 30  # a preview need not heat the machine
_LEADING = {"button": (0.13, 0.47, 0.78, 1.0), "button_hovered": (0.18, 0.55, 0.88, 1.0)}


@contextmanager
def larger(factor: float) -> Iterator[None]:
    imgui.push_font(None, factor * imgui.get_style().font_size_base)
    yield
    imgui.pop_font()


@contextmanager
def column(left: float) -> Iterator[None]:
    """Lay out the block's widgets between `left` and the window's edge."""
    screen, unit, sizes = imgui.get_io().display_size, imgui.get_font_size() / 16, imgui.StyleVar_
    imgui.set_next_window_pos((left, 0))
    imgui.set_next_window_size((screen.x - left, screen.y))
    imgui.push_style_var(sizes.window_padding, ImVec2(24, 20) * unit)
    imgui.begin("column", flags=PLAIN | imgui.WindowFlags_.no_background)
    imgui.pop_style_var()
    imgui.push_style_var(sizes.frame_padding, ImVec2(10, 7) * unit)
    imgui.push_style_var(sizes.item_spacing, ImVec2(8, 7) * unit)
    imgui.push_style_var(sizes.frame_rounding, 6 * unit)
    yield
    imgui.pop_style_var(3)
    imgui.end()


def sign(
    key: str, text: str, colour: tuple[float, ...], place: ImVec2, pivot: tuple[float, float], room: float
) -> None:
    padding = imgui.get_style().window_padding.x
    imgui.set_next_window_pos(place, pivot=pivot)
    imgui.set_next_window_size((min(measure(text) + 2 * padding + 2, room), 0))
    imgui.push_style_var(imgui.StyleVar_.window_rounding, padding / 1.5)
    imgui.begin(f"sign {key}", flags=FLOATING | imgui.WindowFlags_.no_inputs)
    label(text, colour)
    imgui.end()
    imgui.pop_style_var()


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
