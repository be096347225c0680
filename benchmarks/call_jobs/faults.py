"""Calls on bad networks, and with bad company."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack

from callbed.network import Machine, wait_for
from callbed.programs import JANUS_URL, Program, host, janus, join

from .camera import ROUTES, Setup, listed, measure, settle, summary

OUTAGE_S = 10.0


def transfer(setup: Setup) -> Iterator[str]:
    for kbit_s in (2000, 10000):
        with setup.network() as network:
            here, there = network.machine(), network.machine(delay_ms=15, kbit_s=kbit_s)
            sender = host(here, *setup.tracking())
            guest = join(there, "guest", setup.other_avatar(), *setup.tracking())
            guest.hears("You are in the call")
            wait_for(
                lambda guest=guest: any(peer["faces"] > 30 for peer in guest.stats()["peers"]), "faces", step_s=0.1
            )
            during = measure(0.8 * 40_000 / kbit_s - 1, guest)[0]
            settle(sender, guest)
            took_s = guest.stats()["peers"][0]["avatar_after_s"]
            yield f"{kbit_s // 1000} Mbit/s, 30 ms round trip: the avatar took {took_s:.1f} s"
            yield f"  meanwhile: {summary(during)}"
            yield f"  afterwards: {summary(measure(5, guest)[0])}"


def loss(setup: Setup) -> Iterator[str]:
    for voice in ((), ("--no-voice",)):
        with setup.network() as network:
            here, there = network.machine(), network.machine(delay_ms=50, jitter_ms=20)
            sender, guest = host(here, *setup.tracking(), *voice), join(there, "guest", *setup.drawing("guest"), *voice)
            settle(sender, guest)
            for machine in (here, there):
                machine.drop("numgen random mod 100 < 10")
            for part in range(1, 4):
                stats = measure(setup.seconds, guest)[0]
                lost = stats["peers"][0]["loss"]
                yield f"voice {'off' if voice else 'on'}, part {part}, loss {lost:.0%}: {summary(stats)}"


def outage(setup: Setup) -> Iterator[str]:
    for sfu in ((), ("--sfu", JANUS_URL)):
        with setup.network() as network:
            here, there = network.machine(), network.machine(delay_ms=15)
            if sfu:
                janus(here)
            programs = host(here, *setup.tracking(), *sfu), join(there, "guest", *setup.tracking())
            times_s = []
            for run in range(4):
                settle(*programs)
                times_s.append(_resumed_after_s(OUTAGE_S + run / 4, (here, there), programs))
            yield f"{'Janus' if sfu else 'mesh'}: face and voice back both ways after {listed(times_s)}"


def crash(setup: Setup) -> Iterator[str]:
    with setup.network() as network:
        sender = host(network.machine(), *setup.tracking())
        guest = join(network.machine(), "guest", *setup.tracking())
        settle(sender, guest)
        third = join(network.machine(), "third", "--headless", "--source", "demo", "--no-voice")
        settle(sender, guest, third, others=2)
        for state, number in (("well", signal.SIGCONT), ("stopped", signal.SIGSTOP), ("killed", signal.SIGKILL)):
            third.process.send_signal(number)
            yield f"the third is {state}; the host as the guest has it: {summary(measure(setup.seconds / 2, guest)[0])}"


def returning(setup: Setup) -> Iterator[str]:
    """All the routes' rooms sleep at once, since the wait is long."""
    with ExitStack() as stack:
        calls = {}
        for route in (each for each in setup.routes if each in ROUTES):
            network = stack.enter_context(setup.network())
            here, there = network.machine(), network.machine(delay_ms=15)
            sfu = ("--sfu", JANUS_URL) if route == "Janus" and janus(here) else ()
            options = *(("--headless",) if route == "forwarder" else setup.tracking()), *sfu
            keeper = host(here, *options, "--room", network.folder / "team.room")
            other = join(network.machine(), "other", *setup.tracking()) if route == "forwarder" else None
            settle(other or keeper, guest := join(there, "guest", *setup.tracking()))
            for whose, machine in (("guest", there), ("host", here)):
                machine.shell(f"ip address flush dev eth0; ip address add {machine.address}00/24 dev eth0")
                took_s = _flowing_after_s((other or keeper, guest))
                yield f"{route}: after a change of the {whose}'s address, {took_s:.2f} s"
                time.sleep(3)
            keeper.process.kill()
            keeper = host(here, *options, "--room", network.folder / "team.room", name="again")
            yield f"{route}: from the restarted host's opening, {_flowing_after_s((other or keeper, guest)):.2f} s"
            calls[route] = {"host": keeper, "guest": guest}, (other or keeper, guest)
        for whose in ("guest", "host"):
            for programs, _ in calls.values():
                os.killpg(programs[whose].process.pid, signal.SIGSTOP)  # with a host's forwarder
            time.sleep(setup.sleep_s)
            for route, (programs, pair) in calls.items():
                os.killpg(programs[whose].process.pid, signal.SIGCONT)
                yield f"{route}: after {setup.sleep_s:g} s of the {whose}'s sleep, {_flowing_after_s(pair):.2f} s"


def _resumed_after_s(seconds: float, machines: tuple[Machine, ...], programs: tuple[Program, ...]) -> float:
    for machine in machines:
        machine.drop("")
    time.sleep(seconds)
    for machine in machines:
        machine.drop(None)
    return _flowing_after_s(programs)


def _flowing_after_s(programs: tuple[Program, ...]) -> float:
    """How long it is until each gets the other's face and voice."""

    def counts() -> list[int]:
        peers = [(program.stats()["peers"] or [{}])[0] for program in programs]
        return [peer.get(key, 0) for peer in peers for key in ("faces", "voice_frames")]

    def flowing() -> bool:
        now = counts()
        least[:] = map(min, least, now)  # the counts of someone who has come back start again
        return all(count > before + 3 for count, before in zip(now, least, strict=True))

    began_s, least = time.monotonic(), counts()
    wait_for(flowing, "the call to resume")
    return time.monotonic() - began_s
