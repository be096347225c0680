"""A real Chromium on a machine of the bed, driven through its DevTools pipe, with files for its devices."""

import base64
import hashlib
import json
import os
import shutil
import wave
from contextlib import suppress
from fractions import Fraction
from itertools import count
from pathlib import Path

import av
import psutil
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from visavis.capture.audio import blocks
from visavis.capture.tracking.model_files import MODEL_FILES, model_status
from visavis.runtime.web.files import LIBRARY_FILES

from .network import Machine, wait_for

MODULES = Path(__file__).resolve().parents[2] / "tests/web/node_modules"
LIBRARY = MODULES / "@mediapipe/tasks-vision"
_FLAGS = (
    "--headless --no-sandbox --no-first-run --disable-background-networking --disable-component-update --disable-sync"
    " --disable-quic --no-proxy-server --remote-debugging-pipe --enable-unsafe-swiftshader"
    " --use-fake-device-for-media-stream --use-fake-ui-for-media-stream"
)


def models_with_library(folder: Path) -> dict[str, str]:
    """The environment of a host that has the page's tracker already, from npm."""
    (models := folder / "models").mkdir()
    for model in MODEL_FILES:
        (models / model.name).symlink_to(model_status(model)[0])
    for model in LIBRARY_FILES:
        (models / model.name).symlink_to(next(LIBRARY.rglob(model.name)))
    return {"VISAVIS_MODELS": str(models)}


def fake_devices(clip: Path, folder: Path) -> list[str]:
    """Chromium's flags for playing `clip` as its camera and microphone."""
    video, sound = folder / f"{clip.stem}.y4m", folder / f"{clip.stem}.wav"
    with av.open(clip) as source, av.open(video, "w") as out:
        read = source.streams.video[0]
        stream = out.add_stream(
            "rawvideo",
            fps := round(float(read.average_rate)),
            width=read.codec_context.width,
            height=read.codec_context.height,
        )
        for number, frame in enumerate(source.decode(read)):
            frame.pts, frame.time_base = number, Fraction(1, fps)
            out.mux(stream.encode(frame))
    with wave.open(str(sound), "wb") as out:
        out.setparams((1, 2, blocks.RATE, 0, "NONE", ""))
        out.writeframes(b"".join(blocks.read_blocks(clip, blocks.new_resampler())) or blocks.SILENCE.tobytes())
    return [f"--use-file-for-fake-video-capture={video}", f"--use-file-for-fake-audio-capture={sound}"]


def seats_of(host: psutil.Process) -> list[psutil.Process]:
    """The processes that a host runs for its browser guests."""
    seats = []
    for child in host.children():
        with suppress(psutil.Error):
            seats += [child] * ("visavis.runtime.web.seat" in child.cmdline())
    return seats


def trusting_caddy(folder: Path) -> str:
    """Chromium's flag for taking Caddy's certificate as sound. It caches nothing from behind a warning."""
    key = x509.load_pem_x509_certificate(next(folder.glob("caddy/certificates/**/*.crt")).read_bytes()).public_key()
    digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).digest()
    return f"--ignore-certificate-errors-spki-list={base64.b64encode(digest).decode()}"


