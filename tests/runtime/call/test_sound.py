"""Sound tracks, devices, echo and the mix."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import av
import numpy as np
import psutil
import pytest
from callbed.network import wait_for
from support.devices import SPEECH, PortAudio
from support.screen import virtual_screen, window
from visavis.capture.audio import blocks as sound
from visavis.capture.audio import programs
from visavis.capture.audio.blocks import BLOCK, RATE, SoundTrack
from visavis.capture.audio.devices import DeviceMicrophone, DeviceSpeakers, sound_devices
from visavis.runtime import Call, Host, Hosting, Manner, VisavisError
from visavis.runtime.call.audio import EchoCanceller, mix
from visavis.runtime.net.voice import level

pytestmark = pytest.mark.newest


@pytest.fixture
def portaudio(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", fake := PortAudio())
    return fake


def test_devices_are_chosen_by_number_or_name(portaudio):
    assert [DeviceMicrophone(each).name for each in (None, "2", "usb")] == ["Desk mic", "USB headset", "USB headset"]
    DeviceSpeakers("headset").write(np.ones((BLOCK, 2), np.int16))
    assert portaudio.played[0].shape == (BLOCK, 1)
    with pytest.raises(VisavisError, match=r"There are: 1 \(Desk speakers\), 2"):
        DeviceSpeakers("mic")


def test_windows_lists_each_device_once_and_opens_it_through_wasapi(portaudio, monkeypatch):
    names = "MME", "Windows DirectSound", "Windows WASAPI", "Windows WDM-KS"
    portaudio._devices = [each | {"index": n} for n, each in enumerate(portaudio._devices * 4)]
    portaudio.query_hostapis = lambda: [
        {"name": name, "devices": range(n, n + 3), "default_input_device": n, "default_output_device": n + 1}
        for name, n in zip(names, range(0, 12, 3), strict=True)
    ]
    portaudio.WasapiSettings, settings = dict, []
    portaudio.InputStream = portaudio.OutputStream = lambda *given, **named: (
        settings.append(named["extra_settings"]) or portaudio._stream(*given, **named)
    )
    monkeypatch.setattr(sys, "platform", "win32")
    assert sound_devices("input") == {6: "Desk mic", 8: "USB headset"}
    DeviceMicrophone(), DeviceSpeakers(), DeviceMicrophone("usb")
    assert (portaudio.opened, settings) == ([6, 7, 8], [{"auto_convert": True}] * 3)
    with pytest.raises(VisavisError, match="no such device"):
        DeviceMicrophone("3")


@pytest.mark.slow
def test_a_voice_is_heard_until_muted_and_the_call_outlives_its_devices(portaudio):
    said = []
    with (
        Host(Hosting(address="127.0.0.1", port=0)) as host,
        Call(host, source=None, on_notice=said.append) as speaker,
        Call(host.invite, source="demo", manner=Manner(speakers="Desk"), on_notice=said.append) as listener,
    ):
        assert portaudio.opened.count(0) == 1, "a file or the demo must not turn the microphone on"
        speaker.enter()
        listener.enter()
        wait_for(lambda: any(each.speaking for each in listener.room().others), "speech")
        wait_for(lambda: any(block.std() > 100 for block in portaudio.played), "sound")
        speaker.audio.muted = True
        wait_for(lambda: speaker.room() and (seat := listener.room().others[0]).muted and not seat.speaking, "silence")
        portaudio.unplugged = True
        wait_for(lambda: sum("Device unavailable" in line for line in said) == 3, "three notices")
        wait_for(lambda: speaker.room().others[0].captured_s, "a face")
        assert not (speaker.ended or listener.ended)


@pytest.fixture
def play(tmp_path, monkeypatch):
    """A PulseAudio server of its own, and a function that starts a program which plays a tone there."""
    (folder := tmp_path / "pulse").mkdir(0o700)
    monkeypatch.setenv("PULSE_SERVER", f"unix:{folder}/socket")
    modules = "-Lmodule-null-sink norewinds=1", f"-Lmodule-native-protocol-unix auth-anonymous=1 socket={folder}/socket"
    alone = {"HOME": str(folder), "XDG_RUNTIME_DIR": str(folder), "DBUS_SESSION_BUS_ADDRESS": "disabled:"}
    with ExitStack() as stack:

        def start(*command, **more):
            stack.callback((process := stack.enter_context(subprocess.Popen(command, **more))).kill)
            return process

        def play(hertz):
            (8000 * np.sin(2 * np.pi * hertz * np.arange(120 * RATE) / RATE)).astype("<i2").tofile(folder / str(hertz))
            return start("pacat", "--raw", f"--rate={RATE}", "--channels=1", "--latency-msec=200", folder / str(hertz))

        start("pulseaudio", "-n", "--exit-idle-time=-1", "--log-level=0", *modules, env=os.environ | alone)
        wait_for((folder / "socket").exists, "PulseAudio")
        yield play


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pulseaudio"), reason="needs --with-servers")
def test_a_shared_screen_has_the_other_programs_sound_and_a_window_its_own(portaudio, play, tmp_path, monkeypatch):
    def hears(*tones):
        def heard():
            if len(blocks := portaudio.played[-10:]) == 10:
                spectrum = np.abs(np.fft.rfft(np.concatenate(blocks)[:, 0])) / (5 * BLOCK)
                levels = {hertz: spectrum[hertz // 5] for hertz in (500, 1200, 3000)}
                return all(each > 2000 if hertz in tones else each < 100 for hertz, each in levels.items())

        portaudio.played.clear()
        wait_for(heard, f"just {tones}")

    video, _, call_itself = play(500), play(1200), play(3000)
    monkeypatch.setattr(programs, "os", SimpleNamespace(**vars(os) | {"getpid": lambda: call_itself.pid}))
    with ExitStack() as stack:
        stack.enter_context(virtual_screen(tmp_path, (320, 200))).use(monkeypatch)
        film = stack.enter_context(window("Film", 0xFF, (0, 0, 99, 99), video.pid))
        host = stack.enter_context(Host(Hosting(address="127.0.0.1", port=0)))
        listener = stack.enter_context(Call(host, source=None, manner=Manner(muted=True)))
        guest = stack.enter_context(Call(host.invite, source=None, manner=Manner(muted=True, present="screen+sound")))
        guest.audio.speakers = sound.Metronome()
        listener.enter()
        guest.enter()
        hears(500, 1200)
        assert guest.sharing.caption.endswith("with its sound") and not listener.room().others[0].speaking
        guest.sharing.present(replace(film, sound=True))
        hears(500)
        host.mute(guest.room().own.number)
        hears()
        assert guest.sharing.caption == "You are sharing Film"
        guest.sharing.present("screen")
        wait_for(lambda: "Screen 1" in listener.sharing.caption, "the screen")
        hears()
        wait_for(lambda: "parec" not in [each.name() for each in psutil.Process().children()], "the recorders to end")


def test_echo_is_cancelled_and_ones_own_voice_is_not():
    canceller, echo = EchoCanceller(), np.roll(SPEECH.ravel() // 2, round(0.06 * RATE)).reshape(SPEECH.shape)
    left = []
    for far, near in zip(SPEECH, echo, strict=True):
        canceller.played(np.stack([far, far], axis=1))
        left.append(canceller.clean(near))
    assert level(np.concatenate(left[-100:])) < 0.1 * level(echo.ravel())
    alone = EchoCanceller()
    assert level(np.concatenate([alone.clean(block) for block in SPEECH])) > 0.3 * level(SPEECH.ravel())


def test_each_voice_comes_from_its_seat_at_one_loudness():
    sides = np.array([mix([SPEECH[9] if n == seat else None for n in range(3)]).std(axis=0) for seat in range(3)])
    assert np.sign((sides[:, 1] - sides[:, 0]).round()).tolist() == [-1, 0, 1]
    assert np.linalg.norm(sides, axis=1) == pytest.approx(SPEECH[9].std(), rel=0.01)
    assert mix([np.full(BLOCK, 32767, np.int16)] * 3).min() == 32767


@pytest.mark.parametrize("sound_starts_s", [0, 0.2])
def test_a_sound_track_keeps_its_place_against_the_picture_on_every_pass(tmp_path, monkeypatch, sound_starts_s):
    with av.open(path := tmp_path / "clap.mkv", "w") as container:
        picture, track = container.add_stream("ffv1", 10, width=16, height=16), container.add_stream("pcm_s16le", 16000)
        container.mux([packet for _ in range(10) for packet in picture.encode(av.VideoFrame(16, 16, "yuv420p"))])
        samples = np.zeros((1, 12000), np.int16)
        samples[0, round((0.5 - sound_starts_s) * 16000) :][:8] = 30000
        frame = av.AudioFrame.from_ndarray(samples, "s16", "mono")
        frame.sample_rate, frame.pts = 16000, round(sound_starts_s * 16000)
        container.mux(track.encode(frame))
    clock = SimpleNamespace(now_s=50.0, perf_counter=lambda: clock.now_s)
    clock.sleep = lambda seconds: setattr(clock, "now_s", clock.now_s + seconds)
    monkeypatch.setattr(sound, "time", clock)
    passes_s = 50.007, 51.013, 52.019
    track = SoundTrack(path, lambda: max(each for each in passes_s if each < clock.now_s + 0.03))
    blocks = [track.read() for _ in range(150)]
    claps_s = [time_s + block.argmax() / RATE for time_s, block in blocks if block.max() > 15000]
    assert claps_s == pytest.approx([each + 0.5 for each in passes_s], abs=0.011)
