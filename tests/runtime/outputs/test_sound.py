"""The voice on the lips, and sound in recordings and videos."""

import sys
import wave
from contextlib import closing

import av
import numpy as np
import pytest
from callbed.network import wait_for
from hypothesis import given
from hypothesis import strategies as st
from links import HELD_OUT, lips
from scipy.signal import lfilter
from support.devices import PortAudio
from visavis.capture.audio.blocks import BLOCK, BLOCK_S, RATE, BlockBuffer, Cursor
from visavis.models.face.lips import Lips
from visavis.runtime import Call, Drive, Host, Hosting, Manner, Options, Playback, export, open_avatar, run
from visavis.runtime.cli import main
from visavis.runtime.outputs.sound import RecordedSound, SoundOutputs
from visavis.scene.storage.recording import load_recording

LEE = open_avatar()
NOISE = np.random.default_rng(0).standard_normal(4 * RATE)
# Peterson and Barney's mean formants, in hertz, and the pitch.
VOWELS = {
    "open": [(730, 1090, 2440, 124), (850, 1220, 2810, 212)],
    "round": [(300, 870, 2240, 141), (370, 950, 2670, 231)],
    "spread": [(270, 2290, 3010, 136), (310, 2790, 3310, 235)],
}


@pytest.fixture
def portaudio(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", fake := PortAudio())
    return fake


def vowel(*hertz, seconds=0.4):
    sound = lfilter([1], [1, -0.97], np.diff(np.arange(round(seconds * RATE) + 1) * hertz[-1] // RATE))
    for formant in (*hertz[:-1], 3600, 4600):
        pole = np.exp((2j * formant - 90) * np.pi / RATE)
        sound = lfilter([1], np.poly([pole, pole.conjugate()]).real, sound)
    sound -= sound.mean()
    return 3000 * sound / sound.std()


def shares(sound):
    analysis, found = Lips(RATE, BLOCK), []
    for block in sound.astype(np.int16).reshape(-1, BLOCK):
        analysis.hear(block)
        found.append(analysis.shares)
    return np.array(found)


def spoken(hertz, noise=10):
    """A vowel from 1 to 1.4 s, in 2 s of noise."""
    return np.pad(vowel(*hertz), (RATE, round(0.6 * RATE))) + noise * NOISE[: 2 * RATE]


@pytest.mark.parametrize("noise", [10, 100])
@pytest.mark.parametrize(("shape", "hertz"), [(n, each) for n, kind in enumerate(VOWELS.values()) for each in kind])
def test_each_vowel_has_its_shape_and_silence_closes_the_mouth(shape, hertz, noise):
    found = shares(spoken(hertz, noise))
    assert found[65].argmax() == shape and found[65, shape] > 0.3
    assert found[:50].max() == 0, "nothing moves before the sound"
    assert found[85:].max() < 0.02


def test_steady_noise_and_a_hum_leave_the_mouth_shut():
    mains = 3000 * np.sign(np.sin(np.arange(len(NOISE)) * 2 * np.pi * 50 / RATE))
    for noise in (3000 * NOISE, 500 * lfilter([1], [1, -0.98], NOISE), mains + 10 * NOISE):
        muted = np.concatenate([0 * noise[:RATE], noise, 0 * noise, noise])
        assert shares(muted)[np.r_[:450, 452:650]].max() < 0.05
    assert shares(spoken((250, 250, 250, 120)))[65].max() < 0.15


def test_the_lips_follow_real_speech(data):
    assert np.mean([lips(data / "faces" / f"{name}.mp4") for name in HELD_OUT]) > 0.3


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    with wave.open(str(path := tmp_path_factory.mktemp("sound") / "ah.WAV"), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(spoken(VOWELS["open"][0]).astype("<i2").tobytes())
    assert main(["drive", "--source", str(path), "--headless", "--record", str(path.with_name("ah.rec"))]) == 0
    return path


def loud_between_s(samples, start_s=0.0):
    return start_s + np.flatnonzero(np.abs(samples) > 0.3 * np.abs(samples).max())[[0, -1]] / RATE


def moves(presences):
    return any(presence.face.any() for presence in presences.values())


@pytest.mark.slow
def test_a_sound_file_moves_the_lips_on_every_pass(speech):
    with Drive(LEE, source=speech) as drive:
        times_s = np.array([each.time_s for each in drive.moments(4, loop=True) if moves(each.presences)])
    assert (times_s > 2).any() and (times_s % 2).min() == pytest.approx(1.03, abs=0.02) and (times_s % 2).max() < 1.7


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.mov"])
@pytest.mark.newest
def test_a_recording_becomes_a_video_with_its_sound_in_place(speech, tmp_path, name):
    run(Playback([speech.with_name("ah.rec")]), Options(headless=True, size=(32, 32), out=tmp_path / name))
    with av.open(tmp_path / name) as container:
        frames = list(container.decode(audio=0))
    samples = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    assert loud_between_s(samples, frames[0].time) == pytest.approx([1, 1.4], abs=0.03)
    assert len(samples) / RATE == pytest.approx(2, abs=0.05)


@pytest.mark.slow
def test_export_writes_video_and_no_voice_leaves_the_sound_out(speech, tmp_path):
    short = ["drive", "--source", str(speech), "--headless", "--seconds", "0.1", "--record", str(tmp_path / "a.rec")]
    for more, tracks in (([], 1), (["--no-voice"], 0)):
        assert main([*short, *more]) == 0
        export(tmp_path / "a.rec", tmp_path / "a.mp4")
        with av.open(tmp_path / "a.mp4") as container:
            assert len(container.streams.audio) == tracks and container.streams.video[0].frames == 3


@pytest.mark.slow
def test_a_seen_mouth_is_left_to_the_camera(data):
    def faces(voiced):
        with Drive(LEE, source=data / "faces/grid_brbk7n.mp4", body=False) as drive:
            voiced or drive.voice.silence()
            return [(*moment.packets.values(), moment.sound is not None) for moment in drive.moments(0.9)]

    assert [(packet, False) for packet, sounding in faces(True) if sounding] == faces(False)


@pytest.mark.slow
@pytest.mark.parametrize("keep", [False, True])
def test_the_microphone_moves_the_lips_and_is_recorded_only_when_asked(portaudio, tmp_path, keep):
    command = ["drive", "--source", "none", "--headless", "--seconds", "1", "--record", str(tmp_path / "a.rec")]
    assert main(command + ["--record-voice"] * keep) == 0
    assert bool(load_recording(tmp_path / "a.rec").sound) == keep
    with Drive(LEE, source="xr") as drive:
        drive.voice.listen()
        drive.input.weights = np.where(np.arange(52) < 14, 0, np.nan)  # a headset that sees only the eyes
        assert any(moves(moment.presences) for moment in drive.moments(20))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "opened"),
    [(["vmc:39601"], False), (["xr"], False), (["vmc:39601", "--microphone", "default"], True), (["none"], True)],
)
def test_a_drive_opens_the_microphone_only_when_asked_and_says_so(portaudio, capfd, options, opened):
    main(["drive", "--headless", "--seconds", "0.3", "--source", *options])
    assert bool(portaudio.opened) == opened == ("The microphone is on" in capfd.readouterr().err)


@pytest.mark.slow
def test_view_plays_in_step_and_stops_with_the_timeline(portaudio, speech):
    (moment,) = Playback([speech.with_name("ah.rec")]).between(1.09, 1.11)
    with closing(SoundOutputs(Options(), None)) as sound:
        wait_for(lambda: sound.play(moment) or any(block.std() > 1000 for block in portaudio.played), "sound")
        wait_for(lambda: not portaudio.played[-1].any(), "silence")
    with closing(SoundOutputs(Options(headless=True), None)) as sound:
        sound.play(moment)
    assert len(portaudio.opened) == 1


@pytest.mark.slow
def test_a_call_moves_unmuted_lips_and_records_only_those_who_allow_it(portaudio):
    with (
        Host(Hosting(address="127.0.0.1", port=0)) as host,
        Call(host, LEE, source=None, manner=Manner(muted=True)) as recorder,
        Call(host.invite, LEE, source=None, manner=Manner(stay_out=True)) as guest,
    ):
        recorder.enter(recording=True)
        guest.enter()

        def kept():
            moment = recorder.moment(recorder.room())
            return any(block.any() for _, block in Cursor().until(moment.sound, moment.time_s + 1))

        wait_for(lambda: any(seat.presence.face.any() for seat in recorder.room().others), "moving lips")
        wait_for(lambda: sum(block.std() > 100 for block in portaudio.played) > 10, "the guest's voice")
        assert not kept() and not recorder.room().own.presence.face.any()
        guest.consent.agree()
        wait_for(kept, "the guest's voice in the recording")
        guest.audio.muted = True
        wait_for(lambda: not guest.room().own.presence.face.any(), "still lips")


def test_a_wobbling_clock_loses_no_block_and_a_late_one_is_waited_for():
    heard, cursor = BlockBuffer(), Cursor()
    for number in range(20):
        heard.add((number + 1.4 * (number % 2)) * BLOCK_S, np.full(BLOCK, number, np.int16))
    assert [block[0] for _, block in cursor.until(heard, 0.5, wait_s=0.25)] == list(range(20))
    assert [number for number, _ in cursor.until(heard, 0.7, wait_s=0.25)] == [20, 21]


@given(st.dictionaries(st.integers(0, 200), st.binary(min_size=1, max_size=60)), st.lists(st.integers(-3, 12)))
def test_damaged_sound_is_a_block_or_silence(frames, numbers):
    sound = RecordedSound(frames, 0.0)
    assert all(block is None or block.shape == (BLOCK,) for block in map(sound.block, numbers))
