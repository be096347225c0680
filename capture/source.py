"""The interface that cameras, files and streams share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Self

from ..scene.observation import Frame


class Source(ABC):
    name: str  # for messages; it holds no password
    live: bool
    fps: float  # a file's average; for a live source, a running measurement
    frame_count: int | None = None  # an estimate

    @abstractmethod
    def frames(self) -> Iterator[Frame | None]:
        """Frames whose times rise strictly from 0.

        A file yields every frame, from the start on each call. A live source yields only its newest, and None about
        every 0.1 s while it has nothing.
        """

    @abstractmethod
    def close(self) -> None:
        """Let go of the file, device or connection. `frames` then ends."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
