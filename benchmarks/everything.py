"""Times every command and API call, on a usual input and on ten times that, with peak memory and beside its peer.

It prints a table of time and peak memory. It reads ../shared/data, and needs Linux, where it runs with no network.
"""

# Only the standard library: a child's peak memory counts from that of the process that starts it.
import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from callbed.network import wait_for
from cases.table import CASES, Case

HERE = Path(__file__).resolve().parent
DATA = HERE.parents[1] / "shared/data"
# The `mediapipe` package reports usage, and a host listens on every interface. aiortc ignores 127.0.0.1.
OFFLINE = ["unshare", "-rn", "sh", "-ec", 'ip link set lo up; ip address add 127.0.0.2/8 dev lo; exec "$@"', "-"]


class Bench:
    def __init__(self, folder: Path, cpu: bool) -> None:
        self._folder, self._cpu = folder, cpu
        homes = {f"XDG_{kind}_HOME": str(folder / "home") for kind in ("DATA", "CONFIG")}
        found = {"PYTHONPATH": str(HERE), "VISAVIS_MODELS": str(DATA / "models")}
        self._environment = os.environ | homes | found

    def row(self, case: Case, scales: list[int]) -> list[str]:
        cells, peers = [], []
        for scale in scales if case.usual else scales[:1]:
            with self._host(case.beside):
                cells.append(self._measure(case.command, scale))
            peers += [self._measure(case.peer[1], scale)] if case.peer else []
        peer = f"{case.peer[0]}: {'; '.join(peers)}" if case.peer else ""
        return [case.name, case.usual, *cells, *[""] * (len(scales) - len(cells)), peer]

    def _measure(self, command: str, scale: int) -> str:
        arguments = self._arguments(command, scale)
        with tempfile.TemporaryFile("w+") as log:
            start_s = time.perf_counter()
            _, status, usage = os.wait4(self._start(arguments, log).pid, 0)
            times_s = time.perf_counter() - start_s, usage.ru_utime + usage.ru_stime
            log.seek(0)
            said = log.read()
        if status:
            print(said, file=sys.stderr)
            return "FAILED"
        if timed := re.search(r"^timed (\S+) (\S+)$", said, re.MULTILINE):
            times_s = float(timed[1]), float(timed[2])
        seconds = times_s[self._cpu]
        return f"{seconds:.{3 if seconds < 0.1 else 2 if seconds < 10 else 0}f} s, {usage.ru_maxrss * 1024e-6:.0f} MB"

    def _arguments(self, command: str, scale: int) -> list[str]:
        def filled(word: str) -> str:
            if word.startswith("@"):
                path = self._input(word[1:], scale)
                return path.read_text() if word == "@text" else str(path)
            return f"{float(word[1:-1]) * scale:g}" if word.startswith("{") else word.replace("DATA", str(DATA))

        module = "cases.programs" if command.startswith(":") else "visavis.runtime"
        return [module, *map(filled, command.removeprefix(":").split())]

    def _input(self, name: str, scale: int) -> Path:
        if not (path := self._folder / str(scale) / name).exists():
            path.parent.mkdir(exist_ok=True)
            if self._start(["cases.inputs", str(DATA), str(scale), str(path)], sys.stderr).wait():
                sys.exit(f"{name} could not be made.")
        return path

    def _start(self, arguments: list[str], log: object) -> subprocess.Popen:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        return subprocess.Popen([sys.executable, "-m", *arguments], cwd=self._folder, env=self._environment, **streams)

    @contextmanager
    def _host(self, command: str):
        if not command:
            yield
            return
        (invite := self._folder / "invite").unlink(missing_ok=True)
        with self._start(self._arguments(command, 1), subprocess.DEVNULL) as host:
            try:
                wait_for(invite.exists, "the host")
                yield
            finally:
                host.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help="the cases whose names hold this expression")
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10], metavar="N", help="times the usual input")
    parser.add_argument("--cpu", action="store_true", help="give CPU time, which a busy machine sways less")
    parser.add_argument("--folder", type=Path, help="keep the inputs and outputs there, and use them again")
    parser.add_argument("--offline", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if not given.offline:
        os.execvp(OFFLINE[0], [*OFFLINE, sys.executable, *sys.argv, "--offline"])
    columns, failed = ["Case", "Usual input", *(f"At {scale}x" for scale in given.scales), "Peer"], False
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (given.folder or Path(scratch)).resolve()).mkdir(exist_ok=True)
        for case in CASES:
            if re.search(given.only, case.name):
                print(line := f"| {' | '.join(Bench(folder, given.cpu).row(case, given.scales))} |", flush=True)
                failed |= "FAILED" in line
    sys.exit(failed)


if __name__ == "__main__":
    main()
