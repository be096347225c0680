"""The notes of a meeting: one PDF of its boards, the slides that were drawn on, and its chat."""

from collections.abc import Sequence
from pathlib import Path

from ...scene.ink.pdf import ChatLine, pdf_bytes
from ...scene.ink.stroke import is_head
from ...scene.storage.files import PRIVATE, write_file
from .page import Page


def save_notes(page: Page, chat: Sequence[ChatLine], path: Path, title: str = "Chat") -> bool:
    """Write the notes, and return True, unless there is nothing to put in them. `title` heads the chat."""
    ink = page.keepable({key: stroke for key, stroke in page.snapshot().items() if not is_head(stroke.anchor)})
    if ink.strokes or chat:
        write_file(path, pdf_bytes(ink, chat, title), PRIVATE)
    return bool(ink.strokes or chat)
