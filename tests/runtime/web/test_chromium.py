"""A real Chromium in a real call, with files for its camera and microphone."""

import cv2
import numpy as np
import pytest
from call_jobs.camera import camera_clip
from call_jobs.proxy import walled_room
from callbed import flaky
from callbed.browser import LIBRARY, Browser, fake_devices, models_with_library, seats_of
from callbed.network import wait_for
from callbed.programs import Program, host, join
from callbed.tap import Tap
from support.calls import needs
from visavis.runtime import Invite, Playback, load_ink

pytestmark = [
    pytest.mark.slow,
    needs(),
    pytest.mark.skipif(not LIBRARY.is_dir(), reason="needs what `scripts/test.py --with-servers` sets up"),
]
NAME, WORDS = "<b>Bea</b>", "<img src=x onerror=alert(1)> www.example.org"
LISTENER = """window.loudest = 0; const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (time) {
  loudest = Math.max(loudest, ...this.buffer.getChannelData(0)); start.call(this, time); };
window.offered = 0; const post = Worker.prototype.postMessage;
Worker.prototype.postMessage = function (...given) { offered++; post.apply(this, given); }"""

NOTICES = "told = ''; new MutationObserver(() => told += notices.textContent).observe(notices, {childList: true})"
FITS = "(page => page.scrollWidth <= innerWidth && page.scrollHeight <= innerHeight)(document.documentElement)"
# In bytes, of all that the page sends: clock, voice, face, whole face, pointer and order. None can hold a picture.
LARGEST = {"c": 8, "v": 4 + 80, "f": 4 + 90, "F": 8 + 6 * 478, "p": 9, "o": 120, "requests": 1200}


def sees_valid(browser):
    """That avatar wears yellow, as nothing else in the picture does."""
    picture = cv2.imdecode(np.frombuffer(browser.screenshot(), np.uint8), cv2.IMREAD_COLOR)
    return cv2.inRange(cv2.cvtColor(picture, cv2.COLOR_BGR2HSV), (17, 130, 120), (30, 255, 255)).mean() > 255 * 0.02


