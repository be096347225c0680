"""Fixtures that several test modules share. conftest.py offers them to all."""

import json
import os
from contextlib import ExitStack

import pytest
from callbed.network import Network, wait_for
from visavis.runtime import Stage
from visavis.scene.gltf.reading import read_character

from .calls import Room


@pytest.fixture
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())  # `main` limits threads, which must not reach other tests


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("doll") / "doll.gltf"

    def read(document, encoding="utf-8"):
        path.write_text(json.dumps(document), encoding=encoding)
        return read_character(path)

    return read


@pytest.fixture(scope="module")
def stage():
    stage = Stage.headless()
    yield stage
    stage.close()


@pytest.fixture
def network(tmp_path):
    with Network(tmp_path) as network:
        yield network
    assert not [log.name for log in tmp_path.glob("*.log") if "Traceback" in log.read_text(errors="replace")]


@pytest.fixture(scope="module")
def shared_room():
    with ExitStack() as stack:
        yield Room(stack)


@pytest.fixture
def room(shared_room):
    """A call on loopback. Whatever a test does, its first two people must still see each other move afterwards."""
    with ExitStack() as shared_room.stack:
        shared_room.said.clear()
        yield shared_room
        shared_room.goes_on()
    wait_for(lambda: len(shared_room.own.members) == 1, "the others to leave")
