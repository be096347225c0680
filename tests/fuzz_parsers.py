"""Fuzzes each parser for a time, under a memory cap, on Linux. Run it again to go on where it stopped."""

import argparse
import hashlib
import json
import multiprocessing
import resource
import secrets
import shutil
import signal
import sys
import tempfile
import time
from multiprocessing.connection import wait
from pathlib import Path

from visavis.scene.storage.files import written_whole

sys.path.append(str(Path(__file__).resolve().parents[1] / "benchmarks"))  # as pytest does, for the tests' helpers
from fuzz.cases import Cases
from fuzz.targets import TARGETS

MEMORY_BYTES, CASE_S = 3 * 2**30, 10
_COUNTS = ("clock_s", "cpu_s", "cases", "accepted")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PARSER", help=f"by default all: {', '.join(TARGETS)}")
    parser.add_argument("--out", type=Path, default=Path("build/fuzz"), help="holds the totals and the failing inputs")
    parser.add_argument("--minutes", type=float, default=10, help="for each parser, over all runs")
    parser.add_argument("--by", choices=("clock", "cpu"), default="cpu", help="how those minutes are counted")
    parser.add_argument("--jobs", type=int, default=1)
    given = parser.parse_args()
    if unknown := set(given.names) - set(TARGETS):
        parser.error(f"no such parser: {', '.join(unknown)}")
    names = given.names or list(TARGETS)
    supervise(given, names)
    print("| Parser | Minutes | CPU seconds | Cases | Accepted | Faults |\n|---|---|---|---|---|---|")
    faults = {name: len(list((given.out / name).glob("*/fault.txt"))) for name in names}
    for name in names:
        clock_s, cpu_s, cases, accepted = totals_in(given.out / name).values()
        print(f"| {name} | {clock_s / 60:.0f} | {cpu_s:.0f} | {cases:,} | {accepted:,} | {faults[name]} |")
    return any(faults.values())


def supervise(given, names):
    """Each parser has a process of its own, so that a crash in native code, too, leaves its input behind."""
    waiting, running = list(names), {}
    with tempfile.TemporaryDirectory() as scratch:
        while waiting or running:
            while waiting and len(running) < given.jobs:
                (given.out / (name := waiting.pop(0))).mkdir(parents=True, exist_ok=True)
                worker = multiprocessing.get_context("fork").Process(
                    target=work, name=name, args=(given, name, Path(scratch, name)), daemon=True
                )
                worker.start()
                running[worker.sentinel] = worker
            for worker in map(running.pop, wait(running)):
                worker.join()
                if worker.exitcode:
                    case = Path(scratch, worker.name, TARGETS[worker.name].file_name)
                    keep(given.out / worker.name, case, f"The process ended with {worker.exitcode}.")


def work(given, name, scratch):
    folder, measure = given.out / name, f"{given.by}_s"
    before = totals = totals_in(folder)
    if totals[measure] >= 60 * given.minutes:
        return
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGPROF, too_slow)
    cases = Cases(TARGETS[name], scratch, secrets.randbits(64))
    began_s, began_cpu_s = time.monotonic(), time.process_time()
    while totals[measure] < 60 * given.minutes:
        until_s = time.monotonic() + 2
        while time.monotonic() < until_s:
            # A loop in native code never runs the handler, so the system ends that.
            resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 3 * CASE_S, resource.RLIM_INFINITY))
            signal.setitimer(signal.ITIMER_PROF, CASE_S)
            if fault := cases.run_one():
                keep(folder, cases.path, fault)
        now = time.monotonic() - began_s, time.process_time() - began_cpu_s, cases.count, cases.accepted
        totals = {key: before[key] + value for key, value in zip(_COUNTS, now, strict=True)}
        with written_whole(folder / "totals.json") as file:
            file.write_text(json.dumps(totals))


def too_slow(number, frame):
    raise AssertionError(f"it took over {CASE_S} s of CPU")


def totals_in(folder):
    path = folder / "totals.json"
    return json.loads(path.read_text()) if path.exists() else dict.fromkeys(_COUNTS, 0)


def keep(folder, case, fault):
    """One input for each place of failure."""
    places = [line for line in fault.splitlines() if line.startswith("  File")][-2:] or [fault]
    if not (kept := folder / hashlib.sha256(str(places).encode()).hexdigest()[:8]).exists():
        kept.mkdir()
        (kept / "fault.txt").write_text(fault, "utf-8", "replace")
        if case.exists():
            shutil.copy(case, kept)


if __name__ == "__main__":
    sys.exit(main())
