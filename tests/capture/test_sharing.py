"""Slides from PDFs and pictures, and screens and windows from a real X server."""

import os
import struct
import sys
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from PIL import Image
from support.commands import eventually
from support.pdf import numbered, stream, write_pdf
from support.screen import virtual_screen, window
from visavis.capture.video import slides, x11
from visavis.capture.video.screen import list_screens, open_screen
from visavis.capture.video.slides import Slides
from visavis.capture.video.x11 import X11Desktop
from visavis.scene.errors import VisavisError

pytestmark = pytest.mark.slow


def test_a_long_pdf_gives_any_page_in_flat_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(slides, "PAGES_A_PROCESS", 8)
    with closing(Slides(write_pdf(tmp_path / "李.pdf", numbered(200)))) as deck:
        assert len(deck) == 200
        for index in range(199, 0, -10):
            page = deck.page(index)
            assert page.shape == (1080, 1920, 3) and page[9, [9, -9]].tolist() == [[index, 0, 255], [255] * 3]
            assert (child := psutil.Process(deck._child.pid)).memory_info().rss < 100 * 2**20
    assert not child.is_running()


@pytest.mark.parametrize("box", ["0 0 14400 1", "0 0 900000000 900000000", "0 0 0 0", "0 0 595 842"])
def test_a_page_of_any_size_fits(box, tmp_path):
    with closing(Slides(write_pdf(tmp_path / "a.pdf", numbered(1), box))) as deck:
        assert max(deck.page(0).shape) == 1920


def test_a_file_that_cannot_be_shown_is_refused_with_the_cause(tmp_path):
    lock = f"<< /Filter /Standard /V 1 /R 2 /P -4 /O <{'ab' * 32}> /U <{'cd' * 32}> >>"
    write_pdf(tmp_path / "locked.pdf", numbered(1), extra=[lock], trailer="/Encrypt 3 0 R /ID [<01> <01>]")
    write_pdf(tmp_path / "long.pdf", [""] * (slides.MAX_PAGES + 1))
    (tmp_path / "junk.pdf").write_bytes(b"%PDF-1.4\n" + bytes(range(256)))
    (tmp_path / "folder.pdf").mkdir()
    with (tmp_path / "huge.pdf").open("wb") as file:
        file.truncate(slides.MAX_PDF_BYTES + 1)
    Image.new("1", (10_000, 10_000)).save(tmp_path / "huge.png")
    causes = {"locked.pdf": "is locked", "long.pdf": "10,000 pages", "junk.pdf": "damaged", "folder.pdf": "not a file"}
    for name, cause in (causes | {"huge.pdf": "1,024 MB", "huge.png": "pixels", "absent.pdf": "cannot read"}).items():
        with pytest.raises(VisavisError, match=f"{name}: .*{cause}"):
            Slides(tmp_path / name)


def test_a_page_that_hangs_or_crashes_the_library_costs_only_that_page(tmp_path, monkeypatch):
    def form(content, inner):
        return stream(content, f"/Subtype /Form /BBox [0 0 320 180] /Resources << /XObject << /X {inner} 0 R >> >>")

    forms = [*(form("/X Do " * 40, inner) for inner in (4, 5, 6)), form("0 0 m 320 9 l 9 180 l f " * 9, 6)]
    with closing(Slides(write_pdf(tmp_path / "a.pdf", ["/X Do", *numbered(2)], extra=forms))) as deck:
        with monkeypatch.context() as patch, pytest.raises(VisavisError, match="page 1: the PDF takes more than"):
            patch.setattr(slides, "PATIENCE_S", 0.3)
            deck.page(0)
        assert deck.page(2)[0, 0, 0] == 1
        deck._child.kill()
        with pytest.raises(VisavisError, match="page 2: the PDF is damaged"):
            deck.page(1)
        assert deck.page(1)[0, 0, 0] == 0


def test_a_picture_is_one_page_on_white(tmp_path):
    Image.new("RGBA", (4000, 1000), (255, 0, 0, 128)).save(tmp_path / "a.png")
    with closing(Slides(tmp_path / "a.png")) as deck:
        assert len(deck) == 1 and deck.page(0).shape == (480, 1920, 3)
        assert np.abs(deck.page(0).astype(int) - (255, 127, 127)).max() <= 1


