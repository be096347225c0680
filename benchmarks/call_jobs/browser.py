"""Guests in real Chromium, behind real Caddy and with no UDP; and what their seats cost the host."""

import os
import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np
from callbed.browser import Browser, fake_devices, models_with_library, seats_of, trusting_caddy
from callbed.network import Machine, Network, wait_for
from callbed.programs import Program, caddy, host, join, scripted, standing_room
from callbed.scripted import babble
from callbed.tap import Tap
from visavis.capture.audio.blocks import RATE
from visavis.capture.sources import open_source
from visavis.models.face.arkit import ArkitMap
from visavis.runtime import Drive, Playback, open_avatar
from visavis.scene.face.arkit import ARKIT_NAMES

from .camera import SETTLE_S, Setup

# It joins as soon as the page lets it, and notes each picture, block of sound and record, in ms since 1970.
PROBE = """
window.probe = { pictures: [], sounds: [], sent: {}, looking: true };
const now = () => performance.timeOrigin + performance.now();
const spot = new OffscreenCanvas(16, 16).getContext("2d", { willReadFrequently: true });
const { drawImage } = CanvasRenderingContext2D.prototype, { start } = AudioBufferSourceNode.prototype;
const { send } = WebSocket.prototype;
CanvasRenderingContext2D.prototype.drawImage = function (frame, ...rest) {
  drawImage.call(this, frame, ...rest);
  if (this.canvas.id != "picture") return;
  const shown = [now(), frame.timestamp / 1000], [w, h] = [frame.displayWidth, frame.displayHeight];
  if (probe.looking) spot.drawImage(frame, 0.44 * w, 0.5 * h, 0.12 * w, 0.45 * h, 0, 0, 16, 16);
  probe.pictures.push(probe.looking ? [...shown, ...spot.getImageData(0, 0, 16, 16).data] : shown);
};
AudioBufferSourceNode.prototype.start = function (at) {
  start.call(this, at);
  const loud = this.buffer.getChannelData(0).findIndex((sample) => sample > 0.01), { context } = this;
  if (loud >= 0) probe.sounds.push(now() + 1000 * (at - context.currentTime + context.outputLatency) + loud / 48);
};
WebSocket.prototype.send = function (data) {
  for (let at = 0, size; data.buffer && at < data.length; at += 3 + size) {
    const kind = String.fromCharCode(data[at]), [count, bytes] = probe.sent[kind] ?? [0, 0];
    size = data[at + 1] + 256 * data[at + 2];
    probe.sent[kind] = [count + 1, bytes + size];
  }
  send.call(this, data);
};
const joining = setInterval(() => {
  if (!document.getElementById("lobby")?.checkVisibility()) return;
  clearInterval(joining);
  document.getElementById("name").value = "browser";
  document.getElementById("join").click();
}, 20);
"""
SIZE = 960, 616  # which leaves 960x540 for the picture
AVATAR = open_avatar()


def _load() -> str:
    return f"load {os.getloadavg()[0]:.1f}"


def _served(network: Network) -> tuple[Machine, Program]:
    caddy(server := network.machine())
    server.drop("meta l4proto udp")
    return server, standing_room(server, **models_with_library(network.folder))


def _browser(machine: Machine, *flags: str) -> Browser:
    browser = Browser(machine, "browser", *flags, "--autoplay-policy=no-user-gesture-required", size=SIZE)
    browser.ask("Page.addScriptToEvaluateOnNewDocument", source=PROBE)
    return browser


def _enter(browser: Browser, link: str) -> tuple[float, float]:
    """Seconds from opening the link until the other's avatar, which wears yellow, is seen; and until they are heard."""
    browser.open(link)
    yellow = "probe.pictures.find((each) => each.at(-16) > 1.8 * each.at(-14) && each.at(-15) > 90)"
    browser.until(f"{yellow} && probe.sounds.length")
    return tuple(
        browser.run(f"({each} - performance.timeOrigin) / 1000") for each in (f"{yellow}[0]", "probe.sounds[0]")
    )


