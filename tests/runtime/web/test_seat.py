"""A host's reception and real seat processes, with a script for the page."""

import gzip
import http.client
import json
import struct
import time
from contextlib import ExitStack, closing

import numpy as np
import psutil
import pytest
from callbed.browser import seats_of
from callbed.network import wait_for
from callbed.page import UNCHECKED, ScriptedPage, order, record, upload, vp8
from support.calls import Room, seat
from visavis.runtime import Host, Hosting, Reception, VisavisError
from visavis.runtime.web import looks, reception
from visavis.runtime.web import protocol as p
from visavis.runtime.web.connection import PageConnection
from visavis.scene.character import Character


@pytest.fixture
def host():
    with Host(Hosting(address="127.0.0.1", port=0, browser_guests=1)) as host:
        host.site = Reception(host)
        yield host
    wait_for(lambda: not seats_of(psutil.Process()), "the seats to end with their host")


@pytest.fixture
def room():
    with ExitStack() as stack:
        room = Room(stack)
        room.host.site = Reception(room.host)
        yield room


def get(host, path, **headers):
    with closing(http.client.HTTPSConnection(host.invite.address, host.invite.port, context=UNCHECKED)) as connection:
        connection.request("GET", path, headers={name.replace("_", "-"): value for name, value in headers.items()})
        response = connection.getresponse()
        return response, response.read()


def test_anyone_gets_the_page_and_nothing_else(host):
    page, body = get(host, "/?from=mail")
    assert b"<title>Visavis</title>" in gzip.decompress(body)
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self'")
    assert get(host, "/", If_None_Match=page.headers["ETag"])[0].status == 304
    for path in ("/../seat.py", "/%2e%2e/seat.py", "/tracker/modes", "/tracker/0.10.35/face_landmarker.task"):
        assert get(host, path, Cookie="visavis=\xe9")[0].status == 404


@pytest.mark.parametrize(("keys", "ticket"), [("a" * 80, ""), ("a" * 80, "00" * 32), ("short", ""), ("a" * 80, "é")])
def test_a_wrong_link_learns_nothing_and_starts_nothing(host, keys, ticket):
    page = ScriptedPage(host.invite, keys, ticket)
    assert page.closed.wait(30) and page.news == [{"type": "ended", "text": reception.STALE}]
    assert not seats_of(psutil.Process())


@pytest.mark.slow
def test_a_full_host_says_so_and_an_idle_visitor_gives_way(host, monkeypatch):
    first, said = ScriptedPage(host.invite), []
    cookie, host.on_notice = first.told("welcome")["cookie"], said.append
    assert len(gzip.decompress(get(host, "/tracker/modes", Cookie=f"a=b; {cookie}")[1])) == 25 * 478 * 4
    assert get(host, "/tracker/0.10.35/vision_bundle.mjs", Cookie=cookie)[0].status == 404  # the tests' models lack it
    assert "can move only their lips" in said[0] and "vision_bundle.mjs" in said[0]
    assert ScriptedPage(host.invite).told("ended")["text"] == reception.FULL
    monkeypatch.setattr(reception, "CHOOSING_S", 0)
    second = ScriptedPage(host.invite, codec="vp8").join()
    assert first.told("ended")["text"] == reception.FULL
    wait_for(lambda: second.picture, "a picture")
    assert (second.picture.width, second.picture.height) == (960, 540)
    assert ScriptedPage(host.invite).told("ended")["text"] == reception.FULL
    second.send(record(b"?"))
    assert second.told("ended")["text"] == p.UNREADABLE


