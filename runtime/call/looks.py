"""Fetches the others' looks from the host, one after another, and keeps them in memory."""

import asyncio
import hashlib
from collections.abc import Callable, Mapping
from time import perf_counter

import numpy as np

from ...models.face.decoder import FaceDecoder
from ...render.coarse import COARSEST, faces_at
from ...scene.avatar import Look
from ...scene.avatar_file import look_from_bytes
from ...scene.character.value import Character
from ...scene.errors import VisavisError
from ...scene.presence import LATENT_SIZE
from .background import Background
from .messages import Message, Piece, Profile
from .peer import Peer
from .transfer import Download, Window

REACH_M, AREA_M2 = 0.8, 8  # far past any bust and any body; a larger one could hide the room, or take seconds to draw
CHARACTER_AREA_M2 = 60  # hair and clothes come in many layers


def checked_look(data: bytes, profile: Profile) -> Look | Character:
    if hashlib.sha256(data).digest() != profile.look_digest:
        raise VisavisError(f"{profile.name}: the avatar was damaged on its way")
    look = look_from_bytes(data, profile.name)
    if isinstance(look, Character):
        _check_area(look.figure.vertices, look.figure.faces, CHARACTER_AREA_M2, profile.name)
        return look
    decoder = FaceDecoder(look)
    for latent in np.random.default_rng().uniform(-1, 1, (3, LATENT_SIZE)) * [[0], [1], [2]]:
        vertices = decoder.decode(latent, np.array([0, 0, 1])).vertices
        if not (abs(vertices) < REACH_M).all():
            raise VisavisError(f"{profile.name}: the avatar reaches more than {REACH_M} m from its eyes")
        points = np.r_[vertices, look.figure.vertices[len(vertices) :]]
        _check_area(points, np.r_[look.faces, look.figure.faces], AREA_M2, profile.name)
    for level in range(1, COARSEST + 1):  # here it holds up no frame
        faces_at(look, level)
    return look


def _check_area(points: np.ndarray, faces: np.ndarray, most_m2: float, name: str) -> None:
    a, b, c = points[faces.T]
    if np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2 > most_m2:
        raise VisavisError(f"{name}: the avatar has more than {most_m2} square metres of surface")


class Looks:
    def __init__(self, background: Background, send: Callable[[Message], None], say: Callable[[str], None]) -> None:
        self.own: tuple[bytes, Look | Character] | None = None  # with its digest
        self._background, self._send, self._say = background, send, say
        self._downloads: dict[int, Download] = {}
        self._window = Window()

    def interrupt(self) -> None:
        self._window = Window()
        for download in self._downloads.values():
            download.interrupt()

    def take(self, piece: Piece, peers: Mapping[int, Peer]) -> None:
        download = self._downloads.get(piece.owner)
        if download and download.take(piece, self._window, perf_counter()):
            peers[piece.owner].look_share = len(download.data) / download.size
            if download.complete:
                self._background.start(self._unpack(peers[piece.owner], bytes(self._downloads.pop(piece.owner).data)))
            self.fetch(peers)

    def fetch(self, peers: Mapping[int, Peer]) -> None:
        """Ask for more, if there is room under way. Call it whenever the roster changes."""
        self._downloads = {number: each for number, each in self._downloads.items() if number in peers}
        known = {peer.member.profile.look_digest: peer.look for peer in peers.values() if peer.look}
        known |= [self.own] if self.own else []
        wanted = []
        for number, peer in peers.items():
            if not peer.look and (look := known.get(peer.member.profile.look_digest)):
                peer.look, peer.look_share = look, 1.0
                self._downloads.pop(number, None)
            elif peer.look_share < 1:
                download = self._downloads.setdefault(number, Download(peer.member.profile.look_bytes))
                wanted += [(number, download)] * (len(download.data) < peer.member.stocked)
        # One whose owner sends slowly holds up nobody else's.
        if chosen := next((each for each in wanted if each[1].under_way), wanted[0] if wanted else None):
            number, download = chosen
            for pull in download.pulls(number, peers[number].member.stocked, self._window, perf_counter()):
                self._send(pull)

    async def _unpack(self, peer: Peer, data: bytes) -> None:
        try:
            peer.look = await asyncio.to_thread(checked_look, data, peer.member.profile)
        except VisavisError as error:
            self._say(f"{error}; a plain figure takes its place.")