def _link(network: Network) -> str:
    return (network.folder / "invite").read_text().strip()


def visit(setup: Setup) -> Iterator[str]:
    with setup.network() as network:
        server, _ = _served(network)
        join(server, "desktop", "valid", *setup.tracking()).hears("You are in the call")
        machine, devices = network.machine(kbit_s=20_000), fake_devices(setup.camera, network.folder)
        for which in ("first", "second", "third"):
            browser = _browser(machine, trusting_caddy(network.folder), *devices)
            time.sleep(SETTLE_S)
            before = machine.counted_bytes()[0]
            seen_s, heard_s = _enter(browser, _link(network))
            browser.until("probe.sent.F")
            tracked_s, size_mb = browser.run("performance.now() / 1000"), (machine.counted_bytes()[0] - before) / 2**20
            yield (
                f"{which} visit: heard after {heard_s:.1f} s, avatar seen after {seen_s:.1f}, own face tracked by "
                f"{tracked_s:.1f}; {size_mb:.1f} MB; {_load()}"
            )
            browser.click("#leave")
            browser.close()


def _watch(browser: Browser, machine: Machine, seconds: float) -> str:
    browser.run("Object.assign(probe, { pictures: [], sent: {}, looking: false })")
    before, began_s = machine.counted_bytes(), time.monotonic()
    time.sleep(seconds)
    (down, up), lasted_s = np.subtract(machine.counted_bytes(), before) / 125, time.monotonic() - began_s
    shown_ms, stamps_ms = np.transpose(browser.run("probe.pictures"))
    ahead_ms = max(browser.run("now()") - 1000 * time.perf_counter() for _ in range(20))  # of the stamps' clock
    ages_ms = (shown_ms - ahead_ms - stamps_ms + 2**31) % 2**32 - 2**31
    sent = ", ".join(
        f"{kind} {n / lasted_s:.0f}/s of {size / n:.0f}" for kind, (n, size) in browser.run("probe.sent").items()
    )
    size = browser.run("`${picture.width}x${picture.height}`")
    thirds = ", ".join(f"{np.median(each):.0f}" for each in np.array_split(ages_ms, 3))
    return (
        f"{up / lasted_s:.0f} kbit/s up and {down / lasted_s:.0f} down, with Ethernet headers; "
        f"{len(ages_ms) / lasted_s:.1f} pictures a second at {size}, shown {thirds} ms after they were drawn, "
        f"by thirds; records and their bytes: {sent}; {_load()}"
    )


def _curves(presences: list) -> np.ndarray:
    """The jaw, the lids, and the head's yaw and pitch: (4, frames)."""
    weights = np.array([*map(ArkitMap(AVATAR).weights, (each.face for each in presences))])
    jaw, left, right = (weights[:, ARKIT_NAMES.index(name)] for name in ("jawOpen", "eyeBlinkLeft", "eyeBlinkRight"))
    return np.array([jaw, left + right, *np.transpose([each.head.rotation[:2, 2] for each in presences])])


def _clip_presences(clip: Path, passes: int = 1) -> list:
    """The last of so many passes, as a desktop guest's most exact tracker gives it."""
    with Drive(AVATAR, source=clip, tracker="exact", body=False) as drive:
        count = sum(1 for _ in drive.moments())
        return [next(iter(each.presences.values())) for each in islice(drive.moments(loop=True), passes * count)][
            -count:
        ]


