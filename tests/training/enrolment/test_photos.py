"""Enrolment from photos, and the prior that supplies the creases of their missing expressions."""

import cv2
import numpy as np
import pytest
from PIL import Image
from visavis.capture.sources import open_source
from visavis.models.face.calibration import openings
from visavis.models.face.fit import align
from visavis.runtime.cli import main
from visavis.scene.errors import VisavisError
from visavis.scene.face.landmarks import CHEEKS
from visavis.scene.storage.avatar_file import load_avatar
from visavis.training.common.template import load_template, weights_of
from visavis.training.enrolment.appearance.atlas import Atlas
from visavis.training.enrolment.appearance.regions import Creases
from visavis.training.enrolment.frames.photos import photo_keyframes

pytestmark = pytest.mark.slow

TEMPLATE = load_template()
NEUTRAL = TEMPLATE.at_landmarks(TEMPLATE.vertices)


@pytest.fixture
def portrait(data):
    return lambda name, size=540: Image.open(data / f"portraits/london_{name}.jpg").resize((size, size))


@pytest.fixture
def choose(tmp_path):
    def choose(pictures, **options):
        for name, picture in pictures.items():
            picture.save(tmp_path / name, **options)
        return photo_keyframes([tmp_path / name for name in pictures], lambda share: None)

    return choose


def skin(keyframe):
    x, y = keyframe.pixels()[CHEEKS].astype(int).T
    return cv2.blur(keyframe.image, (9, 9))[y, x].mean(0)


def foreign_at(keyframe, pixel):
    x, y = keyframe.in_image(np.array(pixel, float)) / keyframe.image.shape[1::-1] * len(keyframe.foreign)
    return keyframe.foreign[int(y), int(x)]


def test_a_smiling_photo_in_grey_enrols_and_rests_with_its_lips_together(portrait, tmp_path):
    portrait("030_smile").convert("L").save(tmp_path / "é me.JPG")
    assert main(["enroll", str(tmp_path / "é me.JPG"), "-o", str(tmp_path / "me.avatar")]) == 0
    avatar = load_avatar(tmp_path / "me.avatar")
    assert openings(avatar.landmarks["rest"])[2] < 0.001
    assert np.median(np.ptp(avatar.look.texture, axis=-1)) < 3


@pytest.mark.parametrize(("gain", "said"), [(0.1, ["dark"]), (1, []), (3, ["washed out"])])
def test_a_photo_in_bad_light_is_said_to_be(portrait, choose, gain, said):
    notes = choose({"a.png": portrait("006_neutral").point(lambda level: level * gain)}).notes
    assert [note.removeprefix("The face was ").split(":")[0] for note in notes] == said


@pytest.mark.newest
def test_a_photo_gives_the_same_keyframe_however_it_was_saved(portrait, choose):
    photo, exif = portrait("006_neutral"), Image.Exif()
    exif[0x0112] = 6
    lying, faint = photo.transpose(Image.Transpose.ROTATE_90), photo.copy()
    faint.putalpha(200)
    (clean,) = choose({"a.png": photo}).keyframes
    for chosen in (choose({"a.png": lying}, exif=exif), choose({"a.png": lying}), choose({"a.png": faint})):
        (same,) = chosen.keyframes
        assert np.array_equal(same.image, clean.image) and np.array_equal(same.landmarks, clean.landmarks)
    (phone,) = choose({"a.HEIC": lying}, exif=exif.tobytes(), quality=80, enc_params={"preset": "ultrafast"}).keyframes
    assert np.abs(phone.landmarks - clean.landmarks).mean() < 0.3 and skin(phone) == pytest.approx(skin(clean), abs=2)


def test_what_lies_under_a_cut_outs_transparency_is_not_used(portrait, choose):
    pixels = np.array(portrait("006_neutral").convert("RGBA"))
    pixels[:, :100] = (255, 0, 0, 0)
    (keyframe,) = choose({"a.png": Image.fromarray(pixels)}).keyframes
    assert foreign_at(keyframe, (50, 200)) and not foreign_at(keyframe, (270, 270))
    assert keyframe.image[:, :50, 0].max() < 150


@pytest.mark.parametrize(("lens_mm", "distance_m"), [(85, 0.57), (4, 1.2), (5000, 5.0)])
def test_the_lens_in_exif_places_the_camera_unless_it_is_absurd(portrait, choose, lens_mm, distance_m):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0xA405] = lens_mm
    (keyframe,) = choose({"a.jpg": portrait("006_neutral")}, exif=exif).keyframes
    if lens_mm == 85:
        assert keyframe.source_camera.focal_px == pytest.approx(85 / 43.27 * 540 * 2**0.5, rel=1e-3)
    else:
        assert -align(keyframe.landmarks, keyframe.source_camera, NEUTRAL)[1].position[2] == pytest.approx(
            distance_m, 0.05
        )


