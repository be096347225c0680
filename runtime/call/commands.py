"""`visavis host` and `visavis join`, in terms of the Python API."""

import json
import math
import os
import sys
import threading
import time
from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...scene.errors import VisavisError
from ...scene.files import written_whole
from ..commands import options_of, perform, say, stopping
from ..destinations import check_destinations, check_suffix, real_path
from ..headset.arguments import source_of
from ..options import Options
from .console import Console
from .host import Host
from .invite import Invite
from .messages import Member
from .settings import Hosting, Manner

if TYPE_CHECKING:
    from .call import Call

POLL_S = 0.2
# Python's usual 5 ms is how long a packet, or a frame of voice, may wait for the interpreter at each step.
SWITCH_S = 0.001


def host(given: Namespace) -> int:
    given.source = source_of(given)
    options, hosting = options_of(given), Hosting(**_chosen(given, Hosting))
    alone = options.headless and not options.xr and given.avatar is None and given.source is None
    if alone and (options.out or options.record or options.ink or options.send):
        raise VisavisError("a host with no avatar sees nothing to write or send\nGive it an AVATAR or a --source.")
    if hosting.invite_file is not None:
        _check_invite_file(Path(hosting.invite_file), options)
    with Host(hosting) as room:
        if alone:
            _announce(room, secretly=hosting.invite_file is not None and not sys.stdout.isatty())
            return _serve(room, options)
        with _open(room, given, options) as call:
            _announce(room, secretly=False)
            return _take_part(call, options)


def join(given: Namespace) -> int:
    given.source, options = source_of(given), options_of(given)
    with _open(given.invite, given, options) as call:
        return _take_part(call, options)


def _chosen(given: Namespace, settings: type) -> dict[str, Any]:
    return {field.name: getattr(given, field.name) for field in fields(settings) if field.name in given}


def _check_invite_file(path: Path, options: Options) -> None:
    others = [Path(each) for each in (options.out, options.record, options.stats, options.ink) if each]
    check_destinations([*others, path], [])
    if path.exists() and path.stat().st_size:
        try:
            Invite.read(path)
        except VisavisError:
            raise VisavisError(f"{path}: holds something other than an invite; it would be overwritten") from None


def _announce(room: Host, secretly: bool) -> None:
    """A server's output is a log, where the invite must not lie."""
    saved = f" It is saved in {room.hosting.invite_file}." * (room.hosting.invite_file is not None)
    if not secretly:
        print(room.invite, flush=True)
    say(f"The room is open at {room.invite.place}. Whoever has the invite can `visavis join` it.{saved}")


def _open(room: Host | str, given: Namespace, options: Options) -> "Call":
    from ...capture.cameras import list_cameras
    from ..library import DEFAULT_AVATAR
    from ..outputs import Outputs
    from .call import Call

    if options.xr and given.source in (None, "none"):
        source: Any = "xr"  # the head and hands need a source even with no face
    else:
        source = given.source or ("camera" if list_cameras() else None)
    manner = Manner(**_chosen(given, Manner))
    avatar, body = given.avatar or DEFAULT_AVATAR, given.body and not options.xr
    call = Call(room, avatar, None if source == "none" else source, given.tracker, manner, say, body, given.vmc_model)
    try:
        Outputs(call, options)  # a bad path is refused before anyone is invited
    except VisavisError:
        call.close()
        raise
    call.consent.attended |= _has_terminal()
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


def _take_part(call: "Call", options: Options) -> int:
    sys.setswitchinterval(SWITCH_S)
    stop = threading.Event()
    Console(call.host, call, stop, say).listen()
    return perform(call, options, stop)


def _logged_name(member: Member) -> str:
    return "A guest who stays out" if member.status.stays_out else member.profile.name


def _serve(room: Host, options: Options) -> int:
    if options.stats:
        check_suffix(Path(options.stats), ".json")
        check_destinations([Path(options.stats)], [])
    present, seen = dict[int, str](), 0
    stop, end_s = threading.Event(), time.monotonic() + (options.seconds or math.inf)
    with stopping(stop):
        Console(room, None, stop, say).listen()
        while not stop.wait(POLL_S) and time.monotonic() < end_s:
            before, present = present, {member.number: _logged_name(member) for member in room.members}
            for number in sorted(before.keys() ^ present.keys()):
                seen += number in present
                say(
                    f"{present[number]} (guest {number}) has joined."
                    if number in present
                    else f"{before[number]} has left."
                )
    if options.stats:
        with written_whole(real_path(Path(options.stats))) as scratch:
            scratch.write_text(json.dumps({"guests": seen}) + "\n")
    return 0
