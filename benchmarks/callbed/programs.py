"""Real `visavis` processes, and the servers of docs/calls.md with the shipped configuration."""

import json
import secrets
import signal
import sys
from pathlib import Path

import psutil

from .network import Machine, wait_for

BENCHMARKS = Path(__file__).resolve().parents[1]
SERVERS = BENCHMARKS.parent / "docs/servers"
JANUS_URL = "ws://127.0.0.1:8188"


class Program:
    """A Python module run on a machine, with its output in a file named after it."""

    def __init__(self, machine: Machine, name: str, *arguments: object, **environment: str) -> None:
        self.name, self._folder = name, machine.network.folder
        self._log = self._folder / f"{name}.log"
        command = sys.executable, "-m", *arguments
        self.process = machine.start(*command, log=self._log, **{"PYTHONPATH": str(BENCHMARKS)} | environment)
        self.usage = psutil.Process(self.process.pid)

    @property
    def said(self) -> str:
        return self._log.read_text()

    @property
    def megabytes(self) -> float:
        return self.usage.memory_info().rss / 2**20

    def hears(self, text: str, times: int = 1, seconds: float = 90) -> None:
        try:
            wait_for(lambda: self.said.count(text) >= times or self.process.poll() is not None, repr(text), seconds)
        finally:
            if self.said.count(text) < times:
                raise RuntimeError(f"{self.name} never said {text!r}, but:\n{self.said[-3000:]}")

    def type(self, line: str) -> None:
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()

    def ask(self, line: str, ending: str) -> str:
        """Type `line`, and return what is said up to `ending`."""
        before = self.said
        self.type(line)
        self.hears(ending, before.count(ending) + 1)
        return self.said[len(before) :]

    def stats(self, restart: bool = False) -> dict:
        """What --stats would hold now. With `restart`, timings then start afresh."""
        return json.loads(
            next(line for line in self.ask("stats" + " restart" * restart, "}\n").splitlines() if line.startswith("{"))
        )

    def sees(self, count: int = 1, seconds: float = 90) -> None:
        """Wait until `count` avatars are moving."""
        self.hears("You are in the call")

        def moving() -> bool:
            return sum(peer["avatar_after_s"] is not None for peer in self.stats()["peers"]) >= count

        wait_for(moving, f"{self.name} to see {count}", seconds, step_s=0.1)

    def finish(self) -> int:
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(60)


def host(machine: Machine, *options: object, name: str = "host", **environment: str) -> Program:
    invite = machine.network.folder / "invite"
    invite.unlink(missing_ok=True)
    program = Program(machine, name, "visavis.runtime", "host", "--invite-file", invite, *options, **environment)
    program.hears("The room is open")
    return program


def join(machine: Machine, name: str, *options: object, **environment: str) -> Program:
    invite = machine.network.folder / "invite"
    return Program(machine, name, "visavis.runtime", "join", invite, "--name", name, *options, **environment)


def scripted(machine: Machine, name: str, count: int, *options: object) -> Program:
    return Program(machine, name, "callbed.scripted", machine.network.folder / "invite", count, *options)


def screen(machine: Machine, size: tuple[int, int] = (1280, 720)) -> dict[str, str]:
    """Start a virtual display, and return the environment that leads to it."""
    log = machine.network.folder / "display"
    memory = "-fbdir", machine.network.folder, "-screen", 0, f"{size[0]}x{size[1]}x24"
    machine.start("Xvfb", "-displayfd", 1, "-noreset", *memory, "-nolisten", "tcp", "-nolisten", "unix", log=log)
    wait_for(lambda: log.read_text().strip().rpartition("\n")[2].isdecimal(), "Xvfb")
    return {"DISPLAY": f":{log.read_text().split()[-1]}"}


def coturn(machine: Machine) -> str:
    """Start it, and return its secret."""
    secret, folder = secrets.token_hex(16), machine.network.folder
    settings = (SERVERS / "turnserver.conf").read_text() + f"static-auth-secret={secret}\n"
    (folder / "turnserver.conf").write_text(settings)
    machine.start(
        "turnserver", "-c", folder / "turnserver.conf", "--pidfile", folder / "pid", "--db", folder / "turndb"
    )
    wait_for(lambda: machine.listens(3478), "coturn")
    return secret


def janus(machine: Machine) -> psutil.Process:
    process = machine.start("janus", "-F", SERVERS / "janus")
    wait_for(lambda: machine.listens(8188), "Janus")
    return psutil.Process(process.pid)


def caddy(machine: Machine) -> None:
    """Start it with the shipped site, under a certificate of its own making, and with a log of every request."""
    folder = machine.network.folder
    site = (SERVERS / "Caddyfile").read_text().replace("meet.example.com {", f"{machine.address} {{\nlog")
    (file := folder / "Caddyfile").write_text(f"{{\nadmin off\nlocal_certs\nskip_install_trust\n}}\n{site}")
    homes = dict.fromkeys(("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(folder))
    machine.start("caddy", "run", "--config", file, log=(log := folder / "caddy.log"), **homes)
    wait_for(lambda: "certificate obtained successfully" in log.read_text() and machine.listens(443), "Caddy")


def standing_room(machine: Machine, *options: object, name: str = "host", **environment: str) -> Program:
    """The host of docs/calls.md's recipe. `join` then finds its link."""
    folder = machine.network.folder
    recipe = "--headless", "--address", "127.0.0.1", "--port", 7460, "--public-url", f"https://{machine.address}"
    files = "--room", folder / "team.room", "--link-file", folder / "invite"
    program = Program(machine, name, "visavis.runtime", "host", *recipe, *files, *options, **environment)
    program.hears("The room is open")
    return program
