"""A thread for the models, so that drawing never waits for one."""

import threading
from collections import deque
from collections.abc import Callable
from functools import partial

from ...scene.errors import VisavisError

Job = Callable[[], Callable[[], object]]  # it does the slow part, and returns what to do with the result


class Worker:
    """Of the jobs of one kind that are waiting, only the newest is done."""

    def __init__(self, say: Callable[[str], object], wake: Callable[[], object]) -> None:
        self._say, self._wake = say, wake
        self._waiting: dict[str, Job] = {}
        self._results: deque[Callable[[], object]] = deque()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    @property
    def busy(self) -> bool:
        return self._thread is not None or bool(self._results)

    def ask(self, kind: str, job: Job) -> None:
        with self._lock:
            self._waiting[kind] = job
            if not self._thread:
                self._thread = threading.Thread(target=self._work, name="ink models", daemon=True)
                self._thread.start()

    def deliver(self) -> None:
        """Act on the results so far, on the caller's thread."""
        while self._results:
            self._results.popleft()()

    def close(self) -> None:
        with self._lock:
            thread, self._waiting = self._thread, {}
        if thread:
            thread.join()

    def _work(self) -> None:
        while job := self._next():
            try:
                self._results.append(job())
            except Exception as error:  # a model that fails must not end a call
                cause = str(error) if isinstance(error, VisavisError) else f"The model failed: {error!r}"
                self._results.append(partial(self._say, cause))
            self._wake()

    def _next(self) -> Job | None:
        with self._lock:
            if self._waiting:
                return self._waiting.pop(next(iter(self._waiting)))
            self._thread = None
            return None
