"""Two people on a sound network."""

import time
from collections.abc import Iterator

from callbed.network import Machine
from callbed.programs import host, join, screen, scripted

from .camera import Setup, listed, measure, settle, summary

LOOPBACK = "--address", "127.0.0.1"


def wire(setup: Setup) -> Iterator[str]:
    with setup.network() as network:
        here, there = network.machine(), network.machine()
        programs = host(here, *setup.tracking()), join(there, "guest", *setup.tracking())
        settle(*programs)
        first, began_s = there.counted_bytes(), time.monotonic()
        at_host, at_guest = measure(setup.seconds, *programs)
        last, lasted_s = there.counted_bytes(), time.monotonic() - began_s
        for way, stats, bytes_ in (
            ("host to guest", at_guest, last[0] - first[0]),
            ("guest to host", at_host, last[1] - first[1]),
        ):
            peer = stats["peers"][0]
            yield (
                f"{way}: {bytes_ / 125 / lasted_s:.1f} kbit/s with Ethernet headers; "
                f"face {peer['faces']:.1f} Hz, voice {peer['voice_bytes'] / 125:.1f} kbit/s"
            )


def body(setup: Setup) -> Iterator[str]:
    """A scripted guest speaks and sends thirty packets a second, however busy the machine is."""
    for options in ((), ("--body",)):
        with setup.network() as network:
            here = network.machine()
            listener = host(here, "--headless", "--source", "none")
            scripted(network.machine(), "guest", 1, *options)
            settle(listener)
            first, began_s = here.counted_bytes()[0], time.monotonic()
            peer = measure(setup.seconds, listener)[0]["peers"][0]
            kbit_s = (here.counted_bytes()[0] - first) / 125 / (time.monotonic() - began_s)
            yield f"{kbit_s:.1f} kbit/s on the wire; face {peer['faces']:.1f} Hz, body {peer['bodies']:.1f} Hz"


def delay(setup: Setup) -> Iterator[str]:
    for voice in (("--no-voice",), ()):
        for window in (False, True):
            with setup.network() as network:
                machine = Machine(network)
                sender = host(machine, *LOOPBACK, *voice, *(setup.tracking() if window else setup.drawing("host")))
                options = ("--source", setup.camera, "--no-body") if window else setup.drawing("guest")
                guest = join(machine, "guest", *options, *voice, **(screen(machine) if window else {}))
                settle(sender, guest)
                how = "the guest in a window" if window else "both draw headless"
                yield f"voice {'off' if voice else 'on'}, {how}: {summary(measure(setup.seconds, guest)[0])}"


def joining(setup: Setup) -> Iterator[str]:
    with setup.network() as network:
        machine = Machine(network)
        sender, times_s = host(machine, *LOOPBACK, *setup.tracking()), []
        avatar = setup.other_avatar()
        for run in range(5):
            began_s = time.monotonic()
            guest = join(machine, f"guest{run}", avatar, *setup.drawing("guest"))
            guest.sees()
            times_s.append(time.monotonic() - began_s)
            guest.finish()
            sender.hears("has left", run + 1)
        yield f"from starting `join` to the host's avatar, drawn and moving: {listed(times_s)}"


def long(setup: Setup) -> Iterator[str]:
    """The host tracks and speaks; the guest listens, draws, and answers with the demo's face."""
    with setup.network() as network:
        drawing = "--headless", "--source", "demo", "--size", "320x180", "--out", setup.folder / "long.png"
        programs = host(network.machine(), *setup.tracking()), join(network.machine(), "guest", *drawing)
        settle(*programs)
        yield f"at the start: host {programs[0].megabytes:.1f} MB, guest {programs[1].megabytes:.1f} MB"
        for step in range(1, 7):
            stats = measure(10 * setup.minutes, programs[1])[0]
            yield (
                f"to {step * setup.minutes / 6:.0f} min: host {programs[0].megabytes:.1f} MB, "
                f"guest {programs[1].megabytes:.1f} MB; {summary(stats)}"
            )
