"""An event loop on a thread of its own, so that drawing never holds up a packet."""

import asyncio
import logging
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
Work = Coroutine[Any, Any, T]
_log = logging.getLogger("visavis.call")


class Background:
    def __init__(self, name: str) -> None:
        self.failure: BaseException | None = None  # the first error of any task that was started here
        # Windows' default loop can stop reading a UDP socket for good once one datagram is refused, as ICE's often are.
        self._loop = asyncio.SelectorEventLoop()
        # The libraries' own tasks fail whenever a link closes under them.
        self._loop.set_exception_handler(lambda _, facts: _log.debug(facts["message"], exc_info=facts.get("exception")))
        self._tasks: set[asyncio.Task[Any]] = set()
        self._thread = threading.Thread(target=self._loop.run_forever, name=name, daemon=True)
        self._thread.start()

    def wait(self, work: Work[T]) -> T:
        """From another thread: do `work` here, and return its result."""
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def soon(self, action: Callable[..., object], *arguments: object) -> None:
        """From any thread. After `close` it does nothing."""
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._guarded, action, *arguments)

    def start(self, work: Work[Any]) -> asyncio.Task[Any]:
        """From the loop's own thread."""
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def thread(self, name: str, work: Callable[[], None]) -> threading.Thread:
        """Do `work` on a further thread, whose failure counts as this one's."""
        thread = threading.Thread(target=self._guarded, args=(work,), name=name, daemon=True)
        thread.start()
        return thread

    def close(self) -> None:
        if not self._loop.is_closed():
            self.wait(self._cancel_all())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _guarded(self, action: Callable[..., object], *arguments: object) -> None:
        try:
            action(*arguments)
        except Exception as error:
            self.failure = self.failure or error

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        self.failure = self.failure or (None if task.cancelled() else task.exception())

    async def _cancel_all(self) -> None:
        # Ours first, since they tidy up with the help of the libraries' tasks.
        for tasks in (lambda: set(self._tasks), lambda: asyncio.all_tasks() - {asyncio.current_task()}):
            if running := tasks():
                for task in running:
                    task.cancel()
                await asyncio.wait(running, timeout=2)
