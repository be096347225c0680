"""Downloads over simulated paths, and a lane through a real forwarder."""

import asyncio
import heapq
import socket
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from visavis.runtime.net.forwarder import Forwarder, check_for
from visavis.runtime.net.link import MAX_SEALED_BYTES
from visavis.runtime.net.messages import BLOCK_BYTES, MAX_DATAGRAM_BYTES, MESH_SEATS, Datagram, Lane, Piece, Pull
from visavis.runtime.net.timing import LOST_BYTES_A_SECOND, CongestionWindow
from visavis.runtime.net.transfer.courier import Courier, LaneEnd
from visavis.runtime.net.transfer.download import Download, answer


class Path:
    """A bottleneck on the way down, random loss of datagrams both ways, and a WebSocket that keeps its order."""

    def __init__(self, bytes_s, trip_s, jitter_s=0.0, loss=0.0, udp=lambda now_s: True, buffer_s=1.0, nap_s=1e-9):
        self.nap_s = nap_s
        self.__dict__.update(bytes_s=bytes_s, trip_s=trip_s, jitter_s=jitter_s, loss=loss, udp=udp, buffer_s=buffer_s)
        self.random, self.arriving, self.waits_s, self.order = np.random.default_rng(0), [], [], count()
        self.now_s = self.free_s = self.due_s = self.sent = self.dropped = self.streamed = 0

    def fetch(self, size):
        """The seconds that it takes."""
        self.data, download = self.random.bytes(size), Download(size)
        courier = Courier(self.carry, lambda piece: download.take(piece, self.now_s))
        courier.lane, courier.trip_s = SimpleNamespace(ready=True, send=self.carry), self.trip_s
        while not download.complete and self.now_s < 300:
            courier.pull([(download, 1, size)], self.now_s)
            if self.arriving and self.arriving[0][0] < self.now_s + 0.05:
                self.now_s, _, piece, by_udp = heapq.heappop(self.arriving)
                courier.take_datagram(piece, self.now_s) if by_udp else download.take(piece, self.now_s)
            else:
                self.now_s += 0.05
        assert download.data == self.data
        return self.now_s

    def carry(self, pull):
        if pull.by_udp and (self.random.random() < self.loss or not self.udp(self.now_s)):
            return
        for piece in answer(pull, self.data):
            self.sent, self.streamed = self.sent + len(piece.data), self.streamed + len(piece.data) * (not pull.by_udp)
            if pull.by_udp and self.free_s - self.now_s > self.buffer_s:
                self.dropped += len(piece.data)
                continue
            self.waits_s.append(max(self.free_s - self.now_s, 0))
            self.free_s = max(self.free_s, self.now_s) + len(piece.data) / self.bytes_s
            due_s = self.free_s + self.trip_s + self.random.uniform(0, self.jitter_s)
            due_s += -due_s % self.nap_s  # a busy machine reads only now and then
            if not pull.by_udp:
                due_s = self.due_s = max(due_s, self.due_s)
            if not pull.by_udp or self.random.random() >= self.loss:
                heapq.heappush(self.arriving, (due_s, next(self.order), piece, pull.by_udp))


@pytest.mark.parametrize("bytes_s", [125e3, 1250e3, 12500e3])
@pytest.mark.parametrize(("trip_s", "jitter_s"), [(0.002, 0), (0.1, 0), (0.06, 0.08)])
def test_a_download_over_tcp_fills_a_bottleneck_but_not_its_queue(bytes_s, trip_s, jitter_s):
    path = Path(bytes_s, trip_s, jitter_s, udp=lambda _: False)
    assert path.fetch(5_000_000) < 1.5 * 5e6 / bytes_s + 60 * (trip_s + jitter_s)
    assert np.median(path.waits_s) < 0.05


@pytest.mark.parametrize(
    ("path", "size", "most_s"),
    [
        ({"bytes_s": 1250e3, "trip_s": 0.15, "loss": 0.05}, 5_500_000, 40),
        ({"bytes_s": 1250e3, "trip_s": 0.3, "loss": 0.05}, 5_500_000, 40),
        ({"bytes_s": 1250e3, "trip_s": 0.1, "jitter_s": 0.04, "loss": 0.05}, 5_500_000, 40),
        ({"bytes_s": 1250e3, "trip_s": 0.06, "jitter_s": 0.08}, 5_000_000, 25),
        ({"bytes_s": 1250e3, "trip_s": 0.15, "loss": 0.2}, 100_000, 10),
        ({"bytes_s": 250e3, "trip_s": 0.15, "loss": 0.05}, 2_000_000, 15),
        ({"bytes_s": 10e3, "trip_s": 0.15}, 200_000, 40),
    ],
)
def test_datagrams_get_through_loss_with_a_short_queue_and_little_waste(path, size, most_s):
    path = Path(**path)
    assert path.fetch(size) < most_s
    assert np.median(path.waits_s) < 0.05 and path.sent < 1.2 * size / (1 - path.loss) and path.streamed < 20_000


