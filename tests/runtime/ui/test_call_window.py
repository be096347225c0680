"""A meeting of three, worked by clicks and keys in real windows."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import av
import numpy as np
import pypdfium2
import pytest
from support.commands import eventually, frames_of, started
from support.pdf import numbered, write_pdf
from support.screen import virtual_screen
from visavis.runtime import Call, Host, Hosting, Manner

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("in_a_folder_of_its_own"),
    pytest.mark.skipif(sys.platform != "linux" or not shutil.which("xclip"), reason="needs Linux and xclip"),
]

WIDTH, HEIGHT = SIZE = 900, 680
HOST, COPY_INVITE = (WIDTH - 340, 392), (WIDTH // 2, HEIGHT - 110)
SHARE, BOARD, CHAT, PEOPLE, REACT, RECORD = ((WIDTH // 2 + 78 * n - 273, HEIGHT - 32) for n in range(6))
LEAVE, END_CALL, SHARE_A_FILE = (WIDTH - 45, HEIGHT - 32), (WIDTH - 90, HEIGHT - 90), (SHARE[0], HEIGHT - 90)
LINK, NOTES = (WIDTH - 280, 100), (70, 65)
BLUE, RED, GREEN, HOVERED = (33, 120, 199), (245, 97, 89), (26, 112, 66), (61, 69, 84)


def has(screen, colour, rows=slice(None), columns=slice(None)):
    return (np.abs(screen.whole()[rows, columns] - colour).max(axis=2) < 3).any()


def press(screen, place):
    """Click a button or a menu's item, once it has lit up under the pointer."""
    x, y = place
    screen.do(f"mousemove {x} {y}")
    eventually(lambda: has(screen, HOVERED, slice(y - 5, y + 5), slice(x - 5, x + 5)))
    screen.do("click 1")


def in_a_call(screen):
    return has(screen, RED, slice(-60, None), slice(-80, None))


def stand_in(name, script):
    (path := Path("programs", name).absolute()).parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o700)
    return path


