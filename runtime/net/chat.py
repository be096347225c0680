"""A call's chat: clean text, where its links lead, the host's history and each participant's copy."""

import re
import secrets
import threading
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice
from time import perf_counter, time
from urllib.parse import quote, urlsplit

from msgspec.structs import replace

from ...scene.errors import VisavisError
from .messages import MAX_CHAT_LENGTH, Chat, Member, clean_name
from .timing import RateLimiter

CHATS_A_SECOND, CHAT_BURST = 1, 10
HISTORY, KEPT_CHATS = 200, 5000  # what a late joiner gets, and what a participant holds
MOST_MARKS, MOST_LINKS = 6, 4  # on one letter; in one message
_JOINERS = "\u200c\u200d"  # Persian, Indic scripts and emoji need them
_LINK = re.compile(r"(?<![A-Za-z0-9])(?:https?://|www\.)[^\s<>\"\u3001\u3002\uff0c]+", re.IGNORECASE)
_HOST = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")


def clean_text(text: str) -> str:
    """`text` on one line, with nothing that a terminal would obey, that reorders text, or that piles up over it."""
    hidden = ("Cc", "Cf", "Cs", "Co")
    shown = (each for each in " ".join(text.split()) if each in _JOINERS or unicodedata.category(each) not in hidden)
    runs = groupby(shown, lambda each: unicodedata.category(each) in ("Mn", "Me", "Cf"))
    return " ".join("".join("".join(islice(run, MOST_MARKS if marks else None)) for marks, run in runs).split())


@dataclass(frozen=True, slots=True)
class WebLink:
    host: str  # in ASCII, so that no letter can pass for another
    url: str  # put together again round `host`, so that no browser can read another host into it


def links_in(text: str) -> Iterator[WebLink]:
    for found in islice(_LINK.finditer(text), MOST_LINKS):
        written = found[0].rstrip(".,;:!?'" + ")" * ("(" not in found[0]) + "]")
        with suppress(ValueError):
            parts = urlsplit(f"https://{written}" if written[:4].lower() == "www." else written)
            if _HOST.fullmatch(host := (parts.hostname or "").encode("idna").decode()):
                host += f":{parts.port}" if parts.port else ""
                rest = parts._replace(scheme="", netloc="", path=f"/{parts.path.lstrip('/')}").geturl()
                yield WebLink(host, f"{parts.scheme}://{host}{quote(rest, safe='/?#%&=+:@,;~!$()*[]')}")


def withdrawn(chat: Chat, author: int) -> Chat:
    """The message, off the record if it is by this author, who now stays out of recordings."""
    return replace(chat, off_record=True) if chat.author == author and not chat.off_record else chat


class ChatRoom:
    """The host's part. It drops what comes twice as fast as a participant's own side allows."""

    def __init__(self) -> None:
        self.history: dict[bytes, Chat] = {}

    def take(self, chat: Chat, author: Member, allowance: RateLimiter, now_s: float) -> Chat | None:
        """The message as everyone should get it, unless it is dropped."""
        if chat.key in self.history or not allowance.spend(now_s, 0.5) or not (text := clean_text(chat.text)):
            return None
        chat = replace(chat, text=text, author=author.number, name=author.profile.name, time_s=time())
        self.history[chat.key] = chat
        if len(self.history) > HISTORY:
            del self.history[next(iter(self.history))]
        return chat

    def withdraw(self, author: int) -> None:
        self.history = {key: withdrawn(chat, author) for key, chat in self.history.items()}


def chat_allowance() -> RateLimiter:
    return RateLimiter(CHATS_A_SECOND, CHAT_BURST)


class ChatLog:
    """One participant's chat. Any thread may `write`, and read `messages` and `unsent`, which are only replaced."""

    def __init__(self, send: Callable[[Chat], object]) -> None:
        self.messages: tuple[Chat, ...] = ()
        self.unsent: tuple[Chat, ...] = ()  # until the host has passed them on
        self.off_record: Callable[[], bool] = lambda: False
        self.unread = 0
        self._send, self._allowance, self._lock = send, chat_allowance(), threading.Lock()

    def write(self, text: str) -> None:
        if len(text) > MAX_CHAT_LENGTH:
            raise VisavisError(f"A message has at most {MAX_CHAT_LENGTH:,} characters.")
        if not (text := clean_text(text)):
            return
        with self._lock:
            if len(self.unsent) >= CHAT_BURST or not self._allowance.spend(perf_counter()):
                raise VisavisError("That is too many messages at once; wait a moment.")
            self.unsent = (*self.unsent, chat := Chat(secrets.token_bytes(8), text, self.off_record()))
        self._send(chat)

    def resend(self) -> None:
        for chat in self.unsent:
            self._send(chat)

    def withdraw(self, author: int) -> None:
        with self._lock:
            self.messages = tuple(withdrawn(chat, author) for chat in self.messages)

    def take(self, chat: Chat) -> Chat | None:
        """Keep a message from the host. Returns it, cleaned, if it is news from someone else."""
        with self._lock:
            if any(each.key == chat.key for each in self.messages[-2 * HISTORY :]):
                return None
            chat = replace(chat, text=clean_text(chat.text), name=clean_name(chat.name))
            own = any(each.key == chat.key for each in self.unsent)
            self.messages, self.unread = (*self.messages[1 - KEPT_CHATS :], chat), self.unread + (not own)
            self.unsent = tuple(each for each in self.unsent if each.key != chat.key)
        return None if own else chat
