"""Ink in calls: the CRDT and its log alone, then real calls over sockets."""

from contextlib import ExitStack, closing
from dataclasses import replace

import cv2
import msgspec
import numpy as np
import pytest
from callbed.network import wait_for
from callbed.programs import JANUS_URL, host, janus, join
from hypothesis import given
from hypothesis import strategies as st
from support.calls import SOUND, Room, needs
from support.pen import bar, dot, drag, inked, on_board, write
from visavis.runtime import Call, Host, Hosting, Manner, Options, Playback, Stage, View, run
from visavis.runtime.call.ink_link import InkLink
from visavis.runtime.ink import saving
from visavis.runtime.ink.page import Page
from visavis.runtime.ink.pen import COLOURS, Pen
from visavis.runtime.ink.saving import Saver
from visavis.runtime.net import messages as m
from visavis.runtime.net.ink_log import InkRoom, LogReceiver, LogSender, Replica, Update, framed
from visavis.runtime.net.messages import decode
from visavis.runtime.net.room_file import load_room
from visavis.runtime.session.loop import Session
from visavis.runtime.session.outputs import Outputs
from visavis.scene.errors import VisavisError
from visavis.scene.ink.files import load_ink, save_ink
from visavis.scene.ink.journal import pack_stroke
from visavis.scene.ink.stroke import MAX_POINTS, Ink, Label, Stroke, on_head, on_slide
from visavis.scene.storage.recording import Recorder

KEYS = [f"{number:016x}" for number in range(3)]


def contents(page):
    return {key: pack_stroke(stroke) for key, stroke in page.snapshot().items()}


def agree(*calls, count):
    def same():
        first, *others = (contents(call.page) for call in calls)
        return len(first) == count and all(other == first for other in others)

    wait_for(same, f"{count} strokes everywhere")


@given(
    st.lists(
        st.tuples(st.integers(0, 2), st.sampled_from(["write", "erase", "send", "take"]), st.integers(0, 2)),
        max_size=60,
    )
)
def test_replicas_agree_whatever_the_order_of_edits_and_outages(steps):
    replicas, pages, outboxes, log, taken = [Replica() for _ in range(3)], [{}, {}, {}], [[], [], []], [], [0, 0, 0]
    ending = [(who, act, 0) for act in ("send", "take") for who in range(3)]
    for number, (who, act, key) in enumerate(steps + ending):
        if act == "send":
            log, outboxes[who] = log + outboxes[who], []
        elif act == "take":
            for update in log[taken[who] :]:
                pages[who] |= replicas[who].merge(decode(update, Update))
            taken[who] = len(log)
        else:
            pages[who] |= (edits := {each: dot(number) if act == "write" else None for each in KEYS[key:]})
            outboxes[who] += replicas[who].write(edits)
    first, *others = ({key: stroke and stroke.points[0, 0] for key, stroke in page.items()} for page in pages)
    assert others == [first, first]


@given(
    st.lists(
        st.tuples(st.integers(1, 3), st.lists(st.tuples(st.integers(1, 3), st.integers(0, 2)), max_size=3)), max_size=40
    )
)
def test_a_forged_history_is_refused_or_merged_and_never_breaks_a_replica(updates):
    replica, counts = Replica(), dict.fromkeys((1, 2, 3), 0)
    for author, after in updates:
        after = tuple((other, max(counts[other] - 1 - back, 0)) for other, back in after)
        try:
            replica.merge(Update(author, counts[author], after, dict.fromkeys(KEYS[:2])))
            counts[author] += 2
        except m.Refused:
            assert after or counts[author]
    (last,) = replica.write({KEYS[0]: dot()})
    assert all(counter < counts[author] for author, counter in decode(last, Update).after)


@given(st.lists(st.integers(0, 9000), max_size=9), st.lists(st.sampled_from(["data", "ack", "cut"]), max_size=40))
def test_a_log_arrives_whole_and_once_through_any_outages(lengths, events):
    updates = [bytes([index]) * length for index, length in enumerate(lengths)]
    sender, receiver, got, pieces = LogSender(bytearray(b"".join(map(framed, updates)))), LogReceiver(), [], []
    for now_s, event in enumerate(events + ["data", "ack"] * 90):
        pieces += sender.pieces(now_s)
        if event == "cut":
            pieces.clear()
            sender.interrupt()
        elif event == "ack":
            sender.take(m.InkAck(receiver.size), now_s + 0.01)
        elif pieces:
            got += receiver.take(pieces.pop(0))
    assert got == updates and sender.done


