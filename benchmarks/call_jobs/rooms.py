"""Calls through real servers."""

import time
from collections.abc import Iterator

import numpy as np
from callbed.programs import JANUS_URL, coturn, host, janus, join, scripted

from .camera import Setup, measure, settle, spread, summary

SPEAKERS = 2


def relay(setup: Setup) -> Iterator[str]:
    with setup.network() as network:
        here, there, server = (network.machine() for _ in range(3))
        for machine, other in ((here, there), (there, here)):
            machine.drop(f"ip saddr {other.address} ip protocol udp")
        sender = host(here, *setup.tracking(), "--turn", f"turn:{server.address}", VISAVIS_TURN_SECRET=coturn(server))
        guest = join(there, "guest", *setup.drawing("guest"))
        settle(sender, guest)
        before = sum(server.counted_bytes())
        yield summary(measure(setup.seconds, guest)[0])
        yield f"coturn took in and sent {(sum(server.counted_bytes()) - before) / 125 / setup.seconds:.0f} kbit/s"


def crowd(setup: Setup) -> Iterator[str]:
    for count in setup.senders:
        with setup.network() as network:
            server, crowded, there = (network.machine() for _ in range(3))
            sfu, keeper = janus(server), host(server, "--headless", "--sfu", JANUS_URL)
            senders = scripted(crowded, "senders", count, "--speakers", SPEAKERS, "--distinct")
            senders.hears("All have joined", seconds=300)
            began_s = time.monotonic()
            guest = join(there, "guest", *setup.drawing(f"room{count}"), "--layout", "table")
            guest.sees(count, seconds=300)
            yield f"{count} senders, each with its own look: all moving after {time.monotonic() - began_s:.0f} s"
            settle(guest, others=count)
            others = {"Janus": sfu, "the host": keeper.usage, "the senders": senders.usage}
            for usage in others.values():
                usage.cpu_percent()
            first, began_s = np.array(there.counted_bytes()), time.monotonic()
            stats = measure(setup.seconds, guest)[0]
            down, up = (there.counted_bytes() - first) / 125 / (time.monotonic() - began_s)
            shares = ", ".join(f"{name} {usage.cpu_percent():.0f}%" for name, usage in others.items())
            yield from _describe_crowd(stats)
            yield f"  of a core: the client {stats['cpu']:.0f}%, {shares}"
            yield f"  the client: {down:.0f} kbit/s down, {up:.0f} up, {guest.megabytes:.0f} MB"
            yield f"  the host: {keeper.megabytes:.0f} MB"


def _describe_crowd(stats: dict) -> Iterator[str]:
    faces, voice, concealed = (
        np.array([peer[key] for peer in stats["peers"]]) for key in ("faces", "voice_frames", "concealed_voice_frames")
    )
    yield f"  faces arrive at {faces.min():.1f} Hz or more (median {np.median(faces):.1f})"
    yield f"  {stats['drawn_frames']:.1f} pictures and {stats['redrawn_cards']:.0f} redrawn cards a second"
    yield (
        f"  {voice.sum() / 50:.1f} voices, {concealed.sum() / max(voice.sum(), 1):.1%} concealed, "
        f"{spread(stats['voice_latency_ms'])}; lips from voice {spread(stats['lips_from_voice_ms'])}"
    )
