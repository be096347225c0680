"""The set-up scripts, run in a scratch checkout whose system and .venv programs only log their calls."""

import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import threading
import tomllib
import venv
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from importlib import import_module
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support import ROOT

TEXT = "xclip fonts-dejavu-core fonts-droid-fallback fonts-noto-core"
PYTEST = "python -m pytest --numprocesses=logical --maxprocesses=4 --dist=loadfile"
OPENGL = "libegl1 libegl-mesa0 libgl1 libglx-mesa0 libgles2 libgl1-mesa-dri"
SOUND = "libportaudio2"
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="imitates Debian with shell scripts")


class Checkout:
    def __init__(self, root):
        self.root, self.log = root, root / "calls.log"
        shutil.copytree(ROOT / "scripts", root / "scripts", ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copytree(ROOT / ".ci", root / ".ci")
        (root / "pyproject.toml").write_text("[project]\n")
        for name in ("python", "pip", "visavis", "ruff", "uv"):
            self.program(f".venv/bin/{name}")
        self.program("system/apt-get")
        self.program("system/nvidia-smi", "exit 9")
        self.program("system/systemctl")
        self.program("system/npm", "if [ $1 = ls ]; then test -d node_modules; else mkdir node_modules; fi")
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

    def has_newest_python(self, tests):
        self.program("system/micromamba")
        self.program("newest", tests)
        self.program(".venv/bin/uv", 'if [ $1 = venv ]; then mkdir -p "$5/bin"; cp newest "$5/bin/python"; fi')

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
        return sum("--editable" in call for call in checkout.calls("python -m pip install"))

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
    assert checkout.calls("python -m pytest") == [PYTEST]


def test_the_quick_run_leaves_out_the_slow_tests_and_what_only_they_need(checkout):
    checkout.has_packages(f"{OPENGL} {SOUND} libglib2.0-0")
    checkout.run("scripts/test.py", "--quick", "-x")
    assert checkout.calls("python -m pytest") == [f"{PYTEST} -m not slow -x"]
    assert not checkout.calls("apt-get") and not checkout.calls("sudo")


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
    assert checkout.calls("python -m pytest") == [f"{PYTEST} -k name"]


@pytest.mark.slow
def test_mediapipe_never_brings_its_own_opencv(checkout):
    checkout.program("system/unshare")
    checkout.run("scripts/test.py")
    (install,) = [call for call in checkout.calls("python -m pip") if call.endswith("mediapipe")]
    assert "--no-deps" in install


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tests", "passes"),
    [
        ("echo 'SKIPPED [1] tests/a.py: needs a GPU'", True),
        ("echo 'SKIPPED [9] tests/a.py: needs the footage and tracker models in ../shared/data'", False),
        ("echo 'SKIPPED [3] tests/runtime/xr/test_monado.py: needs Monado'", False),
        ("echo 'SKIPPED [1] tests/a.py: needs what `scripts/test.py --with-servers` sets up'", False),
        ('test "$2" != pytest', False),
        ('test "$1" != scripts/check_types.py', False),
    ],
)
def test_ci_fails_on_a_failed_test_or_type_check_and_on_missing_footage(checkout, tests, passes):
    checkout.program(".venv/bin/python", tests)
    checkout.has_newest_python("true")
    assert (checkout.run(".ci/run").returncode == 0) == passes


@pytest.mark.parametrize("tests", ["false", "echo 'SKIPPED [1] tests/a.py: needs root'"])
def test_ci_fails_unless_the_marked_tests_all_pass_on_the_newest_python(checkout, scripts, tests):
    checkout.has_newest_python(tests)
    assert checkout.run(".ci/run").returncode and checkout.calls("newest -m pytest -m newest")
    assert checkout.calls("micromamba")[0].endswith(f"python={scripts.PYTHONS[-1]}")


