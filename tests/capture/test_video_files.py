"""Video files as phones and editors write them, and as downloads and crashes leave them."""

import itertools
import random
import socket
import wave
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from visavis.capture.audio.blocks import new_resampler, read_blocks
from visavis.capture.sources import open_source, timed
from visavis.capture.video.hdr import HLG, PQ
from visavis.scene.errors import VisavisError

pytestmark = pytest.mark.newest
QUARTERS = np.array([[(200, 40, 40), (40, 200, 40)], [(40, 40, 200), (190, 140, 115)]], np.uint8)


def card(width=64, height=48):
    return cv2.resize(QUARTERS, (width, height), interpolation=cv2.INTER_NEAREST)


def quarters(image):
    height, width = image.shape[:2]
    return image[height // 4 :: height // 2, width // 4 :: width // 2][:2, :2].astype(int)


def write(path, images, times_ms=None, codec="libx264", pix_fmt="yuv420p", muxer=None, turn=None, **settings):
    with av.open(f"file:{path}", "w", options=muxer) as file:
        # With B-frames, x265 gives a one-frame clip a decoding time from uninitialised memory.
        options = {"preset": "veryfast", "x265-params": "log-level=none:pools=none:bframes=0"}
        stream = file.add_stream(codec, 25, options)
        context = stream.codec_context
        context.height, context.width = images[0].shape[:2]
        context.pix_fmt, context.time_base, context.thread_count = pix_fmt, Fraction(1, 1000), 1
        for name, value in settings.items():
            setattr(context, name, value)
        if turn:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        for image, time_ms in zip(images, times_ms or itertools.count(0, 40), strict=False):
            frame = av.VideoFrame.from_ndarray(image, "rgb24" if image.dtype == np.uint8 else "rgb48le")
            if "color_trc" in settings:
                frame = frame.reformat(format=pix_fmt, dst_colorspace="BT2020", dst_color_range="MPEG")
            frame.pts, frame.time_base = time_ms, Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def noise(count=50):
    return list(np.random.default_rng(0).integers(0, 256, (count, 48, 64, 3), np.uint8))


def read(path):
    with open_source(str(path)) as source:
        return list(source.frames())


@pytest.mark.parametrize(
    "clip", ["faces/grid_bbaf2n.mp4", "faces/liveportrait_d20.mp4", "faces/liveportrait_d9.mp4", "bodies/asl_no.mkv"]
)
def test_untagged_bt709_and_full_range_clips_have_the_colours_that_opencv_reads(data, clip):
    reference = cv2.VideoCapture(str(data / clip))
    with open_source(str(data / clip)) as source:
        assert not source.live
        assert source.fps == pytest.approx(reference.get(cv2.CAP_PROP_FPS))
        for frame in itertools.islice(source.frames(), 10):
            assert np.abs(frame.image - reference.read()[1][..., ::-1].astype(int)).mean() < 0.05


@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_pictures_come_upright(tmp_path, degrees, flipped):
    frames = read(write(tmp_path / "phone.mov", [card()] * 3, turn=(degrees, flipped)))
    shown = np.rot90(card(), degrees // 90)[:, :: -1 if flipped else 1]
    for frame in frames:
        assert frame.image.shape == shown.shape
        assert frame.image.flags.c_contiguous
        assert np.abs(quarters(frame.image) - quarters(shown)).max() < 8


@pytest.mark.parametrize(
    ("size", "shown", "settings"),
    [
        ((3840, 2160), (3840, 2160), {}),
        ((65, 47), (65, 47), {"pix_fmt": "yuv444p"}),
        ((65, 47), (65, 47), {"codec": "ffv1"}),
        ((64, 48), (64, 48), {"pix_fmt": "yuv420p10le", "codec": "libx265"}),
        ((48, 48), (64, 48), {"sample_aspect_ratio": Fraction(4, 3)}),
        ((720, 576), (768, 576), {"sample_aspect_ratio": Fraction(16, 15)}),
    ],
)
def test_4k_odd_sizes_ten_bits_and_wide_pixels(tmp_path, size, shown, settings):
    (frame,) = read(write(tmp_path / "clip.mkv", [card(*size)], **settings))
    assert (frame.image.shape, frame.image.dtype) == ((shown[1], shown[0], 3), np.uint8)
    assert np.abs(quarters(frame.image) - QUARTERS).max() < 8


@pytest.mark.parametrize("transfer", [HLG, PQ])
def test_hdr_looks_like_the_same_scene_in_srgb(tmp_path, transfer):
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    nits = 203 * ((card() / 255 + 0.055) / 1.055) ** 2.4 @ to_bt2020.T
    if transfer == PQ:
        power = (nits / 10000) ** (2610 / 16384)
        signal = ((3424 + 2413 * 32 * power) / (4096 + 2392 * 32 * power)) ** (2523 / 32)
    else:
        scene = (nits / 1000) ** (1 / 1.2)
        signal = np.where(scene < 1 / 12, np.sqrt(3 * scene), 0.1788 * np.log(abs(12 * scene - 0.2847)) + 0.5599)
    tags = {"color_trc": transfer, "color_primaries": 9, "colorspace": 9, "pix_fmt": "yuv420p10le"}
    (frame,) = read(write(tmp_path / "hdr.mkv", [(signal * 65535).astype(np.uint16)], codec="ffv1", **tags))
    assert np.abs(quarters(frame.image) - QUARTERS).max() < 8
    assert np.abs(quarters(signal * 255) - QUARTERS).max() > 50  # what ignoring the tags would show


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_variable_frame_rate_keeps_its_times_from_zero(tmp_path, suffix):
    times_ms = [500, 533, 600, 610, 1900, 1933, 2000, 2033, 3000]
    frames = read(write(tmp_path / f"vfr.{suffix}", noise(9), times_ms))
    assert [frame.time_s for frame in frames] == pytest.approx([(time - 500) / 1000 for time in times_ms], abs=1e-3)


@given(st.lists(st.none() | st.floats(-1e5, 1e5), min_size=1))
def test_time_rises_strictly_whatever_the_stamps(stamps):
    times = [frame.time_s for frame in timed(((stamp, QUARTERS) for stamp in stamps), 30)]
    assert len(times) == len(stamps)
    assert times[0] == 0
    assert (np.diff(times) > 0).all()


def test_a_file_reads_again_from_its_start_until_it_is_closed(tmp_path):
    with open_source(str(write(tmp_path / "clip.mp4", noise(6)))) as source:
        assert [len(list(source.frames())) for _ in range(2)] == [source.frame_count] * 2 == [6, 6]
        frames = source.frames()
        next(frames)
    assert list(frames) == list(source.frames()) == []


@pytest.mark.parametrize("name", ["http:clip.mp4", "12:30 take %d.mp4", "pipe:0.mp4"])
def test_a_name_with_a_colon_is_a_file(tmp_path, monkeypatch, name):
    try:
        (tmp_path / name).write_bytes(write(tmp_path / "plain.mp4", noise(2)).read_bytes())
    except OSError:
        pytest.skip("this file system has no such names")
    monkeypatch.chdir(tmp_path)
    assert len(read(name)) == 2


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttp://127.0.0.1:{port}/a.ts\n#EXT-X-ENDLIST\n"),
        ("a.mp4", "ffconcat version 1.0\nfile http://127.0.0.1:{port}/a.ts\n"),
    ],
)
def test_a_local_playlist_opens_no_connection(tmp_path, name, text):
    with socket.create_server(("127.0.0.1", 0)) as server:
        (tmp_path / name).write_text(text.format(port=server.getsockname()[1]))
        with pytest.raises(VisavisError, match=name):
            read(tmp_path / name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def silence(path):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(1600))


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("missing.mp4", lambda path: None, "cannot read"),
        ("folder", lambda path: path.mkdir(), "not a file"),
        ("empty.mp4", lambda path: path.touch(), "empty"),
        ("words.mp4", lambda path: path.write_text("words\n" * 999), "not a video"),
        ("words.txt", lambda path: path.write_text("words\n" * 999), "no video"),
        ("sound.wav", silence, "no video"),
        ("no_index.mp4", lambda path: path.write_bytes(write(path, noise()).read_bytes()[:9000]), "cut short"),
        ("huge.png", lambda path: cv2.imwrite(str(path), np.zeros((9000, 9000), np.uint8)), "too large"),
        ("wide.mkv", lambda path: write(path, [card(8200, 16)]), "8200x16 is too large"),
    ],
)
def test_bad_files_are_named_with_the_cause(tmp_path, capfd, name, make, cause):
    make(tmp_path / name)
    with pytest.raises(VisavisError, match=f"{name}: .*{cause}"):
        open_source(str(tmp_path / name))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("suffix", "muxer"), [("mp4", {"movflags": "faststart"}), ("mkv", None)])
