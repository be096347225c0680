"""A small internet of network namespaces. Each is held by a process, so none outlives this program."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Self

PREFIX = "198.51.100"  # set aside for examples, yet not private, so that a relay will serve it


def lacking(*programs: str) -> str:
    """Why the bed cannot run here, if it cannot."""
    if missing := [name for name in ("unshare", "nsenter", "ip", "nft", *programs) if not shutil.which(name)]:
        return f"needs the programs {', '.join(missing)}"
    return (
        "needs root, for network namespaces"
        if subprocess.run(["unshare", "-n", "true"], capture_output=True).returncode
        else ""
    )


def wait_for(condition: Callable[[], object], what: str, seconds: float = 60, step_s: float = 0.02) -> None:
    end_s = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > end_s:
            raise TimeoutError(f"waited {seconds:g} s for {what}")
        time.sleep(step_s)


class Machine:
    def __init__(self, network: "Network") -> None:
        self.network, self.address = network, "127.0.0.1"
        self._holder = subprocess.Popen(
            ["unshare", "-n", "sh", "-c", "echo; exec cat"], stdin=-1, stdout=-1, process_group=0
        )
        self._holder.stdout.readline()
        network.processes.append(self._holder)
        self.pid = self._holder.pid
        self.shell("ip link set lo up")

    def shell(self, script: str) -> str:
        command = ["nsenter", "-t", str(self.pid), "-n", "sh", "-ec", script]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def start(self, *command: object, log: Path | None = None, **environment: str) -> subprocess.Popen:
        log = log or self.network.folder / f"{Path(str(command[0])).name}-{len(self.network.processes)}.log"
        with log.open("wb") as file:
            process = subprocess.Popen(
                ["nsenter", "-t", str(self.pid), "-n", "setpriv", "--pdeathsig", "KILL", *map(str, command)],
                stdin=subprocess.PIPE,
                stdout=file,
                stderr=file,
                env=os.environ | environment,
                process_group=0,
            )
        self.network.processes.append(process)
        return process

    def drop(self, match: str | None) -> None:
        """Drop the arriving packets that an nftables expression matches: "" is all, and None is none."""
        rule = "" if match is None else f'iifname "eth0" {match} drop;'
        chain = f"chain in {{ type filter hook prerouting priority -300; {rule} }};"
        self.shell(f"nft 'add table inet faults; delete table inet faults; table inet faults {{ {chain} }}'")

    def counted_bytes(self) -> tuple[int, int]:
        """Received and sent, from the Ethernet header on."""
        line = next(each for each in Path(f"/proc/{self.pid}/net/dev").read_text().splitlines() if "eth0" in each)
        fields = line.partition(":")[2].split()
        return int(fields[0]), int(fields[8])

    def listens(self, port: int) -> bool:
        return bool(self.shell(f"ss -Hltn 'sport = {port}'"))


class Network:
    def __init__(self, folder: Path) -> None:
        self.folder, self.processes, self._numbers = folder, list[subprocess.Popen](), count(1)
        self._switch = Machine(self)
        self._switch.shell("ip link add hub type bridge; ip link set hub up")

    def machine(self, delay_ms: int = 0, jitter_ms: int = 0, kbit_s: int = 0) -> Machine:
        """One with a public address. The delay and the bottleneck, with a second's buffer, act in each direction."""
        machine, n = Machine(self), next(self._numbers)
        machine.address = f"{PREFIX}.{n}"
        self._switch.shell(
            f"ip link add v{n} type veth peer name eth0 netns {machine.pid}; ip link set v{n} up master hub"
        )
        # One segment a packet, as on a real wire; else a lost or counted "packet" could be 64 kB.
        machine.shell(f"ip address add {machine.address}/24 dev eth0; ip link set eth0 gso_max_segs 1 up")
        if kbit_s:
            for end, device in ((machine, "eth0"), (self._switch, f"v{n}")):
                end.shell(f"tc qdisc add dev {device} root tbf rate {kbit_s}kbit burst 4kb latency 1s")
        if delay_ms:
            self._delay(n, delay_ms, jitter_ms)
        return machine

    def home(self, strict: bool = False) -> tuple[Machine, Machine]:
        """A machine and the router that it is behind. A `strict` one picks a new port for each destination."""
        router, machine = self.machine(), Machine(self)
        machine.address = "192.168.1.2"
        translate = "masquerade fully-random" if strict else "masquerade"
        router.shell(f"""
            ip link add lan type veth peer name eth0 netns {machine.pid}
            ip address add 192.168.1.1/24 dev lan; ip link set lan up; echo 1 > /proc/sys/net/ipv4/ip_forward
            nft 'table ip home {{
                chain out {{ type nat hook postrouting priority 100; oifname "eth0" {translate}; }};
                chain mapped {{ type nat hook prerouting priority -100; }};
                chain in {{ type filter hook input priority 0; iifname "eth0" drop; }};
            }}'""")
        machine.shell(
            "ip address add 192.168.1.2/24 dev eth0; ip link set eth0 up; ip route add default via 192.168.1.1"
        )
        return machine, router

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self.processes):
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            with process:
                pass

    def _delay(self, n: int, delay_ms: int, jitter_ms: int) -> None:
        """With VDE, since a kernel may lack netem. Delay is uniform within the jitter, so packets overtake."""
        switch, socket = self._switch, self.folder / f"vde{n}"
        switch.shell(f"""
            ip tuntap add a{n} mode tap; ip tuntap add b{n} mode tap; ip link add near{n} type bridge
            ip link set v{n} master near{n}; ip link set a{n} up master near{n}
            ip link set b{n} up master hub; ip link set near{n} up""")
        switch.start("vde_switch", "--hub", "--tap", f"a{n}", "--sock", socket)
        wait_for((socket / "ctl").exists, "vde_switch")
        switch.start("wirefilter", "--nofifo", "-v", f"{socket}:tap://b{n}", "-d", f"{delay_ms}+{jitter_ms}")
        wait_for(lambda: "LOWER_UP" in switch.shell(f"ip link show b{n}"), "wirefilter")
