"""Names in any script, as pictures and in the window."""

import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont, features
from support.commands import started
from support.screen import virtual_screen
from visavis.render.room.tags import Tag, tag_picture
from visavis.scene import text as fonts
from visavis.scene.text import caret_shares, fitted, shaped, text_picture, text_width

NAMES = ["Ελένη", "Дмитрий", "王小明", "さくら", "محمد", "שרה", "क्षितिज", "สมชาย"]


def glyphs(text):
    numbers = [number for _, number, _, _ in shaped(text)[0]]
    if 0 in numbers:
        pytest.skip("needs fonts: apt install fonts-noto-core fonts-droid-fallback")
    return numbers


def inked_part(picture):
    rows, columns = (picture > 100).nonzero()
    return picture[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]


@pytest.mark.skipif(not features.check("raqm"), reason="needs Pillow with FriBiDi")
@pytest.mark.parametrize("name", NAMES)
def test_a_name_looks_as_pillow_lays_it_out(name):
    glyphs(name)
    path = next(
        p for p in [fonts.interface_font(), *fonts._system_files()] if fonts._opened(p) is fonts.font_for(name[0])
    )
    sheet = Image.new("L", (600, 240))
    ImageDraw.Draw(sheet).text((20, 60), name, 255, ImageFont.truetype(path, 100))
    ours, theirs = inked_part(text_picture(name, 100, 200, 140)), inked_part(np.asarray(sheet))
    assert np.abs(np.subtract(ours.shape, theirs.shape)).max() <= 3
    assert np.corrcoef(ours.ravel(), np.ravel(Image.fromarray(theirs).resize(ours.shape[::-1])))[0, 1] > 0.85


def test_directions_mix_and_brackets_face_their_text():
    assert glyphs("שרה has left") == glyphs("ה") + glyphs("ר") + glyphs("ש") + glyphs(" has left")
    assert glyphs("שר (ה) 12") == glyphs("12 (") + glyphs("ה") + glyphs(") ") + glyphs("ר") + glyphs("ש")


@given(st.text(st.characters(categories=["L", "M", "N", "P", "S", "Z", "C"]), max_size=40), st.integers(64, 400))
def test_any_name_gives_a_tag_that_fits(name, widest_px):
    picture = tag_picture(Tag(name, quality=3), 14, widest_px)
    assert picture.shape[0] == 14 and picture.shape[1] <= widest_px + 40


def test_a_huge_text_is_cut_to_the_room():
    short = fitted("王 a" * 3000, 16, 100)
    assert short.endswith("…") and 70 < text_width(short, 16) <= 101


def test_the_caret_follows_the_order_of_reading():
    glyphs("王שרה")
    assert caret_shares("王小明") == pytest.approx([0, 1 / 3, 2 / 3, 1]) and caret_shares("") == [0]
    mixed = caret_shares("ab שרה")
    assert mixed[0] == 0 and mixed[3] == pytest.approx(mixed[6]) and mixed[6] < mixed[5] < mixed[4] < 1


def passes_in_a_window(script, tmp_path):
    glyphs("王")
    with (
        virtual_screen(tmp_path, (640, 480)) as screen,
        started(env=screen.env, command=[sys.executable, "-c", script]) as process,
    ):
        assert process.wait(120) == 0, process.stderr.read()


CLICKED = """
from visavis.render.ui.window import Window
from visavis.runtime.ui.widgets import field
from imgui_bundle import imgui

with Window.opened() as window:
    window.show((300, 100))
    text, io = "王小明王小明", imgui.get_io()
    for frame in range(12):
        window.wait(0.01)
        if frame in (3, 6):
            io.add_mouse_pos_event(between, 20)
            io.add_mouse_button_event(0, frame == 3)
        if frame == 9:
            io.add_input_character(ord("x"))
        with window.interface():
            imgui.set_next_window_pos((0, 0))
            imgui.set_next_window_size(window.size)
            imgui.begin("text", flags=imgui.WindowFlags_.no_decoration)
            text = field("name", "", text)
            between = imgui.get_item_rect_min().x + imgui.get_style().frame_padding.x + 4 * 16 * 2048 / 2400
            imgui.end()
assert text == "王小明王x小明", text
"""


@pytest.mark.slow
def test_a_click_puts_the_caret_between_the_letters_that_are_drawn_there(tmp_path):
    passes_in_a_window(CLICKED, tmp_path)


