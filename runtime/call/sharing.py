"""The one thing that is presented in a call: who presents it, its way over the network, and its place on the page."""

import asyncio
import math
import threading
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter

import numpy as np

from ...capture.video.screen import ScreenSource
from ...scene.character import Character
from ...scene.errors import VisavisError
from ...scene.gltf.model import MODEL_SIZE_M
from ...scene.ink.stroke import on_model, on_slide
from ...scene.pose import RigidPose, about_up
from ...scene.storage.avatar_file import look_from_bytes
from ..ink.page import Model
from ..moment import Exhibit
from ..net import messages as m
from ..net.peer import Peer
from ..net.screen import ScreenReceiver
from ..net.screen_codec import SharedPicture
from ..net.timing import RateLimiter
from ..net.transfer.download import Download
from ..text import reporting
from .client import Client
from .first_look import CHARACTER_AREA_M2, check_area
from .presentation import Presentation, model_key, shareable

SEND_S, FOLLOW_S = 0.004, 0.02
PAUSE_SHARE, LONGEST_PAUSE_S = 0.5, 8.0  # of avatars' downloads, while a picture is arriving
SPIN_S, HELD_S, EASE_S, STEP_DEG = 0.1, 0.5, 0.08, 30
MODEL_PLACE_M = np.array([0, -0.8, -0.15])  # in the room, whose origin is at the height of the eyes


@dataclass(slots=True, eq=False)
class Viewing:
    """A share that is being shown, and what has come of it."""

    share: m.Share
    peer: Peer | None  # None if it is this participant's own
    receiver: ScreenReceiver = field(default_factory=ScreenReceiver)
    picture: SharedPicture | None = None
    download: Download | None = None
    model: tuple[Character, np.ndarray] | None = None  # with its triangles


