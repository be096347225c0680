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


def count_shared_bytes(call: Call) -> None:
    """Add those of the shared picture, with their headers, to the call's stats."""
    take, report, counted = call._client.on_screen, call.report, {"shared_bytes": 0}

    def counting(peer: object, data: bytes) -> None:
        counted["shared_bytes"] += len(data) + OVERHEAD_BYTES
        take(peer, data)

    call._client.on_screen, call.report = counting, lambda: report() | counted


if __name__ == "__main__":
    sys.setswitchinterval(SWITCH_S)
    cv2.setNumThreads(0)
    invite, camera, *slide = sys.argv[1:]
    # The top of the document, with the pointer where Xvfb starts it.
    still = cv2.imread(*slide)[..., ::-1] if slide else with_pointer(document(1920, 8 * 1080)[:1080].copy(), (960, 540))
    with Call(invite, source=camera, on_notice=say, body=False) as call:
        count_shared_bytes(call)
        threading.Thread(target=watch, args=(call, still.copy()), daemon=True).start()
        Console(None, call, stop := threading.Event(), say).listen()
        say(f"joining {time.monotonic()}")
        run(call, Options(headless=True), stop)