@pytest.fixture
def scripts(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return import_module("environment")


@pytest.mark.parametrize(
    ("system", "machine", "version", "python", "said"),
    [
        ("linux", "x86_64", "2.28", (3, 11), "^$"),
        ("linux", "aarch64", "2.41", (3, 14), "^$"),
        ("darwin", "arm64", "14.0", (3, 12), "^$"),
        ("win32", "win-amd64", "", (3, 13), "^$"),
        ("linux", "x86_64", "2.36", (3, 10), "3.11 to 3.14; this is CPython 3.10"),
        ("linux", "x86_64", "2.36", (3, 15), "3.11 to 3.14; this is CPython 3.15"),
        ("linux", "x86_64", "2.17", (3, 11), "glibc 2.17"),
        ("linux", "x86_64", "", (3, 11), "no glibc"),
        ("linux", "riscv64", "2.41", (3, 11), "riscv64"),
        ("darwin", "arm64", "13.6", (3, 11), "macOS 13.6"),
        ("darwin", "x86_64", "15.1", (3, 11), "Python for x86_64"),
        ("win32", "win-arm64", "", (3, 11), "win-arm64"),
    ],
)
def test_a_system_with_no_wheels_is_told_so(scripts, monkeypatch, system, machine, version, python, said):
    with monkeypatch.context() as patch:
        patch.setattr(scripts, "ROOT", Path("visavis"))
        patch.setattr(sys, "platform", system)
        patch.setattr(sys, "version_info", python)
        patch.setattr(platform, "machine", lambda: machine)
        patch.setattr(sysconfig, "get_platform", lambda: machine)
        patch.setattr(platform, "libc_ver", lambda: ("glibc" * bool(version), version))
        patch.setattr(platform, "mac_ver", lambda: (version, (), machine))
        reason = scripts.unsupported()
    assert re.search(said, reason)


@pytest.mark.parametrize("long_paths", [False, True])
def test_a_checkout_too_deep_for_windows_is_refused_before_any_download(scripts, monkeypatch, long_paths):
    monkeypatch.setattr(scripts, "ROOT", Path("deep" * 30))
    monkeypatch.setattr(scripts, "_has_long_paths", lambda: long_paths)
    monkeypatch.setattr(sysconfig, "get_platform", lambda: "win-amd64")
    monkeypatch.setattr(sys, "platform", "win32")
    assert ("too deep" in scripts.unsupported()) != long_paths


def test_the_lock_gives_each_system_one_version_of_each_requirement(scripts):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = [Requirement(line) for line in project["dependencies"] + project["optional-dependencies"]["dev"]]
    pins = [Requirement(line) for line in scripts.CONSTRAINTS.read_text().splitlines()[1:]]
    for python in scripts.PYTHONS:
        for system, machine in ("linux", "x86_64"), ("linux", "aarch64"), ("darwin", "arm64"), ("win32", "AMD64"):
            facts = {"python_version": python, "sys_platform": system, "platform_machine": machine}
            for each in wanted:
                if not each.marker or each.marker.evaluate(facts):
                    named = [pin for pin in pins if pin.name == canonicalize_name(each.name)]
                    found = [pin for pin in named if not pin.marker or pin.marker.evaluate(facts)]
                    versions = [str(pin.specifier).removeprefix("==") for pin in found]
                    assert len(versions) == 1 and versions[0] in each.specifier, f"{each}: run scripts/lock.py"


@pytest.mark.parametrize(
    ("system", "cards", "build", "asked"),
    [
        ("linux", "Failed to initialize NVML", "cpu", "cpu"),
        ("linux", "8.9, 580.65.06", "cu130", None),
        ("linux", "8.9, 535.183.01", "cu126", "cu126"),
        ("linux", "6.1, 580.65.06", "cu126", "cu126"),
        ("linux", "3.5, 470.256.02", "cpu", "cpu"),
        ("win32", "", "cpu", None),
        ("win32", "6.1, 581.29\n12.0, 581.29", "cu130", "cu130"),
        ("darwin", "", "cpu", None),
    ],
)
def test_the_card_and_its_driver_choose_torch(checkout, scripts, monkeypatch, system, cards, build, asked):
    checkout.program("system/nvidia-smi", f"echo '{cards}'")
    monkeypatch.setattr(shutil, "which", lambda name: checkout.root / "system" / name)
    commands = []
    monkeypatch.setattr(scripts, "_call", lambda command, *_: commands.append(command) or "--no-index" in command)
    monkeypatch.setattr(sys, "platform", system)
    scripts.install_torch()
    indexes = [word.rpartition("/")[2] for command in commands for word in command if word.startswith("--index-url")]
    assert (scripts.torch_build(), indexes) == (build, [asked] * bool(asked))


@pytest.mark.slow
def test_torch_comes_from_its_own_index_and_without_it_the_set_up_goes_on(scripts, tmp_path, monkeypatch, capsys):
    version = re.search(r"torch==([\d.]+).*linux", scripts.CONSTRAINTS.read_text())[1] + "+cpu"
    (folder := tmp_path / "cpu/torch").mkdir(parents=True)
    with zipfile.ZipFile(folder / f"torch-{version}-py3-none-any.whl", "w") as wheel:
        facts = f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n"
        for name, text in {"METADATA": facts, "WHEEL": "Wheel-Version: 1.0\n", "RECORD": ""}.items():
            wheel.writestr(f"torch-{version}.dist-info/{name}", text)
    venv.create(tmp_path / "venv")
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    pip = sys.executable, "-m", "pip", "--python", str(tmp_path / "venv"), *scripts.PIP_INSTALL[3:]
    monkeypatch.setattr(scripts, "PIP_INSTALL", pip)
    monkeypatch.setattr(scripts, "torch_build", lambda: "cpu")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        for path, supplied in ("/gone", False), ("", True):
            monkeypatch.setattr(scripts, "TORCH_INDEX", f"http://127.0.0.1:{server.server_port}{path}")
            scripts.install_torch()
            assert ("PyPI's build is used instead" in capsys.readouterr().err) != supplied
            assert any(tmp_path.glob(f"venv/lib/*/site-packages/torch-{version}.dist-info")) == supplied
        server.shutdown()
