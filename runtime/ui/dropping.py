"""Opens a file that is dropped on the viewer's window."""

from pathlib import Path

from ...scene.errors import VisavisError
from ...scene.ink.files import READABLE, load_ink
from ..ink.saving import on_board
from ..library import AVATAR_SUFFIXES, open_avatar
from ..session.drive import Drive
from ..session.loop import Session
from ..session.playback import SUFFIXES, Playback
from ..text import plain_message


def drop(session: Session, path: Path) -> None:
    """Open a dropped file. If that fails, say why and leave everything as it was."""
    try:
        _open(session, path)
    except VisavisError as error:
        session.message = plain_message(error)


def _open(session: Session, path: Path) -> None:
    if path.suffix.lower() in READABLE:
        strokes = on_board(load_ink(path).strokes)
        session.pen.do(edits := session.page.keyed(strokes))
        session.pen.selection, session.page.board.shown = set(edits), True
        return
    if any(name is not None for name in (session.options.out, session.options.record, session.options.stats)):
        raise VisavisError(f"{path.name}: files cannot be dropped while --out, --record or --stats is running")
    if session.call:
        raise VisavisError(f"{path.name}: files cannot be dropped during a call")
    current, drive, suffix = session.performance, session.drive, path.suffix.lower()
    if drive and suffix in AVATAR_SUFFIXES and not drive.finished:
        drive.wear([avatar := open_avatar(path)])
        session.message = plain_message("\n".join(avatar.notes))
    elif suffix in SUFFIXES:
        if isinstance(current, Playback):
            current.add(path)
        else:
            current = Playback([path], session.page)
        session.switch(current)
        session.message = plain_message(current.notes.pop()) if current.notes else ""
    else:
        tracker, body = (drive.tracker, drive.body) if drive else ("litert", True)
        session.switch(Drive(*current.avatars, source=path.absolute(), tracker=tracker, body=body))
