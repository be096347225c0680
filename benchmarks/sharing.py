"""A shared 1920x1080 screen of 11-point text, through a simulated link, and a long PDF. See docs/benchmarks.md.

python benchmarks/sharing.py
"""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import psutil
from callbed.shared_screen import SharedScreen, document
from PIL import Image
from visavis.capture.video.screen import list_screens, open_screen
from visavis.capture.video.slides import Slides
from visavis.runtime.net.screen import FRAME_S
from visavis.runtime.net.screen_codec import SharedPicture

WIDTH, HEIGHT = 1920, 1080
TEXT, SLIDE = document(WIDTH, 8 * HEIGHT), SharedPicture(document(WIDTH, HEIGHT, points=40), page=1)
LINKS = {
    "loopback": {},
    "1 Mbit/s, 5% loss, 20 ms": {"bit_s": 1e6, "loss": 0.05, "delay_s": 0.02},
    "1 Mbit/s, 5% loss, 40-60 ms": {"bit_s": 1e6, "loss": 0.05, "delay_s": 0.04, "jitter_s": 0.02},
    "400 kbit/s, 20 ms": {"bit_s": 4e5, "delay_s": 0.02},
}


def scrolled(top: float) -> SharedPicture:
    return SharedPicture(TEXT[int(top) % (len(TEXT) - HEIGHT) :][:HEIGHT])


def measure(link: SharedScreen) -> dict[str, str]:
    guest, rows, text = link.join(), {}, scrolled(0)

    def psnr(picture: SharedPicture, receiver: object = guest) -> float:
        return cv2.PSNR(picture.pixels, seen.pixels) if (seen := link.seen[receiver]) else 0

    def cost(seconds: float, screen: object) -> str:
        sent, cpu_s = link.sent_bytes, time.process_time()
        link.run(seconds, screen)
        share = (time.process_time() - cpu_s) / seconds
        return f"{(link.sent_bytes - sent) / seconds / 125:.0f} kbit/s, {share:.2f} of a core for both ends"

    def arrival(receiver: object) -> str:
        first_s = link.run(30, lambda _: SLIDE, lambda: (seen := link.seen[receiver]) and seen.page == SLIDE.page)
        sharp_s = first_s + link.run(30, lambda _: SLIDE, lambda: psnr(SLIDE, receiver) >= 35)
        return f"{first_s:.2f} s; at 35 dB, {sharp_s:.2f} s"

    rows["legible (35 dB) after"] = f"{link.run(30, lambda _: text, lambda: psnr(text) >= 35):.2f} s"
    link.run(2, lambda _: text)
    rows["once still"] = "exact" if np.array_equal(text.pixels, link.seen[guest].pixels) else f"{psnr(text):.1f} dB"
    rows["still"] = cost(5, lambda _: text)
    typed = SharedPicture(text.pixels.copy())
    typed.pixels[500:519, 300:400] = TEXT[-19:, 300:400]
    rows["a typed word arrives"] = f"{1000 * link.run(5, lambda _: typed, lambda: psnr(typed) > 99):.0f} ms"
    link.talk_waits_s.clear()
    for speed in (400, 3000):
        rows[f"scrolling {speed} px/s"] = cost(15, lambda time_s, speed=speed: scrolled(speed * time_s))
    median_ms, high_ms, most_ms = 1000 * np.percentile(link.talk_waits_s, [50, 97, 100])
    rows["added to voice and face"] = f"{median_ms:.0f} ms; 97% within {high_ms:.0f} ms; at most {most_ms:.0f} ms"
    link.run(10, lambda _: text)
    rows["a new slide arrives"] = arrival(guest)
    link.run(10, lambda _: SLIDE)
    rows["a late joiner has it"] = arrival(link.join())
    return rows


def grabbing() -> None:
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", f"{WIDTH}x{HEIGHT}x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            os.environ["DISPLAY"] = f":{server.stdout.readline().strip()}"
            with closing(open_screen(list_screens()[0])) as grabber:
                began_s = time.process_time()
                for _ in range(60):
                    grabber.grab()
                print(f"grabbing the screen: {(time.process_time() - began_s) / 60 / FRAME_S:.2f} of a core")
        finally:
            server.terminate()


def paging() -> None:
    with tempfile.TemporaryDirectory() as folder:
        pages = [Image.fromarray(TEXT[9 * page :][:360, :640]) for page in range(200)]
        pages[0].save(path := Path(folder, "deck.pdf"), save_all=True, append_images=pages[1:])
        began_s, peak_bytes = time.perf_counter(), 0
        with closing(Slides(path)) as slides:
            slides.page(0)
            opened_s = time.perf_counter()
            for index in range(len(slides)):
                slides.page(index)
                peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in psutil.Process().children()))
        page_ms = 1000 * (time.perf_counter() - opened_s) / len(slides)
        print(f"200 PDF pages: open in {opened_s - began_s:.2f} s; {page_ms:.0f} ms a page; {peak_bytes >> 20} MB")


def main() -> None:
    cv2.setNumThreads(1)
    paging()
    if shutil.which("Xvfb"):
        grabbing()
    for name, settings in LINKS.items():
        print(name)
        for what, figure in measure(SharedScreen(**settings)).items():
            print(f"  {what}: {figure}")


if __name__ == "__main__":
    main()
