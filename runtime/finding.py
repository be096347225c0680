"""One line of `visavis doctor`."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Finding:
    level: str  # "ok"; "note", which needs nothing; "warn", which stops some commands; or "FAIL"
    text: str
    advice: str = ""
