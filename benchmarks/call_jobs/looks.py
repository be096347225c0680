"""How long avatars take to reach a guest on a bad link, and to come from there."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from callbed.network import Network, wait_for
from callbed.programs import Program, host, scripted

from .camera import Setup

# The round trip in ms, the loss each way in per cent, kbit/s or 0, whether UDP passes, and how long to wait.
LINKS = (
    (150, 5, 0, True, 60),
    (300, 5, 0, True, 60),
    (150, 20, 0, True, 25),
    (150, 0, 200, True, 25),
    (150, 5, 0, False, 25),
)


def arrival(setup: Setup) -> Iterator[str]:
    for link in LINKS:
        with setup.network() as network:
            yield join_by(network, *link)


def join_by(network: Network, trip_ms: int, loss_percent: int, kbit_s: int, udp: bool, wait_s: float) -> str:
    """A guest joins one who has a good link. Both speak throughout, and each is timed from when the newcomer dials."""
    here, there = network.machine(), network.machine(delay_ms=trip_ms // 2, kbit_s=kbit_s)
    host(here, "--headless")
    (resident := scripted(network.machine(), "resident", 1, "--watch", 1)).hears("All have joined")
    lost = f"meta protocol ip numgen random mod 100 < {loss_percent}"
    here.drop(f"ip saddr {there.address} {lost}")
    there.drop(lost if udp else f"meta l4proto udp drop; {lost}")
    (newcomer := scripted(there, "newcomer", 1, "--watch", 2)).hears("joining")
    with suppress(TimeoutError):
        wait_for(lambda: "whole" in newcomer.said and "whole" in resident.said, "the looks", wait_s, step_s=0.2)
    began_s = float(re.findall(r"joining (\S+)", newcomer.said)[0])

    def seen(program: Program) -> str:
        times = dict(re.findall(r"^(face|whole) (\S+)", program.said, re.MULTILINE))
        return ", ".join(
            f"{stage} after {float(times[stage]) - began_s:.1f} s" if stage in times else f"no {stage} in {wait_s} s"
            for stage in ("face", "whole")
        )

    link = f"{trip_ms} ms, {loss_percent}% loss" + f", {kbit_s} kbit/s" * bool(kbit_s) + ", no UDP" * (not udp)
    failure = f"; it failed: {newcomer.said[-200:]}" * (newcomer.process.poll() is not None)
    return f"{link}: sees {seen(newcomer)}; is seen: {seen(resident)}; load {os.getloadavg()[0]:.1f}{failure}"