def test_three_people_share_annotate_chat_record_leave_and_open_the_notes():
    deck, opened = write_pdf(Path("deck.pdf").absolute(), numbered(3)), Path("opened").absolute()
    opened.touch()
    (settings := Path("config/visavis/settings.json")).parent.mkdir(parents=True)
    settings.write_text('{"address": "127.0.0.1", "source": "demo", "name": "Ana"}')
    env = {"XDG_CONFIG_HOME": os.path.realpath("config"), "XDG_DATA_HOME": os.path.realpath("data")}
    env["BROWSER"] = str(stand_in("browser", f'echo "$1" >> "{opened}"'))
    env["PATH"] = f"{stand_in('zenity', f'echo {deck}').parent}:{os.environ['PATH']}"
    with ExitStack() as stack:
        for name in ("ana", "ben"):
            Path(name).mkdir()
        ana, ben = (stack.enter_context(virtual_screen(Path(name).absolute(), SIZE)) for name in ("ana", "ben"))
        home = stack.enter_context(started(env=ana.env | env))
        eventually(lambda: has(ana, BLUE, slice(385, 400), slice(-350, -330)))
        ana.click(*HOST)
        eventually(lambda: in_a_call(ana))
        paste = ["xclip", "-o", "-selection", "clipboard"]
        invite = eventually(
            lambda: ana.click(*COPY_INVITE) or subprocess.run(paste, env=ana.env, capture_output=True).stdout
        )
        options = "--source", "none", "--name", "Ben", "--allow-recording"
        guest = stack.enter_context(started("join", invite.decode(), *options, env=ben.env | env))
        cy = stack.enter_context(
            Call(invite.decode(), source=None, manner=Manner(name="Cy", voice=False, stay_out=True))
        )
        eventually(lambda: len(cy.room().others) == 2 and in_a_call(ben))

        ben.do("mousemove 600 300 key ctrl+s")
        eventually(lambda: ben.do("key Return") or cy.sharing.viewing)
        eventually(lambda: (shared := cy.page.board.presented) and (shared.pixels == GREEN).all(axis=2).any())
        press(ana, SHARE)
        press(ana, SHARE_A_FILE)
        eventually(lambda: has(ana, GREEN, slice(-100, None), slice(0, 100)))
        ana.do("key Right")
        eventually(lambda: cy.sharing.caption == "Ana is sharing deck.pdf, page 2 of 3" and has(ben, (1, 0, 255)))
        press(ana, RECORD)
        eventually(lambda: any(member.status.recordable_by for member in cy.members))

        ben.do("mousemove 600 300 key p")
        eventually(
            lambda: (
                ben.do("mousemove 600 300 mousedown 1 sleep 0.2 mousemove 800 400 sleep 0.2 mouseup 1")
                or cy.page.strokes
            )
        )
        assert {stroke.anchor for stroke in cy.page.strokes.values()} == {cy.page.board.presented.sheet}
        ben.do("key ctrl+u key ctrl+t")
        eventually(lambda: ben.do("key minus sleep 0.1") or ben.whole()[-135:-105, -290:-20].max() > 170)
        ben.do("type https://example.com/plan")
        ben.do("key Return")
        eventually(lambda: cy.chat.messages and any(member.status.hand_raised for member in cy.members))
        cy.chat.write("off the record")
        press(ana, CHAT)
        eventually(lambda: has(ana, (92, 184, 242), slice(0, 200), slice(-300, None)))  # an author's name
        assert not opened.read_text()
        press(ana, LINK)
        assert eventually(opened.read_text) == "https://example.com/plan\n"

        ben.do("key ctrl+q")
        assert guest.wait(60) == 0, guest.stderr.read()
        press(ana, LEAVE)
        press(ana, END_CALL)
        eventually(lambda: cy.ended)
        eventually(lambda: not in_a_call(ana))
        press(ana, NOTES)
        eventually(lambda: "notes.pdf" in opened.read_text())

        home.send_signal(signal.SIGINT)
        assert "Traceback" not in home.communicate(timeout=60)[1]

    notes = Path(opened.read_text().split()[-1].removeprefix("file://"))
    slide, chat = pypdfium2.PdfDocument(notes)
    words = chat.get_textpage().get_text_range()
    assert "https://example.com/plan" in words and "Cy" not in words and "off the record" not in words
    video, (ink, *_) = frames_of(notes.with_name("recording.mp4")), cy.page.strokes.values()
    for picture in (slide.render(3, rev_byteorder=True).to_numpy()[..., :3], video[-1][:, 320:]):
        assert (picture @ (-1, -1, 1) > 220).mean() > 0.2, "the slide's blue half"
        assert (np.abs(picture - np.array(ink.colour[:3])).max(axis=2) < 45).sum() > 50, "Ben's ink"


def test_typing_in_the_wrong_window_never_unmutes():
    with av.open("camera.mkv", "w") as file:  # its sound track is the microphone
        picture, sound = file.add_stream("ffv1", 1, width=64, height=64), file.add_stream("pcm_s16le", 8000)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 16000), np.int16), "s16", "stereo")
        silence.sample_rate = 8000
        file.mux([*picture.encode(av.VideoFrame(64, 64)), *picture.encode(), *sound.encode(silence)])
    with ExitStack() as stack:
        host = stack.enter_context(Host(Hosting(address="127.0.0.1", port=0)))
        screen = stack.enter_context(virtual_screen(Path.cwd(), SIZE))
        stack.enter_context(started("join", str(host.invite), "--source", "camera.mkv", "--no-camera", env=screen.env))
        eventually(lambda: host.members and in_a_call(screen))
        screen.do("mousemove 600 300 key space")
        eventually(lambda: host.members[0].status.muted)
        screen.do("key x key space key ctrl+u")
        assert eventually(lambda: (status := host.members[0].status).hand_raised and status).muted
        screen.do("sleep 2 key space")
        eventually(lambda: not host.members[0].status.muted)