class Keeper(Room):
    """A host who only keeps the room."""

    def __init__(self, stack):
        self.stack, self.host = stack, stack.enter_context(Host(Hosting(address="127.0.0.1", port=0)))

    def guest(self, name, **manner):
        return self.call(self.host.invite, name, source=None, **manner)


@pytest.fixture
def keeper():
    with ExitStack() as stack:
        yield Keeper(stack)


@pytest.mark.slow
def test_ink_is_seen_as_it_grows_and_agrees_through_conflicts_outages_leaving_and_late_joins(keeper):
    ada, bob = keeper.guest("Ada"), keeper.guest("Bob")
    hers, his = Pen(ada.page), Pen(bob.page)
    for points in np.split(bar() + np.sin(np.arange(30))[:, None] / 99, 2):
        drag(hers, points, lift=False)
        mine = ada.page.own_draft[1].points
        wait_for(
            lambda mine=mine: (
                [np.allclose(s.points, mine) for s in bob.page.drafts.values() if len(s.points) == len(mine)] == [True]
            ),
            "the draft",
        )
    assert not bob.page.strokes
    hers.point(None)
    drag(his, bar(0.1))
    agree(ada, bob, count=2)
    assert not bob.page.drafts

    with ada.page.lock, bob.page.lock:  # so that neither hears of the other's edits before making their own
        for call, pen, colour in ((ada, hers, "red"), (bob, his, "green")):
            call._background.soon(call._client._channel.abort)
            pen.selection = set(pen.page.strokes)
            pen.choose(COLOURS[colour])
        hers.do(ada.page.keyed(dot(x / 99, 60) for x in range(300)))
    agree(ada, bob, count=302)
    drag(hers, bar(0.2))
    ada.close()
    agree(ada, bob, late := keeper.guest("Cy"), count=303)
    Pen(late.page).do({hers.last_key: None})
    agree(bob, late, count=302)


@pytest.mark.slow
@pytest.mark.parametrize("manner", [{"stay_out": True}, {"notice_s": None}], ids=["stays out", "unattended"])
def test_the_ink_of_someone_who_stays_out_is_seen_but_not_kept(keeper, tmp_path, manner):
    shy, other = keeper.guest("Shy", **manner), keeper.guest("Other")
    pen = Pen(other.page)
    pen.colour, pen.width_m = COLOURS["red"], 0.02
    save_ink(Ink([Stroke(bar(-0.05), np.full(30, 0.02), COLOURS["blue"])]), tmp_path / "own.ink")
    with closing(Saver(shy.page, tmp_path / "own.ink")):
        drag(pen, bar(0.05))
        drag(Pen(shy.page), bar())
        agree(shy, other, count=3)
    files = {"out": tmp_path / "a.png", "record": tmp_path / "a.rec", "ink": tmp_path / "a.ink"}
    assert run(other, Options(headless=True, seconds=other.room().time_s + 1, size=(320, 180), **files))["strokes"] == 3
    picture, playback = cv2.imread(str(files["out"]))[..., ::-1], Playback([files["record"]])
    playback.wind_ink(99)
    assert inked(picture, COLOURS["red"]).any() and not inked(picture).any() and len(playback.page.strokes) == 1
    assert [len(load_ink(tmp_path / name).strokes) for name in ("a.ink", "own.ink")] == [1, 3]
    assert any(str(tmp_path / "own.ink") in notice for notice in shy.notices)


