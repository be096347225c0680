"""Messages to and from this package's own child processes, each framed by its length."""

import os
from collections.abc import Iterator
from typing import IO


def private_output() -> IO[bytes]:
    """Take standard output over, so that nothing that a library prints can land among the messages."""
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return output


def write_piped(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(4) + message)  # in one piece, since several threads may write
    pipe.flush()


def read_piped(pipe: IO[bytes]) -> Iterator[bytes]:
    """The whole messages that `write_piped` sends, until its process ends."""
    while len(head := pipe.read(4)) == 4 and len(message := pipe.read(size := int.from_bytes(head))) == size:
        yield message
