"""The panes beside a call's picture: the chat, and the people with the host's controls."""

from collections.abc import Callable
from functools import lru_cache, partial
from time import localtime, strftime
from typing import TYPE_CHECKING

import numpy as np
from imgui_bundle import ImVec2, imgui

from ...render.ui.theme import ACCENT, FAINT, GOOD, TEXT, WARNING
from ..moment import Room, Seat
from ..net.addresses import who_can_join
from ..net.chat import links_in
from ..net.invite import RoomLink
from ..net.messages import Chat, Member
from ..session.loop import Session
from ..text import attempt
from .widgets import entered, field, gap, label, larger, open_elsewhere, styled, tooltip

if TYPE_CHECKING:
    from ..call.call import Call
    from ..net.host import Host

_QUALITY = ("no link", "poor link", "fair link", "")
SHOWN_CHATS, TOGETHER_S = 500, 120  # messages of one author within this time share a heading
FOLDED_LENGTH = 400  # of a longer message, the rest waits for a click: shaping it takes a few frames' time
LONGEST_HOST = 36  # of a longer one only the end is shown, which is the part that says whose it is


class ChatPane:
    def __init__(self, call: "Call") -> None:
        self.wants_focus = False
        self._log, self._typed = call.chat, ""
        self._unfolded: set[bytes] = set()
        self._heights: dict[bytes, float] = {}  # so that messages which are scrolled away need not be laid out

    def draw(self) -> None:
        log, line = self._log, imgui.get_font_size()
        imgui.begin_child("messages", (0, -2.6 * line), imgui.ChildFlags_.nav_flattened)
        at_end, messages, log.unread = imgui.get_scroll_y() >= imgui.get_scroll_max_y() - 1, log.messages, 0
        messages, heights, self._heights = messages[-SHOWN_CHATS:], self._heights, {}
        for before, chat in zip((None, *messages), messages, strict=False):
            top, height = imgui.get_cursor_pos_y(), heights.get(chat.key, 3 * line)
            if not imgui.is_rect_visible(ImVec2(1, height)):
                imgui.dummy((1, height - imgui.get_style().item_spacing.y))
            else:
                self._draw_chat(
                    chat, not (before and before.author == chat.author and chat.time_s < before.time_s + TOGETHER_S)
                )
            self._heights[chat.key] = imgui.get_cursor_pos_y() - top
        for chat in log.unsent:
            label(f"{chat.text} (sending)", FAINT)
        if not (messages or log.unsent):
            label("Messages go to everyone, also to those who join later.", FAINT)
        if at_end:
            imgui.set_scroll_here_y(1)
        imgui.end_child()
        self._draw_field(line)

    def _draw_chat(self, chat: Chat, headed: bool) -> None:
        imgui.push_id(chat.key.hex())
        if headed:
            gap(0.1)
            with larger(0.88):
                label(strftime("%H:%M", localtime(chat.time_s)), FAINT)
                imgui.same_line()
                label(chat.name, ACCENT)
        folded = len(chat.text) > FOLDED_LENGTH and chat.key not in self._unfolded
        label(f"{chat.text[:FOLDED_LENGTH]}…" if folded else chat.text)
        if imgui.begin_popup_context_item("menu"):
            if imgui.selectable("Copy", False)[0]:
                imgui.set_clipboard_text(chat.text)
            imgui.end_popup()
        if folded and imgui.small_button("Show all"):
            self._unfolded.add(chat.key)
        for index, link in enumerate(links_in(chat.text)):
            if imgui.button(f"Open {'…' * (len(link.host) > LONGEST_HOST)}{link.host[-LONGEST_HOST:]}###{index}"):
                open_elsewhere(link.url)
            tooltip(link.url)
        imgui.pop_id()

    def _draw_field(self, line: float) -> None:
        if self.wants_focus:
            imgui.set_keyboard_focus_here()
        with styled(frame_padding=ImVec2(0.6 * line, 0.55 * line)):
            self._typed, self.wants_focus = field("message", "Write to everyone", self._typed), entered()
        if self.wants_focus:
            self._log.write(self._typed)  # if it is refused, the text stays
            self._typed = ""


