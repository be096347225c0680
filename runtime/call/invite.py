"""The invite: where the host is, the secret that admits, and the fingerprint that proves the host."""

import base64
import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from ...scene.errors import VisavisError
from ...scene.files import PRIVATE, written_whole

SECRET_BYTES = 18
ADDRESS = r"[A-Za-z0-9](?:[A-Za-z0-9.-]{0,251}[A-Za-z0-9])?|[0-9A-Fa-f]{0,4}:[0-9A-Fa-f:.]{1,44}"
_FORM = re.compile(rf"visavis://\[?({ADDRESS})\]?:([0-9]{{1,5}})/([a-z2-7]{{80}})")
_LONGEST = 1024


@dataclass(frozen=True, slots=True)
class Invite:
    """`str` gives the text to send. `repr` leaves the secret out, so that it stays out of logs."""

    address: str
    port: int
    secret: bytes = field(repr=False)
    fingerprint: bytes = field(repr=False)  # SHA-256 of the host's certificate

    @property
    def place(self) -> str:
        return f"[{self.address}]:{self.port}" if ":" in self.address else f"{self.address}:{self.port}"

    def __str__(self) -> str:
        # Letters and digits only, which no shell or chat program alters.
        return f"visavis://{self.place}/{base64.b32encode(self.secret + self.fingerprint).decode().lower()}"

    @staticmethod
    def parse(text: str) -> "Invite":
        parts = _FORM.fullmatch(text.strip())
        if not parts or not 0 < int(parts[2]) < 2**16:
            raise VisavisError("the invite is cut short or damaged\nIt has the form visavis://ADDRESS:PORT/80-letters.")
        keys = base64.b32decode(parts[3].upper())
        return Invite(parts[1], int(parts[2]), keys[:SECRET_BYTES], keys[SECRET_BYTES:])

    @staticmethod
    def read(given: "Invite | str | Path") -> "Invite":
        """An invite from its text, from a file, or with "-" from standard input."""
        if isinstance(given, Invite):
            return given
        if given == "-":
            return Invite.parse(sys.stdin.buffer.readline(_LONGEST).decode(errors="replace"))
        if isinstance(given, str) and not os.path.exists(given) and re.search("visavis:|[a-z2-7]{40}", given):  # noqa: PTH110
            return Invite.parse(given)  # never echoed as a file's name, since it may hold the secret
        try:
            with Path(given).open("rb") as file:
                return Invite.parse(file.read(_LONGEST).decode(errors="replace"))
        except OSError as error:
            raise VisavisError(f"{given}: not an invite, nor a file that can be read: {error.strerror}") from error

    def save(self, path: Path) -> None:
        """Write a file that only its owner can read."""
        with written_whole(path, PRIVATE) as scratch:
            scratch.write_text(f"{self}\n", "ascii")
