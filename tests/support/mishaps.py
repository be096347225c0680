"""Saves each kind of file while things go wrong, and prints what was left, as JSON. test_durability.py runs it.

It needs a mount namespace of its own. Its arguments are an empty folder, and the address of one that holds 1 and 2.
"""

import hashlib
import json
import os
import resource
import signal
import subprocess
import sys
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import torch
from visavis.capture.sources import open_source
from visavis.capture.tracking.model_files import ModelFile, _download
from visavis.runtime import Invite, VisavisError, export
from visavis.runtime.ink.page import Page
from visavis.runtime.ink.saving import Saver
from visavis.runtime.moment import at_rest
from visavis.runtime.outputs.pictures import pictures_to
from visavis.runtime.paths import change_settings
from visavis.scene.ink.files import load_ink, save_ink
from visavis.scene.ink.stroke import Ink, Stroke
from visavis.scene.presence import pack
from visavis.scene.storage import files
from visavis.scene.storage.avatar_file import load_avatar, save_avatar
from visavis.scene.storage.recording import Person, load_recording, recording_to
from visavis.training.common import loop

from support.avatar import small_avatar

ODD_NAME = "my 文件 é: 100% #1"
AVATAR = small_avatar()
STROKE = Stroke(np.random.default_rng(0).random((300, 3)), np.full(300, 0.01))


def served(version):
    return bytes([version]) * 20_000


def record(path, version):
    person = Person(AVATAR.name, AVATAR.look, (64, 64))
    with recording_to(path) as recorder:
        for frame in range(round(150 * version)):
            recorder.write(person, pack(at_rest(frame / 30)))


def draw(path, version):
    with closing(Saver(page := Page(), path)):
        page.edit(page.keyed([STROKE] * (version - len(page.strokes))))


def film(path, version):
    with pictures_to(path, path.suffix, 30) as write:
        for frame in range(2 * version):
            write(frame / 30, np.random.default_rng(frame).integers(0, 255, (48, 64, 3), np.uint8))


def frames_in(path):
    with open_source(str(path)) as source:
        return len(list(source.frames()))


def download(path, version):
    _download(ModelFile(path.name, hashlib.sha256(served(version)).hexdigest(), f"{sys.argv[2]}/{version}"), path)


def train(path, version):
    model = torch.nn.Linear(40, 40)
    optimisers, schedule = [loop.adamw(model.parameters(), 2e-3)], loop.Schedule(steps=version, low_precision=False)
    loop.fit(model, lambda _: model.weight.sum(), optimisers, schedule, checkpoint=path)


def exported(path, version):
    export(Path(sys.argv[1], f"{ODD_NAME} {version}.rec"), path)


def strokes_in(path):
    return len(load_ink(path).strokes)


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


# How to write a file's first or second version, and how to tell which it holds.
KINDS = {
    "avatar.avatar": (lambda path, n: save_avatar(replace(AVATAR, name=str(n)), path), lambda p: load_avatar(p).name),
    "recording.rec": (record, lambda path: sum(map(len, load_recording(path).packets.values()))),
    "journal.ink": (draw, strokes_in),
    "ink.svg": (lambda path, n: save_ink(Ink([STROKE] * n), path), strokes_in),
    "video.mp4": (film, frames_in),
    "video.mkv": (film, frames_in),
    "picture.png": (film, digest),
    "export.bvh": (exported, digest),
    "settings.json": (lambda path, n: change_settings(path, dict, lambda stored: stored.update(n=n)), digest),
    "invite.txt": (lambda path, n: Invite("::1", n, bytes(18), bytes(32)).save(path), lambda p: Invite.read(p).port),
    "download.tflite": (download, digest),
    "training.checkpoint": (train, lambda path: torch.load(path, weights_only=True)[0]),
}


def killed(work, prepare):
    """Whether a child that does `work` died of a signal. Any error of its own counts as none."""
    if not (child := os.fork()):
        with suppress(BaseException):
            prepare()
            work()
        os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


def die_at_step(folder, step):
    """Before that opening, renaming or deleting of a file."""
    steps = count()

    def watch(event, details):
        if event in ("open", "os.rename", "os.remove") and str(folder) in str(details[0]) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)


def die_at_byte(size):
    """In the middle of a write, even one by native code."""
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def fill(folder, spare_bytes):
    space = os.statvfs(folder)
    (ballast := folder / "ballast").write_bytes(bytes(space.f_bavail * space.f_frsize - spare_bytes))
    return ballast


def mount(*options):
    subprocess.run(["mount", *map(str, options)], check=True)


def mishaps(disk, name, write, read):
    (folder := disk / name).mkdir()
    path = folder / f"{ODD_NAME} {name}"
    write(path, 1)
    first, versions = path.read_bytes(), {read(path): 1}
    write(path, 2)
    versions[read(path)] = 2
    size, rewrite = path.stat().st_size, partial(write, path, 2)

    def outcome(ending):
        """With the files that lie beside it. It then starts afresh."""
        held = versions.get(read(path if path.exists() else next(folder.glob("*.earlier*"))))
        if ending == "killed":  # as a run would, some time later
            for each in folder.iterdir():
                os.utime(each, (0, 0))
            files._sweep.cache_clear()
            with files.scratch_beside(path):
                pass
        others = [each.name for each in folder.iterdir() if each != path]
        for each in others:
            (folder / each).unlink()
        path.write_bytes(first)
        return {"ending": ending, "version": held, "others": others}

    def attempt():
        try:
            rewrite()
        except VisavisError as error:
            return f"refused: {error}"
        return "done"

    results = {"odd name": [outcome("done")], "full": [], "killed": []}
    for spare_bytes in (0, 4096):
        ballast = fill(disk, spare_bytes)
        ending = attempt()
        ballast.unlink()
        results["full"].append(outcome(ending))
    mount("-o", "remount,ro", "disk", disk)  # named twice, or mount repeats options that only root may give
    ending = attempt()
    mount("-o", "remount,rw", "disk", disk)
    results["read-only"] = [outcome(ending)]
    for size_reached in (1, size // 2, size - 1):
        results["killed"] += [outcome("killed" if killed(rewrite, partial(die_at_byte, size_reached)) else "done")]
    for step in count():
        if not killed(rewrite, partial(die_at_step, folder, step)):
            return results
        results["killed"].append(outcome("killed"))


if __name__ == "__main__":
    torch.set_num_threads(1)
    (disk := Path(sys.argv[1], ODD_NAME)).mkdir()
    mount("-t", "tmpfs", "-o", "size=4m", "disk", disk)
    for version in (1, 2):
        record(Path(sys.argv[1], f"{ODD_NAME} {version}.rec"), version / 25)
    print(json.dumps({name: mishaps(disk, name, *kind) for name, kind in KINDS.items()}))
