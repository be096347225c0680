"""Many guests in one process. They use the real client, but replay stored faces and voice, and draw nothing."""

import argparse
import asyncio
import secrets
import signal
from dataclasses import replace
from time import monotonic, perf_counter

import numpy as np
from msgspec import structs
from visavis.capture.audio.blocks import BLOCK, BLOCK_S, RATE
from visavis.runtime import Drive, open_avatar
from visavis.runtime.call.call import connect, packed_look
from visavis.runtime.call.client import Client
from visavis.runtime.net.connection import EventLoopThread
from visavis.runtime.net.invite import Invite, Manner
from visavis.runtime.net.messages import Status
from visavis.runtime.net.voice import VoiceEncoder
from visavis.scene.presence import pack

TURN_S = 5.0


def babble(seconds: float) -> np.ndarray:
    """Int16 samples that sound like vowels at the pace of syllables, with no pause."""
    time_s, random = np.arange(round(seconds * RATE)) / RATE, np.random.default_rng(0)
    knots_s = np.arange(0, seconds + 0.2, 0.12)
    pitch, formant, loudness = (
        np.interp(time_s, knots_s, random.uniform(*ends, len(knots_s))) for ends in ((95, 170), (400, 1800), (0.25, 1))
    )
    phase = 2 * np.pi * np.cumsum(pitch) / RATE
    sound = sum(np.sin(n * phase) / n * (0.3 + 2 * np.exp(-(((n * pitch - formant) / 250) ** 2))) for n in range(1, 30))
    return (5000 * loudness * (sound + 0.05 * random.standard_normal(len(time_s)))).astype(np.int16)


async def perform(clients: list[Client], packets: list[bytes], frames: list[bytes], speakers: int) -> None:
    """They take turns to speak, `speakers` at a time. Each has its own phase, as separate cameras would."""
    began_s, sent, blocks = perf_counter(), {}, 0
    while True:
        await asyncio.sleep(BLOCK_S / 4)
        elapsed_s = perf_counter() - began_s
        due, blocks = range(blocks, int(elapsed_s / BLOCK_S))[-10:], int(elapsed_s / BLOCK_S)
        for index, client in enumerate(clients):
            speaking = (index + int(elapsed_s / TURN_S) * speakers) % len(clients) < speakers
            if (frame := int(30 * elapsed_s + index / len(clients))) != sent.get(index):
                sent[index], packet = frame, packets[(frame + 37 * index) % len(packets)]
                client.media.send_face(round(1000 * client.now_s()).to_bytes(4, "little") + packet[4:], speaking)
                if not frame % 10:
                    recorders = (number for number, peer in client.peers.items() if peer.member.status.recording)
                    client.set_status(Status(recordable_by=tuple(recorders)))
            for block in due if speaking else ():
                client.media.send_voice(
                    client.clock.room_s(began_s + block * BLOCK_S), frames[block % len(frames)], True
                )


async def watch(client: Client) -> None:
    """Say when each of the others could first be drawn moving, and when whole, by a clock that processes share."""
    said = set()
    while True:
        await asyncio.sleep(0.02)
        for peer in client.peers.values():
            for stage, look in (("face", peer.shown), ("whole", peer.look)):
                if look and peer.faces and (peer, stage) not in said:
                    said.add((peer, stage))
                    print(stage, monotonic(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("invite")
    parser.add_argument("count", type=int)
    parser.add_argument("--speakers", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--distinct", action="store_true", help="give each a look of its own, to be sent and held")
    parser.add_argument("--body", action="store_true", help="send a body with each face")
    parser.add_argument("--watch", type=int, metavar="SEED", help="wear a look of this tint, and fetch the others'")
    given = parser.parse_args()
    signal.alarm(given.seconds)
    with Drive(source=None) as drive:
        packets = [
            pack(replace(presence, body=presence.whole_body() if given.body else None))
            for moment in drive.moments(10)
            for presence in moment.presences.values()
        ]
    encoder, avatar = VoiceEncoder(), open_avatar()
    frames = [encoder.encode(block, 0) for block in babble(3).reshape(-1, BLOCK)]
    background, clients, look = EventLoopThread("scripted"), [], avatar.shown
    for index in range(given.count):
        if given.distinct or given.watch:
            tint = np.random.default_rng(given.watch or index).uniform(0.8, 1, 3)
            avatar = replace(avatar, styled=replace(look, texture=(look.texture * tint).astype(np.uint8)))
        if given.distinct or not index:
            profile, data = packed_look(avatar, Manner())
        profile = structs.replace(profile, name=f"Sender {index + 1}", key=secrets.token_bytes(32))
        client = Client(Invite.read(given.invite), profile, data, background, lambda _: None)
        if given.watch:
            background.soon(background.start, watch(client))
            print("joining", monotonic(), flush=True)
        else:
            client.looks.fetch = lambda _: None
        background.wait(connect(client, listening=bool(given.watch)))
        clients.append(client)
        if not index:
            background.soon(lambda: background.start(perform(clients, packets, frames, given.speakers)))
    print("All have joined", flush=True)
    while not (background.failure or all(client.ended for client in clients)):
        background.wait(asyncio.sleep(0.5))
    background.close()
    if background.failure:
        raise background.failure


if __name__ == "__main__":
    main()
