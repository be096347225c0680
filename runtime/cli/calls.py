"""`visavis host` and `visavis join`, and the commands that can be typed into their terminal."""

import json
import math
import os
import signal
import sys
import threading
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...scene.errors import VisavisError
from ...scene.storage.files import read_file, write_file
from ..library import DEFAULT_AVATAR
from ..net.addresses import who_can_join
from ..net.host import Host, logged_name
from ..net.invite import Hosting, Invite, Manner
from ..net.messages import MAX_CHAT_LENGTH
from ..options import Options
from ..paths import check_destinations, check_suffix, real_path
from ..text import reporting, say
from ..web.reception import Reception
from .commands import chosen, options_of, perform, source_of, stopping

if TYPE_CHECKING:
    from ..call.call import Call

LONGEST_LINE = 4 * MAX_CHAT_LENGTH + 200  # in bytes, so that a message over the limit is refused and not cut
Action = Callable[[str], object]
POLL_S = 0.2
_GUEST = "takes a guest's number, which `who` lists"
# Python's usual 5 ms is how long a packet, or a frame of voice, may wait for the interpreter at each step.
SWITCH_S = 0.001


class Console:
    def __init__(
        self, host: Host | None, call: "Call | None", stop: threading.Event, say: Callable[[str], None]
    ) -> None:
        self.call, self.stop, self.quitting = call, stop, False  # `call` goes when the host's avatar leaves
        self._host, self._say = host, say

    @property
    def _actions(self) -> dict[str, Action]:
        actions: dict[str, Action] = {"who": self._who}
        if call := self.call:
            actions |= {
                "mute": self._mute,
                "unmute": self._confirmed("You are not muted.", setattr, call.audio, "muted", False),
                "camera-off": self._confirmed("Your camera is off.", setattr, call, "camera_on", False),
                "camera-on": self._confirmed("Your camera is on.", setattr, call, "camera_on", True),
                "say": call.chat.write,
                "present": call.sharing.present,
                "present-stop": self._confirmed("You are not sharing.", call.sharing.stop),
                "page": lambda number: call.sharing.turn_to(_number("page takes a page's number", number)),
                "next": lambda _: call.sharing.step(1),
                "back": lambda _: call.sharing.step(-1),
                "hand": self._confirmed("Your hand is raised.", setattr, call, "hand_raised", True),
                "hand-down": self._confirmed("Your hand is down.", setattr, call, "hand_raised", False),
                "react": call.react,
                "record": lambda _: setattr(call, "recording", True),
                "record-stop": lambda _: setattr(call, "recording", False),
                "stay-out": self._confirmed("You stay out of recordings.", setattr, call.consent, "stay_out", True),
                "stay-in": self._confirmed("You may be recorded.", call.consent.agree),
                "stats": lambda rest: self._stats(call, rest),
                "leave": self._leave,
            }
        if host := self._host:
            actions |= {
                "mute": self._mute,
                "lock": self._confirmed("The room is locked.", setattr, host, "locked", True),
                "unlock": self._confirmed("The room is unlocked.", setattr, host, "locked", False),
                "admit": lambda number: host.admit(_number(f"admit {_GUEST}", number)),
                "remove": lambda number: self._remove(host, _number(f"remove {_GUEST}", number)),
                "link": lambda _: _print_link(host),
                "invite": lambda _: print(host.invite, flush=True),
            }
        return actions | {"quit": self._quit}

    def obey(self, line: str) -> None:
        word, _, rest = line.strip().partition(" ")
        with reporting(self._say):
            if word in self._actions:
                self._actions[word](rest.strip())
            elif word:
                self._say(f"The commands are: {', '.join(self._actions)}.")

    def listen(self) -> None:
        """Start a thread that obeys commands from standard input. Call it from the main thread."""
        if hasattr(signal, "SIGTTIN"):
            signal.signal(signal.SIGTTIN, signal.SIG_IGN)  # or reading would suspend a job in the background

        def work() -> None:
            for line in _lines():
                self.obey(line)

        threading.Thread(target=work, name="console", daemon=True).start()

    def _confirmed(self, done: str, action: Callable[..., object], *arguments: object) -> Action:
        def act(_: str) -> None:
            action(*arguments)
            self._say(done)

        return act

    def _stats(self, call: "Call", rest: str) -> None:
        report = call.stats.report() | call.report()
        if rest == "restart":
            call.stats.restart()
            call.measures.restart()
        self._say(json.dumps(report))

    def _mute(self, number: str) -> None:
        if self.call and not number:
            self.call.audio.muted = True
            self._say("You are muted.")
        elif self._host:
            self._host.mute(_number(f"mute {_GUEST}", number))
        else:
            raise VisavisError("Only the host can mute someone else.")

    def _leave(self, _: str) -> None:
        if self._host:
            self._host.stays_open = True
        self.stop.set()

    def _quit(self, _: str) -> None:
        self.quitting = True
        self.stop.set()

    def _remove(self, host: Host, number: int) -> None:
        before = host.invite
        host.remove(number)
        replaced = "They are removed, and the old link no longer works. `link` shows the new one."
        self._say("They are turned away." if host.invite == before else replaced)

    def _who(self, _: str) -> None:
        waiting = self._host.waiting if self._host else []
        members = self._host.members + waiting if self._host else self.call.members if self.call else []
        for member in members:
            facts = {"host": member.hosting, "muted": member.status.muted, "recording": member.status.recording}
            facts |= {"sharing": bool(member.status.share), "hand raised": member.status.hand_raised}
            facts |= {"out of reach": member.away, "waiting": member in waiting}
            notes = ", ".join(name for name, true in facts.items() if true)
            self._say(f"{member.number:4}  {member.profile.name}{f'  ({notes})' if notes else ''}")
        self._say(f"{len(members)} listed.")