def _likeness(clip: Path, recording: Path, seconds: float) -> str:
    """The clip loops from an unknown instant, so one shift is chosen for all four curves."""
    playback, truth = Playback([recording]), _curves(_clip_presences(clip))
    times_s = playback.duration_s - 1 - np.arange(round(30 * seconds))[::-1] / 30
    seen = _curves([now for each in times_s for who, now in playback.at(each).items() if who.name == "browser"])
    frames = np.arange(truth.shape[1])

    def correlations(shift: float) -> list[float]:
        looped = (np.interp(np.arange(seen.shape[1]) + shift, frames, each, period=len(frames)) for each in truth)
        return [np.corrcoef(*pair)[0, 1] for pair in zip(looped, seen, strict=True)]

    best = max(map(correlations, np.arange(0, len(frames), 0.25)), key=sum)
    return "a desktop guest's recording against the clip: jaw {:.2f}, lids {:.2f}, yaw {:.2f}, pitch {:.2f}".format(
        *best
    )


def page(setup: Setup) -> Iterator[str]:
    links = {"clear": {}, "2% loss and 50 ms each way": {"delay_ms": 50}, "300 kbit/s": {"kbit_s": 300}}
    for name, faults in links.items():
        with setup.network() as network:
            server, _ = _served(network)
            recording = network.folder / "call.rec"
            desktop = join(server, "desktop", "valid", *setup.tracking(), "--record", recording)
            machine = network.machine(delay_ms=faults.get("delay_ms", 0))
            browser = _browser(machine, trusting_caddy(network.folder), *fake_devices(setup.camera, network.folder))
            _enter(browser, _link(network))
            browser.until("probe.sent.F")
            browser.run("probe.looking = false")
            if "delay_ms" in faults:
                for end in (server, machine):
                    end.drop("numgen random mod 100 < 2")
            if "kbit_s" in faults:
                server.shell(f"tc qdisc add dev eth0 root tbf rate {faults['kbit_s']}kbit burst 4kb latency 1s")
            time.sleep(2 * SETTLE_S)
            desktop.stats(restart=True)
            yield f"{name}: {_watch(browser, machine, setup.seconds)}"
            yield f"  its voice reaches a desktop guest in {desktop.stats()['voice_latency_ms'].get('p50', 0):.0f} ms"
            if not faults:
                desktop.finish()
                browser.close()
                yield f"  {_likeness(setup.camera, recording, setup.seconds)}"


def leaks(setup: Setup) -> Iterator[str]:
    """It outlasts the minute after which later versions of the tracker report usage."""
    with setup.network() as network:
        server, _ = _served(network)
        scripted(server, "desktop", 1)
        machine, idle = network.machine(), network.machine()
        tap, control = Tap(machine), Tap(idle)
        Browser(idle, "idle", control.flag)
        browser = _browser(
            machine, tap.flag, trusting_caddy(network.folder), *fake_devices(setup.camera, network.folder)
        )
        browser.open(_link(network))
        browser.until("probe.sent.F")
        browser.run("probe.looking = false")
        time.sleep(max(setup.seconds, 70))
        lasted_s = browser.run("performance.now() / 1000")
        tap.finish()
        control.finish()
    yield f"in {lasted_s:.0f} s, packets went to {sorted(tap.places)}; the host is {server.address}"
    yield f"Chromium looked up {sorted(tap.names)}; with no page open, {sorted(control.names)}"
    for kind, size in tap.bytes.most_common():
        sizes = tap.sizes.get(kind)
        yield f"  {kind}: {size} bytes" + (f", in {len(sizes)} of at most {max(sizes)}" if sizes else "")