class Browser:
    """One tab. `errors` holds what its page has thrown, or its policy has blocked.

    After "Network.enable", which slows it, `urls` holds all that it has asked for.
    """

    def __init__(self, machine: Machine, name: str, *flags: str, size: tuple[int, int] = (1280, 720)) -> None:
        # Chromium drops every request when an address appears, as IPv6's does a second or two after its link.
        wait_for(lambda: not machine.shell("ip address show tentative"), "the machine's addresses")
        (folder := machine.network.folder / name).mkdir(exist_ok=True)
        (pipe := folder / "answers").unlink(missing_ok=True)
        os.mkfifo(pipe)
        command = shutil.which("chromium"), *_FLAGS.split(), f"--user-data-dir={folder}", *flags, "about:blank"
        self.process = machine.start("sh", "-c", 'exec "$@" 3<&0 4>"$0"', pipe, *command, HOME=str(folder))
        self._answers, self._waiting, self._numbers = os.open(pipe, os.O_RDONLY), b"", count(1)
        self.errors, self.urls, self._session = [], [], {}
        tab = self.ask("Target.createTarget", url="about:blank")
        self._session = self.ask("Target.attachToTarget", flatten=True, **tab)
        for domain in ("Page", "Runtime", "Log"):
            self.ask(f"{domain}.enable")
        self.resize(size)

    def ask(self, method: str, **parameters: object) -> dict:
        request = {"id": next(self._numbers), "method": method, "params": parameters} | self._session
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (answer := self._read()).get("id") != request["id"]:
            event, facts = answer.get("method"), answer.get("params", {})
            if event == "Runtime.exceptionThrown" or facts.get("entry", {}).get("source") == "security":
                self.errors.append(facts)
            elif event in ("Network.requestWillBeSent", "Network.webSocketCreated"):
                self.urls.append(facts.get("request", facts)["url"])
        if "error" in answer or "exceptionDetails" in answer["result"]:
            raise RuntimeError(f"{method}: {answer}")
        return answer["result"]

    def run(self, script: str) -> object:
        options = {"awaitPromise": True, "returnByValue": True, "userGesture": True}
        return self.ask("Runtime.evaluate", expression=script, **options)["result"].get("value")

    def until(self, script: str, seconds: float = 90) -> None:
        try:
            wait_for(lambda: self.run(f"try {{ Boolean({script}) }} catch {{}}"), script, seconds, 0.05)
        except TimeoutError as error:
            raise TimeoutError(f"{error}; it shows {self.run('document.body.innerText')!r} {self.errors}") from None

    def shows(self, text: str, seconds: float = 90) -> None:
        self.until(f"document.body.innerText.includes({json.dumps(text)})", seconds)

    def open(self, link: str) -> None:
        self.ask("Page.navigate", url="about:blank")
        self.ask("Page.navigate", url=link)

    def click(self, selector: str) -> None:
        """With the mouse, so that it must be in sight."""
        found = f"document.querySelector({json.dumps(selector)})"
        self.until(f"{found}.checkVisibility()")
        box = self.run(f"{found}.scrollIntoView({{block: 'nearest'}}); {found}.getBoundingClientRect().toJSON()")
        self.drag([(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)])

    def drag(self, places: list[tuple[float, float]]) -> None:
        kinds = ["mousePressed", *["mouseMoved"] * (len(places) - 1), "mouseReleased"]
        for kind, (x, y) in zip(kinds, [*places, places[-1]], strict=True):
            self.ask("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def type(self, selector: str, text: str) -> None:
        """Replace a field's text, and press Enter."""
        self.click(selector)
        self.run("document.activeElement.select()")
        self.ask("Input.insertText", text=text)
        self.ask("Input.dispatchKeyEvent", type="keyDown", key="Enter", text="\r", windowsVirtualKeyCode=13)

    def choose(self, selector: str, file: Path) -> None:
        found = self.ask("Runtime.evaluate", expression=f"document.querySelector({json.dumps(selector)})")["result"]
        self.ask("DOM.setFileInputFiles", files=[str(file)], objectId=found["objectId"])

    def resize(self, size: tuple[int, int]) -> None:
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": size[0] < size[1]}
        self.ask("Emulation.setDeviceMetricsOverride", **metrics)

    def screenshot(self) -> bytes:
        return base64.b64decode(self.ask("Page.captureScreenshot")["data"])

    def close(self) -> None:
        self._session = {}
        self.ask("Browser.close")
        self.process.wait(30)
        os.close(self._answers)

    def _read(self) -> dict:
        while b"\0" not in self._waiting:
            if not (data := os.read(self._answers, 2**20)):
                raise RuntimeError("Chromium has ended")
            self._waiting += data
        message, _, self._waiting = self._waiting.partition(b"\0")
        return json.loads(message)
