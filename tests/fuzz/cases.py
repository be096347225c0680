"""Makes cases for one parser and runs them. A case that reaches new lines of ours becomes a seed."""

import random
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

from visavis.runtime.net.messages import Refused
from visavis.scene.errors import VisavisError

from .mutation import LARGEST_BYTES, flattened, mutated

_LAYERS = ("scene", "capture", "models", "runtime", "training")
_OURS = tuple(str(Path(__file__).resolve().parents[2] / layer) for layer in _LAYERS)


@dataclass(frozen=True)
class Target:
    file_name: str  # of each case
    seeds: Callable[[], list]  # sound inputs, as trees
    use: Callable[[Path], object]  # parses the file, and does with the result what the product does


class Cases:
    def __init__(self, target: Target, folder: Path, seed: int) -> None:
        self.path, self._target, self._rng = folder / target.file_name, target, random.Random(seed)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.count = self.accepted = 0
        self._steps: set[tuple[str, int, int]] = set()
        self._seeds, self._found = target.seeds(), list[Any]()
        for tree in self._seeds:
            self.path.write_bytes(flattened(tree))
            target.use(self.path)  # a seed that is refused would test nothing past the refusal

    def run_one(self) -> str | None:
        tree, data = next(self._mutants())
        known, accepted = len(self._steps), self.accepted
        fault = self.run(data)
        if not fault and len(self._steps) > known and len(data) < LARGEST_BYTES // 16:
            self._found += [tree] * (4 if self.accepted > accepted else 1)
        return fault

    def run(self, data: bytes) -> str | None:
        """The traceback, if the case ends in anything but a result or a refusal. The case stays in `path`."""
        self.path.write_bytes(data)
        self.count, tracer = self.count + 1, sys.gettrace()
        try:
            with warnings.catch_warnings(), suppress(VisavisError, Refused):
                warnings.simplefilter("error", RuntimeWarning)  # NumPy would print our source line to the user
                sys.settrace(self._trace)
                self._target.use(self.path)
                self.accepted += 1
        except Exception:
            return traceback.format_exc(-12)
        finally:
            sys.settrace(tracer)
        return None

    def _mutants(self) -> Iterator[tuple[Any, bytes]]:
        while True:
            tree = self._rng.choice(self._rng.choice([self._seeds, self._found or self._seeds]))
            with suppress(Exception):  # the change left something that its container cannot hold
                for _ in range(self._rng.choice([1, 1, 1, 2, 2, 3, 6])):
                    tree = mutated(tree, self._rng)
                if isinstance(data := flattened(tree), bytes) and len(data) <= LARGEST_BYTES:
                    yield tree, data

    def _trace(self, frame: FrameType, event: str, value: object) -> Callable | None:
        if not (name := frame.f_code.co_filename).startswith(_OURS):
            return None
        last, steps = 0, self._steps

        def step(frame: FrameType, event: str, value: object) -> Callable:
            nonlocal last
            steps.add((name, last, last := frame.f_lineno))
            return step

        return step