def _flashing(clip: Path, out: Path) -> Path:
    """Half a second with the mouth shut and silent, and half with it open and sounding."""
    jaws = _curves(_clip_presences(clip))[0]
    with open_source(str(clip)) as source, av.open(out, "w") as container:
        images = [frame.image for frame in source.frames()]
        picture = container.add_stream("libx264", 30, {"crf": "17", "tune": "zerolatency"})
        sound = container.add_stream("pcm_s16le", RATE, layout="mono")
        picture.codec_context.height, picture.codec_context.width = images[0].shape[:2]
        widest = int(jaws.argmax())
        shut = min(range(max(widest - 30, 0), min(widest + 30, len(jaws))), key=jaws.__getitem__)
        for image in islice(cycle([images[shut]] * 15 + [images[widest]] * 15), 300):
            container.mux(picture.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        samples = babble(10) * (np.arange(10 * RATE) % RATE >= RATE // 2)
        voice = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
        voice.sample_rate = RATE
        container.mux([*picture.encode(None), *sound.encode(voice), *sound.encode(None)])
    return out


def lips(setup: Setup) -> Iterator[str]:
    """Read from the page's pixels and sound. The browser has no camera, so that its tracker takes no core."""
    clip = _flashing(setup.camera, setup.folder / "flashing.mkv")
    with setup.network() as network:
        machine, link = Machine(network), network.folder / "link"
        host(machine, "--headless", "--address", "127.0.0.1", "--link-file", link)
        desktop = Program(machine, "desktop", "callbed.timed", network.folder / "invite", clip)
        browser = _browser(machine, "--ignore-certificate-errors")
        browser.ask("Page.addScriptToEvaluateOnNewDocument", source="""sessionStorage.switches = '{"camera":false}'""")
        _enter(browser, link.read_text().strip())
        time.sleep(2 * SETTLE_S)
        browser.run("Object.assign(probe, { pictures: [], sounds: [] })")
        time.sleep(setup.seconds)
        pictures, sounds_s = np.array(browser.run("probe.pictures")), np.array(browser.run("probe.sounds")) / 1000
        origin_s = float(desktop.said.split()[-1])
    shown_s, pixels = pictures[:, 0] / 1000 - origin_s, pictures[:, 2:]
    shut, wide = (pixels[abs(shown_s % 1 - phase) < 0.07].mean(0) for phase in (0.43, 0.93))
    opened = (pixels - shut) @ (wide - shut) / ((wide - shut) @ (wide - shut)) > 0.5
    seen_ms = 1000 * ((shown_s[1:][opened[1:] & ~opened[:-1]] - 0.5) % 1)
    heard_ms = 1000 * ((sounds_s[1:][np.diff(sounds_s) > 0.3] - origin_s - 0.5) % 1)
    yield (
        f"camera to the page's canvas {np.median(seen_ms):.0f} ms (p90 {np.quantile(seen_ms, 0.9):.0f}), microphone to "
        f"its speakers {np.median(heard_ms):.0f}, so the lips lead by {np.median(heard_ms) - np.median(seen_ms):.0f}; "
        f"{len(pictures) / setup.seconds:.1f} pictures a second; {_load()}"
    )


def seats(setup: Setup) -> Iterator[str]:
    """The pages are scripts that talk and move but decode nothing. A third, desktop guest is a script too."""
    with setup.network() as network:
        machine = Machine(network)
        room = host(machine, "--headless", "--address", "127.0.0.1")
        scripted(machine, "desktop", 1)
        pages = []
        for look in ("lee", "valid"):
            pages.append(Program(machine, look, "callbed.page", network.folder / "invite", look, look))
            wait_for(lambda: int(["0", *pages[-1].said.split()][-1].partition(".")[0]) > 60, "pictures", 120, 0.2)
            time.sleep(2 * SETTLE_S)
            processes = [room.usage, *seats_of(room.usage)]
            before = [each.said.split()[-2:] for each in pages], [each.cpu_percent() for each in processes]
            time.sleep(setup.seconds)
            own, *shares = (each.cpu_percent() for each in processes)
            lasted_s, counts = (
                np.array([each.said.split()[-2:] for each in pages], float) - np.array(before[0], float)
            ).T
            yield (
                f"{len(pages)} in a browser: {(counts / lasted_s).round(1)} pictures a second; "
                f"a seat takes {np.mean(shares):.0f}% of a core, or {10 * sum(shares) / sum(counts / lasted_s):.1f} ms "
                f"a picture, and {processes[-1].memory_info().rss / 2**20:.0f} MB, "
                f"and the host {own:.0f}%; {_load()}"
            )
