"""The set-up scripts, run in a scratch checkout whose system and .venv programs only log their calls."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
TEXT = "xclip fonts-dejavu-core fonts-droid-fallback fonts-noto-core"
OPENGL = "libegl1 libegl-mesa0 libgl1 libglx-mesa0 libgles2 libgl1-mesa-dri"
SOUND = "libportaudio2"
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="imitates Debian with shell scripts")


class Checkout:
    def __init__(self, root):
        self.root, self.log = root, root / "calls.log"
        shutil.copytree(ROOT / "scripts", root / "scripts", ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copytree(ROOT / ".ci", root / ".ci")
        (root / "pyproject.toml").write_text("[project]\n")
        for name in ("python", "pip", "visavis", "ruff"):
            self.program(f".venv/bin/{name}")
        self.program("system/apt-get")
        self.program("system/systemctl")
        self.program("system/npm", "mkdir node_modules")
        self.program("system/sudo", 'exec "$@"')
        (root / "system/python3").symlink_to(sys.executable)
        self.has_packages(f"{OPENGL} {SOUND} libglib2.0-0 xvfb xauth xdotool {TEXT}")

    def program(self, name, body=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'#!/bin/sh\necho "{path.name} $*" >> "{self.log}"\n{body}\n')
        path.chmod(0o755)

    def has_packages(self, names, more=""):
        self.program("system/dpkg-query", f"printf 'installed %s\\n' {names}\n{more}")

    def run(self, script, *arguments, **environment):
        self.log.write_text("")
        command = [str(self.root / script), *arguments]
        environment["XDG_CACHE_HOME"] = str(self.root / "cache")
        environment["PATH"] = f"{self.root / 'system'}:{os.defpath}"
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)

    def calls(self, start):
        return [line for line in self.log.read_text().splitlines() if line.startswith(start)]


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


@pytest.mark.parametrize(
    ("given", "display", "passed"),
    [
        ("--seconds 2", {"DISPLAY": ":1"}, "--seconds 2"),
        ("--seconds 2", {}, "--seconds 2 --headless --out demo.mp4"),
        ("--out=a.png", {}, "--out=a.png --headless"),
        ("--headless", {}, "--headless"),
    ],
)
def test_the_demo_gets_its_arguments_and_writes_a_video_where_there_is_no_display(checkout, given, display, passed):
    checkout.program(".venv/bin/visavis", "exit 7")
    done = checkout.run("scripts/demo.py", *given.split(), **display)
    assert checkout.calls("visavis") == [f"visavis demo {passed}"]
    assert ("no display" in done.stderr) == (given != passed)
    assert done.returncode == 7


def test_pip_runs_again_only_after_a_failure_or_a_change_of_requirements(checkout):
    def installs():
        checkout.run("scripts/demo.py")
        return len(checkout.calls("python -m pip install"))

    checkout.program(".venv/bin/python", "exit 1")
    assert installs() == 1
    assert not checkout.calls("visavis")
    checkout.program(".venv/bin/python")
    assert [installs(), installs()] == [1, 0]
    (checkout.root / "pyproject.toml").write_text("[project]\ndependencies = ['more']\n")
    assert [installs(), installs()] == [1, 0]


def test_servers_are_installed_only_on_request_and_are_kept_from_starting(checkout):
    checkout.run("scripts/test.py", "--with-servers")
    first = next(line for line in checkout.calls("") if line.startswith(("systemctl", "apt-get")))
    assert first == "systemctl mask coturn janus" and "coturn janus" in checkout.calls("apt-get")[1]
    assert checkout.calls("python -m pytest") == ["python -m pytest"]


def test_monado_comes_once_from_apts_own_mirror_and_a_failure_leaves_nothing(checkout):
    folder = checkout.root / "cache/visavis/monado"
    checkout.program("system/dpkg-deb", 'touch "$3/unpacked"')
    fetching = """case "$*" in
        indextargets*) echo mirror://here;;
        *--download-only*) cd "$(dirname "${2#*=}")"; cp sources.list "$XDG_CACHE_HOME"; touch archives/a.deb; exit %d;;
    esac"""
    checkout.program("system/apt-get", fetching % 100)
    assert "without Monado" in checkout.run("scripts/test.py", "--with-servers").stderr
    assert checkout.calls("python -m pytest") and not list(folder.parent.iterdir())
    checkout.program("system/apt-get", fetching % 0)
    checkout.run("scripts/test.py", "--with-servers")
    assert (folder / "unpacked").exists() and "mirror://here trixie" in (
        checkout.root / "cache/sources.list"
    ).read_text()
    checkout.run("scripts/test.py", "--with-servers")
    assert not checkout.calls("dpkg-deb")


def test_the_web_libraries_are_installed_once(checkout):
    (checkout.root / "tests/web").mkdir(parents=True)
    for installs in (1, 0):
        checkout.run("scripts/test.py", "--with-servers")
        assert len(checkout.calls("npm install")) == installs


def test_apt_is_asked_only_for_what_no_installed_package_provides(checkout):
    checkout.run("scripts/test.py")
    assert not checkout.calls("apt-get")
    checkout.has_packages(
        f"{OPENGL} {SOUND} xauth {TEXT}", "echo 'installed glib-t64 libglib2.0-0 (= 2)'; echo 'config-files xvfb'"
    )
    checkout.run("scripts/test.py", "-k", "name")
    assert checkout.calls("apt-get")[-1].endswith("--no-install-recommends xvfb xdotool")
    assert checkout.calls("python -m pytest") == ["python -m pytest -k name"]


def test_mediapipe_never_brings_its_own_opencv(checkout):
    checkout.program("system/unshare")
    checkout.run("scripts/test.py")
    (install,) = [call for call in checkout.calls("python -m pip") if call.endswith("mediapipe")]
    assert "--no-deps" in install


@pytest.mark.parametrize(
    ("tests", "passes"),
    [
        ("echo 'SKIPPED [1] tests/a.py: needs a GPU'", True),
        ("echo 'SKIPPED [9] tests/a.py: needs the footage and tracker models in ../shared/data'", False),
        ("echo 'SKIPPED [3] tests/test_xr_monado.py: needs Monado'", False),
        ("echo 'SKIPPED [1] tests/a.py: needs what `scripts/test.py --with-servers` sets up'", False),
        ('test "$2" != pytest', False),
    ],
)
def test_ci_fails_on_a_failed_test_and_on_missing_footage(checkout, tests, passes):
    checkout.program(".venv/bin/python", tests)
    assert (checkout.run(".ci/run").returncode == 0) == passes
    assert any("check_types" in call for call in checkout.calls("python")) == passes
