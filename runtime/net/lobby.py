"""Who has a place in a room: those who are seated, those who wait to be let in, and those who may come back."""

import hashlib
import hmac
import secrets
from dataclasses import dataclass, field
from itertools import count
from time import time

from msgspec import structs

from .chat import chat_allowance
from .invite import SECRET_BYTES
from .messages import MAX_NAME_LENGTH, SFU_SEATS, Hello, Line, Member, Number, Refused, Roster, Value, clean_name
from .timing import RateLimiter
from .transfer.download import Download

KEEP_SEAT_S, RETURN_S = 30.0, 3600.0  # how long someone who is out of reach is still shown, and may still come back
MAX_WAITING = 32
COPIES_A_SECOND = 4000  # of datagrams that are passed on for one guest, and twice that for the room


@dataclass(slots=True, eq=False)
class Place:
    member: Member
    look: Download
    token: bytes = field(repr=False)
    address: str
    chatting: RateLimiter = field(default_factory=chat_allowance)
    relaying: RateLimiter = field(default_factory=lambda: RateLimiter(COPIES_A_SECOND, COPIES_A_SECOND))
    away_since_s: float = 0.0
    model: Download | None = None  # that they present

    @property
    def stores(self) -> dict[int, Download]:
        """What the host keeps for the others to pull, by `Pull.model`."""
        return {each.model: each for each in (self.look, self.model) if each}


class Reservation(Value, frozen=True):
    """A seat that its owner can take again. It holds no secret, so it can be stored."""

    token_digest: bytes
    number: Number
    since_s: float  # since 1970, which goes on while this machine sleeps
    name: Line = ""  # nobody else may take it, since ink on a head goes by name
    stays_out: bool = False


class Lobby:
    def __init__(self, seats: int) -> None:
        self.secret = secrets.token_bytes(SECRET_BYTES)
        self.own_secret = secrets.token_bytes(SECRET_BYTES)  # admits the host's own avatar, and is in no invite
        self.locked = self.waiting_room = False
        self.places: dict[int, Place] = {}
        self.waiting: dict[int, Place] = {}
        self.reserved: dict[int, Reservation] = {}
        self.host_number = 0  # the host's avatar always has this seat
        self._seats, self._last_number = seats, 0
        self._awaited: dict[int, float] = {}  # after a restart: until when each seat stays on the roster, unclaimed
        self._told: tuple[tuple[int, ...], dict[int, Member]] = (), {}

    def restore(self, reservations: tuple[Reservation, ...], host_number: int, now_s: float) -> None:
        """Take up the seats of a room that has restarted."""
        self.reserved = {each.number: each for each in reservations if time() < each.since_s + RETURN_S}
        self._awaited = dict.fromkeys(self.reserved, now_s + KEEP_SEAT_S)
        self.host_number = host_number if self.reserved else 0
        self._last_number = max([self.host_number, *self.reserved])

    def reservations(self) -> tuple[Reservation, ...]:
        """What `restore` needs. The times of those who are here are rounded, so that it seldom changes."""
        seats = *(_reservation(place, time() // 300 * 300) for place in self.places.values()), *self.reserved.values()
        return tuple(structs.replace(each, name="") if each.stays_out else each for each in seats)

    def knows(self, secret: bytes) -> bool:
        known = [self.secret, self.own_secret, *(place.token for place in self.places.values())]
        return any(hmac.compare_digest(secret, each) for each in known) or bool(self._reserved_for(secret))

    def admit(self, hello: Hello, address: str = "") -> Place:
        """Give a guest the place that they had, a new one, or one in the waiting room."""
        for place in self.places.values():
            if hmac.compare_digest(hello.secret, place.token):
                route = _new_route() if hello.stale or address != place.address else place.member.route
                place.member = structs.replace(place.member, status=hello.status, away=False, route=route)
                place.address = address
                return place
        if not self.knows(hello.secret):
            raise Refused("invite")
        hosting, number = hello.secret == self.own_secret, self._reserved_for(hello.secret)
        token, invited = hello.secret if number else secrets.token_bytes(32), not (hosting or number)
        if self.locked and invited:
            raise Refused("locked")
        if hosting and self.host_number not in self.places:
            number = self.host_number
        if not number:
            number = self._last_number = self._last_number + 1
        self.host_number = number if hosting else self.host_number
        name = self.reserved[number].name if not (hosting or invited) else ""
        profile = structs.replace(hello.profile, name=clean_name(name or hello.profile.name))
        member = Member(number, profile, hello.status, hosting=number == self.host_number, route=_new_route())
        place = Place(member, Download(profile.look_bytes), token, address)
        if not (self.waiting_room and invited):
            self.seat(place)
        elif len(self.waiting) < MAX_WAITING:
            self.waiting[number] = place
        else:
            raise Refused("full")
        return place

    def seat(self, place: Place) -> None:
        if len(self.places) >= self._seats:
            raise Refused("full")
        number, profile = place.member.number, place.member.profile
        self.forget(number)
        place.member = structs.replace(place.member, profile=structs.replace(profile, name=self._unique(profile.name)))
        self.places[number] = place

    def lose(self, place: Place, now_s: float) -> None:
        self.waiting.pop(place.member.number, None)  # they will knock again
        place.member, place.away_since_s = structs.replace(place.member, away=True), now_s

    def forget(self, number: int) -> None:
        for each in (self.places, self.waiting, self.reserved, self._awaited):
            each.pop(number, None)

    def vacate(self, now_s: float) -> list[int]:
        """Turn the places of those who have been long out of reach into reservations, and return their numbers."""
        self._awaited = {number: end_s for number, end_s in self._awaited.items() if now_s < end_s}
        gone = [n for n, each in self.places.items() if each.member.away and now_s > each.away_since_s + KEEP_SEAT_S]
        self.reserved |= {n: _reservation(self.places.pop(n), time()) for n in gone}
        return gone

    def expired(self) -> list[int]:
        """The reservations that are too old, or too many."""
        surplus = list(self.reserved)[:-SFU_SEATS]
        return [n for n, each in self.reserved.items() if n in surplus or time() > each.since_s + RETURN_S]

    def renew_secret(self) -> None:
        self.secret = secrets.token_bytes(SECRET_BYTES)

    def roster(self) -> Roster:
        seated = sorted([*self.places, *self._awaited][:SFU_SEATS])
        return Roster(tuple(seated), tuple(place.member for place in self.places.values()))

    def news(self) -> Roster | None:
        """The changes to the roster since the last call."""
        roster, (seated, told) = self.roster(), self._told
        changed = tuple(member for member in roster.changed if told.get(member.number) != member)
        self._told = roster.seated, {member.number: member for member in roster.changed}
        return Roster(roster.seated, changed) if changed or roster.seated != seated else None

    def _reserved_for(self, token: bytes) -> int:
        digest = _digest(token)
        return next((number for number, each in self.reserved.items() if each.token_digest == digest), 0)

    def _unique(self, name: str) -> str:
        taken = {place.member.profile.name for place in self.places.values()}
        taken |= {each.name for each in self.reserved.values()}
        numbered = (f"{name[: MAX_NAME_LENGTH - 6].rstrip()} ({number})" for number in count(2))
        return name if name not in taken else next(each for each in numbered if each not in taken)


def _reservation(place: Place, since_s: float) -> Reservation:
    member = place.member
    return Reservation(_digest(place.token), member.number, since_s, member.profile.name, member.status.stays_out)


def _digest(token: bytes) -> bytes:
    return hashlib.sha256(token).digest()


def _new_route() -> int:
    return secrets.randbits(31) + 1
