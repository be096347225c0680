"""The bar along the bottom of a call's window, with its menus and its keys."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

from imgui_bundle import ImVec2, imgui

from ...capture.video.screen import ScreenSource, list_screens
from ...capture.video.slides import SLIDE_SUFFIXES
from ...render.room.tags import ICONS
from ...render.ui.theme import DANGER, FONT_SIZE, GOOD, TEXT, WARNING, measure, packed, put_line
from ...scene.errors import VisavisError
from ...scene.gltf.model import MODEL_SUFFIXES
from ..moment import Room
from ..net.messages import REACTIONS, clean_name
from ..options import LAYOUTS
from ..session.loop import Session
from ..text import attempt, plain_message
from . import widgets
from .panes import ChatPane, copy_invite, draw_knock, draw_people, offer_qr_code
from .widgets import FileDialog

if TYPE_CHECKING:
    from ..call.call import Call

HEIGHT, STRIP_HEIGHT, PANE_WIDTH = 64, 34, 320
_OWN_STRIP, _STRIP = (0.1, 0.44, 0.26, 1.0), (0.14, 0.16, 0.2, 1.0)
BUTTON_LINES = 4.9  # a button's width, in lines of text
MOST_SOURCES = 14
_TURNS = (
    (-1, "back", (imgui.Key.left_arrow, imgui.Key.page_up)),
    (1, "next", (imgui.Key.right_arrow, imgui.Key.page_down)),
)
_BAR = imgui.WindowFlags_.no_decoration | imgui.WindowFlags_.no_move | imgui.WindowFlags_.no_background


@dataclass(frozen=True, slots=True)
class BarButton:
    key: str  # pressed with Ctrl
    icon: str
    caption: str
    act: Callable[[], object]
    tint: tuple[float, ...] = TEXT
    lit: bool = False
    count: int = 0


class CallBar:
    def __init__(self, session: Session, leave: Callable[[], None]) -> None:
        self.pane: str | None = None  # "chat", "people" or "more"
        self._session, self._leave = session, leave
        self._call: Call = session.call
        self._chat, self._dialog = ChatPane(self._call), FileDialog()
        self._screens: list[ScreenSource] = []
        self._no_screens = ""  # why there are none
        self._focus: str | None = None  # the window that F6 has given the keyboard to
        self._refocusing = self._by_keys = self._had_menu = self._with_sound = False
        self._anchors: dict[str, ImVec2] = {}  # above each button, by its key

    @property
    def _steering(self) -> bool:
        """Whether plain keys move among the controls, and so are not shortcuts."""
        return bool(self._focus) or imgui.is_popup_open("", imgui.PopupFlags_.any_popup)

    @property
    def takes_keys(self) -> bool:
        """Whether the viewer should leave this frame's keys alone."""
        return self._steering or imgui.is_key_released(imgui.Key.mod_ctrl)

    @property
    def height(self) -> int:
        """Of the bar, with the strip that says who is sharing."""
        return HEIGHT + STRIP_HEIGHT * bool(self._call.sharing.viewing)

    def close(self) -> None:
        self._dialog.close()

    def toggle(self, pane: str) -> None:
        self.pane = None if self.pane == pane else pane
        self._chat.wants_focus = self.pane == "chat"

    def draw(self, room: Room, width: float, height: float, draw_more: Callable[[], None]) -> None:
        """Draw everything round a picture of this size. `draw_more` fills the pane of settings."""
        self._steer()
        self._begin("bar", ImVec2(0, height), imgui.get_io().display_size.y - height, _BAR)
        self._draw_buttons(room)
        self._draw_strip()
        self._draw_menus()
        attempt(self._session.say, self._draw_share_menu)
        imgui.end()
        if self.pane:
            self._begin("pane", ImVec2(width, 0), height)
            self._draw_pane(room, draw_more)
            imgui.end()
        self._call.reading_chat = self.pane == "chat"
        self._draw_prompts(room, width, height)

    def _begin(self, key: str, corner: ImVec2, height: float, flags: int = widgets.SIDE) -> None:
        if self._refocusing and self._focus == key:
            imgui.set_next_window_focus()
        widgets.begin_side(key, corner.x, height, corner.y, flags)

    def _buttons(self, room: Room) -> list[list[BarButton]]:
        """Those at the left, in the middle and at the right."""
        call, board, audio = self._call, self._session.page.board, self._call.audio
        silent, hands = audio.muted or not audio.microphone, sum(seat.hand_raised for seat in room.others)
        recording = bool(room.own and room.own.recording)

        def flip(owner: object, name: str) -> Callable[[], None]:
            return lambda: setattr(owner, name, not getattr(owner, name))

        def pane(key: str, name: str, count: int = 0) -> BarButton:
            return BarButton(key, name, name.title(), partial(self.toggle, name), lit=self.pane == name, count=count)

        microphone = ("muted", "Unmute", self._mute, DANGER) if silent else ("microphone", "Mute", self._mute, TEXT)
        camera = ("camera", "Stop camera") if call.camera_on else ("no camera", "Start camera")
        record = ("stop", "Stop", self._record, DANGER) if recording else ("record", "Record", self._record, TEXT)
        react = ("hand", "Lower", flip(call, "hand_raised"), WARNING)
        presenting = call.sharing.presenting
        share = ("Stop sharing", call.sharing.stop, GOOD) if presenting else ("Share", self._ask_to_share, TEXT)
        return [
            [
                BarButton("d", *microphone),
                BarButton("e", *camera, flip(call, "camera_on"), TEXT if call.camera_on else DANGER),
            ],
            [
                BarButton("s", "share", *share),
                BarButton("b", "board", "Board", flip(board, "shown"), lit=board.shown),
                pane("t", "chat", call.chat.unread),
                pane("p", "people", hands),
                BarButton("j", *(react if call.hand_raised else ("react", "React", partial(_open, "j"), TEXT))),
                BarButton("r", *record),
                BarButton("l", "view", "View", partial(_open, "l")),
                pane("o", "more"),
            ],
            [BarButton("q", "leave", "Leave", self._ask_to_leave, DANGER)],
        ]

    def _draw_buttons(self, room: Room) -> None:
        groups, line, space = self._buttons(room), imgui.get_font_size(), imgui.get_window_size()
        margin, height = line * 3 // 8, HEIGHT * line / FONT_SIZE
        size = ImVec2(min(BUTTON_LINES * line, (space.x - 2 * margin) // sum(map(len, groups))), height - 2 * margin)
        left, middle, right = (len(group) * size.x for group in groups)
        starts = margin, max((space.x - middle) // 2, margin + left), space.x - margin - right
        for group, start in zip(groups, starts, strict=True):
            for index, each in enumerate(group):
                imgui.set_cursor_pos((start + index * size.x, space.y - height + margin))
                corner = imgui.get_cursor_screen_pos()
                self._anchors[each.key] = corner + ImVec2(size.x / 2, -2 * margin)
                clicked = widgets.icon_button(
                    each.key, each.icon, each.caption, size - ImVec2(2, 0), each.tint, each.lit
                )
                widgets.count_badge(each.count)
                imgui.set_item_tooltip(f"{each.caption} (Ctrl+{each.key.upper()})")
                if each.icon == "microphone":
                    meter = ImVec2(size.x / 2, line / 6)
                    widgets.level_meter(self._call.audio.level, corner + ImVec2(size.x / 4, size.y), meter)
                if clicked or _chord(each.key):
                    attempt(self._session.say, each.act)

    def _draw_strip(self) -> None:
        """Say who is sharing what, with the buttons that turn its pages."""
        sharing, line, space = self._call.sharing, imgui.get_font_size(), imgui.get_window_size()
        if not (viewing := sharing.viewing) or (height := space.y - HEIGHT * line / FONT_SIZE) < line:
            return
        corner, layer = imgui.get_window_pos(), imgui.get_window_draw_list()
        layer.push_clip_rect(corner, corner + space)
        layer.add_rect_filled(corner, corner + ImVec2(space.x, height), packed(_STRIP if viewing.peer else _OWN_STRIP))
        layer.pop_clip_rect()
        left = (space.x - measure(caption := sharing.caption)) // 2
        put_line(layer, corner + ImVec2(left, (height - line) // 2), caption, TEXT)
        if viewing.model and left > 20 * line:
            put_line(
                layer, corner + ImVec2(line, (height - line) // 2), "Drag to turn it. P draws, L points, O stops.", TEXT
            )
        turns = viewing.share.kind == "model" or (viewing.share.size > 1 and not viewing.peer)
        for by, icon, keys in _TURNS if turns else ():
            imgui.set_cursor_pos((space.x / 2 + by * max(space.x / 2 - left + 2 * line, 12 * line) - 1.5 * line, 2))
            clicked = widgets.icon_button(icon, icon, "", ImVec2(3 * line, height - 4))
            typing = imgui.get_io().want_text_input or self._steering or self._session.pen.typing
            if clicked or (not typing and any(map(imgui.is_key_pressed, keys))):
                sharing.step(by)

    def _draw_share_menu(self) -> None:
        chosen: list[Path | ScreenSource] = [*self._dialog.chosen()]
        if self._menu("s"):
            chosen += [replace(s, sound=self._with_sound) for n, s in enumerate(self._screens) if _source_item(n, s)]
            if self._screens:
                self._with_sound = imgui.checkbox("With its sound", self._with_sound)[1]
            if self._no_screens:
                widgets.label(self._no_screens, WARNING, 22 * imgui.get_font_size())
            imgui.separator()
            asking = _item("A picture, a PDF or a 3D model…")
            _end_menu()
            if asking:
                self._dialog.ask("Files to share", (*SLIDE_SUFFIXES, *MODEL_SUFFIXES))
        for what in chosen[:1]:
            self._call.sharing.present(what)

    def _ask_to_share(self) -> None:
        try:
            self._screens, self._no_screens = list_screens()[:MOST_SOURCES], ""
        except VisavisError as error:
            self._screens, self._no_screens = [], plain_message(error)
        _open("s")

    def _draw_menus(self) -> None:
        call, session = self._call, self._session
        call.hand_raised ^= _chord("u")
        for number, reaction in enumerate(REACTIONS, 1):
            if _chord(f"_{number}"):
                call.react(reaction)
        if _chord("i") and call.host:
            session.message = copy_invite(call.host)
        if self._menu("j"):
            call.hand_raised |= _item("Raise your hand", "Ctrl+U", "hand")
            for number, reaction in enumerate(REACTIONS, 1):
                if _item(reaction.title(), f"Ctrl+{number}", reaction):
                    call.react(reaction)
            _end_menu()
        if self._menu("l"):
            for layout in LAYOUTS:
                if _item(layout.title(), chosen=layout == session.view.layout):
                    session.view = replace(session.view, layout=layout, source=False)
            if _item("Mirror yourself", "M", chosen=session.view.mirror):
                session.view = replace(session.view, mirror=not session.view.mirror)
            _end_menu()
        if self._menu("q"):
            for line in filter(None, [session.page.save_failure]):
                widgets.label(plain_message(line), WARNING, 20 * imgui.get_font_size())
            if call.host and _item("Leave, and keep the room open"):
                call.host.stays_open = True
                self._leave()
            if _item("End the call for everyone" if call.host else "Leave the call"):
                self._leave()
            _end_menu()

    def _menu(self, key: str) -> bool:
        """Begin the menu above the button with this key, if it is open. Close it with `_end_menu`."""
        if not imgui.is_popup_open(f"menu {key}"):
            return False
        line, place = imgui.get_font_size(), self._anchors[key]
        at_right = place.x > imgui.get_io().display_size.x - 8 * line
        imgui.set_next_window_pos(place + ImVec2(2 * line * at_right, 0), pivot=(1 if at_right else 0.5, 1))
        imgui.push_style_var(imgui.StyleVar_.popup_rounding, line / 2)
        imgui.push_style_var(imgui.StyleVar_.item_spacing, ImVec2(line, 0.8 * line))
        if not (opened := imgui.begin_popup(f"menu {key}")):
            imgui.pop_style_var(2)
        return opened

    def _draw_pane(self, room: Room, draw_more: Callable[[], None]) -> None:
        line, pane = imgui.get_font_size(), self.pane
        with widgets.larger(1.2):
            widgets.label({"chat": "Chat", "people": f"People ({len(room.others) + 1})"}.get(pane or "", "Settings"))
        imgui.same_line(imgui.get_window_width() - 2.6 * line)
        if widgets.icon_button("close", "close", "", ImVec2(1.8 * line, 1.4 * line)):
            self.pane = None
        draws: dict[str, Callable[[], None]] = {
            "chat": self._chat.draw,
            "people": partial(draw_people, self._session, room),
        }
        attempt(self._session.say, draws.get(pane or "", draw_more))

    def _draw_prompts(self, room: Room, width: float, height: float) -> None:
        """Draw, over the picture, what waits for the user's answer."""
        call, line = self._call, imgui.get_font_size()
        if left_s := call.consent.left_s(perf_counter()):
            with widgets.floating(
                "recording", (imgui.get_io().display_size.x / 2, height - line), (0.5, 1), rounding=line / 2
            ):
                imgui.align_text_to_frame_padding()
                imgui.text(f"The call is being recorded. Your avatar and voice will be in it in {left_s:.0f} s.")
                imgui.same_line()
                call.consent.stay_out |= imgui.button("Stay out (Ctrl+N)") or _chord("n")
        elif call.host and (waiting := call.host.waiting):
            if _chord("k"):
                attempt(self._session.say, call.host.admit, waiting[0].number)
            with widgets.floating("knock", (width - line, height - line), (1, 1), rounding=line / 2):
                draw_knock(self._session, call.host, waiting[0], " (Ctrl+K)")
        elif call.host and not room.others and not self._session.page.board.shown:
            with widgets.floating("invite", (width / 2, height - line), (0.5, 1), 16 * line, line / 2):
                offer_qr_code(call.host, (-1, 0))
                if widgets.leading_button("Copy the link"):
                    self._session.message = copy_invite(call.host)

    def _steer(self) -> None:
        """F6 takes the keyboard to the bar, to the pane and back. Esc brings it back, or closes the pane."""
        before = self._focus
        in_menu, escaping = imgui.is_popup_open("", imgui.PopupFlags_.any_popup), _pressed("escape")
        if _pressed("f6"):
            self._focus = "bar" if not before else "pane" if before == "bar" and self.pane else None
        elif escaping and not (before or self._had_menu):
            self.pane = None
        elif (escaping and not self._had_menu) or imgui.is_mouse_clicked(0) or (before == "pane" and not self.pane):
            self._focus = None
        self._had_menu = in_menu  # ImGui has closed it by the time that its Esc is seen here
        self._refocusing = self._focus != before
        widgets.navigate_by_keys(self._steering)
        self._by_keys = (self._by_keys or _ctrl() or bool(self._focus)) and not imgui.is_any_mouse_down()
        imgui.set_nav_cursor_visible(self._steering and self._by_keys)

    def _mute(self) -> None:
        if not self._call.audio.microphone:
            raise VisavisError("No microphone is open. Choose one under More, Sound.")
        self._call.audio.muted ^= True

    def _record(self) -> None:
        if self._session.options.records:
            raise VisavisError("--record or --out is recording this call, until you leave.")
        self._call.recording ^= True

    def _ask_to_leave(self) -> None:
        if (self._call.host and self._call.members) or self._session.page.save_failure:
            _open("q")
        else:
            self._leave()


def _open(key: str) -> None:
    imgui.open_popup(f"menu {key}")


def _end_menu() -> None:
    imgui.end_popup()
    imgui.pop_style_var(2)


def _item(text: str, shortcut: str = "", icon: str = "", chosen: bool = False) -> bool:
    return imgui.menu_item(f"{ICONS[icon]}   {text}" if icon else text, shortcut, chosen)[0]


def _source_item(number: int, source: ScreenSource) -> bool:
    """A row for a screen or a window, whose title is another program's text."""
    corner, line = imgui.get_cursor_screen_pos(), imgui.get_font_size()
    title = f"{'Window: ' * source.window}{clean_name(source.title)}"
    chosen = imgui.selectable(f"##{number}", False, size=(max(measure(title), 18 * line), 0))[0]
    put_line(imgui.get_window_draw_list(), corner, title, TEXT)
    return chosen


def _pressed(key: str) -> bool:
    return imgui.is_key_pressed(getattr(imgui.Key, key), repeat=False)


def _ctrl() -> bool:
    """Whether Ctrl is down. In a quick chord, it can be up again before the frame that sees the letter."""
    io = imgui.get_io()
    # Windows reports AltGr, which types letters, as Ctrl and Alt.
    return (io.key_ctrl or imgui.is_key_released(imgui.Key.mod_ctrl)) and not io.key_alt


def _chord(key: str) -> bool:
    return _ctrl() and _pressed(key)