TYPED = """
import subprocess
from visavis.render.ui.window import Window
from visavis.runtime.ui.widgets import field
from imgui_bundle import imgui
from OpenGL import GL

def frames(count, text, focus=False):
    for _ in range(count):
        window.present()
        window.wait(0.05)
        with window.interface():
            imgui.set_next_window_pos((0, 0))
            imgui.set_next_window_size(window.size)
            imgui.begin("text", flags=imgui.WindowFlags_.no_decoration)
            if focus:
                imgui.set_keyboard_focus_here()
            text = field("message", "", text)
            imgui.end()
    return text

def bright():
    return sum(level > 150 for level in GL.glReadPixels(0, 0, *window.size, GL.GL_RED, GL.GL_UNSIGNED_BYTE))

with Window.opened() as window:
    window.show((320, 120))
    subprocess.run(["xdotool", "mousemove", "320", "280"], check=True)
    frames(4, frames(2, "", focus=True))
    subprocess.run(["xdotool", "type", sentence := "typed while one slow frame is drawn"], check=True)
    assert (text := frames(3, "")) == sentence, text
    subprocess.run("xdotool keydown ctrl key a keyup ctrl key BackSpace".split(), check=True)
    assert (text := frames(12, text)) == "", text

    imgui.get_io().add_input_characters_utf8("王" + " " * 200)
    text, before = frames(3, text), bright()
    imgui.get_io().add_input_characters_utf8("王小明")
    text = frames(3, text)
    assert bright() > before + 30, "what is typed past the field's end shows"
"""


@pytest.mark.slow
def test_typing_keeps_up_with_slow_frames_and_stays_in_sight_in_any_script(tmp_path):
    passes_in_a_window(TYPED, tmp_path)


def test_a_file_that_is_no_font_is_passed_over(tmp_path):
    (tmp_path / "a.ttf").write_bytes(b"junk")
    (tmp_path / "b.ttf").symlink_to("nowhere")
    assert not any(fonts._opened(path).get_nominal_glyph(ord("a")) for path in tmp_path.iterdir())


# X11 has one scale for good, so this stands in for the move to a denser screen.
RESCALED = """
from visavis.render.ui.window import Window
from visavis.runtime.ui.widgets import label
from imgui_bundle import imgui
from OpenGL import GL
import glfw, numpy as np

def picture(window, text):
    for _ in range(3):
        window.wait(0.05)
        window.clear((0, 0, 0, 1))
        with window.interface():
            imgui.set_next_window_pos((0, 0))
            imgui.set_next_window_size(window.size)
            imgui.begin("text", flags=imgui.WindowFlags_.no_decoration | imgui.WindowFlags_.no_background)
            label(text)
            imgui.end()
        pixels = np.empty((*window.size[::-1], 4), np.uint8)
        GL.glReadPixels(0, 0, *window.size, GL.GL_RGBA, GL.GL_UNSIGNED_BYTE, pixels)
        window.present()
    return pixels[::-1, :, 0]

with Window.opened() as window:
    window.show((160, 120))
    pictures = []
    for scale in (1, 2, 1):
        glfw.get_window_content_scale = lambda _: (scale, scale)
        pictures += [picture(window, "Hello %s##"), picture(window, "王小明 שרה")]
np.savez("pictures.npz", *pictures)
"""


@pytest.mark.slow
def test_text_is_drawn_afresh_when_the_screens_scale_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with (
        virtual_screen(tmp_path, (640, 480)) as screen,
        started(env=screen.env, command=[sys.executable, "-c", RESCALED]) as process,
    ):
        assert process.wait(120) == 0, process.stderr.read()
    pictures = list(np.load("pictures.npz").values())
    for plain, dense, again in (pictures[::2], pictures[1::2]):
        assert dense.shape == (240, 320) and np.array_equal(plain, again)
        assert np.allclose(inked_part(dense).shape, 2 * np.array(inked_part(plain).shape), rtol=0.08, atol=2)
        # Stretching the plain picture would halve its steepest edges.
        assert np.abs(np.diff(dense.astype(int))).max() > 190


def test_a_skin_tone_draws_no_box():
    assert text_width("\U0001f44d\U0001f3fd", 16) == text_width("\U0001f44d", 16)
