"""All that a call reads from others, given good input, damaged input and noise."""

import re
import stat
import sys
from contextlib import suppress
from urllib.parse import quote, unquote

import msgspec
import numpy as np
import pytest
from aioice import stun
from hypothesis import given, settings
from hypothesis import strategies as st
from support.calls import CANDIDATE, ENDPOINT, PROFILE
from visavis.runtime import Hosting, Invite, VisavisError
from visavis.runtime.call.recording import Consent
from visavis.runtime.net import messages as m
from visavis.runtime.net.addresses import who_can_join
from visavis.runtime.net.forwarder import Switchboard
from visavis.runtime.net.invite import RoomLink
from visavis.runtime.net.link import Seal, usable_candidates
from visavis.runtime.net.lobby import KEEP_SEAT_S, Lobby
from visavis.runtime.net.peer import FACE, VOICE, Peer
from visavis.runtime.net.sfu import write_sdp
from visavis.runtime.net.voice import write_voice
from visavis.scene.presence import LATENT_LIMIT

fuzz = settings(max_examples=400)
MESSAGES = [
    m.Hello(m.VERSION, b"secret", PROFILE, m.Status()),
    m.Status(True, True, (1, 2)),
    m.Signal(2, 1, ENDPOINT),
    m.Piece(1, 0, b"data"),
    m.Ping(1.5),
    m.Roster((1,), (m.Member(1, PROFILE),)),
    m.Voices({7: 1}),
]
invites = st.builds(
    Invite,
    st.sampled_from(["192.168.1.2", "example.org", "::1", "2001:db8::7", "a"]),
    st.integers(1, 65535),
    st.binary(min_size=18, max_size=18),
    st.binary(min_size=32, max_size=32),
)


@st.composite
def damaged(draw, sound, noise):
    whole = draw(sound)
    start = draw(st.integers(0, len(whole)))
    return whole[:start] + draw(noise) + whole[start + draw(st.integers(0, 3)) :]


@given(invites)
def test_an_invite_survives_as_text_and_hides_from_logs(invite):
    assert Invite.read(f" {invite}\n") == invite
    assert str(invite)[-20:] not in repr(invite) and repr(invite.secret) not in repr(invite)


@pytest.mark.slow
@fuzz
@given(damaged(invites.map(str), st.text(max_size=3)))
def test_a_damaged_invite_is_refused_without_being_echoed(text):
    try:
        assert Invite.read(text).keys in re.sub("[^a-z2-7]", "", unquote(text))
    except VisavisError as error:
        assert text[-20:] not in str(error)


PASTES = {
    "quoted": lambda text: f"“{text}”",
    "in a sentence": lambda text: f"Read https://a.example/#top, and come to {text}.\r\n",
    "bracketed": lambda text: f"<{text}>",
    "markdown": lambda text: f"[_{text}_]({text})",
    "wrapped": lambda text: f"> {text[:70]}\r\n> {text[70:]}\r\n> see you",
    "quoted-printable": lambda text: f"{text[:75]}=\n{text[75:]}",
    "breakable": lambda text: f"{text[:60]}\u200b{text[60:]}",
    "encoded": lambda text: quote(text, safe=""),
    "redirected": lambda text: f"https://filter.example/?url={quote(text, safe='')}&data=05",
    "tagged": lambda text: text.replace("#", "?fbclid=A_1#"),
    "escaped": lambda text: text.replace("#", "\\#"),
    "capital": lambda text: text.replace("https", "Https"),
}
KEYS = bytes(range(18)), bytes(range(32))


@pytest.mark.parametrize("paste", PASTES)
@pytest.mark.parametrize("way", [Invite("::1", 1, *KEYS), RoomLink("b.example", 443, *KEYS), RoomLink("::1", 1, *KEYS)])
def test_a_link_is_found_however_it_was_pasted(way, paste):
    assert Invite.read(PASTES[paste](str(way))) == way
    for wrong in (str(way)[:-1], f"{way}a", str(way).upper()):
        with pytest.raises(VisavisError, match="cut short") as refusal:
            Invite.read(PASTES[paste](wrong))
        assert way.keys[:20] not in str(refusal.value).lower()


