"""The ink's part of the viewer's side panel."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import strftime

from imgui_bundle import ImVec2, ImVec4, imgui

from ...render.ui.theme import FAINT, TEXT, WARNING, packed
from ...scene.errors import VisavisError
from ...scene.ink.files import save_ink
from ...scene.ink.stroke import Ink
from ...scene.storage.files import free_path
from ..ink.pen import COLOURS
from ..session.loop import Session
from ..text import plain, plain_message
from .ink_input import TOOL_KEYS, InkInput
from .widgets import entered, field, label, tooltip

_CHOSEN = ImVec4(0.20, 0.47, 0.68, 1.0)
_NAMES = {None: "Orbit", "highlighter": "Highlight", "eraser": "Erase"}
LONGEST_TEXT = 500


class InkPanel:
    def __init__(self, session: Session, ink_input: InkInput) -> None:
        self._session, self._ink_input = session, ink_input
        self._pen, self._assistant = session.pen, ink_input.assistant
        self._typed = {"text": "", "old": "", "new": ""}

    def draw(self) -> None:
        if imgui.collapsing_header("Ink", imgui.TreeNodeFlags_.default_open):
            self._tools()
            if failure := self._pen.page.save_failure:
                label("The ink is not being saved", WARNING)
                tooltip(plain(failure))
            if self._ink_input.in_hand:
                self._colours()
                self._choices()
        if self._ink_input.in_hand and imgui.collapsing_header("Ink models"):
            self._models()

    def _tools(self) -> None:
        for index, (tool, key) in enumerate([(None, "o"), *TOOL_KEYS.items()]):
            chosen = tool == (self._pen.tool if self._ink_input.in_hand else None)
            for part in (imgui.Col_.button, imgui.Col_.button_hovered) * chosen:
                imgui.push_style_color(part, _CHOSEN)
            if _cell(_NAMES.get(tool) or str(tool).capitalize(), index % 3, key.upper()):
                self._ink_input.pick(tool)
            imgui.pop_style_color(2 * chosen)

    def _colours(self) -> None:
        pen, side = self._pen, imgui.get_frame_height()
        for name, colour in COLOURS.items():
            if imgui.color_button(name, ImVec4(*(part / 255 for part in colour)), imgui.ColorEditFlags_.no_tooltip):
                pen.choose(colour)
            if colour == pen.colour:
                corner = imgui.get_item_rect_min()
                imgui.get_window_draw_list().add_rect(
                    corner - ImVec2(2, 2), corner + ImVec2(side + 2, side + 2), packed(TEXT), 4
                )
            imgui.same_line()
        imgui.new_line()
        imgui.set_next_item_width(-1)
        flags = imgui.SliderFlags_.logarithmic | imgui.SliderFlags_.no_input
        pen.width_m = imgui.slider_float("##width", 1000 * pen.width_m, 1, 24, "Width %.0f", flags)[1] / 1000

    def _choices(self) -> None:
        pen, board = self._pen, self._pen.page.board
        board.shown = imgui.checkbox("Board", board.shown)[1]
        imgui.same_line()
        pen.surface = "avatar" if imgui.checkbox("On avatars", pen.surface == "avatar")[1] else "air"
        if self._session.drive:
            imgui.same_line()
            if imgui.checkbox("Pinch", self._ink_input.pinch is not None)[0]:
                self._ink_input.toggle_pinch()
        _row({"Undo": pen.undo, "Redo": pen.redo, "Save SVG": self._save_svg})
        if pen.page.saved_in and not pen.page.save_failure:
            label(f"Saved in {plain(pen.page.saved_in.name)}", FAINT)
            tooltip(plain(pen.page.saved_in))

    def _models(self) -> None:
        assistant, typed = self._assistant, self._typed
        assistant.suggesting = imgui.checkbox("Suggest strokes (Enter accepts)", assistant.suggesting)[1]
        _row({"Complete": assistant.complete, "Tidy": assistant.tidy, "Beautify": assistant.beautify})
        restyle = partial(assistant.restyle, typed["text"])
        _row({"Read": assistant.read, "Copy style": assistant.copy_style, "Restyle": restyle})
        if self._field("text", "Text to handwrite", 2) | _cell("Write", 2) and typed["text"].strip():
            assistant.write(typed["text"])
        typed_old = self._field("old", "This word", 1)
        imgui.same_line()
        if typed_old | self._field("new", "Becomes", 1) | _cell("Change", 2):
            assistant.change_word(typed["old"], typed["new"])
        if assistant.busy:
            label("Working", FAINT)
        elif assistant.text:
            if imgui.small_button("Copy"):
                imgui.set_clipboard_text(assistant.text)
            imgui.same_line()
            label(assistant.text)

    def _field(self, name: str, hint: str, cells: int) -> bool:
        """Draw a text field, and return whether Enter was pressed in it."""
        width = cells * _third() + (cells - 1) * imgui.get_style().item_spacing.x
        self._typed[name] = field(name, hint, self._typed[name], width)[:LONGEST_TEXT]
        return entered()

    def _save_svg(self) -> None:
        page, path = self._pen.page, free_path(Path(strftime("visavis-%Y%m%d-%H%M%S.svg")))
        strokes = self._pen.selected() or page.snapshot()
        try:
            save_ink(Ink([stroke for key, stroke in strokes.items() if page.may_keep(key)]), path)
            self._session.message = f"Saved {path}"
        except VisavisError as error:
            self._session.message = plain_message(error)


def _third() -> float:
    style = imgui.get_style()
    bar = style.scrollbar_size * (imgui.get_scroll_max_y() > 0)
    return (imgui.get_window_width() - bar - 2 * (style.window_padding.x + style.item_spacing.x)) / 3


def _cell(name: str, column: int, key: str = "") -> bool:
    if column:
        imgui.same_line()
    pressed = imgui.button(name, (_third(), 0))
    if key:
        imgui.set_item_tooltip(f"Key: {key}")
    return pressed


def _row(actions: dict[str, Callable[[], None]]) -> None:
    for column, (name, action) in enumerate(actions.items()):
        if _cell(name, column):
            action()
