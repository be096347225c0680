"""The manual's commands and examples really run, as do the released manual's, and its links and options exist.

Each page runs in order in a folder of its own. A file that it reads and has not made gets a stand-in, a video plays
the camera, and every address becomes a socket of the test's own. Runs are made headless, small and short.
"""

import argparse
import ast
import io
import re
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import cv2
import pytest
from PIL import Image
from support import ROOT
from support.commands import frames_of, write_clip
from visavis.capture import sources
from visavis.capture.video import live as cameras
from visavis.runtime import Drive, Host, Hosting, Options, cli, export, open_avatar, run, shipped_avatars
from visavis.runtime.cli.arguments import new_parser
from visavis.runtime.options import PORTS
from visavis.scene.storage.files import asset
from visavis.training.enrolment.effort import EFFORTS

pytestmark = pytest.mark.usefixtures("in_a_folder_of_its_own")

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OTHER_PAGES = [ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]
MOST_WORDS = 21_000
RELEASE = "e0a3bba"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
EACH_PAGE = pytest.mark.parametrize("page", PAGES + OTHER_PAGES, ids=lambda page: page.stem)

# What is not run here, and why. A `visavis` line among these is still parsed, and Python is compiled.
NOT_RUN = {
    r"^visavis$": "it needs a screen; test_home.py works it",
    r"^python3? scripts/": "it installs the project; test_scripts.py covers it",
    r"^(sudo|pip) ": "it changes the system",
    r"^python benchmarks/": "it measures for minutes",
    r"^python tests/fuzz_parsers": "it runs for hours; test_fuzz.py runs a few of its cases",
    r"--xr\b": "it needs an OpenXR runtime; tests/runtime/xr/test_monado.py runs it",
    r"--map-port": "it would talk to the real router",
    r"Caddyfile|--public-url": "it needs Caddy; call/test_network.py runs the recipe",
    r"enroll (m--)?\d{8}--": "it needs a capture rig's download; test_multiview.py enrols both layouts",
    r"train prediction --data FOLDER": "models.md runs the same command",
    r"turnserver|TURN_SECRET|^umask|^janus|--turn|--sfu": "it needs servers; call/test_network.py runs their set-up",
}
# Run before an example that holds the key: the names that it takes for granted, or what shortens its work.
GIVEN = {
    "BodySolver(": """
from visavis.runtime.moment import at_rest
from visavis.scene.pose import RigidPose
import numpy
skeleton, time_s, head = open_avatar().look.figure.skeleton, 0.0, at_rest(0).head
left_wrist = RigidPose(numpy.eye(3), head.position + (0.2, -0.3, 0.3))
""",
    "Predictor(": """
import numpy
skeleton = open_avatar().look.figure.skeleton
rotations, hips = numpy.tile(numpy.eye(3), (19, 1, 1)), numpy.array([0, 0.9, 0])
""",
    "training.studio": """
from visavis.training.studio.takes import TAKES, Take
def shortened(whole):
    return lambda *given: Take((take := whole(*given)).weights[:2], take.heads[:2])
for name, whole in TAKES.items():
    monkeypatch.setitem(TAKES, name, shortened(whole))
""",
}
COPIES = {
    ".bvh": "motion/bvh/cmu_daz_02_01.bvh",
    ".tilt": "ink/samples/sketch1.tilt",
    ".ndjson": "ink/samples/quickdraw_simplified.ndjson",
    ".inkml": "ink/samples/office_ink1.inkml",
    ".svg": "ink/samples/omniglot_paths.svg",
    ".csv": "performances/livelinkface_rom/alex_rom_3.csv",
    ".jpg": "portraits/london_006_neutral.jpg",
}
HEADSET_FILMS = {"left.mp4": "headset_left_eye.mp4", "mouth.mp4": "headset_mouth.mp4"}
WRITTEN = ("-o", "--out", "--record", "--stats", "--invite-file")
_ADDRESS = re.compile(r"\b\d{1,3}(\.\d{1,3}){3}\b")


def read(page):
    return page.read_text(encoding="utf-8")


def git(*words):
    return subprocess.run(["git", *words], cwd=ROOT, capture_output=True, encoding="utf-8", check=True).stdout


def released_pages():
    """The released manual's pages, or none where git or that commit is absent."""
    try:
        names = git("ls-tree", "--name-only", RELEASE, "README.md", "docs/").split()
    except (OSError, subprocess.CalledProcessError):
        return [pytest.param("", marks=pytest.mark.skip(reason=f"commit {RELEASE} is not in this checkout"))]
    return [name for name in names if name.endswith(".md")]


