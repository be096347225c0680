"""A picture reads the same however it was saved."""

import os
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms
from visavis.capture.video.photos import MOST_PHOTOS, focal_per_diagonal, load_still, photo_paths
from visavis.scene.errors import VisavisError

COLOURS = np.array([[[200, 140, 110], [90, 60, 45], [60, 110, 180]], [[240, 240, 240], [20, 20, 20], [90, 160, 90]]])
CLEAN = COLOURS.astype(np.uint8).repeat(32, 0).repeat(32, 1)
# The same six colours in Display P3, and that space's primaries as an ICC profile gives them.
IN_P3 = np.array([[[191, 142, 115], [86, 61, 48], [72, 109, 175]], [[240, 240, 240], [20, 20, 20], [107, 158, 98]]])
P3_PRIMARIES = {b"r": (0.5151, 0.2412, -0.0011), b"g": (0.292, 0.6922, 0.0419), b"b": (0.1571, 0.0666, 0.7841)}


def middles(path):
    return load_still(path)[16::32, 16::32].astype(int)


def p3_profile():
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for channel, primary in P3_PRIMARIES.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(channel + b"XYZ") + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(65536 * value) for value in primary))
    return bytes(profile)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *(("a." + suffix, "RGB") for suffix in ("JPG", "png", "webp", "avif", "HEIC", "tif", "bmp")),
        *(("a.png", "RGBA"), ("a.heic", "RGBA"), ("a.png", "P"), ("a.jpg", "CMYK"), ("a.tiff", "CMYK")),
    ],
)
def test_every_format_and_mode_gives_the_same_colours(tmp_path, name, mode):
    Image.fromarray(CLEAN).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name, quality=95)
    assert middles(tmp_path / name) == pytest.approx(np.dstack([COLOURS, np.full((2, 3), 255)]), abs=3)


@pytest.mark.parametrize("suffix", ["jpg", "png", "heic", "webp", "avif"])
@pytest.mark.parametrize(("orientation", "stored"), [(3, "ROTATE_180"), (6, "ROTATE_90"), (5, "TRANSPOSE")])
def test_a_picture_is_turned_once_as_its_tag_says(tmp_path, suffix, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(CLEAN).transpose(Image.Transpose[stored]).save(path, exif=exif.tobytes(), quality=95)
    assert middles(path)[..., :3] == pytest.approx(COLOURS, abs=3)


@pytest.mark.parametrize(
    ("name", "tags"),
    [
        ("a.jpg", {"icc_profile": p3_profile()}),
        ("a.heic", {"icc_profile": p3_profile()}),
        ("a.heic", {"color_primaries": 12}),
    ],
)
def test_display_p3_is_brought_to_srgb(tmp_path, name, tags):
    Image.fromarray(IN_P3.astype(np.uint8).repeat(32, 0).repeat(32, 1)).save(tmp_path / name, quality=95, **tags)
    assert middles(tmp_path / name)[..., :3] == pytest.approx(COLOURS, abs=3)


def test_greys_of_any_depth_and_a_broken_profile_read_as_the_same_picture_in_rgb(tmp_path):
    grey = CLEAN[..., 1]
    Image.fromarray(grey).save(tmp_path / "a.png", icc_profile=b"broken")
    Image.fromarray(grey).convert("LA").save(tmp_path / "b.png")
    Image.fromarray(grey * np.uint16(257)).save(tmp_path / "c.png")
    Image.fromarray(grey / np.float32(255)).save(tmp_path / "d.tif")
    for path in tmp_path.iterdir():
        assert np.array_equal(load_still(path), np.dstack([grey, grey, grey, np.full_like(grey, 255)])), path


def test_a_large_picture_is_shrunk_and_keeps_its_lens(tmp_path):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0xA405] = 26
    Image.fromarray(CLEAN).save(tmp_path / "a.heic", exif=exif.tobytes())
    assert load_still(tmp_path / "a.heic", longest_px=50).shape == (32, 48, 4)
    assert focal_per_diagonal(tmp_path / "a.heic") == pytest.approx(0.601, abs=0.001)


@pytest.mark.parametrize("suffix", ["jpg", "heic", "png", "avif"])
def test_a_picture_that_is_cut_short_is_named(tmp_path, suffix):
    path = tmp_path / f"cut.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)).save(path)
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(VisavisError, match=rf"cut\.{suffix}: "):
        load_still(path)


def test_photos_are_told_from_videos_and_cameras(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "camera"
    folder.mkdir()
    with pytest.raises(VisavisError, match="holds no photos"):
        photo_paths([folder])
    for name in ("b.HEIC", "a.jpg", "._a.jpg", "b.MOV", "Thumbs.db", "me.avatar.png"):
        (folder / name).touch()
    assert photo_paths([folder, folder / "a.jpg"]) == [folder / "a.jpg", folder / "b.HEIC"]
    assert not any(photo_paths([spec]) for spec in ("camera", "0", "me.mp4", "http://example.com/still.jpg"))
    with pytest.raises(VisavisError, match=r"me\.mp4: not a photo"):
        photo_paths(["a.jpg", "me.mp4"])
    with pytest.raises(VisavisError, match="too many"):
        photo_paths([f"{index}.jpg" for index in range(MOST_PHOTOS + 1)])