def _tell(notice: str) -> None:
    """Say a notice, which may have a line of advice."""
    for line in notice.rsplit("\n", 1):
        say(line)


def _number(usage: str, text: str) -> int:
    if not (text.isdecimal() and len(text) < 10):
        raise VisavisError(usage)
    return int(text)


def _lines() -> Iterator[str]:
    """Yield lines of standard input, unbuffered: a thread stuck in `sys.stdin` would abort Python's exit."""
    waiting = b""
    with suppress(OSError):
        while data := os.read(0, LONGEST_LINE):
            *lines, waiting = (waiting[:LONGEST_LINE] + data).split(b"\n")
            yield from (line.decode(errors="replace") for line in lines)


def host(given: Namespace) -> None:
    given.source = source_of(given)
    options, hosting = options_of(given), Hosting(**chosen(given, Hosting))
    alone = options.headless and not options.xr and given.avatar is given.source is given.present is None
    if alone and (options.records or options.ink or options.send):
        raise VisavisError("a host with no avatar sees nothing to write or send\nGive it an AVATAR or a --source.")
    _check_files(hosting, options)
    room = Host(hosting)
    room.site = Reception(room)
    console, room.on_notice, ending = Console(room, None, threading.Event(), _tell), _tell, False
    try:
        if alone:
            _announce(room, secretly=bool(_invite_files(hosting)))
            console.listen()
            _serve(room, options, console.stop)
        else:
            with _open(room, given, options) as call:
                _announce(room, secretly=hosting.link_file is not None)
                _take_part(call, options, console)
            if room.stays_open:
                say("You have left. The room stays open until the last guest leaves, or you type quit.")
                console.call, room.on_notice = None, _tell
                console.stop.clear()
                _serve(room, Options(), console.stop, until_empty=True)
        ending = console.quitting or not console.stop.is_set()
    finally:
        room.close(end=ending or hosting.room is None)  # after a signal or a failure, the guests wait for a restart


def join(given: Namespace) -> None:
    given.source, options = source_of(given), options_of(given)
    with _open(given.invite, given, options) as call:
        _take_part(call, options, Console(None, None, threading.Event(), _tell))