@pytest.mark.slow
@pytest.mark.parametrize("leaving", [False, True])
def test_staying_out_takes_earlier_ink_out_of_every_file_but_ones_own(keeper, tmp_path, leaving):
    def held(name):
        return [stroke.points[0, 0] for stroke in load_ink(tmp_path / name).strokes]

    keeper.host = keeper.stack.enter_context(Host(Hosting(address="127.0.0.1", port=0, room=tmp_path / "a.room")))
    shy, other = keeper.guest("Shy"), keeper.guest("Other")
    save_ink(Ink([dot(1)]), tmp_path / "shy.ink")
    with closing(Saver(shy.page, tmp_path / "shy.ink")), closing(Saver(other.page, tmp_path / "other.ink")):
        (pen := Pen(shy.page)).do(shy.page.keyed([dot(2)]))
        agree(shy, other, count=2)
        other.page.edit(other.page.keyed([dot(3)]))
        agree(shy, other, count=3)
        assert held("other.ink") == [1, 2, 3]
        shy.consent.stay_out = True
        if leaving:
            shy.close()
        wait_for(lambda: held("other.ink") == [3] and len(load_room(tmp_path / "a.room")[1]) == 1, "the files")
        agree(shy, other, late := keeper.guest("Late"), count=3)
        assert len(late.page.keepable(late.page.strokes).strokes) == 1 and held("shy.ink") == [1, 2, 3]
        if not leaving:
            pen.undo()
            agree(shy, other, count=2)
    assert dot(2).points.astype("<f4").tobytes() not in (tmp_path / "other.ink").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("answer", ["agree", "close"])
def test_ink_enters_a_recording_only_when_its_author_has_agreed(keeper, tmp_path, answer):
    def recorded():
        outputs.take([recorder.moment(recorder.room())], View())
        return len([key for key in recorder.page.strokes if key.encode() in (tmp_path / "a.rec").read_bytes()])

    undecided, willing = keeper.guest("Undecided", notice_s=600), keeper.guest("Willing")
    for call in (undecided, willing):
        call.page.edit(call.page.keyed([dot()]))
    agree(undecided, willing, recorder := keeper.guest("Recorder"), count=2)
    recorder.enter(recording=True)
    with (outputs := Outputs(recorder, Options(headless=True, record=tmp_path / "a.rec"))).writing():
        wait_for(recorded, "the ink of one who agrees")
        undecided.page.edit(undecided.page.keyed([dot()]))
        agree(undecided, recorder, count=3)
        assert recorded() == 1
        undecided.consent.agree() if answer == "agree" else undecided.close()
        wait_for(lambda: all(seat.recordable for seat in recorder.room().others), "the answer")
        assert recorded() == (3 if answer == "agree" else 1)


def test_a_draft_cannot_grow_without_end():
    link = InkLink(page := Page(), lambda _: None, lambda _: None)
    for start in range(0, 20_000, 1000):
        link.take(m.Draft(KEYS[0], start, pack_stroke(dot(count=1000))))
    assert len(page.drafts[KEYS[0]].points) == 2000


@pytest.mark.slow
def test_a_guests_last_picture_still_shows_a_host_who_left_just_before_the_end(keeper, tmp_path):
    own, guest = keeper.call(keeper.host, "Host", source=None), keeper.guest("Guest")
    outputs = Outputs(guest, Options(headless=True, size=(160, 90), out=tmp_path / "a.png"))
    wait_for(lambda: guest.room().presences, "the host's look")
    with outputs.writing():
        outputs.take([guest.moment(full := guest.room())], View())
        own.close()
        keeper.host.close()
        wait_for(lambda: guest.ended, "the end")
        outputs.take([guest.moment(empty := replace(full, others=()))], View())
    with closing(Stage.headless()) as stage:
        pictures = [stage.picture(room.as_recorded(), size=(160, 90)) for room in (full, empty)]
    written = cv2.imread(str(tmp_path / "a.png"))[..., ::-1]
    assert cv2.absdiff(written, pictures[0]).mean() < cv2.absdiff(written, pictures[1]).mean() / 2


def piece(*updates):
    return m.InkPiece(0, b"".join(framed(msgspec.msgpack.encode(update)) for update in updates))


def holding(author, stroke):
    return Update(author, 0, (), {KEYS[0]: pack_stroke(stroke)})


UNSOUND = {
    "junk": m.InkPiece(0, framed(b"\xc1junk")),
    "a gap": m.InkPiece(5, b"a"),
    "too long": m.InkPiece(0, b"\xff\xff\xff\x7f"),
    "not a number": piece(holding(1, dot(np.nan))),
    "far away": piece(holding(2, dot(1e4))),
    "bad rings": piece(holding(3, Stroke(np.zeros((4, 3)), np.zeros(4), rings=(9,)))),
    "a bad key": piece(Update(4, 0, (), {"../x": None})),
    "an unknown past": piece(Update(5, 0, ((8, 3),), {KEYS[0]: None})),
    "two authors": piece(Update(7, 0, (), {KEYS[0]: None}), holding(8, dot())),
    "a bad draft": m.Draft(KEYS[0], 0, pack_stroke(dot(np.inf))),
}


