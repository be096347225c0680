"""The whole loop, run as a user runs it: frames a second, their evenness, memory, the first frame, and idling.

python benchmarks/loop.py [CLIP]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "shared/data"
COMMON = ["--size", "512x512", "--stats", "stats.json"]
VIRTUAL_SCREEN = ["xvfb-run", "-a", "-s", "-screen 0 1280x720x24"]
IDLE_S = 10
MAXRSS_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024


def run(arguments: list[str], window: bool = False) -> dict:
    """The command's stats, with its wall time, CPU time and peak memory."""
    command = [sys.executable, "-m", "visavis.runtime", *arguments, *COMMON]
    has_screen = sys.platform != "linux" or "DISPLAY" in os.environ
    command = [*command, "--headless"] if not window else command if has_screen else [*VIRTUAL_SCREEN, *command]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        start_s = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stderr=log, stdout=log).pid, 0)
        wall_s = time.perf_counter() - start_s
        if status:
            log.seek(0)
            sys.exit(log.read())
        stats = json.loads(Path(folder, "stats.json").read_text())
    cpu_s = usage.ru_utime + usage.ru_stime
    return stats | {"wall_s": wall_s, "cpu_s": cpu_s, "peak_mb": usage.ru_maxrss / MAXRSS_PER_MB}


def report(name: str, arguments: list[str], window: bool = False) -> dict:
    first, whole = run([*arguments, "--seconds", "0.01"], window), run(arguments, window)
    rate = (whole["drawn_frames"] - 1) / whole["elapsed_s"]
    cpu_ms = 1000 * (whole["cpu_s"] - first["cpu_s"]) / whole["drawn_frames"]
    print(f"{name:22}{rate:10.1f}{cpu_ms:14.1f}{whole['peak_mb']:10.0f}{first['wall_s']:15.2f}")
    print("    " + ", ".join(f"{stage} {ms['p50']:.1f}" for stage, ms in whole["stages_ms"].items()) + " ms (p50)")
    if frame := whole["stages_ms"].get("frame"):
        print(f"    99th-percentile frame {frame['p99']:.1f} ms, {frame['p99'] / frame['p50']:.2f} medians (target: 2)")
    return whole


def idle_share() -> float:
    """Of one core, while a window shows an avatar that does not move."""
    short, long = (run(["view", "lee", "--seconds", str(seconds)], window=True) for seconds in (2, 2 + IDLE_S))
    return max(long["cpu_s"] - short["cpu_s"], 0) / IDLE_S


def main(clip: str = str(DATA / "faces/liveportrait_d19.mp4")) -> None:
    if (DATA / "models").is_dir():
        os.environ.setdefault("VISAVIS_MODELS", str(DATA / "models"))
    drive = ["drive", "--source", str(Path(clip).resolve())]
    print(
        f"{Path(clip).name} drawn at 512x512 on {os.cpu_count()} cores. A window draws at its display's rate at most."
    )
    print("The first frame's time is that of a whole one-frame run, so it includes closing down.\n")
    print(f"{'':22}{'frames/s':>10}{'CPU ms/frame':>14}{'peak MB':>10}{'first frame s':>15}")
    print(f"{'target':22}{'>= 60':>10}{'':14}{'< 700':>10}{'< 3':>15}")
    stats = report("drive, headless .mp4", [*drive, "--out", "out.mp4"])
    report("drive, headless .mkv", [*drive, "--out", "out.mkv"])
    if sys.platform != "linux" or "DISPLAY" in os.environ or shutil.which("xvfb-run"):
        report("drive, window", drive, window=True)
        report("demo, window", ["demo"], window=True)
        print(f"\nAn idle viewer takes {idle_share():.1%} of a core.")
    print(f"\nA packet has {stats['packet_bytes']} bytes.")


if __name__ == "__main__":
    main(*sys.argv[1:])
