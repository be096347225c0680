"""The host's one port, as browsers and proxies meet it, and the link that leads there."""

import asyncio
import http.client
import os
import random
import socket
import ssl
import subprocess
import sys
import time
from bisect import bisect_right
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

import cv2
import numpy as np
import psutil
import pytest
from callbed.network import wait_for
from visavis.runtime import Host, Hosting, Invite
from visavis.runtime.call.call import introduce
from visavis.runtime.call.client import Client
from visavis.runtime.net import door
from visavis.runtime.net import messages as m
from visavis.runtime.net.connection import EventLoopThread, InnerTls, dial, new_identity, server_context
from visavis.runtime.net.invite import RoomLink
from visavis.runtime.net.timing import RECEIPT_S, Backlog
from visavis.scene.errors import VisavisError
from websockets.asyncio.client import connect
from websockets.datastructures import Headers
from websockets.http11 import Response

BODY = random.Random(0).randbytes(12 * 2**20)


class Echo:
    async def get(self, request):
        return None if request.path == "/echo" else Response(200, "OK", Headers(), BODY)

    async def attend(self, connection):
        await connection.send(await connection.recv())


@pytest.fixture
def host():
    with Host(Hosting(address="127.0.0.1", port=0)) as host:
        yield host


def trusting():
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def get(host, tls, path="/"):
    place = "127.0.0.1", host.invite.port
    client = http.client.HTTPSConnection(*place, context=trusting()) if tls else http.client.HTTPConnection(*place)
    client.request("GET", path)
    return client.getresponse()


@pytest.mark.parametrize("tls", [True, False])
def test_a_site_gets_requests_and_websockets_with_or_without_tls(host, tls):
    assert get(host, tls).status == 404
    host.site = Echo()
    assert get(host, tls).read() == BODY
    url = f"{'wss' if tls else 'ws'}://{host.invite.place}/echo"

    async def echo(text):
        async with connect(url, ssl=trusting() if tls else None, proxy=None) as connection:
            await connection.send(text)
            return await connection.recv()

    async def crowd():
        return await asyncio.gather(*map(echo, "many at once"))

    assert "".join(asyncio.run(crowd())) == "many at once"


@pytest.mark.slow
def test_a_slow_download_is_whole_and_a_silent_visitor_is_dropped(host, monkeypatch):
    monkeypatch.setattr(door, "OPENING_S", 0.5)
    host.site = Echo()
    response = get(host, tls=True)
    for opening in (b"", b"\x16", b"GET / HT"):
        with socket.create_connection(("127.0.0.1", host.invite.port), 10) as silent:
            silent.sendall(opening)
            assert silent.recv(1) == b""
    time.sleep(0.5)
    assert response.read() == BODY


@pytest.mark.parametrize("origin", ["https://meet.example", "https://meet.example:8443", "https://[2001:db8::1]:7460"])
def test_a_link_names_the_proxy_and_keeps_its_keys_in_the_fragment(origin):
    with Host(Hosting(address="127.0.0.1", port=0, public_url=f"{origin}/", direct=True)) as host:
        assert str(host.link) == f"{origin}/#{host.invite.keys}"
        assert Invite.read(str(host.link)) == host.link
        assert isinstance(host.link, RoomLink)
        assert host.invite.keys not in repr(host.link)


@pytest.mark.parametrize(
    "text", ["https://a.example/", "https://a.example/#abc", "https://a.example/x#{}", "https://u:p@a.example/#{}"]
)
def test_a_damaged_link_is_refused_and_not_echoed(text):
    with pytest.raises(VisavisError, match="link is cut short") as refusal:
        Invite.read(text.format("a" * 80))
    assert "a.example" not in str(refusal.value)


def test_a_links_qr_code_reads_back(host):
    picture = np.kron(255 - 255 * np.array([list(row) for row in host.link.qr_code()], np.uint8), np.ones((6, 6), "u1"))
    assert cv2.QRCodeDetectorAruco().detectAndDecode(picture)[0] == str(host.link)


def inner_pair(longest=2**16):
    guest, server = InnerTls(trusting(), longest), InnerTls(server_context(new_identity())[0], longest)
    records = b""
    for end in (guest, server) * 3:
        records = end.feed(records)
    return guest, server


