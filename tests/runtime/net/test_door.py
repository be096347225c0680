"""The host's one port, as browsers and proxies meet it, and the link that leads there."""

import http.client
import random
import socket
import ssl
import time

import pytest
from visavis.runtime import Host, Hosting, Invite
from visavis.runtime.net import door
from visavis.runtime.net.invite import RoomLink
from visavis.scene.errors import VisavisError
from websockets.datastructures import Headers
from websockets.http11 import Response
from websockets.sync.client import connect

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
    with connect(url, ssl=trusting() if tls else None, proxy=None) as connection:
        connection.send("hello")
        assert connection.recv() == "hello"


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
