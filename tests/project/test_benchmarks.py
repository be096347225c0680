"""benchmarks/everything.py leaves nothing out."""

import argparse
import re

import pytest
from cases import inputs, programs
from cases.table import CASES
from everything import Bench
from visavis import runtime
from visavis.runtime import cli
from visavis.runtime.cli.arguments import new_parser
from visavis.runtime.trainers import TRAINERS

COMMANDS = [command for case in CASES for command in (case.command, case.beside, *(case.peer or ())[1:]) if command]


def commands_of(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, own in action.choices.items():
                yield from [f"{name} {rest}" for rest in commands_of(own)] or [name]


def test_every_command_model_and_public_name_has_a_case():
    wanted = [*commands_of(new_parser()), *(f"train {model}" for model in TRAINERS)]
    assert "ink write" in wanted
    assert not [name for name in wanted if not any(f"{command} ".startswith(f"{name} ") for command in COMMANDS)]
    assert {name for case in CASES for name in case.api.split()} == set(runtime.__all__)


@pytest.mark.slow
def test_every_case_is_a_command_or_a_program_and_has_its_inputs():
    for command in COMMANDS:
        assert set(re.findall(r"@(\S+)", command)) <= set(inputs.MAKERS)
        if command.startswith(":"):
            assert callable(getattr(programs, command[1:].split()[0]))
        elif command != "--help":
            cli.parse(re.sub(r"\{.*?\}", "2", command).split())


@pytest.mark.slow
def test_a_row_gives_the_time_and_memory_at_each_scale(tmp_path):
    (case,) = [case for case in CASES if "BodySolver" in case.api]
    _, _, *cells, peer = Bench(tmp_path, cpu=True).row(case, [1, 2])
    assert [bool(re.fullmatch(r"[\d.]+ s, \d+ MB", cell)) for cell in cells] == [True, True] and not peer