@pytest.mark.slow
def test_unsound_ink_costs_its_sender_the_seat_and_the_others_nothing():
    with ExitStack() as stack:
        room = Room(stack)
        for name, message in UNSOUND.items():
            assert room.answers_to(SOUND, message)[-1] == m.Refusal("malformed", m.VERSION), name
        drag(Pen(room.own.page), bar())
        agree(room.own, room.guest, count=1)


@pytest.mark.slow
@needs("janus")
def test_ink_outlives_its_author_in_a_room_on_janus(network, tmp_path):
    server, there = network.machine(), network.machine()
    janus(server)
    host(server, "--headless", "--sfu", JANUS_URL)
    save_ink(Ink([dot(x / 9) for x in range(5)]), tmp_path / "brought.ink")
    quiet = "--headless", "--source", "none", "--no-voice", "--allow-recording", "--seconds"
    assert join(there, "Author", *quiet, 0.1, "--ink", tmp_path / "brought.ink").process.wait(60) == 0
    late = join(there, "Late", *quiet, 99, "--ink", tmp_path / "got.ink")
    wait_for(lambda: (tmp_path / "got.ink").exists() and len(load_ink(tmp_path / "got.ink").strokes) == 5, "the ink")
    assert late.stats()["strokes"] == 5


@pytest.mark.slow
def test_ink_on_the_head_of_someone_who_stays_out_leaves_their_name_in_no_file(keeper, tmp_path):
    shy, willing = keeper.guest("Shy", stay_out=True), keeper.guest("Willing", notice_s=0)
    drawer = keeper.guest("Drawer")
    files = {"record": tmp_path / "a.rec", "ink": tmp_path / "a.ink"}
    outputs = Outputs(drawer, Options(headless=True, **files))
    with outputs.saving_ink(), outputs.writing():
        drawer.page.edit(drawer.page.keyed(replace(dot(), anchor=on_head(n)) for n in ("Shy", "Willing", "Drawer")))
        outputs.take([drawer.moment(drawer.room())], View())
        drawer.enter(recording=True)
        wait_for(lambda: drawer.page.may_name(on_head("Willing")), "consent")
        agree(shy, willing, drawer, count=3)
        drawer.page.edit(drawer.page.snapshot())
        outputs.take([drawer.moment(drawer.room())], View())
        willing.close()
        wait_for(lambda: len(drawer.members) == 1, "a guest to leave")
    for path in files.values():
        assert [f"head:{name}".encode() in path.read_bytes() for name in ("Shy", "Willing", "Drawer")] == [0, 1, 1]


@pytest.mark.slow
def test_rejoining_to_stay_out_with_the_rooms_own_file_doubles_nothing(keeper, tmp_path):
    save_ink(Ink([dot(0), dot(1)], [Label("hi", (0, 1))]), path := tmp_path / "room.ink")
    first = keeper.guest("First")
    with closing(Saver(first.page, path)):
        agree(first, other := keeper.guest("Other"), count=2)
    first.close()
    again = Call(keeper.host.invite, source=None, manner=Manner(voice=False, stay_out=True))
    with again, closing(Saver(again.page, path)):
        again.enter()
        agree(again, other, count=2)
    assert (len(load_ink(path).strokes), load_ink(path).labels) == (2, [Label("hi", (0, 1))])


@pytest.mark.slow
@pytest.mark.parametrize("stay_out", [False, True])
def test_what_others_do_never_changes_the_ink_that_one_brought(keeper, tmp_path, stay_out):
    save_ink(Ink([dot(x) for x in (1, 2, 3, 4)], [Label("hi", (0, 1))]), path := tmp_path / "notes.ink")
    backup, other, me = path.read_bytes(), keeper.guest("Other"), keeper.guest("Me")

    def held():
        return [stroke.points[0, 0] for stroke in load_ink(path).strokes]

    with closing(Saver(me.page, path)):
        agree(me, other, count=4)
        keys = sorted(me.page.strokes)
        other.page.edit({keys[0]: dot(7), keys[1]: replace(dot(2), colour=COLOURS["red"])})
        me.page.edit({keys[2]: dot(5), keys[3]: None} | me.page.keyed([dot(6)]))
        agree(me, other, count=4)
        other.page.edit(dict.fromkeys(other.page.strokes) | other.page.keyed([dot(8)]))
        agree(me, other, count=1)
        assert held() == [1, 2, 5, 6, 8] and any("still in" in notice for notice in me.notices)
    me.close()
    assert held() == [1, 2, 5, 6, 8] and COLOURS["red"] not in {stroke.colour for stroke in load_ink(path).strokes}

    path.write_bytes(backup)
    again = Call(keeper.host.invite, source=None, manner=Manner(voice=False, stay_out=stay_out, notice_s=0))
    with again, closing(Saver(again.page, path)):
        again.enter()
        agree(again, other, count=5)
        assert sum(map(other.page.may_keep, other.page.strokes)) == (1 if stay_out else 5)
    assert held() == [1, 2, 3, 4, 8] and load_ink(path).labels == [Label("hi", (0, 1))]