def test_photos_are_brought_to_the_light_of_the_best_and_the_useless_are_named(portrait, choose):
    dim = np.asarray(portrait("024_smile", 300)) * np.linspace(0.5, 0.8, 300)[:, None] * (0.85, 1, 1.2)
    best = portrait("024_neutral")
    others = {
        "other.png": portrait("030_neutral"),
        "wall.png": Image.new("RGB", (99, 99)),
        "grey.png": best.convert("L"),
        "small.png": portrait("024_neutral", 180),
    }
    chosen = choose({"dim.jpg": Image.fromarray(dim.clip(0, 255).astype(np.uint8)), "best.png": best, **others})
    relit, kept = chosen.keyframes
    assert skin(relit) == pytest.approx(skin(kept), abs=8)
    assert np.array_equal(kept.image, choose({"best.png": best}).keyframes[0].image)
    for note, name, cause in zip(
        chosen.notes, others, ("another face", "no face", "no colour", "less detail"), strict=True
    ):
        assert name in note and cause in note


@pytest.mark.parametrize(("person", "other"), [("006", "042"), ("024", "038"), ("042", "062"), ("062", "006")])
def test_half_turns_of_one_sitting_are_kept_and_another_persons_is_not(data, person, other):
    own = [data / f"turns/london_{person}_{side}_3quarter.jpg" for side in ("left", "right")]
    stranger = data / f"turns/london_{other}_left_3quarter.jpg"
    chosen = photo_keyframes([data / f"portraits/london_{person}_neutral.jpg", *own, stranger], lambda share: None)
    assert len(chosen.keyframes) == 3 and chosen.left_out == {"another face or scene": 1}
    assert stranger.name in chosen.notes[0]
    # The lamps did not move, so the wall stays as light on both sides of a turned head.
    walls = np.array(
        [np.median(each.image[:20, side]) for each in chosen.keyframes for side in (np.s_[:20], np.s_[-20:])]
    )
    assert walls.min() > 0.8 * walls.max()


def test_the_most_prominent_face_is_taken_and_equals_are_refused(portrait, choose):
    pair = Image.new("RGB", (1000, 540), "white")
    pair.paste(portrait("006_neutral"))
    pair.paste(portrait("115_neutral", 300), (420, 120))
    (keyframe,) = choose({"a.png": pair}).keyframes
    assert keyframe.landmarks[:, 0].mean() == pytest.approx(270, abs=15)
    assert foreign_at(keyframe, (570, 270)) and not foreign_at(keyframe, (270, 160))
    pair.paste(portrait("115_neutral"), (460, 0))
    with pytest.raises(VisavisError, match=r"a\.png: a photo with several faces.*\nCrop"):
        choose({"a.png": pair})


def test_a_far_face_is_found_in_a_large_photo_and_a_tiny_one_is_refused(portrait, choose):
    scene = Image.new("RGB", (3600, 2700), "white")
    scene.paste(portrait("006_neutral", 300), (2300, 500))
    assert choose({"a.jpg": scene}).keyframes[0].landmarks[:, 0].mean() == pytest.approx(2450, abs=10)
    with pytest.raises(VisavisError, match=r"a\.png: a photo with too small a face"):
        choose({"a.png": portrait("006_neutral", 110)})


def test_a_photo_with_a_hand_over_the_face_is_refused(data, choose):
    with open_source(str(data / "bodies/mediapipe_gesture.mp4")) as source:
        frame = next(frame for frame in source.frames() if frame.time_s > 3)
    with pytest.raises(VisavisError, match="a hand over the face"):
        choose({"a.jpg": Image.fromarray(frame.image)})


def test_a_photo_in_a_mask_is_refused(data, choose):
    with open_source(str(data / "faces/grid_bbaf2n.mp4")) as source:
        photo = Image.fromarray(next(source.frames()).image)
    photo.paste((130, 175, 215), (118, 192, 198, 248))
    with pytest.raises(VisavisError, match="something over the face"):
        choose({"a.png": photo})


def test_creases_appear_only_beyond_what_was_shown_and_only_where_the_skin_moves():
    smile, brows = weights_of(mouthSmile=0.6, mouthUpperUp=0.3), weights_of(browInnerUp=0.7, browOuterUp=0.7)
    winks = weights_of(eyeBlink=1, jawOpen=0.5)
    moves = TEMPLATE.at_landmarks(np.tensordot([smile, brows, winks], TEMPLATE.expression, 1))
    height = Atlas.of(TEMPLATE, 256).rest[..., 1]
    forehead, cheeks = height > 0.035, (height < -0.025) & (height > -0.07)

    def change(shown, latent):
        prior = Creases(TEMPLATE, np.full((256, 256, 3), 150, np.uint8), moves, np.array(shown, float))
        return np.tensordot((prior.directions @ latent - prior.starts).clip(0, 1), prior.changes, 1).mean(-1)

    still, smiling, raised, blinking = (change([[0, 0, 0]], latent) for latent in np.eye(4, 3, -1))
    assert not still.any() and np.abs(blinking).max() < 3
    assert smiling[cheeks].min() < -15 and np.abs(smiling[forehead]).max() < 3
    assert raised[forehead].min() < -8 and np.abs(raised[cheeks]).max() < 5
    assert np.abs(change([[0, 0, 0], [1, 0, 0]], np.array([1, 0, 0]))).max() < 0.01
    fold = smiling < -10
    assert change([[1, 0, 0]], np.zeros(3))[fold].mean() > 4