@pytest.mark.slow
def test_a_page_gets_its_seat_back_until_it_is_removed(room, monkeypatch):
    host, keys = room.host, room.host.invite.keys
    host.waiting_room = True
    page = ScriptedPage(host.invite).join(stay_out=True)
    assert [each["name"] for each in page.told("state", lambda news: "let you in" in news["note"])["people"]] == ["Bea"]
    host.admit(number := host.waiting[0].number)
    ticket, host.locked = page.ticket, True
    assert host.members[-1].status.stays_out

    twin = ScriptedPage(host.invite, ticket=ticket)
    assert twin.told("welcome")["seated"] and "another tab" in page.told("ended")["text"]
    wait_for(lambda: twin.picture, "a picture")
    monkeypatch.setattr(reception, "AWAY_S", 0)
    twin.close()
    room.hears("Bea has left")
    wait_for(lambda: not seats_of(psutil.Process()), "the seat's process to end")

    woken = ScriptedPage(host.invite, ticket=ticket).join("Another name", "valid")
    assert woken.ticket == ticket and seat(room.own, "Bea").number == number
    wait_for(lambda: seat(room.guest, "Bea").person and seat(room.guest, "Bea").quality, "their look and face")
    host.remove(number)
    assert "removed you" in woken.told("ended")["text"]
    assert ScriptedPage(host.invite, keys, ticket).told("ended")["text"] == reception.STALE


@pytest.mark.slow
def test_a_guest_wears_an_upload_draws_and_shares(room, data, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    page = ScriptedPage(room.host.invite)
    page.send(*upload(p.AVATAR, b"not an avatar"))
    assert page.told("refused")["text"].startswith("Your file: ")
    page.send(*upload(p.AVATAR, (data / "avatars/cool_loops/cool_loops.vrm").read_bytes()))
    assert page.told("look", lambda news: not news["name"])["picture"].startswith("data:image/jpeg;base64,")
    page.join(look="")
    wait_for(lambda: seat(room.guest, "Bea").person and page.picture, "their look")
    assert isinstance(seat(room.guest, "Bea").person.look, Character)

    screen = np.full((360, 640, 3), (200, 30, 30), np.uint8)
    page.send(order("Switch", name="sharing", on=True), *upload(p.SCREEN, *vp8(screen)))
    board = room.guest.page.board
    wait_for(lambda: board.presented and board.presented.pixels.shape == screen.shape, "their screen")
    assert abs(board.presented.pixels.mean((0, 1)) - screen[0, 0]).max() < 8 and page.told("taken")
    page.send(order("Switch", name="board", on=True))
    wait_for(lambda: (page.picture.width, page.picture.height) == (1600, 900), "a picture that is large enough to read")
    wait_for(lambda: abs(page.picture.to_ndarray(format="rgb24")[450, 1000] - [200, 30, 30]).max() < 12, "the board")
    for step in range(9):
        page.send(
            record(p.POINTER, p.stamp_of(time.monotonic()) + struct.pack("<HH?", 35000 + 900 * step, 2**15, step < 8))
        )
    wait_for(lambda: room.own.page.strokes, "their stroke")
    assert [stroke.anchor for stroke in room.own.page.strokes.values()] == [board.presented.sheet]
    page.close()
    wait_for(lambda: not board.presented, "the share to end with the page")
    assert not list(tmp_path.iterdir())


def test_an_upload_cannot_name_a_file_of_the_host(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private.png").write_bytes(b"private")
    text = json.dumps({"asset": {"version": "2.0"}, "images": [{"uri": "private.png"}]}).encode()
    with pytest.raises(VisavisError, match="refused, since it points outside"):
        looks.uploaded(b"glTF" + struct.pack("<III", 2, 20 + len(text), len(text)) + b"JSON" + text)


@pytest.mark.slow
def test_a_selfie_becomes_an_avatar_and_leaves_no_file(data, tmp_path, monkeypatch):
    for name in ("HOME", "TMPDIR", "XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(looks, "SELFIE_S", 900)  # it gives way to every other test
    assert looks.from_selfie((data / "portraits/london_006_neutral.jpg").read_bytes()).look.shells
    folders = {path.relative_to(tmp_path).parts[:2] for path in tmp_path.rglob("*") if path.is_file()}
    assert all(each == ("visavis", "graphs") or each[0].startswith("mesa_shader_cache") for each in folders), folders
    with pytest.raises(VisavisError, match="Your selfie: not a picture"):
        looks.from_selfie(b"no picture")


def test_a_page_cannot_start_shares_without_end():
    page = PageConnection(lambda message: None)
    page.listen([order("Switch", name="sharing", on=True)] * 100)
    page.screen.close()
    assert "too many messages" in str(page.failure) and page.orders.qsize() < 12