def test_a_guest_in_a_browser_takes_part(network, data, tmp_path):
    here, there = network.machine(), network.machine()
    clip = camera_clip(data / "faces/liveportrait_d6.mp4", tmp_path / "camera.mkv")
    own = "valid", "--headless", "--source", camera_clip(data / "faces/pyfeat_webcam.mp4", tmp_path / "own.mkv")
    kept = "--record", tmp_path / "call.rec", "--ink", tmp_path / "call.ink"
    room = host(here, *own, *kept, "--no-body", "--address", here.address, **models_with_library(tmp_path))
    invite = Invite.read(tmp_path / "invite")
    flags = (tap := Tap(there)).flag, "--ignore-certificate-errors", *fake_devices(clip, tmp_path)
    browser = Browser(there, "browser", *flags, size=(800, 560))
    browser.ask("Page.addScriptToEvaluateOnNewDocument", source=LISTENER)
    browser.ask("Network.enable")

    browser.open(f"https://{invite.place}/#{'a' * 80}")
    browser.shows("This link is wrong")
    assert not seats_of(room.usage)

    browser.open(f"https://{invite.place}/#{invite.keys}")
    browser.shows("Only these dots leave this device")
    browser.type("#name", NAME)
    browser.shows("is recording. You will be in it")
    wait_for(lambda: sees_valid(browser), "the host's avatar", 90, 0.5)
    browser.until("loudest > 0.02")
    wait_for(lambda: room.stats()["peers"][0]["voice_frames"] > 25, "the guest's voice", step_s=0.5)

    browser.click("#tools-button")
    browser.drag([(300 + 10 * step, 200 + 5 * step) for step in range(12)])
    wait_for(lambda: room.stats()["strokes"] == 1, "the guest's stroke", step_s=0.5)
    browser.run("picture.focus()")
    for kind, key, shift in (*[("keyDown", "ArrowRight", 8)] * 5, ("keyUp", "Shift", 0)):
        browser.ask("Input.dispatchKeyEvent", type=kind, key=key, modifiers=shift)
    wait_for(lambda: room.stats()["strokes"] == 2, "the keyboard's stroke", step_s=0.5)
    browser.click("#chat-button")
    browser.type("#message", WORDS)
    room.hears(f"{NAME} writes: {WORDS}")
    assert browser.run(FITS) and "stay-out" not in browser.run("notices.textContent")
    room.type("mute 2")
    browser.until("document.querySelector('#bar [data-switch=muted]').ariaPressed == 'true'")

    browser.ask("Page.reload")
    browser.click("#chat-button")
    browser.shows(WORDS)
    assert browser.run("[...messages.querySelectorAll('*')].map(each => each.tagName)") == ["DIV", "BDI", "P", "A"]
    assert f"   2  {NAME}  (muted)\n2 listed" in room.ask("who", "listed")
    wait_for(lambda: room.stats()["peers"][0]["name"] == NAME, "their consent to the recording", step_s=0.5)
    browser.until(f"offered > {browser.run('offered') + 60}")  # to the tracker
    tap.finish()
    assert tap.places == {(here.address, invite.port)} and {*tap.sizes} == {*LARGEST}
    assert all(max(sizes) <= LARGEST[kind] for kind, sizes in tap.sizes.items()) and len(tap.sizes["F"]) < 10
    browser.click("#more-button")
    browser.click("#share")
    room.hears("is sharing a screen")
    browser.click("#leave")
    browser.shows("You have left the call")
    room.hears(f"{NAME} has left")
    wait_for(lambda: not seats_of(room.usage), "the seat's process to end")
    assert browser.urls and not browser.errors
    assert all(url.startswith((f"https://{invite.place}/", f"wss://{invite.place}/", "data:")) for url in browser.urls)

    assert room.finish() == 0 and len(load_ink(tmp_path / "call.ink").strokes) == 2
    playback = Playback([tmp_path / "call.rec"])
    shown = (playback.at(step / 10) for step in range(round(10 * playback.duration_s)))
    heads = [now.head.rotation for each in shown for who, now in each.items() if who.name == NAME]
    assert np.ptp(heads, axis=0).max() > 0.02  # the voice alone would not turn it


def test_a_link_opens_as_mail_left_it_and_its_guest_gets_no_advice_about_udp(network, tmp_path):
    walled_room(network.machine())
    there, link = network.machine(), (tmp_path / "invite").read_text().strip()
    other = join(there, "Ann", "--headless", "--source", "none")
    browser = Browser(there, "browser", "--ignore-certificate-errors", size=(400, 700))
    browser.open(f"{link[:70]} {link[70:]}>.")
    browser.shows("Join the call")
    browser.run(NOTICES)
    browser.type("#name", "Bea")
    other.hears("There is no UDP path to Bea")
    for word in ("one", "two", "three"):
        other.type(f"say {word}")
        browser.until(f"told.includes('Ann: {word}')")
    assert "UDP" not in browser.run("told")


def test_a_page_fetches_again_whatever_a_change_of_network_cuts_off(network, data, tmp_path):
    here, clip = network.machine(), camera_clip(data / "faces/liveportrait_d6.mp4", tmp_path / "camera.mkv")
    own = "--headless", "--address", here.address, "--link-file", tmp_path / "link"
    room = Program(here, "host", "callbed.flaky", "host", *own, **models_with_library(tmp_path))
    room.hears("The room is open")
    browser = Browser(here, "browser", "--ignore-certificate-errors", *fake_devices(clip, tmp_path), size=(400, 700))
    browser.open((tmp_path / "link").read_text().strip())
    browser.shows("Only these dots leave this device", 180)
    browser.until("level.value > 0.1 && document.styleSheets[0].cssRules.length")
    assert room.said.count("cut off") == len(flaky.CUT)
