"""Calls through Caddy, with all UDP blocked."""

import time
from collections.abc import Iterator

from callbed.network import Machine
from callbed.programs import Program, caddy, join, standing_room

from .camera import Setup, listed, measure, settle, summary

LOSS = "numgen random mod 100 < 2"


def walled_room(server: Machine) -> Program:
    server.shell("nft 'table inet wall { chain in { type filter hook input priority 0; meta l4proto udp drop; }; }'")
    caddy(server)
    return standing_room(server)


def walled(setup: Setup) -> Iterator[str]:
    """Two guests of a standing room. One is 30 ms from it by the round trip, and the loss is there, both ways."""
    with setup.network() as network:
        server, here, there = network.machine(), network.machine(), network.machine(delay_ms=15)
        keeper, sender, times_s = walled_room(server), join(here, "sender", *setup.tracking()), []
        sender.hears("You are in the call")
        for run in range(4):
            began_s = time.monotonic()
            guest = join(there, f"guest{run}", *setup.tracking())
            guest.sees()
            times_s.append((time.monotonic() - began_s, guest.stats()["peers"][0]["avatar_after_s"]))
            if run < 3:
                guest.finish()
                sender.hears("has left", run + 1)
        whole, admitted = (listed(each) for each in zip(*times_s, strict=True))
        yield f"from starting `join` to a moving face: {whole}; of that, after admission: {admitted}"
        settle(guest)
        before, _ = there.counted_bytes(), keeper.usage.cpu_percent()
        yield f"no loss: {summary(measure(setup.seconds, guest)[0])}"
        got, sent = (
            (now - then) / setup.seconds / 125 for now, then in zip(there.counted_bytes(), before, strict=True)
        )
        yield f"  {got:.0f} kbit/s down, {sent:.0f} up; the host takes {keeper.usage.cpu_percent():.0f}% of a core"
        there.drop(LOSS)
        server.drop(f"ip saddr {there.address} {LOSS}")
        for part in range(1, 4):
            yield f"2% loss, part {part}: {summary(measure(setup.seconds, guest)[0])}"
        there.drop("")
        time.sleep(2)
        there.drop(LOSS)
        time.sleep(5)
        yield f"from 5 s after an outage of 2 s: {summary(measure(setup.seconds / 2, guest)[0])}"
    yield from _losing_udp(setup)


def _losing_udp(setup: Setup) -> Iterator[str]:
    with setup.network() as network:
        server, here, there = network.machine(), network.machine(), network.machine(delay_ms=15)
        caddy(server)
        standing_room(server)
        settle(join(here, "sender", *setup.tracking()), guest := join(there, "guest", *setup.tracking()))
        relayed = guest.stats(restart=True)["peers"][0]["relayed_packets"]
        time.sleep(2)
        if guest.stats()["peers"][0]["relayed_packets"] != relayed:
            raise RuntimeError("the call is not on UDP")
        there.drop("meta l4proto udp")
        time.sleep(10)
        yield f"when UDP stops during a call, the face freezes for {guest.stats()['peers'][0]['longest_freeze_ms']} ms"
