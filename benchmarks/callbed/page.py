"""A guest's page as a script, which speaks to a seat as `runtime/web/page` does.

As a program, given a link's file and a name, it joins, talks and moves, and counts its pictures without decoding them.
"""

import json
import ssl
import struct
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from itertools import count

import av
import numpy as np
import opuslib_next as opus
from visavis.capture.audio.blocks import BLOCK, RATE
from visavis.runtime import Invite
from visavis.runtime.net.connection import EventLoopThread
from visavis.runtime.web import protocol as p
from visavis.scene.storage.files import asset
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from .network import wait_for
from .scripted import babble

FACES = np.load(asset("demo_input.npz"))["landmarks"].astype(np.float32)
UNCHECKED = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
UNCHECKED.check_hostname, UNCHECKED.verify_mode = False, ssl.CERT_NONE
PART_BYTES = 24_000
# Not the library's threaded client, which reads and writes TLS at once, and so loses one request in several hundred.
_loop = cache(lambda: EventLoopThread("pages"))


def record(kind, body=b""):
    return kind + struct.pack("<H", len(body)) + body


def order(kind, **facts):
    return record(p.ORDER, json.dumps({"type": kind, **facts}).encode())


def upload(kind, data):
    starts = range(0, len(data), PART_BYTES)
    return [record(kind if start == starts[-1] else p.PART, data[start : start + PART_BYTES]) for start in starts]


def whole_face(landmarks, stamp_ms=0):
    return struct.pack("<IHH", stamp_ms, 640, 640) + np.rint(8 * landmarks).astype("<i2").tobytes()


def vp8(*pictures):
    encoder = av.CodecContext.create("libvpx", "w")
    (encoder.height, encoder.width, _), encoder.pix_fmt = pictures[0].shape, "yuv420p"
    frames = [av.VideoFrame.from_ndarray(each, "rgb24") for each in pictures]
    return [bytes(packet) for frame in [*frames, None] for packet in encoder.encode(frame)]


class ScriptedPage:
    def __init__(self, invite, keys=None, ticket="", codec="h264", decoding=True):
        self.news, self.picture, self.pictures, self.closed = [], None, 0, threading.Event()
        self._decoder = av.CodecContext.create(codec, "r") if decoding else None
        _loop().wait(self._open(f"wss://{invite.place}/seat"))
        self.send(f"{keys or invite.keys} {ticket}", order("Show", codec=codec, aspect=16 / 9, visible=True))

    def send(self, *messages):
        _loop().wait(self._send(*messages))

    def join(self, name="Bea", look="lee", **switches):
        self.send(order("Join", name=name, look=look, **{"muted": False, "camera": True, "stay_out": False} | switches))
        return self

    def told(self, kind, holds=lambda news: True):
        """Wait for such news, and return the latest."""

        def found():
            return [each for each in self.news if each["type"] == kind and holds(each)]

        wait_for(lambda: self.closed.is_set() or found(), kind, 120)
        assert found(), self.news
        return found()[-1]

    @property
    def ticket(self):
        return self.told("seated", lambda news: news["ticket"])["ticket"]

    def close(self):
        _loop().wait(self._socket.close())

    async def _open(self, url):
        self._socket = await connect(url, ssl=UNCHECKED, proxy=None, open_timeout=None, ping_interval=None)
        _loop().start(self._listen())

    async def _send(self, *messages):
        with suppress(ConnectionClosed):
            for message in messages:
                await self._socket.send(message)

    async def _listen(self):
        seen = bytes(4)
        with suppress(ConnectionClosed):
            async for message in self._socket:
                kind, body = message[:1], message[1:]
                if kind == p.NEWS:
                    self.news.append(json.loads(body))
                elif kind == p.KEY_PICTURE or (kind == p.PICTURE and self.pictures):
                    seen, self.pictures = body[:4], self.pictures + 1
                    self.picture = self._decoder and self._decoder.decode(av.Packet(body[4:]))[0]
                if kind != p.SOUND:
                    await self._send(record(p.CLOCK, p.stamp_of(time.monotonic()) + seen))
        self.closed.set()


if __name__ == "__main__":
    page = ScriptedPage(Invite.read(sys.argv[1]), decoding=False).join(*sys.argv[2:])
    encoder, began_s = opus.Encoder(RATE, 1, opus.APPLICATION_VOIP), time.monotonic()
    voice = [encoder.encode(each.tobytes(), 2 * BLOCK) for each in babble(4).reshape(-1, 2 * BLOCK)]
    for step in count():
        time.sleep(max(began_s + step / 25 - time.monotonic(), 0))
        sent = [record(p.VOICE, p.stamp_of(step / 25) + voice[step % len(voice)])]
        for frame in range(step * 6 // 5, (step + 1) * 6 // 5):
            sent.append(
                record(p.WHOLE_FACE, whole_face(FACES[frame % len(FACES)], round(1000 * (began_s + frame / 30))))
            )
        page.send(b"".join(sent))
        if step % 5 == 0:
            print(time.monotonic(), page.pictures, flush=True)
