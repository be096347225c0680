"""An installed copy runs the demo with no checkout in sight."""

import os
import shutil
import subprocess
import sys
import sysconfig

import cv2
import pytest
from support import ROOT

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]


def call(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that a build leaves nothing in the checkout."""
    copy = tmp_path_factory.mktemp("repository")
    for name in call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(ROOT / name, copy / name)
    git = "git", "-C", copy, "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "core.compression=0"
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        call(*git, *arguments)
    return copy


@pytest.mark.slow
@pytest.mark.parametrize("way", ["git", "wheel"])
def test_the_demo_runs_from_an_install(repository, tmp_path, way):
    package = f"git+{repository.as_uri()}"
    if way == "wheel":
        call(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, repository)
        (package,) = tmp_path.glob("*.whl")
        assert package.stat().st_size < 40e6
    site = tmp_path / "site"
    call(*PIP, "install", *OFFLINE, "--no-compile", "--target", site, package)
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"bin", "visavis"}
    wanted = [
        path.relative_to(repository) for top in repository.glob("*/__init__.py") for path in top.parent.rglob("*.*")
    ]
    assert len(wanted) > 100 and not [path for path in wanted if not (site / "visavis" / path).exists()]
    # With -S no .pth file is read, so the editable install cannot fill in for a file that was left out.
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), sysconfig.get_path("purelib")])}
    demo = "demo", "--headless", "--seconds", "0.2", "--size", "128x128", "--out", "demo.png"
    call(sys.executable, "-S", next(site.glob("bin/visavis*")), *demo, cwd=tmp_path, env=env)
    assert cv2.imread(str(tmp_path / "demo.png")).std() > 10


@pytest.mark.newest
@pytest.mark.slow
def test_training_starts_in_a_process_that_already_draws():
    """As on the home screen. It can fail only where torch has brought triton, as PyPI's does on Linux."""
    draw = "from visavis.render.gl.context import make_headless_current; make_headless_current()"
    train = "import torch, visavis.training; torch.optim.Adam([torch.zeros(1, requires_grad=True)]).step()"
    call(sys.executable, "-c", f"{draw}; {train}")
