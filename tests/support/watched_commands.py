"""Runs every command, and prints as JSON where each one sent packets. test_connections.py runs it.

It needs a network namespace of its own, in which it makes every address its own. So a program finds a route to
anywhere, nothing can leave, and each attempt is seen: by Python, native code or a child process alike.
Its arguments are the data folder, and perhaps --whole, which lets the commands that train run to their end.
"""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

LAN_ADDRESS, OTHER_ADDRESS = "192.168.77.1", "192.168.77.2"
_EVERY_PROTOCOL, _IP4, _IP6 = 3, 0x0800, 0x86DD
_TRAINING_S = 2.5  # of CPU
_SHOWING = "--headless --seconds 0.2 --size 64x64"
# In an order in which each finds its input.
COMMANDS = {
    "doctor": "",
    "demo": "--seconds 0.2 --size 160x120 --out demo.mp4",
    "drive": f"--source {{data}}/faces/grid_bbaf2n.mp4 {_SHOWING} --record a.rec",
    "view": f"a.rec {_SHOWING} --out a.png",
    "export": "a.rec -o a.bvh",
    "look": "lee --warmth 0.5 -o warm.avatar",
    "motion predict": "a.bvh -o b.bvh",
    "motion continue": "a.bvh --seconds 0.1 -o b.bvh",
    "motion complete": "a.bvh -o b.bvh",
    "ink write": "hello -o a.inkml",
    "ink read": "a.inkml",
    "ink edit": "{data}/ink/samples/office_ink1.inkml --style a.inkml -o b.svg",
    "ink beautify": "a.inkml -o b.svg",
    "ink complete": "a.inkml --strokes 1 -o b.svg",
    "ink tidy": "a.inkml -o b.png",
    "ink trace": "b.png -o b.svg",
    "ink sample": "--count 8 -o c.inkml",
    "ink interpolate": "c.inkml --steps 2 -o b.svg",
    "ink similar": "a.inkml c.inkml",
    "ink map": "c.inkml -o b.png",
    "ink redraw": "a.inkml --with c.inkml -o b.svg",
    "host": f"--source demo {_SHOWING}",
    "join": f"invite --source demo {_SHOWING} --seconds 1",
    "": "",
    "train": "cose --data . --minutes 0.005",
    "enroll": "{data}/faces/grid_bbaf2n.mp4 -o a.avatar",
    "headset adapt": "lee",
}
TRAINING = ("train", "enroll", "headset adapt")


def destinations(tap):
    """Of the TCP and UDP packets since the last call."""
    found = set()
    with suppress(BlockingIOError):
        while True:
            packet, (_, protocol, *_) = tap.recvfrom(128)
            if protocol == _IP4 and packet[9] in (socket.IPPROTO_TCP, socket.IPPROTO_UDP):
                found.add((socket.inet_ntoa(packet[16:20]), int.from_bytes(packet[4 * (packet[0] & 15) :][2:4])))
            elif protocol == _IP6:
                found.add((socket.inet_ntop(socket.AF_INET6, packet[24:40]), int.from_bytes(packet[42:44])))
    return sorted(found)


def run_commands(data, whole, tell):
    from visavis.runtime import Host, Hosting
    from visavis.runtime.cli import main

    for number in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
    for name, options in COMMANDS.items():
        with ExitStack() as opened:
            if name == "join":
                opened.enter_context(Host(Hosting(invite_file="invite")))
            if not name:  # the home screen, which nobody is there to close
                signal.alarm(2)
                opened.callback(signal.alarm, 0)
            if name in TRAINING and not whole:
                import torch._dynamo  # noqa: F401 (or its loading would use up the time, and be cut off halfway)

                signal.setitimer(signal.ITIMER_PROF, _TRAINING_S)
                opened.callback(signal.setitimer, signal.ITIMER_PROF, 0)
            status = main([*name.split(), *(word.format(data=data) for word in shlex.split(options))])
        tell(name, status)


def main(data, whole):
    settings = f"link set lo up\naddress add {LAN_ADDRESS}/32 dev lo\nroute add local default dev lo\n"
    subprocess.run(["ip", "-batch", "-"], input=settings, text=True, check=True)
    subprocess.run(["ip", "-6", "route", "add", "local", "default", "dev", "lo"], check=False)  # IPv6 may be off
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK, socket.htons(_EVERY_PROTOCOL))
    report, results = os.fdopen(os.dup(1), "w"), {}
    os.dup2(2, 1)

    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind((OTHER_ADDRESS, 0))
        sender = f"import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'a', {listener.getsockname()})"
        subprocess.run([sys.executable, "-S", "-c", sender], check=True)
    results["a program that sends"] = 0, destinations(tap)

    # In a child, so that what a library sends as its process ends is seen too.
    if not (child := os.fork()):
        run_commands(data, whole, lambda name, status: results.update({name: (status, destinations(tap))}))
        Path("results.json").write_text(json.dumps(results))
        return
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    print(json.dumps(json.loads(Path("results.json").read_text()) | {"exit": (status, destinations(tap))}), file=report)
    report.close()


if __name__ == "__main__":
    main(sys.argv[1], "--whole" in sys.argv)