def test_a_window_gives_its_own_pixels_and_a_screen_what_lies_on_top(tmp_path, monkeypatch):
    def holds(grabber, colour):
        return (grabber.grab() == colour).all(axis=2).mean()

    with virtual_screen(tmp_path, (320, 200)) as screen:
        screen.use(monkeypatch)
        with window("Work", 0xFF8000, (200, 20, 200, 100)) as work, window("Mail", 0xFF, (220, 40, 100, 100)):
            first = list_screens()[0]
            assert (first.title, first.window, work.window) == ("Screen 1 (320x200)", False, True)
            whole, one = open_screen(first), open_screen(work)
            eventually(lambda: holds(whole, (0, 0, 255)) > 0.1 and holds(whole, (255, 128, 0)) > 0.04)
            eventually(lambda: holds(one, (255, 128, 0)) > 0.9)
            assert one.grab().shape == (100, 200, 3) and not holds(one, (0, 0, 255))
            screen.do(f"windowsize {work.number} 90 70")
            eventually(lambda: one.grab().shape == (70, 90, 3))
            screen.do(f"windowunmap --sync {work.number}")
            assert one.grab().shape == (70, 90, 3) and work not in list_screens()
        with closing(whole), closing(one), pytest.raises(VisavisError, match="has closed"):
            eventually(lambda: one.grab() is None)


def test_the_calls_own_window_is_not_offered(tmp_path, monkeypatch):
    with virtual_screen(tmp_path, (320, 200)) as screen:
        screen.use(monkeypatch)
        with window("Work", 0, (0, 0, 50, 50), 1), window("Call", 0, (60, 0, 50, 50), 2):
            monkeypatch.setattr(os, "getpid", lambda: 2)
            assert [each.title for each in list_screens() if each.window] == ["Work"]


def test_the_pointer_shows_on_a_screen_and_on_a_window_only_while_it_points_at_it(tmp_path, monkeypatch):
    def tip(grabber):
        rows, columns = (grabber.grab().min(axis=2) > 200).nonzero()
        return (columns.min(), rows.min()) if len(rows) else None

    with virtual_screen(tmp_path, (320, 200)) as screen:
        screen.use(monkeypatch)
        with (
            window("Work", 0xFF8000, (100, 20, 200, 150)) as work,
            window("Mail", 0xFF, (200, 20, 100, 100)),
            closing(open_screen(list_screens()[0])) as whole,
            closing(open_screen(work)) as one,
        ):
            for place, within in (((130, 60), (30, 40)), ((250, 60), None), ((10, 10), None)):
                screen.do("mousemove --sync {} {}".format(*place))
                eventually(lambda: one.grab().shape == (150, 200, 3))
                assert (tip(whole), tip(one)) == (place, within)


def test_a_window_that_never_draws_shows_nothing_of_what_lay_there(tmp_path, monkeypatch):
    def shows(size, *colours):
        pixels = desktop.pixels(work.number)
        seen = set() if pixels is None else set(np.unique(pixels.view("<u4") % 2**24).tolist())
        assert 0xFF not in seen
        return seen == set(colours) and pixels.shape[1::-1] == size

    monkeypatch.setattr(x11, "REDRAW_S", 0)
    with virtual_screen(tmp_path, (320, 200)) as screen:
        screen.use(monkeypatch)
        with (
            window("Work", 0xFF8000, (0, 0, 99, 99)) as work,
            window("Mail", 0xFF, (0, 0, 320, 200)),
            closing(X11Desktop()) as desktop,
        ):
            # ChangeWindowAttributes: no background, as most toolkits have it
            assert desktop._tell(2, 0, struct.pack("III", work.number, 1, 0))
            eventually(lambda: shows((99, 99), x11.WIPED))
            screen.do(f"windowsize --sync {work.number} 200 150")
            eventually(lambda: shows((200, 150), x11.WIPED))
            for background in (struct.pack("II", 1, 0), struct.pack("II", 2, 0xFF8000)):
                assert desktop._tell(2, 0, struct.pack("I", work.number) + background)
                screen.do(f"windowunmap --sync {work.number} windowmap --sync {work.number}")  # between two looks
                eventually(lambda: shows((200, 150), 0xFF8000 if background[0] == 2 else x11.WIPED))  # noqa: B023


def test_where_the_screen_cannot_be_captured_the_message_says_what_to_do(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setenv("WAYLAND_DISPLAY", "wayland-0")
    with pytest.raises(VisavisError, match=r"on Wayland\n.*X11"):
        list_screens()
    refusing = SimpleNamespace(CGPreflightScreenCaptureAccess=bool, CGRequestScreenCaptureAccess=bool)
    monkeypatch.setitem(sys.modules, "Quartz", refusing)
    monkeypatch.setitem(sys.modules, "objc", SimpleNamespace(autorelease_pool=None))
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(VisavisError, match="Screen Recording"):
        list_screens()