def examples(markdown):
    """Each shell line and Python block, as (language, text). A block with no language may hold commands too."""
    for language, text in FENCE.findall(markdown):
        if language == "python":
            yield language, text
        elif language == "sh" or re.match("visavis |python3? ", text):
            lines = (re.sub(r"(^|\s+)# .*", "", line) for line in text.replace("\\\n", " ").splitlines())
            yield from (("sh", line) for line in lines if line)


def is_run(text):
    return not any(re.search(pattern, text) for pattern in NOT_RUN)


class Reader:
    """Follows one page."""

    def __init__(self, data, opened, monkeypatch):
        self._data, self._opened, self._monkeypatch = data, opened, monkeypatch
        self._names = {"open_avatar": open_avatar, "monkeypatch": monkeypatch, "__name__": "__main__"}
        self._clip = Path(write_clip(".camera.mkv", frames_of(data / "faces/grid_bbaf2n.mp4")[:48:4])).absolute()
        monkeypatch.setattr(sources, "open_camera", lambda _: sources.open_source(str(self._clip)))
        monkeypatch.setattr(cameras, "list_cameras", lambda: [cameras.CameraDevice(0, "Stand-in", "")])
        camera = SimpleNamespace(device="stand-in", send=lambda _: None, close=lambda: None)
        monkeypatch.setitem(sys.modules, "pyvirtualcam", SimpleNamespace(Camera=lambda *_, **__: camera))
        for kind in PORTS:
            sink = opened.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            sink.bind(("127.0.0.1", 0))
            monkeypatch.setitem(PORTS, kind, sink.getsockname()[1])

    def follow(self, steps):
        for language, text in steps:
            print(f"$ {text}", file=sys.stderr)
            exec("".join(code for key, code in GIVEN.items() if key in text), self._names)
            getattr(self, language)(text)

    def python(self, text):
        text = _ADDRESS.sub("127.0.0.1", text).replace('"DATA"', repr(str(self._data)))
        for node in ast.walk(ast.parse(text)):
            written = re.search(
                rf"""(out|record|stats|ink)=['"]{re.escape(str(getattr(node, "value", "")))}['"]""", text
            )
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and not written:
                self._provide(node.value)
        exec(text, self._names)

    def sh(self, line):
        words = shlex.split(_ADDRESS.sub("127.0.0.1", line))
        if words[:3] == ["python", "-m", "visavis.training.studio"]:
            return import_module(f"{words[2]}.__main__").main([str(self._data), *words[4:]])
        assert words[0] == "visavis", "run this line, or list it in NOT_RUN"
        for before, word in pairwise(words):
            if before not in WRITTEN:
                self._provide(word)
        given = cli.parse(words[1:])
        self._shorten(given)
        self._monkeypatch.setattr(sys, "stdin", io.StringIO())
        assert cli.execute(given) == 0 or given.command == "doctor"
        for path in filter(None, (getattr(given, name, None) for name in ("out", "record", "stats", "invite_file"))):
            assert Path(path).stat().st_size

    def _shorten(self, given):
        if hasattr(given, "view"):
            given.headless, given.seconds = True, 0.3
            given.size = given.size if given.view == "source" else (96, 96)
            if not (given.out or given.send) and (given.command != "host" or given.avatar):
                given.out = ".seen.png"
        if given.command == "host":
            given.address, given.port, given.voice = "127.0.0.1", 0, False
        if given.command == "join":
            given.invite, given.voice = (
                str(self._opened.enter_context(Host(Hosting(address="127.0.0.1", port=0))).invite),
                False,
            )
        if given.command == "train":
            given.minutes, given.data = 0.005, self._training_data(given.model)
        if given.command == "enroll":
            given.headless, given.window = True, False
            for quality in ("first", given.quality):
                self._monkeypatch.setitem(EFFORTS, quality, replace(EFFORTS["first"], keyframes=12, steps=40))

    def _training_data(self, model):
        if model == "headset":
            return self._data
        (folder := Path(f".{model}")).mkdir(exist_ok=True)
        if model == "handwriting":
            cli.main(["ink", "write", "the quick brown fox", "-o", str(folder / "mine.inkml")])
        else:
            shutil.copy(self._data / COPIES[".ndjson" if model in ("cose", "sketch") else ".bvh"], folder)
        return folder

    def _provide(self, name):
        path = Path(name)
        if not re.fullmatch(r"[\w-]+(\.\w+|/)", name) or path.exists():
            return
        if name in HEADSET_FILMS:
            shutil.copy(asset(HEADSET_FILMS[name]), path)
        elif name == "omniglot/":
            path.symlink_to(self._data / "ink/omniglot")
        elif name == "photos/":
            path.mkdir()
            shutil.copy(self._data / COPIES[".jpg"], path)
        elif path.suffix == ".heic":
            Image.open(self._data / COPIES[".jpg"]).reduce(3).save(path)
        elif name.endswith("/"):
            path.mkdir()
            shutil.copy(self._data / COPIES[".ndjson"], path)
        elif path.suffix in COPIES:
            shutil.copy(self._data / COPIES[path.suffix], path)
        elif path.suffix == ".avatar":
            shutil.copy(shipped_avatars()["lee"], path)
        elif path.suffix in (".mp4", ".mkv"):
            shutil.copy(self._clip, path)
        elif path.suffix in (".vrm", ".glb"):
            shutil.copy(next((self._data / "avatars/cool_loops").glob("*.vrm")), path)
        elif path.suffix == ".ink":
            export(self._data / COPIES[".inkml"], path)
        elif path.suffix == ".rec":
            with Drive(source="demo") as demo:
                run(demo, Options(headless=True, seconds=0.3, record=path))


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(read(page)))], ids=lambda page: page.stem)
def test_a_pages_examples_run(page, data, monkeypatch):
    with ExitStack() as opened:
        Reader(data, opened, monkeypatch).follow(step for step in examples(read(page)) if is_run(step[1]))


