"""A host with its guests on loopback, and messages that they might send."""

from contextlib import suppress

import msgspec
import pytest
from callbed.network import lacking, wait_for
from visavis.runtime import Call, Host, Hosting, Manner, open_avatar
from visavis.runtime.call.call import connect, introduce
from visavis.runtime.call.client import Client
from visavis.runtime.net import messages as m
from visavis.runtime.net.connection import EventLoopThread, dial

AVATAR = open_avatar()
SOUND = m.Hello(m.VERSION, b"", introduce("Raw", b"look"), m.Status())


class Room:
    """A host who takes part, and a well-behaved guest."""

    def __init__(self, stack):
        self.stack, self.said = stack, []
        self.host = stack.enter_context(Host(Hosting(address="127.0.0.1", port=0)))
        self.own = self.call(self.host, "Host", self.said.append)
        self.guest = self.call(self.host.invite, "Guest")
        self.background = EventLoopThread("test")
        stack.callback(self.background.close)

    def call(self, invite, name, on_notice=lambda _: None, avatar=AVATAR, source="demo", **manner):
        manner = Manner(name=name, voice=False, **{"notice_s": 0} | manner)
        call = Call(invite, avatar, source, manner=manner, on_notice=on_notice)
        self.stack.enter_context(call).enter()
        return call

    def client(self, name="Odd", look=b"not an avatar"):
        client = Client(self.host.invite, introduce(name, look), look, self.background, lambda _: None)
        self.background.wait(connect(client))
        self.stack.callback(lambda: self.background.wait(client.leave()))
        return client

    def answers_to(self, *messages):
        """All that the host sends before it hangs up."""

        async def talk():
            wire, heard = await dial(self.host.invite), []
            for message in messages:
                if isinstance(message, m.Hello):
                    message = msgspec.structs.replace(message, secret=message.secret or self.host.invite.secret)
                wire.send(message)
            with suppress(ConnectionError):
                while True:
                    heard.append(m.decode(await wire.receive(30), m.FromHost))
            return heard

        return self.background.wait(talk())

    def hears(self, text):
        wait_for(lambda: any(text in line for line in self.said), text)

    def goes_on(self):
        for call, name in ((self.own, "Guest"), (self.guest, "Host")):
            seat(call, name)
            wait_for(
                lambda call=call, name=name: (each := seat(call, name)).person and each.captured_s, f"{name}'s face"
            )
            assert not call.ended


def seat(call, name):
    wait_for(lambda: any(member.profile.name == name for member in call.members), name)
    return next(each for each in call.room().others if each.name == name)


PROFILE = introduce("Guest", b"look")
CANDIDATE = "1 1 udp 2130706431 198.51.100.7 40000 typ host"
ENDPOINT = m.Endpoint("user", "p" * 22, ":".join(["AB"] * 32), (CANDIDATE,))


def needs(*programs):
    return pytest.mark.skipif(bool(reason := lacking(*programs)), reason=reason)
