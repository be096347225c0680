"""A guest who takes part as `visavis join` does, and says when each picture of a shared screen has come."""

import sys
import threading
import time

import cv2
from visavis.capture.video.screen import with_pointer
from visavis.runtime import Call, Options, run
from visavis.runtime.cli.calls import SWITCH_S, Console
from visavis.runtime.net.screen import OVERHEAD_BYTES
from visavis.runtime.text import say

from .shared_screen import document


def watch(call: Call, still: object) -> None:
    """Its first pixel tells the pictures apart. The PSNR is against `still`."""
    seen, complete = None, False
    while True:
        time.sleep(0.005)
        if (slide := call.page.board.presented) is not seen and (seen := slide):
            now_s, same = time.monotonic(), slide.pixels.shape == still.shape
            say(f"seen {now_s} {slide.pixels[0, 0, 0]} {cv2.PSNR(slide.pixels[16:], still[16:]) if same else 0}")
        if not complete and (complete := bool(call.chat.messages and call.page.strokes)):
            say(f"complete {time.monotonic()}")


def add_figures(call: Call) -> None:
    """Add to its stats the shared picture's bytes, with their headers, and the playout delay since the last stats.

    Face and voice share that delay. Their latencies follow it, but in steps of a whole frame.
    """
    take, report, counted, delays_ms = call._client.on_screen, call.report, {"shared_bytes": 0}, []

    def counting(peer: object, data: bytes, relayed: bool) -> None:
        counted["shared_bytes"] += len(data) + OVERHEAD_BYTES
        take(peer, data, relayed)

    def sample() -> None:
        while True:
            time.sleep(0.1)
            delays_ms.extend(1000 * peer._delay.now_s for peer in call._client.peers.values())

    def reporting() -> dict:
        mean_ms, delays_ms[:] = sum(delays_ms) / max(len(delays_ms), 1), []
        return report() | counted | {"playout_ms": mean_ms}

    call._client.on_screen, call.report = counting, reporting
    threading.Thread(target=sample, daemon=True).start()


if __name__ == "__main__":
    sys.setswitchinterval(SWITCH_S)
    cv2.setNumThreads(0)
    invite, camera, *slide = sys.argv[1:]
    # The top of the document, with the pointer where Xvfb starts it.
    still = cv2.imread(*slide)[..., ::-1] if slide else with_pointer(document(1920, 8 * 1080)[:1080].copy(), (960, 540))
    with Call(invite, source=camera, on_notice=say, body=False) as call:
        add_figures(call)
        threading.Thread(target=watch, args=(call, still.copy()), daemon=True).start()
        Console(None, call, stop := threading.Event(), say).listen()
        say(f"joining {time.monotonic()}")
        run(call, Options(headless=True), stop)
