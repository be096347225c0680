"""A call's part of the viewer's side panel."""

from contextlib import suppress
from time import perf_counter
from typing import TYPE_CHECKING

from imgui_bundle import imgui

from ...capture.audio.devices import DeviceMicrophone, DeviceSpeakers, Direction, sound_devices
from ...render.ui.theme import FAINT, GOOD, TEXT, WARNING
from ...scene.errors import VisavisError
from ..moment import Room
from ..session.loop import Session
from ..text import plain, plain_message
from .widgets import choice, label

if TYPE_CHECKING:
    from ..call.call import Call
    from ..net.server import Host

_QUALITY = ("no link", "poor link", "fair link", "")


def draw_call(call: "Call", room: Room, session: Session) -> None:
    try:
        call.audio.muted = imgui.checkbox("Mute", call.audio.muted)[1]
        imgui.same_line()
        call.consent.stay_out = imgui.checkbox("Stay out of recordings", call.consent.stay_out)[1]
        if call.host:
            _hosting(call.host, session)
        if imgui.collapsing_header(f"People ({len(room.others) + 1})###people", imgui.TreeNodeFlags_.default_open):
            _people(call, room, session)
        if call.manner.voice and imgui.collapsing_header("Sound"):
            if wanted := _device("Microphone", "input", call.audio.microphone):
                call.audio.microphone = DeviceMicrophone(wanted)
            if wanted := _device("Speakers", "output", call.audio.speakers):
                call.audio.speakers = DeviceSpeakers(wanted)
    except VisavisError as error:
        session.message = plain_message(error)


def draw_recording_notice(call: "Call", width: float) -> None:
    """Draw who is recording over the picture, so that it is seen with the panel hidden too."""
    if left_s := call.consent.left_s(perf_counter()):
        imgui.set_next_window_pos((width / 2, 7 * imgui.get_font_size()), pivot=(0.5, 0))
        flags = imgui.WindowFlags_
        imgui.begin("recording", flags=flags.no_decoration | flags.no_move | flags.always_auto_resize)
        imgui.align_text_to_frame_padding()
        imgui.text_unformatted(f"The call is being recorded. Your avatar and voice will be in it in {left_s:.0f} s.")
        imgui.same_line()
        call.consent.stay_out |= imgui.button("Stay out")
        imgui.end()


def _hosting(host: "Host", session: Session) -> None:
    host.locked = imgui.checkbox("Lock the room", host.locked)[1]
    imgui.same_line()
    if imgui.button("Copy the invite"):
        imgui.set_clipboard_text(str(host.invite))
        session.message = "The invite is on the clipboard. Whoever has it can join."


def _people(call: "Call", room: Room, session: Session) -> None:
    for seat in room.others:
        if call.host:
            if imgui.small_button(f"Remove###remove{seat.number}"):
                call.host.remove(seat.number)
                session.message = f"{seat.name} is removed, and the old invite no longer works."
            imgui.same_line()
        facts = seat.note or _QUALITY[seat.quality or 0], "muted" * seat.muted, "recording" * seat.recording
        notes = ", ".join(filter(None, facts))
        colour = GOOD if seat.speaking else WARNING if seat.recording or seat.quality in (0, 1) else TEXT
        label(f"{seat.name}  ({notes})" if notes else seat.name, colour)
    if not room.others:
        label("Nobody else yet", FAINT)


def _device(title: str, direction: Direction, current: object) -> str | None:
    """Draw a list of sound devices, and return the number of one that has just been chosen."""
    label(title, FAINT)
    devices: dict[int, str] = {}

    def names() -> list[str]:
        with suppress(VisavisError):
            devices.update(sound_devices(direction))
        return [plain(name) for name in devices.values()]

    chosen = choice(direction, plain(getattr(current, "name", "None")), names)
    return None if chosen is None else str(list(devices)[chosen])