def _check_files(hosting: Hosting, options: Options) -> None:
    invites = _invite_files(hosting)
    if files := invites + [Path(name) for name in [hosting.room] if name is not None]:
        check_destinations([*options.destinations, *files], [])
    for file in invites:
        if file.exists() and file.stat().st_size:
            try:
                Invite.parse(read_file(file, LONGEST_LINE, "an invite").decode(errors="replace"))
            except VisavisError:
                raise VisavisError(f"{file}: holds something other than an invite; it would be overwritten") from None


def _invite_files(hosting: Hosting) -> list[Path]:
    return [Path(name) for name in (hosting.link_file, hosting.invite_file) if name is not None]


def _announce(room: Host, secretly: bool) -> None:
    """Say that the room is open. If `secretly`, only a terminal gets the link, since a server's output is a log."""
    saved = f" It is saved in {' and '.join(map(str, files))}." if (files := _invite_files(room.hosting)) else ""
    if sys.stdout.isatty() or (room.hosting.proxied and not secretly):
        _print_link(room)
    elif not secretly:
        print(room.invite, flush=True)  # which a script may be waiting for
    reach = who_can_join(room.link.address)
    say(f"The room is open at {room.link.place}, to browsers and `visavis join`. {reach}{saved}")


def _print_link(room: Host) -> None:
    if sys.stdout.isatty() and sys.stdout.encoding.lower().startswith("utf"):
        rows = room.link.qr_code()
        for upper, lower in zip_longest(rows[::2], rows[1::2], fillvalue=bytes(len(rows))):
            blocks = "".join(" ▄▀█"[2 * above + below] for above, below in zip(upper, lower, strict=True))
            print(f"\x1b[30;107m{blocks}\x1b[0m")  # black on white, whatever the terminal's colours
    print(room.link, flush=True)


def _open(room: Host | str, given: Namespace, options: Options) -> "Call":
    from ...capture.video.live import list_cameras
    from ..call.call import Call
    from ..session.outputs import Outputs

    if options.xr and given.source in (None, "none"):
        source: Any = "xr"  # the head and hands need a source even with no face
    else:
        source = given.source or ("camera" if list_cameras() else None)
    manner = Manner(**chosen(given, Manner))
    avatar, body = given.avatar or DEFAULT_AVATAR, given.body and not options.xr
    call = Call(room, avatar, None if source == "none" else source, given.tracker, manner, _tell, body, given.vmc_model)
    try:
        Outputs(call, options)  # a bad path is refused before anyone is invited
    except VisavisError:
        call.close()
        raise
    if _has_terminal():
        call.attend(True)
    if source is None:
        say("No camera was found, so only your voice moves your avatar. To try it in motion, use --source demo.")
    return call


def _has_terminal() -> bool:
    """Whether the user sees what is said, and can type an answer."""
    if not (os.isatty(0) and os.isatty(2)):
        return False
    try:
        return sys.platform == "win32" or os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # the terminal is not this process's own
        return False


def _take_part(call: "Call", options: Options, console: Console) -> None:
    sys.setswitchinterval(SWITCH_S)
    console.call = call
    console.listen()
    perform(call, options, console.stop)


def _serve(room: Host, options: Options, stop: threading.Event, until_empty: bool = False) -> None:
    if options.stats:
        check_suffix(Path(options.stats), ".json")
        check_destinations([Path(options.stats)], [])
    present, seen = {member.number: logged_name(member) for member in room.members if until_empty}, 0
    end_s = time.monotonic() + (options.seconds or math.inf)
    with stopping(stop):
        while not stop.wait(POLL_S) and time.monotonic() < end_s and (room.members or not until_empty):
            before, present = present, {member.number: logged_name(member) for member in room.members}
            for number in sorted(before.keys() ^ present.keys()):
                seen += (joined := number in present)
                say(f"{present[number]} (guest {number}) has joined." if joined else f"{before[number]} has left.")
    if options.stats:
        write_file(real_path(Path(options.stats)), (json.dumps({"guests": seen}) + "\n").encode())
