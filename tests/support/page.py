"""A guest's page as a script, which speaks to a seat as `runtime/web/page` does."""

import json
import ssl
import struct
import threading
import time
from contextlib import suppress

import av
import numpy as np
from callbed.network import wait_for
from visavis.runtime.web import protocol as p
from visavis.scene.storage.files import asset
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

FACES = np.load(asset("demo_input.npz"))["landmarks"].astype(np.float32)
UNCHECKED = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
UNCHECKED.check_hostname, UNCHECKED.verify_mode = False, ssl.CERT_NONE
PART_BYTES = 24_000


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
    def __init__(self, host, keys=None, ticket="", codec="h264"):
        self.news, self.picture, self.sounds, self.closed = [], None, 0, threading.Event()
        self._socket = connect(f"wss://{host.invite.place}/seat", ssl=UNCHECKED, proxy=None).__enter__()
        self._decoder = av.CodecContext.create(codec, "r")
        self.send(f"{keys or host.invite.keys} {ticket}", order("Show", codec=codec, aspect=16 / 9, visible=True))
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, *messages):
        with suppress(ConnectionClosed):
            for message in messages:
                self._socket.send(message)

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
        self._socket.close()

    def _listen(self):
        seen = bytes(4)
        with suppress(ConnectionClosed):
            for message in self._socket:
                kind, body = message[:1], message[1:]
                if kind == p.NEWS:
                    self.news.append(json.loads(body))
                elif kind == p.KEY_PICTURE or (kind == p.PICTURE and self.picture):
                    seen, self.picture = body[:4], self._decoder.decode(av.Packet(body[4:]))[0]
                self.sounds += kind == p.SOUND
                self.send(record(p.CLOCK, p.stamp_of(time.monotonic()) + seen))
        self.closed.set()