@pytest.mark.slow
@pytest.mark.parametrize("name", released_pages())
def test_a_released_pages_examples_still_run(name, data, monkeypatch):
    """Those that today's manual shows unchanged are run above."""
    markdown, current = git("show", f"{RELEASE}:{name}"), {step for page in PAGES for step in examples(read(page))}
    check_syntax(markdown, name)
    if steps := [step for step in examples(markdown) if is_run(step[1]) and step not in current]:
        with ExitStack() as opened:
            Reader(data, opened, monkeypatch).follow(steps)


def check_syntax(markdown, name):
    for language, text in examples(markdown):
        if language == "python":
            compile(text, name, "exec")
        elif text.startswith("visavis"):
            cli.parse(shlex.split(text)[1:])
        for script in re.findall(r"\b(?:scripts|benchmarks|docs|tests)/[\w/.-]+", text):
            assert (ROOT / script).exists()


@EACH_PAGE
def test_every_example_parses(page):
    check_syntax(read(page), page.name)


def test_the_manual_is_within_its_word_budget():
    """A table's bars part words, and are none themselves."""
    assert sum(len(read(page).replace("|", " ").split()) for page in PAGES + OTHER_PAGES) <= MOST_WORDS


def test_every_picture_is_shown():
    shown = {Path(target).name for page in PAGES for target in re.findall(r"!\[.*?\]\((.*?)\)", read(page))}
    assert {picture.name for picture in (ROOT / "docs").glob("*.png")} == shown


def test_every_page_that_the_code_names_exists():
    for folder in ("scene", "capture", "models", "render", "training", "runtime", "benchmarks", "scripts"):
        for path in (ROOT / folder).rglob("*.py"):
            for name in re.findall(r"\bdocs/[\w-]+\.md", read(path)):
                assert (ROOT / name).exists(), (path, name)


def test_the_api_page_has_every_public_name():
    assert set(import_module("visavis.runtime").__all__) <= set(re.findall(r"\w+", read(ROOT / "docs/api.md")))


def prose(page):
    return FENCE.sub("", read(page))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@EACH_PAGE
def test_every_link_anchor_and_picture_exists(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        name, _, anchor = unquote(target).partition("#")
        path = page.parent / (name or page.name)
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), target
        assert path.suffix not in (".png", ".jpg") or cv2.imread(str(path)) is not None, target


def commands(parser=None, name="visavis"):
    """Each command's whole name, with its options."""
    parser, found = parser or new_parser(), {}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, below in action.choices.items():
                found |= commands(below, f"{name} {word}")
    return found | {name: [action.option_strings for action in parser._actions if action.option_strings]}


@EACH_PAGE
def test_commands_in_running_text_exist(page):
    known = commands()
    for mention in re.findall(r"`(visavis [a-z][^`]*)`", prose(page)):
        name = max((name for name in known if f"{mention} ".startswith(f"{name} ")), key=len)
        assert name != "visavis", mention
        assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", mention)) <= set().union(*known[name]), mention


def test_the_page_of_commands_has_every_command_and_option():
    text = read(ROOT / "docs/commands.md")
    for name, options in commands().items():
        assert name.removeprefix("visavis ") in text
        for spellings in options:
            assert any(re.search(rf"{spelling}(?![\w-])", text) for spelling in spellings), (name, spellings)