def test_a_busy_machine_is_no_slower_by_udp_than_by_tcp():
    by_udp, by_tcp = (Path(1250e3, 0.03, nap_s=0.15, udp=lambda _, on=on: on).fetch(1_000_000) for on in (True, False))
    assert by_udp < 1.1 * by_tcp


def test_a_short_buffer_is_not_flooded():
    path = Path(250e3, 0.1, buffer_s=0.01)
    assert (took_s := path.fetch(3_000_000)) < 40 and path.dropped < 1.1 * LOST_BYTES_A_SECOND * took_s


def test_a_download_turns_to_tcp_while_udp_is_blocked_and_then_back():
    path = Path(250e3, 0.1, udp=lambda now_s: not 2 < now_s < 8)
    assert path.fetch(4_000_000) < 40 and 100_000 < path.streamed < 1_500_000


def test_a_download_takes_only_what_it_asked_for_in_any_order_and_resumes():
    data, download = bytes(range(256)) * 20, Download(5120)
    first, second, *_ = download.pulls(1, 5120, CongestionWindow(), 0)
    for stray in (Piece(1, 0, data), Piece(1, 1, data[:899]), Piece(1, 0, b"short"), Piece(1, 0, data[:900], 0, 9)):
        assert not download.take(stray, 1)
    assert download.take(*answer(second, data), 1) and not download.data
    assert download.take(*answer(first, data), 1) and download.take(Piece(1, 0, bytes(900)), 1)
    assert download.data == data[:1800]
    assert download.pulls(1, 5120, CongestionWindow(), 2)[0].offset == 1800


def test_the_largest_piece_fits_a_sealed_datagram():
    piece = Piece(2**31 - 1, 2**24, bytes(BLOCK_BYTES), 2**31 - 1, 1e9)
    relayed = Datagram("screen", bytes(MAX_DATAGRAM_BYTES), (2**31 - 1,) * MESH_SEATS, deaf=True)
    assert max(len(msgspec.msgpack.encode(each)) for each in (piece, relayed)) + 6 + 16 <= MAX_SEALED_BYTES


@pytest.mark.slow
@pytest.mark.parametrize("guest", ["honest", "wrong secret", "deaf"])
def test_a_lane_serves_only_a_guest_who_has_the_secret_and_hears_the_host(guest):
    pull, heard = Pull(1, 0, 900, by_udp=True), []

    async def talk(port):
        lane = Lane(port, "name", bytes(32))
        theirs = msgspec.structs.replace(lane, secret=b"x" * 32) if guest == "wrong secret" else lane
        with (
            closing(LaneEnd(lane, "127.0.0.1", True, heard.append)) as near,
            closing(LaneEnd(theirs, "127.0.0.1", False, heard.append)) as far,
            socket.socket(type=socket.SOCK_DGRAM) as stranger,
        ):
            if guest == "deaf":  # as one who forged their address, and must guess the nonce
                far.receive(check_for("name", "namehost") + bytes(16))
            async with asyncio.timeout(30):
                while not (near.ready and far.ready):
                    await asyncio.sleep(0.01)
                for step in count():
                    far.send(pull)
                    stranger.sendto(b"V" + bytes(step % 100), ("127.0.0.1", port))
                    await asyncio.sleep(0.01)
                    if heard or (guest != "honest" and step > 20):
                        return

    with closing(Forwarder(0)) as forwarder:
        forwarder.allow("name")
        asyncio.run(talk(forwarder.port))
    assert set(heard) == ({pull} if guest == "honest" else set())


def test_a_datagram_takes_the_lane_only_while_the_other_end_is_heard_on_it():
    tcp, udp, datagram, crowded = [], [], Datagram("screen", b"", (2,)), Datagram("screen", b"", tuple(range(1, 100)))
    (courier := Courier(tcp.append, None)).deliver(datagram, 10)
    courier.lane = SimpleNamespace(ready=True, heard_s=10, send=udp.append)
    for message, now_s in ((datagram, 10.5), (crowded, 10.3)):
        courier.deliver(message, now_s)
    assert tcp == [datagram, datagram, crowded] and not udp
    courier.deliver(datagram, 10.3)
    assert len(tcp) == 3 and udp == [datagram]
