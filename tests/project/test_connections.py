"""No command opens a connection that the user did not ask for."""

import argparse
import json
import os
import shutil
import subprocess
import sys

import pytest
from support import watched_commands
from support.commands import unshared
from support.screen import virtual_screen
from support.watched_commands import COMMANDS, LAN_ADDRESS, OTHER_ADDRESS, TRAINING
from visavis.runtime.cli.arguments import new_parser

DNS_PORT, INTERRUPTED = 53, 130


def commands_of(parser):
    choices = [action.choices for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    return [name for each in choices for part in each.values() for name in commands_of(part)] or [parser.prog]


def test_every_command_is_watched():
    assert sorted(commands_of(new_parser())) == sorted(f"visavis {name}" for name in COMMANDS if name)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ip"), reason="needs iproute2")
def test_only_a_call_sends_anything_and_only_to_its_members(data, tmp_path):
    # A proxy, or a library's own switch, would hide what the program does by default.
    hiding = ("proxy", "telemetry", "wayland")
    env = {name: value for name, value in os.environ.items() if not any(word in name.lower() for word in hiding)}
    command = [*unshared("--net"), sys.executable, watched_commands.__file__, data]
    env["XDG_DATA_HOME"] = str(tmp_path / ".data")
    with virtual_screen(tmp_path, (640, 480)) as screen:
        env["DISPLAY"] = screen.env["DISPLAY"]
        done = subprocess.run(command, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    assert [address for address, _ in results.pop("a program that sends")[1]] == [OTHER_ADDRESS]
    assert list(results) == [*COMMANDS, "exit"]
    for name, (status, places) in results.items():
        assert status == 0 or name == "doctor" or (name in ("", *TRAINING) and status == INTERRUPTED), done.stderr
        if name in ("host", "join"):
            assert places and all(at in (LAN_ADDRESS, "127.0.0.1") and port != DNS_PORT for at, port in places)
        else:
            assert places == [], name