@pytest.mark.parametrize("seed", range(5))
def test_messages_are_whole_however_a_proxy_cuts_the_stream(seed):
    chance, (guest, server) = random.Random(seed), inner_pair()
    sent = [chance.randbytes(chance.choice([1, 3, 200, 2**14, 2**16])) for _ in range(12)]
    stream, got = b"".join(map(guest.encrypt, sent)), []
    while stream:
        server.feed(stream[: (cut := chance.choice([1, 5, 900, 70_000]))])
        got, stream = [*got, *iter(server.message, None)], stream[cut:]
    assert got == sent


@pytest.mark.parametrize("meddling", ["alters", "repeats", "omits"])
def test_a_proxy_that_meddles_is_noticed(meddling):
    guest, server = inner_pair()
    first, second = guest.encrypt(b"first"), guest.encrypt(b"second")
    with pytest.raises(ssl.SSLError):
        server.feed({"alters": first[:-1] + bytes([first[-1] ^ 1]), "repeats": 2 * first, "omits": second}[meddling])


class Edge:
    """A guest's web proxy and a tunnel's far end in one: it ends TLS, keeps what it reads, and dials only `port`."""

    def __init__(self, background, port):
        self.read, self.asked, self._port, self._context = bytearray(), [], port, server_context(new_identity())[0]
        self.url = f"http://127.0.0.1:{background.wait(self._listen())}"

    async def _listen(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        return self._server.sockets[0].getsockname()[1]

    async def _serve(self, reader, writer):
        self.asked.append((await reader.readuntil(b"\r\n\r\n")).split()[1].decode())
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await writer.start_tls(self._context)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
        await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer))

    async def _pump(self, reader, writer):
        with closing(writer), suppress(OSError):
            while data := await reader.read(2**16):
                self.read += data
                writer.write(data)


BOXED = "INF |  https://four-words-by-chance.trycloudflare.com          |"
OPENS = [
    "INF Thank you for trying Cloudflare Tunnel. See https://www.cloudflare.com/website-terms/ first.",
    "INF Requesting new quick Tunnel on trycloudflare.com...",
    BOXED,
    "INF Registered tunnel connection connIndex=0 location=ams01 protocol=quic",
]
FAILS = ['failed to request quick Tunnel: Post "https://api.trycloudflare.com/tunnel": no such host']
TUNNELLED = {"address": "127.0.0.1", "port": 0, "tunnel": True, "direct": True}
posix = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a shell script")


