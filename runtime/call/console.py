"""Commands typed into a running call's terminal, for hosts and guests that have no window."""

import json
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from ...scene.errors import VisavisError
from ..text import plain_message
from .host import Host

if TYPE_CHECKING:
    from .call import Call

LONGEST_LINE = 200
Action = Callable[[str], object]


class Console:
    def __init__(
        self, host: Host | None, call: "Call | None", stop: threading.Event, say: Callable[[str], None]
    ) -> None:
        self._host, self._call, self._say = host, call, say
        self._actions: dict[str, Action] = {"who": self._who}
        if call:
            self._actions |= {
                "mute": self._setter(call.audio, "muted", True, "You are muted."),
                "unmute": self._setter(call.audio, "muted", False, "You are not muted."),
                "stay-out": self._setter(call.consent, "stay_out", True, "You stay out of recordings."),
                "stay-in": lambda _: self._agree(call),
                "stats": lambda rest: self._stats(call, rest),
            }
        if host:
            self._actions |= {
                "lock": self._setter(host, "locked", True, "The room is locked."),
                "unlock": self._setter(host, "locked", False, "The room is unlocked."),
                "remove": lambda number: self._remove(host, number),
                "invite": lambda _: print(host.invite, flush=True),
            }
        self._actions["quit"] = lambda _: stop.set()

    def obey(self, line: str) -> None:
        word, _, rest = line.strip().partition(" ")
        try:
            if word:
                self._actions.get(word, lambda _: self._say(f"The commands are: {', '.join(self._actions)}."))(
                    rest.strip()
                )
        except VisavisError as error:
            self._say(plain_message(error))

    def listen(self) -> None:
        """Obey standard input until it ends. From the main thread."""
        if hasattr(signal, "SIGTTIN"):
            signal.signal(signal.SIGTTIN, signal.SIG_IGN)  # or reading would suspend a job in the background

        def work() -> None:
            for line in _lines():
                self.obey(line)

        threading.Thread(target=work, name="console", daemon=True).start()

    def _setter(self, owner: object, name: str, value: bool, done: str) -> Action:
        def act(_: str) -> None:
            setattr(owner, name, value)
            self._say(done)

        return act

    def _agree(self, call: "Call") -> None:
        call.consent.agree()
        self._say("You may be recorded.")

    def _stats(self, call: "Call", rest: str) -> None:
        report = call.stats.report() | call.report()
        if rest == "restart":
            call.stats.restart()
            call.measures.restart()
        self._say(json.dumps(report))

    def _remove(self, host: Host, number: str) -> None:
        if not number.isdecimal():
            raise VisavisError("remove takes a guest's number, which `who` lists")
        host.remove(int(number))
        self._say("They are removed, and the old invite no longer works. `invite` shows the new one.")

    def _who(self, _: str) -> None:
        members = self._host.members if self._host else self._call.members if self._call else []
        for member in members:
            facts = {"host": member.hosting, "muted": member.status.muted, "recording": member.status.recording}
            notes = ", ".join(name for name, true in (facts | {"out of reach": member.away}).items() if true)
            self._say(f"{member.number:4}  {member.profile.name}{f'  ({notes})' if notes else ''}")
        self._say(f"{len(members)} listed.")


def _lines() -> Iterator[str]:
    """Unbuffered, since a thread that is stuck in `sys.stdin` would make Python abort as it exits."""
    waiting = b""
    with suppress(OSError):
        while data := os.read(0, LONGEST_LINE):
            *lines, waiting = (waiting[-LONGEST_LINE:] + data).split(b"\n")
            yield from (line.decode(errors="replace") for line in lines)
