"""The ink's controls: the toolbar above the board, the field for typed text, and its part of the side panel."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import strftime

from imgui_bundle import ImVec2, ImVec4, imgui

from ...render.ui.theme import ACCENT, CHOSEN, FAINT, TEXT, WARNING, measure, packed
from ...scene.ink.files import save_ink
from ...scene.ink.stroke import page_number
from ...scene.storage.files import free_path
from ..ink.pen import COLOURS
from ..ink.typewriting import Typing
from ..session.loop import Session
from ..text import plain, reporting
from .ink_input import TOOL_KEYS, InkInput
from .widgets import entered, field, floating, icon_button, label, styled, tooltip

_NAMES = {None: "Orbit", "highlighter": "Highlight", "eraser": "Erase"}
_HINTS = {
    None: "Turn the view", "select": "Select and move", "pen": "Pen", "highlighter": "Highlighter",
    "shape": "Shapes: sketch a box, circle, triangle, line or arrow", "text": "Text", "note": "Sticky note",
    "laser": "Laser pointer", "eraser": "Eraser",
}  # fmt: skip
LONGEST_TEXT, PANEL_TOOLS = 500, 5
TOOLBAR_BUTTONS, BUTTON_LINES = 20, (1.2, 2.1)  # its length; the narrowest and the usual side of a button


class InkPanel:
    def __init__(self, session: Session, ink_input: InkInput) -> None:
        self._session, self._ink_input = session, ink_input
        self._pen, self._assistant = session.pen, ink_input.assistant
        self._typed = {"text": "", "old": "", "new": ""}
        self._focused: Typing | None = None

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

    def draw_toolbar(self) -> None:
        """Draw what floats over the picture. Call it in every frame, whether or not the panel is shown."""
        line, strip = imgui.get_font_size(), self._ink_input.board_strip
        side = min(strip[1] / (TOOLBAR_BUTTONS + 1), BUTTON_LINES[1] * line) // 1 if strip else 0
        fits = side >= BUTTON_LINES[0] * line
        self._ink_input.make_room((side + line) * fits)
        if strip and fits:
            place, padding = (strip[0] + strip[1] / 2, strip[2] + line / 3), ImVec2(line / 4, line / 4)
            with styled(window_padding=padding), floating("toolbar", place, (0.5, 0), rounding=line / 1.5):
                self._toolbar(ImVec2(side, side))
        if typing := self._pen.typing:
            self._text_field(typing)

    def _toolbar(self, size: ImVec2) -> None:
        pen, board, in_hand = self._pen, self._pen.page.board, self._ink_input.in_hand

        def button(icon: str, hint: str, act: Callable[[], object], lit: bool = False, usable: bool = True) -> None:
            if icon_button(icon, icon, "", size, ACCENT if lit else TEXT if usable else FAINT, lit):
                act()
            tooltip(hint)
            imgui.same_line(0, 0)

        for tool, hint in _HINTS.items():
            key, lit = TOOL_KEYS.get(tool or "", "o").upper(), tool == (pen.tool if in_hand else None)
            button(tool or "orbit", f"{hint} ({key})", partial(self._ink_input.pick, tool), lit)
        imgui.same_line(0, size.x // 2)
        self._colour_button(size)
        imgui.same_line(0, size.x // 2)
        button("undo", "Undo (Ctrl+Z)", pen.undo, usable=bool(pen.history.done))
        button("redo", "Redo (Ctrl+Y)", pen.redo, usable=bool(pen.history.undone))
        imgui.same_line(0, size.x // 2)
        sheet, sheets = board.sheet, board.sheets
        if board.presented and board.presented.sheet == sheet:  # arrows here would be taken for the presenter's
            return button("board", "Go to the board's pages", partial(board.turn_to, sheets[0]))
        button("back", "Earlier page", partial(board.turn, -1), usable=sheet != sheets[0])
        corner, caption = imgui.get_cursor_screen_pos(), f"Page {page_number(sheet)}" if page_number(sheet) else "Slide"
        imgui.dummy((max(measure("Page 99"), 2 * size.x), size.y))
        place = corner + (imgui.get_item_rect_size() - imgui.calc_text_size(caption)) / 2
        imgui.get_window_draw_list().add_text(ImVec2(round(place.x), round(place.y)), packed(TEXT), caption)
        imgui.same_line(0, 0)
        button("next", "Next page", partial(board.turn, 1), usable=sheet != sheets[-1])
        button("add", "New page", board.add_page)
        if (presented := board.presented) and presented.sheet != sheet:
            button("share", "Back to what is being presented", partial(board.turn_to, presented.sheet), lit=True)

    def _colour_button(self, size: ImVec2) -> None:
        middle = imgui.get_cursor_screen_pos() + size / 2
        if imgui.invisible_button("colour", size, imgui.ButtonFlags_.enable_nav):
            imgui.open_popup("colours")
        tooltip("Colour (N) and width")
        imgui.get_window_draw_list().add_circle_filled(middle, 0.33 * size.x, packed(TEXT))
        imgui.get_window_draw_list().add_circle_filled(middle, 0.29 * size.x, packed(_shares(self._pen.colour)))
        imgui.set_next_window_pos(middle + ImVec2(0, 0.8 * size.y), pivot=(0.5, 0))
        if imgui.begin_popup("colours"):
            if self._colours():
                imgui.close_current_popup()
            imgui.end_popup()

    def _text_field(self, typing: Typing) -> None:
        """The words are typed just under their place, where they show as they will look. Enter or a click ends it."""
        line, screen = imgui.get_font_size(), imgui.get_io().display_size
        place, width = self._ink_input.place_of(typing.stroke) or screen / 2, min(20 * line, screen.x)
        place = ImVec2(min(max(place.x, 0), screen.x - width), min(max(place.y + line / 2, 0), screen.y - 3 * line))
        with floating("typing", place, (0, 0), width, line / 2):
            if self._focused is not typing:
                imgui.set_window_focus()
                imgui.set_keyboard_focus_here()
            typing.type(field(f"words {id(typing)}", "Type, then press Enter", typing.words))
            if imgui.is_item_active():
                self._focused = typing
            elif self._focused is typing:
                self._pen.finish_typing()

    def _tools(self) -> None:
        for index, (tool, key) in enumerate([(None, "o"), *list(TOOL_KEYS.items())[:PANEL_TOOLS]]):
            chosen = tool == (self._pen.tool if self._ink_input.in_hand else None)
            with styled(**{"button": CHOSEN, "button_hovered": CHOSEN} if chosen else {}):
                if _cell(_NAMES.get(tool) or str(tool).capitalize(), index % 3, key.upper()):
                    self._ink_input.pick(tool)

    def _colours(self) -> bool:
        """Draw the colours and the width, and return whether a colour was chosen."""
        pen, side, chosen = self._pen, imgui.get_frame_height(), False
        for name, colour in COLOURS.items():
            if imgui.color_button(name, ImVec4(*_shares(colour)), imgui.ColorEditFlags_.no_tooltip):
                pen.choose(colour)
                chosen = True
            if colour == pen.colour:
                corners = imgui.get_item_rect_min() - ImVec2(2, 2), imgui.get_item_rect_max() + ImVec2(2, 2)
                imgui.get_window_draw_list().add_rect(*corners, packed(TEXT), 4)
            imgui.same_line(0, side // 7)
        imgui.new_line()
        imgui.set_next_item_width(-1)
        flags = imgui.SliderFlags_.logarithmic | imgui.SliderFlags_.no_input
        pen.width_m = imgui.slider_float("##width", 1000 * pen.width_m, 1, 24, "Width %.0f", flags)[1] / 1000
        return chosen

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
        with reporting(self._session.say):
            save_ink(page.keepable(strokes), path)
            self._session.message = f"Saved {path}"


def _shares(colour: tuple[int, ...]) -> tuple[float, ...]:
    return tuple(part / 255 for part in colour)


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
