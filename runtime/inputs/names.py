"""The input that each `--source` names."""

from pathlib import Path

from ..options import SOURCES, Address
from .base import Input, SourceClock
from .mocap import LinkInput, TakeInput
from .voice import NoInput, SoundInput, XrFaceInput
from .webcam import DemoInput, TrackedInput

SOUND_SUFFIXES = (".wav", ".mp3", ".flac", ".ogg", ".opus", ".m4a", ".aac", ".aif", ".aiff")


def open_input(
    source: str | Path | None, tracker: str, body: bool, pace: SourceClock, vmc_model: Path | None = None
) -> Input:
    """The input that the user's `source` names."""
    if source is None or source == "demo":
        return DemoInput(pace)
    if source == "xr":
        return XrFaceInput(pace)
    suffix = "" if "://" in str(source) else Path(source).suffix.lower()
    if source == "none" or suffix in SOUND_SUFFIXES:
        return SoundInput(Path(source), pace) if suffix else NoInput(pace)
    if (endpoint := Address.named(source, SOURCES) if isinstance(source, str) else None) or suffix == ".csv":
        return LinkInput(endpoint, pace, vmc_model) if endpoint else TakeInput(Path(source), pace)
    return TrackedInput(str(source), tracker, body, pace)