def test_a_cut_file_gives_its_good_frames_and_then_raises(tmp_path, suffix, muxer):
    path = write(tmp_path / f"cut.{suffix}", noise(), muxer=muxer)
    whole, frames = read(path), []
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with open_source(str(path)) as source, pytest.raises(VisavisError, match=rf"cut\.{suffix}: cut short"):
        for frame in source.frames():
            frames.append(frame)
    assert 15 < len(frames) < 30
    assert all(np.array_equal(frame.image, whole[round(frame.time_s * 25)].image) for frame in frames)


@pytest.mark.parametrize(("codec", "spare_bytes"), [("libx264", 0), ("libx264", 77), ("libx265", 77)])
def test_a_transport_stream_that_is_cut_inside_a_frame_says_so(tmp_path, codec, spare_bytes):
    path = write(tmp_path / "cut.ts", noise(), codec=codec)
    whole, frames = read(path), []
    with av.open(path) as file:
        start = [packet.pos for packet in file.demux()][25]
    path.write_bytes(path.read_bytes()[: start + 3 * 188 + spare_bytes])
    with open_source(str(path)) as source, pytest.raises(VisavisError, match=r"cut\.ts: cut short"):
        frames.extend(source.frames())
    assert len(whole) == 50 and 20 < len(frames) <= 25
    assert all(np.array_equal(frame.image, whole[round(frame.time_s * 25)].image) for frame in frames)


