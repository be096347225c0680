"""A guest who takes part as `visavis join` does, and says when each picture of a shared screen has come."""

import sys
import threading
import time

import cv2
from visavis.runtime import Call, Options, run
from visavis.runtime.cli.calls import SWITCH_S, Console
from visavis.runtime.text import say

from .shared_screen import document


def watch(call: Call) -> None:
    """Its first pixel tells the pictures apart. The PSNR is against the top of the document."""
    seen, still = None, document(1920, 8 * 1080)[:1080]
    while True:
        time.sleep(0.005)
        if (slide := call.page.board.presented) is not seen and (seen := slide):
            now_s, same = time.monotonic(), slide.pixels.shape == still.shape
            say(f"seen {now_s} {slide.pixels[0, 0, 0]} {cv2.PSNR(slide.pixels[16:], still[16:]) if same else 0}")


if __name__ == "__main__":
    sys.setswitchinterval(SWITCH_S)
    with Call(sys.argv[1], source=sys.argv[2], on_notice=say, body=False) as call:
        threading.Thread(target=watch, args=(call,), daemon=True).start()
        Console(None, call, stop := threading.Event(), say).listen()
        say(f"joining {time.monotonic()}")
        run(call, Options(headless=True), stop)