@pytest.mark.slow
@pytest.mark.parametrize("chosen", [True, False])
def test_what_others_do_never_changes_the_ink_that_one_drew_in_the_call(keeper, tmp_path, chosen):
    other, me = keeper.guest("Other"), keeper.guest("Me")
    with closing(saver := Saver(me.page, tmp_path / "notes.ink" if chosen else None)):
        me.page.edit(mine := me.page.keyed([dot(x) for x in (1, 2, 3, 4)]))
        agree(me, other, count=4)
        erased, replaced, taken_back, moved = mine
        other.page.edit({erased: None, replaced: dot(7), taken_back: dot(8), moved: dot(9)})
        agree(me, other, count=3)
        me.page.edit({taken_back: None, moved: dot(5)})
        agree(me, other, count=2)
        other.page.edit(dict.fromkeys(other.page.strokes))
        agree(me, other, count=0)
        assert [stroke.points[0, 0] for stroke in load_ink(saver.path).strokes] == [1, 2, 5]
    assert [stroke.points[0, 0] for stroke in load_ink(saver.path).strokes] == [1, 2, 5]
    assert sum("still in" in notice for notice in me.notices) == 1


@pytest.mark.slow
def test_others_who_fill_the_room_leave_ones_file_readable(tmp_path):
    with closing(Saver(page := Page(), path := tmp_path / "notes.ink")):
        page.edit(mine := page.keyed([dot(1)]))
        page.merge(dict.fromkeys(mine))
        long = Stroke(np.zeros((MAX_POINTS // 200, 3)), np.ones(MAX_POINTS // 200))
        page.merge(dict.fromkeys(Page().keyed([long] * 200), long))
        assert load_ink(path).strokes[0].points[0, 0] == 1
    assert sorted(len(stroke.points) for stroke in load_ink(path).strokes) == [1, *[MAX_POINTS // 200] * 199]


@pytest.mark.slow
def test_a_window_whose_ink_is_in_no_file_outlasts_the_call(keeper, tmp_path, monkeypatch):
    def full(*_):
        raise VisavisError("cannot write: No space left on device")

    me = keeper.guest("Me")
    with closing(Saver(me.page, path := tmp_path / "a.ink")), closing(Session(Outputs(me, Options()))) as session:
        with monkeypatch.context() as disks:
            disks.setattr(saving, "write_file", full)
            me.page.edit(me.page.keyed([dot(1)]))
            keeper.host.close()
            wait_for(lambda: session.advance(0) == [] and "ink is not saved" in session.message, "the call's end")
            assert me.finished and not session.ended
        wait_for(lambda: session.ended, "another try")
        assert len(load_ink(path).strokes) == 1


@pytest.mark.slow
def test_rejoining_does_not_bring_back_what_others_drew_and_then_erased(keeper, tmp_path):
    other, me = keeper.guest("Other"), keeper.guest("Me")
    with closing(Saver(me.page, path := tmp_path / "notes.ink")):
        other.page.edit(theirs := other.page.keyed([dot(1)]))
        me.page.edit(me.page.keyed([dot(2)]))
        agree(me, other, count=2)
    me.close()
    other.page.edit(dict.fromkeys(theirs))
    again = Call(keeper.host.invite, source=None, manner=Manner(voice=False))
    with again, closing(Saver(again.page, path)):
        again.enter()
        agree(again, other, count=1)
        assert [stroke.points[0, 0] for stroke in other.page.strokes.values()] == [2]


@pytest.mark.slow
def test_a_hosts_full_disk_stops_the_recording_and_not_the_call(keeper, tmp_path, monkeypatch):
    def full(*_):
        raise VisavisError("a.rec: cannot write: No space left on device")

    guest, said = keeper.guest("Guest"), []
    own = keeper.guest("Recorder", on_notice=said.append)
    monkeypatch.setattr(Recorder, "write", full)
    with pytest.raises(VisavisError, match="No space"):
        run(own, Options(headless=True, record=tmp_path / "a.rec", seconds=1.5))
    assert own.finished and not guest.ended and any("the call goes on" in notice for notice in said)


@pytest.mark.parametrize("last", [None, dot(3)])
def test_the_room_rules_over_a_files_copy_of_others_strokes(last):
    other, sent, page = Replica(), [], Page()
    log = b"".join(map(framed, [*other.write({KEYS[2]: dot(1)}), *other.write({KEYS[2]: last})]))
    link = InkLink(page, sent.append, lambda action: action())
    page.bring({KEYS[0]: dot(0), KEYS[1]: dot(0), KEYS[2]: dot(1)}, theirs=KEYS[1:])
    link.greet()
    for message in (m.InkAck(0, held=len(log)), m.InkPiece(0, log[:9]), m.InkPiece(9, log[9:])):
        assert not any(isinstance(one, m.InkPiece) for one in sent)
        link.take(message)
    receiver, theirs = LogReceiver(), {KEYS[2]: last}
    for update in (each for one in sent if isinstance(one, m.InkPiece) for each in receiver.take(one)):
        theirs |= other.merge(decode(update, Update))
    assert [each and each.points[0, 0] for each in (page.strokes.get(KEYS[2]), theirs[KEYS[2]])] == [last and 3] * 2
    assert sorted(theirs) == KEYS


@pytest.mark.slow
def test_pages_text_and_ink_on_slides_reach_everyone_in_their_authors_colours_and_are_saved(keeper, tmp_path):
    ada, bob = keeper.guest("Ada"), keeper.guest("Bob")
    with closing(Saver(bob.page, path := tmp_path / "a.ink")):
        ada.page.board.shown = True
        write(Pen(ada.page), "مرحبا", "note")
        ada.page.board.add_page()
        write(Pen(ada.page), "你好")
        agree(ada, bob, count=2)
        assert bob.page.board.sheet == "board:2"
        bob.page.board.present(slide := on_slide("ab", 3), np.full((90, 160, 3), 99, np.uint8))
        on_board(Pen(bob.page), bar(z=0))
        agree(ada, bob, keeper.guest("Cy"), count=3)
    ink = load_ink(path)
    assert [(each.anchor, each.text and each.text.words, each.colour) for each in ink.strokes] == [
        ("board", "مرحبا", COLOURS["blue"]), ("board:2", "你好", COLOURS["blue"]), (slide, None, COLOURS["red"]),
    ]  # fmt: skip
    assert list(ink.pictures) == [slide] and ada.page.board.sheet == "board:2"


@pytest.mark.slow
def test_a_file_that_a_call_cannot_carry_stays_whole(keeper, tmp_path):
    save_ink(Ink([dot(0.1), dot(500)]), path := tmp_path / "far.ink")
    call = Call(keeper.host.invite, source=None, manner=Manner(voice=False))
    with call, closing(Saver(call.page, path)):
        call.enter()
        wait_for(lambda: any("stays in its file" in notice for notice in call.notices), "the notice")
        drag(Pen(call.page), bar())
    assert len(load_ink(path).strokes) == 3


def test_edits_made_while_the_host_was_down_win_over_its_saved_ink():
    for _ in range(10):  # each replica draws its own number, which breaks ties
        page, to_host, to_guest = Page(), [], []
        link = InkLink(page, to_host.append, lambda action: action())
        page.edit(saved := page.keyed([dot(1), dot(2)]))
        page.edit(later := dict(zip(saved, [None, dot(3)], strict=True)))
        room = InkRoom(lambda _, message, to_guest=to_guest: to_guest.append(message), saved)
        link.restart()
        link.greet()
        room.greet(1, 0)
        while to_host or to_guest:
            room.take(1, to_host.pop(0), 0) if to_host else link.take(to_guest.pop(0))
        for strokes in (room.kept, page.strokes):
            assert {key: each.points[0, 0] for key, each in strokes.items()} == {max(later): 3}