def test_dolby_vision_is_refused_unless_it_plays_as_ordinary_hdr(tmp_path):
    """The files have Dolby Vision's tag, but none of its metadata."""
    for name, settings in {"5.mp4": {}, "8.mp4": {"color_trc": 18}}.items():
        path = write(tmp_path / name, [card()], codec="libx265", **settings)
        path.write_bytes(path.read_bytes().replace(b"hev1", b"dvhe"))
    assert len(read(tmp_path / "8.mp4")) == 1
    with pytest.raises(VisavisError, match="profile 5 cannot be read"):
        read(tmp_path / "5.mp4")


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "flv"])
def test_damaged_files_give_sound_frames_or_one_line(tmp_path, capfd, suffix):
    path = write(tmp_path / f"fuzz.{suffix}", [card()] * 8, muxer={"movflags": "faststart"}, turn=(90, False))
    sound, chance, refused = path.read_bytes(), random.Random(suffix), 0
    for _ in range(150):
        damaged = bytearray(sound[: chance.choice([len(sound), chance.randrange(1, len(sound))])])
        for _ in range(chance.choice([1, 4, 30])):
            damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        path.write_bytes(damaged)
        try:
            frames = read(path)
        except VisavisError as error:
            assert str(error).startswith(f"{path}: ")
            assert "\n" not in str(error)
            refused += 1
        else:
            assert (np.diff([frame.time_s for frame in frames]) > 0).all()
            assert {(frame.image.shape[2], frame.image.dtype.name) for frame in frames} == {(3, "uint8")}
    assert 0 < refused < 150
    assert capfd.readouterr().err == ""


def loudness(path):
    return np.concatenate(list(read_blocks(path, new_resampler()))).std()


@pytest.mark.parametrize(("flagged", "taken"), [((1,), 1), ((0,), 0), ((), 0), ((0, 1), 0)])
def test_the_default_tracks_are_taken_whatever_the_tags_hold(tmp_path, flagged, taken):
    with av.open(path := tmp_path / "two.mkv", "w", options={"default_mode": "passthrough"}) as file:
        pictures = [file.add_stream("ffv1", 10, width=side, height=side) for side in (16, 32)]
        sounds = [file.add_stream("pcm_s16le", 48000, layout="mono") for _ in range(2)]
        for number, stream in [*enumerate(pictures), *enumerate(sounds)]:
            stream.disposition = av.stream.Disposition.default.value * (number in flagged)
            stream.metadata["title"] = file.metadata["title"] = "Caf?"
        for number, (picture, sound) in enumerate(zip(pictures, sounds, strict=True)):
            side = picture.codec_context.width
            file.mux([*picture.encode(av.VideoFrame(side, side, "yuv420p")), *picture.encode()])
            frame = av.AudioFrame.from_ndarray(np.int16([[100, -100] * 2400]) * (number + 1), "s16", "mono")
            frame.sample_rate = 48000
            file.mux(sound.encode(frame))
    path.write_bytes(path.read_bytes().replace(b"Caf?", "Café".encode("latin-1")))
    assert (read(path)[0].image.shape[0], loudness(path)) == (16 * (taken + 1), 100 * (taken + 1))


def test_a_silent_first_track_does_not_hide_the_default_one(data):
    assert loudness(data / "failing/two_audio_tracks.mkv") > 100