@pytest.fixture
def cloudflared(tmp_path, monkeypatch):
    """Makes a stand-in, which is all that is on the PATH. Its function gives the process and its arguments."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(lines, then="exec /bin/sleep 100"):
        said = "".join(f"echo '2026-02-03T13:19:49Z {line}' >&2\n" for line in lines)
        (file := tmp_path / "cloudflared").write_text(f'#!/bin/sh\necho $$ "$@" > {tmp_path}/ran\n{said}{then}\n')
        file.chmod(0o700)
        return lambda: (int((words := (tmp_path / "ran").read_text().split())[0]), words[1:])

    return install


@posix
@pytest.mark.slow
def test_a_guest_joins_through_a_tunnel_that_can_read_nothing(cloudflared, monkeypatch, tmp_path):
    ran, said = cloudflared(OPENS), []
    with ExitStack() as stack:
        background = stack.enter_context(closing(EventLoopThread("test")))
        host = stack.enter_context(Host(Hosting(**TUNNELLED, link_file=tmp_path / "link")))
        edge = Edge(background, host.invite.port)
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HTTPS_PROXY", edge.url)

        def enter(link):
            client = Client(link, introduce("Wilhelmina", b"look"), b"look", background, said.append)
            background.wait(client.enter())
            return client

        link = Invite.read(tmp_path / "link")
        for wrong, complaint in (("secret", "invite is wrong"), ("fingerprint", "someone else answers")):
            with pytest.raises(VisavisError, match=complaint):
                enter(replace(link, **{wrong: getattr(link, wrong)[::-1]}))
        guest = enter(link)
        guest.chat.write("the merger is on Monday")
        wait_for(lambda: guest.chat.messages, "the echo")
        assert [member.profile.name for member in host.members] == ["Wilhelmina"]
        host.close()
        wait_for(lambda: guest.ended, "the end")
    assert ran()[1] == ["tunnel", "--no-autoupdate", "--url", f"http://127.0.0.1:{host.invite.port}"]
    assert set(edge.asked) == {"four-words-by-chance.trycloudflare.com:443"} and not psutil.pid_exists(ran()[0])
    assert b"GET /call " in edge.read
    assert not any(each in edge.read for each in (b"Wilhelmina", b"merger", b"Roster", link.keys[:16].encode()))


@posix
def test_a_tunnel_that_is_missing_or_fails_or_dies_says_so(cloudflared, monkeypatch, tmp_path):
    with pytest.raises(VisavisError, match=r"not installed\nGet it by"):
        Host(Hosting(**TUNNELLED))
    cloudflared(FAILS, then="exit 1")
    with pytest.raises(VisavisError, match=r"made no tunnel\n.*no such host"):
        Host(Hosting(**TUNNELLED))
    ran, said = cloudflared(OPENS), []
    with Host(Hosting(**TUNNELLED, link_file=tmp_path / "link")) as host:
        host.on_notice = said.append
        psutil.Process(ran()[0]).kill()
        wait_for(lambda: said, "the notice")
        assert "tunnel has closed" in said[0] and host.link.place == host.invite.place
        wait_for(lambda: Invite.read(tmp_path / "link") == host.link, "the file to lose the dead link")
    monkeypatch.setattr(door, "TUNNEL_S", 0.2)
    cloudflared([BOXED])
    with pytest.raises(VisavisError, match="made no tunnel"):
        Host(Hosting(**TUNNELLED))


@posix
@pytest.mark.slow
def test_a_tunnel_ends_with_a_host_that_crashes(cloudflared):
    ran = cloudflared(OPENS)
    code = f"import os; from visavis.runtime import Host, Hosting; host = Host(Hosting(**{TUNNELLED})); os._exit(9)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 9
    wait_for(lambda: not psutil.pid_exists(ran()[0]), "the tunnel to end", 20)


def test_a_message_past_the_limit_is_refused_by_its_length():
    guest, server = inner_pair(longest=100)
    server.feed(guest.encrypt(bytes(101)))
    with pytest.raises(m.Refused):
        server.message()


def test_datagrams_go_only_between_those_who_are_seated_and_name_their_true_sender(host):
    async def talk():
        wires = []
        for waits, kind in ((False, m.Welcome), (False, m.Welcome), (True, m.Waiting)):
            host.waiting_room = waits
            wires.append(wire := await dial(host.link))
            wire.send(m.Hello(m.VERSION, host.link.secret, introduce("A", b"look"), m.Status()))
            await heard(wire, kind)
        first, second, waiting = wires
        waiting.send(m.Datagram("voice", b"unseated", (1, 2)))
        await heard(waiting, m.Receipt)
        first.send(m.Datagram("voice", b"seated", (1, 2, 2, 3, 99)))
        assert await heard(second, m.Datagram) == m.Datagram("voice", b"seated", (1,))
        for wire in wires:
            wire.send(m.Ping(0))
            assert isinstance(await heard(wire, m.Pong | m.Datagram), m.Pong)
            wire.abort()

    async def heard(wire, kind):
        while not isinstance(message := m.decode(await wire.receive(30), m.FromHost), kind):
            pass
        return message

    asyncio.run(talk())


def delays_s(rate, trip_s, seconds=30):
    """Those of the datagrams that get through, of 80 a second, by a path with endless buffers."""
    backlog, free_s, arrivals_s, delays, confirmed = Backlog(), 0.0, [], [], 0
    for now_s in np.arange(0, seconds, 1 / 80):
        count = bisect_right(arrivals_s, now_s // RECEIPT_S * RECEIPT_S - trip_s(now_s) / 2)
        if count > confirmed:
            backlog.confirm(confirmed := count, now_s)
        if backlog.admits(0.1, now_s):
            free_s = max(free_s, now_s) + 1 / rate
            arrivals_s.append(free_s + trip_s(now_s) / 2)
            delays.append(arrivals_s[-1] - now_s)
    return np.array(delays)


@pytest.mark.parametrize("seed", range(8))
def test_a_thin_path_is_kept_busy_and_builds_no_queue(seed):
    chance = random.Random(seed)
    rate, trip_s = chance.uniform(30, 70), chance.uniform(0.001, 0.15)
    delays = delays_s(rate, lambda _: trip_s)
    assert len(delays) > 0.9 * 30 * rate and delays[len(delays) // 4 :].max() < 0.25 + 2 * trip_s
    assert len(delays_s(1000, lambda _: trip_s)) == 30 * 80


@pytest.mark.parametrize("trip_s", [0.1, 0.15, 0.3, 0.6, 1])
def test_a_path_that_grows_longer_soon_carries_everything_again(trip_s):
    assert len(delays_s(1000, lambda now_s: 0.01 if now_s < 5 else trip_s)) > 0.9 * 30 * 80
