"""An avatar's style: the evening of colour casts, the owner's choices, and where they show."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage.color import rgb2lab
from support.avatar import COLOUR, HAIR, small_avatar
from visavis.capture.sources import open_source
from visavis.capture.video.photos import load_still
from visavis.models.face.baking import baked
from visavis.runtime import Playback, View, enroll, open_avatar, set_look
from visavis.runtime.cli import main
from visavis.runtime.moment import at_rest
from visavis.scene.avatar import ShellLayer
from visavis.scene.restyling import LUMA, gained, gains_of, restyled
from visavis.scene.storage.avatar_file import look_from_bytes, look_to_bytes, save_avatar
from visavis.scene.storage.recording import Person
from visavis.scene.style import TOPS, LookStyle, Weakness
from visavis.training.enrolment.appearance.regions import RIM
from visavis.training.enrolment.colour_cast import evening_gains
from visavis.training.enrolment.frames.photos import photo_keyframes
from visavis.training.enrolment.frames.selection import Collector
from visavis.training.enrolment.parts import with_part

pytestmark = pytest.mark.usefixtures("in_a_folder_of_its_own")
STEPS, LEVEL = st.integers(-100, 100).map(lambda n: n / 100), st.integers(0, 255)


def as_sent(avatar):
    return look_from_bytes(look_to_bytes(avatar.shown), "a peer")


def drawn(stage, look, **view):
    return stage.picture({Person("a", look, (160, 160)): at_rest(0)}, View(**view), (160, 160)).astype(int)


def has(picture, colour):
    return (np.abs(picture[..., :3] - colour).max(-1) < 6).any()


@pytest.fixture(scope="module")
def portrait(data, tmp_path_factory):
    """A woman with black hair, in a white top with a wide neck."""
    return enroll(data / "portraits/london_006_neutral.jpg", tmp_path_factory.mktemp("look") / "a.avatar").avatar_path


@given(STEPS, STEPS, st.booleans(), st.sampled_from(TOPS), st.none() | st.tuples(LEVEL, LEVEL, LEVEL))
def test_a_style_survives_its_file_and_warmth_keeps_the_brightness(brightness, warmth, even, top, colour):
    style = LookStyle(brightness, warmth, even, top, colour)
    assert LookStyle.of_row(np.float32(style.row()).tolist()) == style
    assert gains_of(style) @ LUMA == pytest.approx(2 ** (brightness / 2.2), abs=1e-3)


def test_the_light_reaches_peers_and_exports_but_not_the_source_view(stage):
    avatar = restyled(small_avatar(), LookStyle(evening=(gains := (0.6, 1.1, 1.5))))
    shown, source = drawn(stage, as_sent(avatar)), drawn(stage, as_sent(avatar), source=True)
    for colour, exported in zip((COLOUR, HAIR), baked(avatar.shown, np.eye(32)[:1]).pictures, strict=True):
        assert has(shown, np.multiply(colour, gains)) and has(exported, np.multiply(colour, gains))
    assert np.array_equal(source, drawn(stage, avatar.look, source=True)) and has(source, COLOUR)


@pytest.mark.slow
@pytest.mark.parametrize("person", ["030", "062", "115"])
def test_a_cast_is_evened_out_and_white_light_leaves_every_skin_as_it_is(data, person):
    (frame,) = photo_keyframes([data / f"portraits/london_{person}_neutral.jpg"], lambda share: None).keyframes
    skin = frame.image[*frame.pixels()[205].astype(int)[::-1]] / 255

    def hue_error(gains):
        return np.linalg.norm(rgb2lab(skin * gains * (skin @ LUMA) / (skin * gains @ LUMA)) - rgb2lab(skin))

    for cast in np.array([(1, 1, 1), (1, 0.92, 0.72), (0.8, 0.9, 1), (0.88, 1, 0.85)]):
        lit = replace(frame, image=gained(frame.image, cast), overview=gained(frame.overview, cast))
        evened = cast * evening_gains([lit])
        assert skin * evened @ LUMA == pytest.approx(skin * cast @ LUMA, rel=0.01)
        assert hue_error(evened) < 0.5 * hue_error(cast) + 1
    painted = replace(frame, overview=gained(frame.overview, (1, 0.8, 0.4)))  # only the wall
    assert evening_gains([painted]) == pytest.approx((1, 1, 1), abs=0.02)


@pytest.mark.slow
def test_grey_hair_before_a_blue_screen_is_not_left_green(data):
    with open_source(str(data / "people/curly.mp4")) as source:
        frame = Collector(4).add(next(source.frames())).keyframe
    x, y = frame.pixels()[10].astype(int)
    red, green, blue = frame.image[y - 25 : y - 5, x - 20 : x + 20].mean((0, 1)) * evening_gains([frame])
    assert green < max(red, blue)


@pytest.mark.slow
def test_a_top_is_recoloured_or_covered_and_nothing_of_it_is_lost_or_sent(stage, portrait, capfd):
    shutil.copy(portrait, "me.avatar")
    before = drawn(stage, open_avatar("me.avatar").shown, frame="upper")
    assert not main(["look", "me.avatar", "--colour", "red"]) and "colour 962a34" in capfd.readouterr().out
    red = stage.picture(Playback(["me.avatar"]).at(0), View(frame="upper"), (160, 160)).astype(int)
    assert before[120, 80].min() > 200 and red[120, 80, 0] > 2 * red[120, 80, 1:].max()
    assert np.abs(red - before)[20:50, 65:95].mean() < 4, "the face and hair stay"
    sent = as_sent(set_look("me.avatar", top="sweater", colour="navy"))
    cloth = np.unique(sent.shells.faces[sent.shells.faces_of(ShellLayer.CLOTH)])
    for picture, uvs, heights_m in (
        (sent.texture, sent.uvs, sent.decoder["mesh_rest"][:, 1]),
        (sent.shells.picture, sent.shells.uvs[cloth], sent.shells.vertices[cloth, 1]),
    ):
        chest = picture[*(uvs[heights_m < -0.22] * picture.shape[1::-1]).astype(int).T[::-1]]
        assert np.abs(chest[:, :3] - np.array([40, 56, 98])).max() < 25
    assert not main(["look", "me.avatar", "--reset"])
    assert Path("me.avatar").read_bytes() == portrait.read_bytes()


@pytest.mark.slow
def test_a_new_face_leaves_the_top_and_hair_as_they_were_and_a_new_top_leaves_no_old_collar(stage, portrait):
    lee, other = open_avatar("lee"), open_avatar(portrait)
    before, faced = (drawn(stage, each.shown, frame="upper") for each in (lee, with_part(lee, other, "face")))
    assert np.abs(np.median(faced[100:140, 60:100], (0, 1)) - np.median(before[100:140, 60:100], (0, 1))).max() <= 3
    for yaw_deg in (0, 60):
        red, _, blue = drawn(stage, with_part(lee, other, "top").shown, yaw_deg=yaw_deg, background="black").T[:3]
        assert (blue - red > 45).sum() < 3, "lee's shirt is blue"


@pytest.mark.slow
def test_an_export_has_none_of_the_rim_that_shows_only_from_the_filmed_view():
    look = open_avatar("lee").look
    mix = look.decoder["tile_mix"].copy()
    size = 1 + sum(look.decoder["region_centres"].shape[1:])
    mix[RIM * size : (RIM + 1) * size] += 1
    stained = replace(look, decoder={**look.decoder, "tile_mix": mix})
    before, after = (baked(each, np.eye(32)[:1]).pictures[0].astype(int) for each in (look, stained))
    assert np.abs(after - before).max() <= 2


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_a_link_stays_and_the_avatar_that_it_names_is_changed():
    save_avatar(small_avatar(), Path("real.avatar"))
    Path("me.avatar").symlink_to("real.avatar")
    assert not main(["look", "me.avatar", "--warmth", "0.5"])
    assert Path("me.avatar").is_symlink() and open_avatar("real.avatar").style.warmth == 0.5


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("me.avatar --brightness 2", "from -1 to 1"),
        ("me.avatar --warmth nan", "from -1 to 1"),
        ("me.avatar --colour plaid", "CSS colour"),
        ("me.avatar --warmth 1 -o other.avatar", "already exists"),
        ("old.avatar --top sweater", "Enrol again"),
        ("lee --warmth 1", "shipped"),
    ],
)
def test_a_bad_change_is_refused_and_no_file_changes(line, words, capfd):
    for name, shells in (("me", small_avatar().look.shells), ("other", None), ("old", None)):
        save_avatar(replace(small_avatar(), look=replace(small_avatar().look, shells=shells)), Path(f"{name}.avatar"))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(["look", *line.split()]) == 1 and words in capfd.readouterr().err
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.slow
def test_one_part_is_filmed_again_and_the_rest_stays(data, stage, portrait, capfd):
    photo, kept = data / "portraits/london_006_smile.jpg", portrait.read_bytes()
    picture = load_still(photo)[..., :3].copy()
    top = picture[int(0.72 * len(picture)) :]
    top[top.min(2) > 228] = 40, 120, 60
    Image.fromarray(picture).save("green.png")
    assert not main(["enroll", "green.png", "--part", "top", "--of", str(portrait), "-o", "new.avatar"])
    assert "Nothing is weak in the shoulders and top" in capfd.readouterr().err and portrait.read_bytes() == kept
    old, new = open_avatar(portrait), open_avatar("new.avatar")
    before, after = (drawn(stage, each.shown, frame="upper") for each in (old, new))
    assert after[120, 80, 1] > 1.5 * after[120, 80, 0] and np.abs(after - before)[20:50, 65:95].mean() < 4
    assert np.array_equal(new.arkit, old.arkit) and new.weaknesses == old.weaknesses == (Weakness.UNSEEN_SIDES,)
    for part, green in (("hair", False), ("face", False), ("top", True)):
        assert (drawn(stage, with_part(old, new, part).shown, frame="upper")[120, 80].min() > 200) != green
    assert main(["enroll", "green.png", "--part", "top", "-o", "b.avatar"]) == 1 and "--of" in capfd.readouterr().err
