"""The display of a browser guest: it streams the room, and works the call's controls as the page orders."""

from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter

from ...capture.video.screen import ScreenSource
from ..call.call import Call
from ..drawing.batch import HURRIED
from ..drawing.stage import Stage
from ..ink.layer import InkLayer
from ..ink.screen_pen import ScreenPen
from ..moment import Moment, Room
from ..net.chat import HISTORY, links_in
from ..options import LAYOUTS
from ..session.loop import Display, Session
from ..text import attempt
from . import protocol as p
from .connection import PageConnection, Touch
from .devices import PageScreen
from .stream import StreamEncoder, stream_size

# A busy host gives up detail, most of which the video would lose anyway, before it gives up frames.
DRAWING_S, LEAST_DETAIL, DETAIL_A_SECOND = 0.018, 0.25, 3.0
_ROUTING = "There is no UDP path"  # advice about the host's ports, which a guest in a browser cannot act on


class PageDisplay(Display):
    def __init__(self, page: PageConnection, session: Session) -> None:
        super().__init__(session)
        self._page, self._call, page.wake = page, session.call, session.wake
        layer = InkLayer(session.page, session.pen, session.stats)
        self._stage, self._pen = Stage(layer, session.stats, headless=True), ScreenPen(session.pen, layer)
        self._video: StreamEncoder | None = None
        self._state, self._ticket, self._last_chat = b"", b"", b""
        self._call.reading_chat, session.view = True, replace(session.view, mirror=True)
        self._switches = {
            "muted": (self._call.audio, "muted"),
            "camera": (self._call, "camera_on"),
            "hand": (self._call, "hand_raised"),
            "stay_out": (self._call.consent, "stay_out"),
            "board": (self._call.page.board, "shown"),
        }
        self._obey(page.showing)

    def show(self, moments: Sequence[Moment], now_s: float) -> None:
        page, call = self._page, self._call
        while not page.orders.empty():
            attempt(call.say, self._obey, page.orders.get_nowait())
        if page.failure:
            raise page.failure
        if not moments:
            return
        if call.token != self._ticket:
            self._ticket = call.token
            page.send(p.TICKET + self._ticket)
        if showing := page.showing:
            self._tell(call, moments[-1].room)
            if showing.visible and (bit_rate := page.pacer.budget(now_s)):
                size = stream_size(showing.aspect, bool(call.page.board.shown and call.page.board.slide))
                if not (self._video and self._video.size == size):
                    self._video = StreamEncoder(showing.codec, size)
                self._stream(self._video, moments[-1].room, bit_rate)

    def close(self) -> None:
        self._stage.close()

    def _stream(self, video: StreamEncoder, room: Room, bit_rate: float) -> None:
        page, session = self._page, self._session
        stage, began_s = self._stage, perf_counter()
        picture = stage.picture(room, session.view, video.size, not stage.canvas.software)
        spare_s = max(DRAWING_S - (perf_counter() - began_s), -DRAWING_S)
        detail = max(stage.avatars.detail * (1 + DETAIL_A_SECOND * spare_s), LEAST_DETAIL)
        stage.avatars.detail = min(detail, HURRIED if stage.canvas.software else 1)
        stamp = p.stamp_of(room.taken_s + self._call.measures.drawing_s)  # the voice allows for that much
        with session.stats.timing("write"):
            message = video.encode(picture, stamp, bit_rate)
        page.pacer.sent(stamp, len(message), perf_counter())
        page.send(message)
        self._call.shown(room, perf_counter())

    def _tell(self, call: Call, room: Room) -> None:
        """Send what has changed of all that the page shows as text."""
        session, send = self._session, self._page.send
        seats = filter(None, (room.own, *room.others))
        people = [{fact: getattr(s, fact) for fact in ("name", "muted", "hand_raised", "recording")} for s in seats]
        switches = {name: getattr(*switch) for name, switch in self._switches.items()}
        switches |= {"sharing": bool(self._page.screen and not self._page.screen.closed.is_set())}
        state = p.news("state", people=people, switches=switches, note=room.note, shared=call.sharing.caption)
        if state != self._state:
            self._state = state
            send(state)
        lines, session.message = [line for line in session.message.splitlines() if not line.startswith(_ROUTING)], ""
        advice = call.consent.advice()  # it is for a terminal. The page has a banner for that, and for the room's note.
        if text := "\n".join(line for line in lines if not line.endswith(advice) and line != f"{room.note}."):
            send(p.news("notice", text=text))
        if (chats := call.chat.messages[-HISTORY:]) and chats[-1].key != self._last_chat:
            told = next((count for count, each in enumerate(chats, 1) if each.key == self._last_chat), 0)
            for chat in chats[told:]:
                own = bool(room.own and chat.author == room.own.number)
                send(p.news("chat", name=chat.name, text=chat.text, own=own, links=list(links_in(chat.text))))
            self._last_chat = chats[-1].key

    def _obey(self, order: object) -> None:
        session, call = self._session, self._call
        match order:
            case None:  # the page has gone
                self._video, self._state, self._last_chat = None, b"", b""
                call.attend(False)
                call.sharing.stop()
                session.pen.point(None)
            case p.Show(visible=visible):
                self._video = None
                self._page.pacer.restart()
                call.attend(visible)
            case Touch(time_s, x, y, pressed) if self._video:
                width, height = self._video.size
                self._pen.presences = session.room_at(time_s).presences
                session.pen.point(*self._pen.pointers(x * width, y * height, pressed, time_s))
            case PageScreen():
                call.sharing.present(ScreenSource("a screen", 1, grabber=order))
            case p.Switch("stay_out", False):
                call.consent.agree()
            case p.Switch("sharing", False):
                call.sharing.stop()
            case p.Switch(name, on) if name in self._switches:
                setattr(*self._switches[name], on)
            case p.React(reaction):
                call.react(reaction)
            case p.Say(text):
                call.chat.write(text)
            case p.Act("leave"):
                session.quitting = True
            case p.Act("undo"):
                session.pen.undo()
            case p.Act("back" | "next" as way):
                (call.sharing.step if call.page.model else call.page.board.turn)(1 if way == "next" else -1)
            case p.Act("layout"):
                session.view = replace(session.view, layout=LAYOUTS[LAYOUTS.index(session.view.layout) - 1])
            case p.Act(tool):
                session.pen.point(None)
                session.pen.tool = tool