def copy_invite(host: "Host") -> str:
    imgui.set_clipboard_text(str(host.link))
    return f"Copied. {who_can_join(host.link.address)}"


def offer_qr_code(host: "Host", size: tuple[float, float]) -> None:
    """Draw a button that shows the link as a QR code. It waits for a click, since the window may be on a stream."""
    state, key = imgui.get_state_storage(), imgui.get_id("qr")
    shown = (state.get_bool(key) and not imgui.is_window_appearing()) != imgui.button("QR code", size)
    state.set_bool(key, shown)
    if shown:
        rows = _qr_code(host.link)
        cell, spare = divmod(max(imgui.get_content_region_avail().x, len(rows)), len(rows))
        corner, layer = imgui.get_cursor_screen_pos() + ImVec2(spare // 2, 0), imgui.get_window_draw_list()
        imgui.dummy(side := ImVec2(cell * len(rows), cell * len(rows)))
        layer.add_rect_filled(corner, corner + side, 0xFFFFFFFF)
        for y, x in np.argwhere(rows).tolist():
            start = corner + ImVec2(x, y) * cell
            layer.add_rect_filled(start, start + ImVec2(cell, cell), 0xFF000000)


@lru_cache(1)
def _qr_code(link: RoomLink) -> np.ndarray:
    return np.array([list(row) for row in link.qr_code()])


def draw_people(session: Session, room: Room) -> None:
    call: Call = session.call
    if host := call.host:
        for member in host.waiting:
            draw_knock(session, host, member)
            imgui.separator()
        line = imgui.get_font_size()
        if imgui.button("Copy the link", (-6 * line, 1.8 * line)):
            session.message = copy_invite(host)
        imgui.same_line()
        offer_qr_code(host, (-1, 1.8 * line))
        host.locked = imgui.checkbox("Lock the room", host.locked)[1]
        imgui.same_line()
        host.waiting_room = imgui.checkbox("Waiting room", host.waiting_room)[1]
    call.consent.stay_out = imgui.checkbox("Stay out of recordings", call.consent.stay_out)[1]
    imgui.separator()
    for seat in filter(None, [room.own]):
        _draw_person(seat, "you")
    for seat in sorted(room.others, key=lambda each: not each.hand_raised):
        imgui.push_id(seat.number)
        controls = partial(_draw_controls, session, host, seat) if host else None
        _draw_person(seat, seat.note or _QUALITY[seat.quality or 0], controls)
        imgui.pop_id()


def draw_knock(session: Session, host: "Host", member: Member, shortcut: str = "") -> None:
    """Draw someone who waits, with the host's two answers."""
    label(f"{member.profile.name} wants to join.", width=17 * imgui.get_font_size())
    if imgui.button(f"Admit{shortcut}###admit{member.number}"):
        attempt(session.say, host.admit, member.number)
    imgui.same_line()
    if imgui.button(f"Turn away###deny{member.number}"):
        attempt(session.say, host.remove, member.number)


def _draw_controls(session: Session, host: "Host", seat: Seat) -> None:
    imgui.begin_disabled(seat.muted)
    muting = imgui.button("Mute")
    imgui.end_disabled()
    imgui.same_line()
    if imgui.button("Remove"):
        session.message = f"{seat.name} is removed, and the old link no longer works."
        attempt(session.say, host.remove, seat.number)
    elif muting:
        attempt(session.say, host.mute, seat.number)


def _draw_person(seat: Seat, note: str, draw_controls: Callable[[], None] | None = None) -> None:
    facts = "hand raised" * seat.hand_raised, "sharing" * seat.presenting, "muted" * seat.muted
    notes = ", ".join(filter(None, [note, *facts, "recording" * seat.recording]))
    width = imgui.get_content_region_avail().x - 7.8 * imgui.get_font_size() * bool(draw_controls)
    imgui.begin_group()
    label(seat.name, GOOD if seat.speaking else TEXT, width)
    with larger(0.85):
        label(notes, WARNING if seat.recording or seat.hand_raised or seat.quality in (0, 1) else FAINT, width)
    imgui.end_group()
    if draw_controls:
        imgui.same_line(width + imgui.get_font_size())
        draw_controls()
