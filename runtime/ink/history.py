"""Undo and redo of one user's own actions. What someone else has changed since is left as they made it."""

from collections import deque

from ...scene.ink.packing import Edits
from .page import Page

STEPS = 500
Step = tuple[Edits, Edits]  # before and after


class History:
    def __init__(self, page: Page) -> None:
        self._page = page
        self.done, self.undone = deque[Step](maxlen=STEPS), deque[Step]()

    def do(self, edits: Edits, joined: bool = False) -> None:
        """Edit the page. A `joined` edit is undone together with the one before it."""
        if edits:
            with self._page.lock:
                before = {key: self._page.strokes.get(key) for key in edits}
                self._page.edit(edits)
            earlier, later = self.done.pop() if joined and self.done else ({}, {})
            self.done.append(({**before, **earlier}, {**later, **edits}))
            self.undone.clear()

    def undo(self) -> None:
        self._reverse(self.done, self.undone)

    def redo(self) -> None:
        self._reverse(self.undone, self.done)

    def _reverse(self, source: deque[Step], target: deque[Step]) -> None:
        with self._page.lock:
            while source:
                before, after = source[-1]
                if keys := [key for key, stroke in after.items() if self._page.strokes.get(key) is stroke]:
                    self._page.edit(edits := {key: before[key] for key in keys})
                    target.append(({key: after[key] for key in keys}, edits))
                source.pop()  # only now, since a full page refuses the edit
                if keys:
                    return
