"""A browser guest's own process, so that no guest can stall the host's call. It joins as any participant does.

It starts when the link is opened, and so is ready by the time that a name is typed. Its input brings the invite and
then the page's messages, and its output takes the answers.
"""

import sys
import threading
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, partial

import cv2
import msgspec

from ...scene.avatar import Avatar
from ...scene.errors import VisavisError
from ..call.call import Call, packed_look
from ..library import open_avatar, shipped_avatars
from ..net.invite import Invite, Manner
from ..net.messages import clean_name
from ..options import Options
from ..pipes import private_output, read_piped, write_piped
from ..session.loop import load_graphics, play
from ..session.outputs import Outputs
from ..text import reporting
from . import looks
from . import protocol as p
from .connection import PageConnection, Upload
from .display import PageDisplay

SWITCH_S = 0.001  # as for any call
_shipped = cache(lambda name: open_avatar(shipped_avatars()[name]))


class _NoFiles(Outputs):
    """A seat keeps nothing on the host's disk, not even the ink."""

    def saving_ink(self) -> AbstractContextManager[object]:
        return nullcontext()


def choose(page: PageConnection) -> tuple[p.Join, Avatar]:
    """Show the looks, and take uploads, until the guest joins."""
    unshown, own = list(shipped_avatars()), None
    while not page.failure:
        if unshown and page.orders.empty():
            name = unshown.pop(0)
            page.send(p.news("look", name=name, picture=looks.thumbnail(_shipped(name))))
            continue
        with reporting(lambda text: page.send(p.news("refused", text=text))):
            match order := page.orders.get():
                case Upload(kind, data):
                    avatar = looks.from_selfie(data) if kind == p.SELFIE else looks.uploaded(data)
                    packed_look(avatar, Manner())  # it refuses what a call cannot carry
                    page.send(p.news("look", name="", picture=looks.thumbnail(own := avatar)))
                case p.Join(look=look) if worn := _shipped(look) if look in shipped_avatars() else own:
                    return order, worn
                case p.Join():
                    raise VisavisError("Choose a look.")
    raise page.failure


def take_part(page: PageConnection, invite: Invite) -> None:
    load_graphics(window=False)
    join, avatar = choose(page)
    page.send(p.TICKET)
    manner = Manner(name=clean_name(join.name), muted=join.muted, camera=join.camera, stay_out=join.stay_out)
    devices = page.microphone, page.speakers
    with Call(invite, replace(avatar, notes=()), page.camera.opened, manner=manner, devices=devices) as call:
        call.attend(True)
        play(_NoFiles(call, Options(headless=True)), open_display=partial(PageDisplay, page))
        page.send(p.news("ended", text="The host has ended the call." if call.ended else "You have left the call."))


def main() -> None:
    sys.setswitchinterval(SWITCH_S)
    cv2.setNumThreads(0)
    messages = read_piped(open(0, "rb"))  # noqa: SIM115 (a thread stuck in `sys.stdin` would abort the exit)
    page, invite = PageConnection(partial(write_piped, private_output())), next(messages)
    threading.Thread(target=page.listen, args=(messages,), name="page", daemon=True).start()
    with reporting(lambda text: page.send(p.news("ended", text=text))):
        take_part(page, msgspec.msgpack.decode(invite, type=Invite))


if __name__ == "__main__":
    main()
