"""The cache of built engines, which TensorRT calls plans. A plan holds a shipped graph, and nothing of an avatar."""

import hashlib
import json
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from ...scene.errors import VisavisError
from ...scene.storage.files import cache_folder, read_cached, write_cached
from .cpu import Shapes

MOST_PLANS = 64
_RECIPE = 1  # goes up when building.py or lowering.py would make another plan of the same order


@dataclass(frozen=True, slots=True)
class Order:
    """All that a plan depends on."""

    graph: str  # its path
    shapes: Shapes
    precision: str
    machine: str  # the GPU, and TensorRT's version

    @property
    def path(self) -> Path:
        terms = json.dumps([_RECIPE, self.shapes, self.precision, self.machine], sort_keys=True)
        digest = hashlib.sha256(Path(self.graph).read_bytes() + terms.encode()).hexdigest()
        return plans_folder() / f"{Path(self.graph).stem}-{digest[:24]}.plan"


def plans_folder() -> Path:
    return cache_folder("engines")


def cached_plan(order: Order) -> bytes | None:
    """None if it is missing or damaged. TensorRT itself may crash on a damaged one."""
    if plan := read_cached(path := order.path):
        with suppress(OSError):
            path.touch()
    return plan


def store_plan(order: Order, plan: bytes) -> None:
    """Also drops the plans that have gone longest unused."""
    write_cached(order.path, plan)
    with suppress(OSError):  # another process may be doing the same
        for old in sorted(plans_folder().glob("[!.]*.plan"), key=lambda path: path.stat().st_mtime)[:-MOST_PLANS]:
            old.unlink()


def built_plan(order: Order, stop: threading.Event) -> bytes:
    """Builds in a process of its own, which cannot stall or crash this one, and gives back the builder's memory."""
    command = [sys.executable, "-P", "-m", f"{__package__}.building", json.dumps(asdict(order))]
    # In a session of its own, it is spared the Ctrl-C that only asks us to finish.
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
    ) as builder:
        try:
            while builder.returncode is None and not stop.is_set():
                with suppress(subprocess.TimeoutExpired):
                    said = builder.communicate(timeout=0.2)[0].decode(errors="replace").strip().splitlines()
        finally:
            builder.kill()
    if stop.is_set():
        raise VisavisError("the build was stopped")
    if builder.returncode or (plan := cached_plan(order)) is None:
        raise VisavisError(f"the build failed with status {builder.returncode}: {' '.join(said[-2:])}")
    return plan