class Sharing:
    """Any thread may call `present`, `stop`, `sound`, `silence`, `turn_to`, `step` and `spin`."""

    def __init__(self, client: Client, voice: bool = True) -> None:
        """With no `voice`, this participant sends no sound."""
        self.viewing: Viewing | None = None
        self._client, self._page, self._voice = client, client.page, voice
        self._own: Presentation | None = None
        self._opening: Presentation | None = None  # it takes over once it has something to show
        self._highest_turn = 0
        self._shown: tuple[Viewing | None, SharedPicture | None, bool] = None, None, False
        self._sheets: dict[int, set[str]] = {}  # what each peer has presented, in case they come to stay out
        self._spin = self._own_spin = m.Spin(1, 0)  # the room's; and this user's, which rules while they turn it
        self._spun_s = self._spin_sent_s = self._eased_s = -math.inf
        self._pauses = RateLimiter(PAUSE_SHARE, LONGEST_PAUSE_S)
        self._yaw_deg, self._lock = 0.0, threading.Lock()
        client.on_screen, client.on_sharing = self._take_datagram, self._take

    @property
    def own_share(self) -> m.Share | None:
        return own.share if (own := self._own) and not own.ended.is_set() else None

    @property
    def presenting(self) -> bool:
        return bool(self.own_share)

    @property
    def caption(self) -> str:
        """Who is sharing what, and which page."""
        if not (viewing := self.viewing):
            return ""
        share, who = viewing.share, f"{viewing.peer.member.profile.name} is" if viewing.peer else "You are"
        page = f", page {viewing.picture.page + 1} of {share.size}" if viewing.picture and share.size > 1 else ""
        page += ", with its sound" if (own := self._own) and own.sound and not viewing.peer else ""
        return f"{who} sharing {m.clean_name(share.title)}{page if viewing.picture or viewing.model else ' (loading)'}"

    def present(self, what: str | Path | ScreenSource) -> None:
        """Present a picture, a PDF, a glTF model or "screen". A wrong name raises; a later failure is a notice."""
        if isinstance(what := shareable(what), ScreenSource) and what.sound and not self._voice:
            raise VisavisError("With --no-voice, a screen is shared without its sound.")
        presentation = Presentation(what, self._next_turn, self._client.say)
        earlier, self._opening = self._opening, presentation
        if earlier:
            earlier.ended.set()
        self._client.background.thread("presenting", presentation.run)

    def stop(self) -> None:
        for presentation in filter(None, (self._opening, self._own)):
            presentation.ended.set()

    def sound(self) -> np.ndarray | None:
        """The next block of the shared screen's sound, if any is playing."""
        return sound.block() if (own := self._own) and (sound := own.sound) and not own.ended.is_set() else None

    def silence(self) -> bool:
        """Go on sharing without sound. Returns whether there was any."""
        if own := self._own:
            sound, own.sound = own.sound, None
            own.silenced.set()
        return bool(own and sound)

    def turn_to(self, page: int) -> None:
        """Show a page of the PDF that this participant presents, counting from 1."""
        if not ((own := self._own) and (share := self.own_share) and share.kind == "slides"):
            raise VisavisError("Only whoever presents a PDF can turn its pages.")
        if not 1 <= page <= share.size:
            raise VisavisError(f"There is no page {page}; the last is {share.size}.")
        own.page = page - 1

    def step(self, by: int) -> None:
        """Turn on, or with -1 back: the pages of one's own PDF, or anyone's model."""
        if self._page.model:
            self.spin(STEP_DEG * by)
        elif (own := self._own) and (share := self.own_share) and share.kind == "slides":
            self.turn_to(min(max(own.page + 1 + by, 1), share.size))

    def spin(self, by_deg: float) -> None:
        """Turn the model, for everyone."""
        if viewing := self.viewing:
            self._own_spin = m.Spin(viewing.share.turn, (self._wanted_deg(viewing) + by_deg) % 360)
            self._spun_s = perf_counter()

    def exhibit(self, now_s: float) -> Exhibit | None:
        """Bring the page up to date for a frame, and return the model if one is presented."""
        self._show()
        if not ((viewing := self.viewing) and viewing.model):
            self._page.model = None
            return None
        behind_deg = (self._wanted_deg(viewing) - self._yaw_deg + 180) % 360 - 180
        self._yaw_deg += behind_deg * (-math.expm1((self._eased_s - now_s) / EASE_S) if abs(behind_deg) > 0.05 else 1)
        self._eased_s, pose = now_s, RigidPose(about_up(math.radians(self._yaw_deg)), MODEL_PLACE_M)
        self._page.model = Model(on_model(viewing.share.key), pose, viewing.model[1])
        return Exhibit(viewing.model[0], pose, self._may_keep(viewing))

    async def run(self) -> None:
        self._client.background.start(self._send())
        while True:
            await asyncio.sleep(FOLLOW_S)
            self._follow()
            if (viewing := self.viewing) and viewing.peer and viewing.share.kind == "model":
                await self._fetch(viewing, viewing.peer)
            elif viewing and viewing.peer:
                if report := viewing.receiver.report(perf_counter()):
                    feedback = m.Feedback(viewing.peer.member.number, viewing.share.turn, report)
                    self._client.courier.deliver(feedback, perf_counter())
                viewing.picture = await asyncio.to_thread(viewing.receiver.picture) or viewing.picture
            self._give_way()
            self._show()
            self._withdraw()

    def _give_way(self) -> None:
        """Hold avatars back while a picture is arriving, since their queue would make its sender slow down."""
        looks, viewing, now_s = self._client.looks, self.viewing, perf_counter()
        busy = viewing and viewing.peer and viewing.share.kind != "model" and viewing.receiver.busy(now_s)
        # A pause begins only with a second to spare, or a video and an avatar would take turns too quickly for either.
        looks.paused = bool(busy) and self._pauses.spend(now_s, FOLLOW_S if looks.paused else 1)

    async def _send(self) -> None:
        while True:
            own, share, media = self._own, self.own_share, self._client.media
            if own and share and media and own.picture:
                for datagram in own.sender.datagrams(perf_counter()):
                    await media.send_screen(_label(share) + datagram)
            await asyncio.sleep(SEND_S if own and own.picture else 5 * FOLLOW_S)

    def _next_turn(self) -> int:
        shares = filter(None, (peer.member.status.share for peer in self._client.peers.values()))
        return min(max([self._highest_turn, *(share.turn for share in shares)]) + 1, 2**31 - 1)

    def _follow(self) -> None:
        """Find whose turn it is, and end this participant's if someone has taken over."""
        client, now_s = self._client, perf_counter()
        if (opening := self._opening) and opening.share:
            if self._own:
                self._own.ended.set()
            self._own, self._opening = opening, None if self._opening is opening else self._opening
            if self.presenting:  # a terminal has no strip to say so
                client.say(f"You are sharing {opening.share.title}.")
        offers: list[tuple[m.Share | None, int, Peer | None]] = [(self.own_share, client.number, None)]
        offers += [(peer.member.status.share, number, peer) for number, peer in client.peers.items()]
        ranked = sorted((share.turn, number, share, peer) for share, number, peer in offers if share)
        turn, _, share, peer = ranked[-1] if ranked else (0, 0, None, None)
        self._highest_turn = max(self._highest_turn, turn)
        if self._own and (peer or not share):
            if peer and self.presenting:
                client.say(f"{peer.member.profile.name} has taken over, and you are no longer sharing.")
            self._own.ended.set()
            self._own = None
        if not share:
            self.viewing = None
        elif not (self.viewing and self.viewing.share == share and self.viewing.peer is peer):
            self.viewing = Viewing(share, peer)
        if (own := self._own) and (viewing := self.viewing):
            own.announced, viewing.picture = client.known_status.share == share, own.picture
            viewing.model = viewing.model or (own.model and _with_triangles(own.model[0]))
        if self._spun_s > self._spin_sent_s and now_s > self._spin_sent_s + SPIN_S:
            self._spin_sent_s = now_s
            client.send(self._own_spin)

    async def _fetch(self, viewing: Viewing, peer: Peer) -> None:
        download = viewing.download = viewing.download or Download(viewing.share.size, viewing.share.turn)
        self._pull(download, peer)
        if download.size and download.complete:
            data, viewing.download = bytes(download.data), Download(0)
            with reporting(self._client.say, f"What {peer.member.profile.name} shares cannot be shown. "):
                viewing.model = await asyncio.to_thread(_checked_model, data, viewing.share)

    def _pull(self, download: Download, peer: Peer) -> None:
        self._client.courier.pull([(download, peer.member.number, peer.member.model_stocked)], perf_counter())

    def _take(self, message: m.Feedback | m.Spin | m.Pull | m.Piece) -> None:
        own, share, viewing, now_s = self._own, self.own_share, self.viewing, perf_counter()
        match message:
            case m.Feedback(peer, turn, report) if own and share and turn == share.turn:
                own.sender.take_report(peer, report, now_s)
            case m.Spin():
                self._spin = message
            case m.Pull() if own and own.model and share and message.model == share.turn:
                self._client.courier.answer(message, own.model[1])
            case m.Piece() if viewing and viewing.peer and viewing.download:
                if viewing.download.take(message, now_s):
                    self._pull(viewing.download, viewing.peer)

    def _take_datagram(self, peer: Peer, data: bytes, relayed: bool) -> None:
        if (viewing := self.viewing) and viewing.peer is peer and data.startswith(label := _label(viewing.share)):
            viewing.receiver.take(data[len(label) :], perf_counter(), relayed)

    def _wanted_deg(self, viewing: Viewing) -> float:
        spin = self._own_spin if perf_counter() < self._spun_s + HELD_S else self._spin
        return spin.yaw_deg if spin.turn == viewing.share.turn else 0.0

    def _may_keep(self, viewing: Viewing) -> bool:
        return not (viewing.peer and viewing.peer.withheld)

    def _withdraw(self) -> None:
        """Drop the slides that were kept, for their ink, of someone who now stays out."""
        with self._lock:
            for number, peer in self._client.peers.items():
                if peer.member.status.stays_out and number in self._sheets:
                    self._page.board.drop_pictures(self._sheets.pop(number))

    def _show(self) -> None:
        """Put the newest picture on the board, or clear the board away for a model."""
        with self._lock:
            board, viewing, earlier = self._page.board, self.viewing, self._shown
            picture, keep = (viewing.picture, self._may_keep(viewing)) if viewing else (None, False)
            self._shown = viewing, picture, keep
            if self._shown == earlier:
                return
            if viewing and picture:
                sheet = on_slide(viewing.share.key, min(picture.page, viewing.share.size - 1))
                board.present(sheet, picture.pixels, keep, live=viewing.share.kind == "screen")
                if viewing.peer and keep:
                    self._sheets.setdefault(viewing.peer.member.number, set()).add(sheet)
            elif viewing is not earlier[0]:
                board.end_presenting()
            # One's own screen, shown on that screen, would be a hall of mirrors.
            mirrors = viewing and not viewing.peer and self._own and self._own.is_whole_screen
            if viewing and viewing is not earlier[0] and (mirrors or viewing.share.kind == "model"):
                board.shown = False


def _label(share: m.Share) -> bytes:
    """Starts each datagram, so that none is taken for part of the same presenter's last share or next."""
    return (share.turn % 2**16).to_bytes(2, "little")


def _with_triangles(model: Character) -> tuple[Character, np.ndarray]:
    return model, model.figure.vertices[model.figure.faces]


def _checked_model(data: bytes, share: m.Share) -> tuple[Character, np.ndarray]:
    title = m.clean_name(share.title)
    if model_key(data) != share.key or not isinstance(model := look_from_bytes(data, title), Character):
        raise VisavisError(f"{title}: the model is damaged")
    if np.abs(model.figure.vertices).max() > 1.01 * MODEL_SIZE_M:
        raise VisavisError(f"{title}: the model is larger than its table")
    check_area(model.figure.vertices, model.figure.faces, CHARACTER_AREA_M2, title)
    return _with_triangles(model)