def test_a_host_is_told_how_far_its_link_reaches():
    assert "only on this machine" in who_can_join("127.0.0.1")
    assert all("only on this network" in who_can_join(each) for each in ("192.168.1.2", "10.0.0.2", "100.64.0.2"))
    assert not any("only" in who_can_join(each) for each in ("198.51.100.1", "2001:db8::1", "meet.example"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_link_is_read_from_a_file_that_notepad_saved(tmp_path, encoding):
    (file := tmp_path / "link.txt").write_bytes(f"{RoomLink('b.example', 443, *KEYS)}\r\n".encode(encoding))
    assert Invite.read(file) == RoomLink("b.example", 443, *KEYS)


@pytest.mark.skipif(sys.platform == "win32", reason="needs Unix permissions")
def test_a_saved_invite_is_private_even_over_a_public_file(tmp_path):
    invite, path = Invite("::1", 1, bytes(18), bytes(32)), tmp_path / "invite"
    path.touch(0o666)
    invite.save(path)
    assert (stat.S_IMODE(path.stat().st_mode), Invite.read(path)) == (0o600, invite)


@fuzz
@given(damaged(st.sampled_from(MESSAGES).map(msgspec.msgpack.encode), st.binary(max_size=4)) | st.binary())
def test_any_bytes_are_a_message_or_are_refused(data):
    kinds = m.FromGuest | m.FromHost
    with suppress(m.Refused):
        message = m.decode(data, kinds)
        assert m.decode(msgspec.msgpack.encode(message), kinds) == message


@pytest.mark.parametrize(
    "message",
    [
        m.Ping(float("nan")),
        m.Pull(1, 0, 2**30),
        m.Pull(1, -1, 1),
        m.Status(source_size=(0, 1)),
        m.Hello(1, b"", m.Profile("a", m.MAX_LOOK_BYTES + 1, bytes(32), bytes(32)), m.Status()),
        m.Hello(1, b"", m.Profile("a" * 1000, 1, bytes(32), bytes(32)), m.Status()),
        m.Signal(1, 1, m.Endpoint("user\n", "p" * 22, ENDPOINT.fingerprint, ())),
        m.Welcome(1, bytes(32), False),
    ],
)
def test_a_guests_message_past_a_limit_is_refused(message):
    with pytest.raises(m.Refused):
        m.decode(msgspec.msgpack.encode(message), m.FromGuest)


def test_deep_nesting_is_refused():
    with pytest.raises(m.Refused):
        m.decode(b"\x81\xa1x" + b"\x91" * 30_000, m.Knock)


@fuzz
@given(st.text())
def test_any_name_becomes_a_short_printable_line(name):
    clean = m.clean_name(name)
    assert clean.isprintable() and 0 < len(clean) <= m.MAX_NAME_LENGTH and m.clean_name(clean) == clean


@pytest.mark.parametrize("name", ["Zoë 李 O'Neil", "100% ##x {0} <b>", "مريم"])
def test_an_ordinary_name_is_left_alone(name):
    assert m.clean_name(name) == name


@pytest.mark.slow
@fuzz
@given(
    st.lists(
        st.tuples(st.integers(0, 2), st.integers(-40, 40), st.binary(max_size=70) | st.binary(min_size=44, max_size=44))
    )
)
def test_any_datagrams_leave_a_peer_drawable_and_audible(datagrams):
    peer = Peer(m.Member(1, PROFILE))
    for step, (kind, shift_ms, data) in enumerate(datagrams):
        now_s = 10 + step / 50
        stamped = write_voice(now_s + shift_ms / 1000, data)
        peer.take_face(FACE + data[:3] + stamped if kind else data, now_s)
        peer.take_voice(stamped if kind else data, now_s)
        (presence, _), samples = peer.face(now_s), peer.sound(now_s, 0)
        assert samples is None or samples.shape == (960,)
        assert presence is None or (
            np.isfinite(presence.head.matrix()).all() and abs(presence.face).max() < 1.01 * LATENT_LIMIT
        )


@given(st.binary(min_size=20, max_size=80), st.integers(0, 2**16))
def test_a_seal_hides_and_detects(data, bit):
    seal = Seal(PROFILE.key)
    sealed = bytearray(seal.close(FACE, data))
    assert data not in sealed and seal.close(FACE, data) != sealed
    assert (seal.open(FACE, bytes(sealed)), seal.open(VOICE, bytes(sealed))) == (data, b"")
    sealed[bit // 8 % len(sealed)] ^= 1 << bit % 8
    assert seal.open(FACE, bytes(sealed)) == seal.open(FACE, data[:5]) == b""


@pytest.mark.parametrize(
    "address", ["peer.local", "example.org", "224.0.0.251", "0.0.0.0", "169.254.0.9", "127.0.0.1", "::ffff:127.0.0.1"]
)
def test_a_peer_cannot_send_us_to_a_name_or_a_special_address(address):
    lines = [CANDIDATE, CANDIDATE.replace("198.51.100.7", address)]
    assert [each.ip for each in usable_candidates(lines, loopback=False)] == ["198.51.100.7"]


@fuzz
@given(damaged(st.just(CANDIDATE), st.text("0 9\r\na=:%-", max_size=6) | st.text(max_size=3)))
def test_no_candidate_adds_a_line_to_what_janus_reads(line):
    def other_lines(endpoint):
        return [each for each in write_sdp(endpoint, [("audio", "0")], True).splitlines() if "a=candidate" not in each]

    assert other_lines(msgspec.structs.replace(ENDPOINT, candidates=(line,))) == other_lines(ENDPOINT)


def test_the_lobby_keeps_a_seat_through_a_lock_and_a_new_invite_but_not_for_ever():
    lobby = Lobby(seats=2)

    def admit(secret):
        return lobby.admit(m.Hello(m.VERSION, secret, PROFILE, m.Status()))

    first, second = admit(lobby.secret), admit(lobby.secret)
    assert [member.profile.name for member in lobby.news().changed] == ["Guest", "Guest (2)"]
    with pytest.raises(m.Refused, match="full"):
        admit(lobby.secret)
    lobby.locked = True
    lobby.renew_secret()
    for place in (first, second):
        lobby.lose(place, 5)
    assert admit(first.token) is first
    assert (lobby.vacate(4 + KEEP_SEAT_S), lobby.vacate(6 + KEEP_SEAT_S)) == ([], [second.member.number])


def test_a_name_is_kept_with_its_seat_and_stored_only_if_its_owner_may_be_recorded():
    def admit(lobby, secret, stays_out=False):
        return lobby.admit(m.Hello(m.VERSION, secret, PROFILE, m.Status(stays_out=stays_out)))

    lobby, restarted = Lobby(seats=4), Lobby(seats=4)
    places = [admit(lobby, lobby.secret, stays_out) for stays_out in (False, False, True)]
    for place in places:
        lobby.lose(place, 0)
    lobby.vacate(1 + KEEP_SEAT_S)
    assert [each.name for each in lobby.reservations()] == ["Guest", "Guest (2)", ""]
    restarted.restore(lobby.reservations(), 0, 0)
    for each, newcomer in ((lobby, "Guest (4)"), (restarted, "Guest (3)")):
        secrets = each.secret, places[1].token, places[0].token
        assert [admit(each, secret).member.profile.name for secret in secrets] == [newcomer, "Guest (2)", "Guest"]


def test_the_forwarder_joins_only_the_two_first_ends_of_a_link_that_was_offered():
    def check(username):
        return bytes(stun.Message(stun.Method.BINDING, stun.Class.REQUEST, attributes={"USERNAME": username}))

    board, first, second = Switchboard(), check("bbbb:aaaa"), check("aaaa:bbbb")
    assert board.route(check("cccc:dddd"), "C") == board.route(check("dddd:cccc"), "D") == []
    board.allowed.append(b"aaaa")
    assert board.route(first, "A") == [] and board.route(second, "B") == [(second, "A"), (first, "B")]
    assert board.route(second, "C") == board.route(b"", "D") == [] and board.route(b"face", "A") == [(b"face", "B")]


def test_each_recorder_waits_out_its_own_notice():
    consent = Consent(stay_out=False, notice_s=10)
    assert "after 10 s" in consent.advice() and "stay-in" not in consent.advice()
    assert "only if you type stay-in" in Consent(stay_out=False).advice()
    assert [consent.allowed(*each) for each in (([1], 0), ([1, 2], 9), ([1, 2], 10), ([1, 2], 19))] == [
        (),
        (),
        (1,),
        (1, 2),
    ]
    consent.attended = False
    assert [consent.allowed([1, 3], now_s) for now_s in range(20, 40)] == [(1,)] * 20
    assert consent.allowed([1, 3], 4000) == (1,), "nor does a machine that slept agree"
    consent.stay_out = True
    assert consent.allowed([1, 2], 40) == ()


@pytest.mark.parametrize(
    "choice",
    [
        {"stun": "example.org"},
        {"turn": "turn:u:hunter2@example.org"},
        {"turn": "turn:example.org"},
        {"sfu": "http://a"},
        {"port": 70000},
        {"address": "a/b"},
    ],
)
def test_bad_hosting_is_named_without_its_password(choice):
    with pytest.raises(VisavisError, match=f"--{next(iter(choice))}") as error:
        Hosting(**choice, turn_secret=None, turn_login=None)
    assert "hunter2" not in str(error.value)
