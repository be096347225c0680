"""Who is in the room and who may enter. It knows no socket, and takes time as an argument."""

import hmac
import secrets
from dataclasses import dataclass, field
from itertools import count

from msgspec.structs import replace

from .invite import SECRET_BYTES
from .messages import MAX_NAME_LENGTH, Hello, Member, Refused, Roster, clean_name
from .transfer import CongestionWindow, Download

KEEP_SEAT_S = 30.0


@dataclass(slots=True, eq=False)
class Place:
    member: Member
    look: Download
    token: bytes = field(default_factory=lambda: secrets.token_bytes(32), repr=False)
    window: CongestionWindow = field(default_factory=CongestionWindow)
    away_since_s: float = 0.0


class Lobby:
    def __init__(self, seats: int) -> None:
        self.secret = secrets.token_bytes(SECRET_BYTES)
        self.own_secret = secrets.token_bytes(SECRET_BYTES)  # admits the host's own avatar, and is in no invite
        self.locked = False
        self.places: dict[int, Place] = {}
        self._seats, self._numbers = seats, count(1)
        self._told: dict[int, Member] = {}

    def knows(self, secret: bytes) -> bool:
        known = [self.secret, self.own_secret, *(place.token for place in self.places.values())]
        return any(hmac.compare_digest(secret, each) for each in known)

    def admit(self, hello: Hello) -> Place:
        """Give a guest a new place in the room, or the one that was kept while they were disconnected."""
        for place in self.places.values():
            if hmac.compare_digest(hello.secret, place.token):
                place.member = replace(place.member, status=hello.status, away=False)
                place.look.interrupt()
                return place
        if not self.knows(hello.secret):
            raise Refused("invite")
        hosting = hello.secret == self.own_secret
        if self.locked and not hosting:
            raise Refused("locked")
        if len(self.places) >= self._seats:
            raise Refused("full")
        profile = replace(hello.profile, name=self._unique(clean_name(hello.profile.name)))
        member = Member(next(self._numbers), profile, hello.status, hosting=hosting)
        place = self.places[member.number] = Place(member, Download(profile.look_bytes))
        return place

    def lose(self, place: Place, now_s: float) -> None:
        place.member, place.away_since_s = replace(place.member, away=True), now_s

    def expired(self, now_s: float) -> list[Place]:
        return [each for each in self.places.values() if each.member.away and now_s > each.away_since_s + KEEP_SEAT_S]

    def renew_secret(self) -> None:
        self.secret = secrets.token_bytes(SECRET_BYTES)

    def roster(self) -> Roster:
        return Roster(tuple(self.places), tuple(place.member for place in self.places.values()))

    def news(self) -> Roster | None:
        """The changes to the roster since the last call."""
        members = {number: place.member for number, place in self.places.items()}
        if members == self._told:
            return None
        changed = tuple(member for number, member in members.items() if self._told.get(number) != member)
        self._told = members
        return Roster(tuple(members), changed)

    def _unique(self, name: str) -> str:
        taken = {place.member.profile.name for place in self.places.values()}
        numbered = (f"{name[: MAX_NAME_LENGTH - 6].rstrip()} ({number})" for number in count(2))
        return name if name not in taken else next(each for each in numbered if each not in taken)
