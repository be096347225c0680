"""`visavis doctor`: what works on this machine, and how to mend what does not. It opens no camera or connection."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import closing

from ...render.gl.context import make_headless_current
from ...scene.errors import VisavisError
from ...scene.storage.files import asset
from ..text import Finding, plain
from ..xr.loader import hushed, load_openxr


def _openxr() -> Iterator[Finding]:
    try:
        load_openxr()
        from ...capture.xr import controllers, sensors
        from ..xr.session import XrSystem

        with hushed(), closing(XrSystem()) as system:
            system.check_graphics(egl=False)
    except VisavisError as error:
        text, _, advice = str(error).removeprefix("--xr: ").partition("\n")
        yield Finding("note", f"For --xr: {text}.", advice)
        return
    kinds = {"hands": {sensors.HANDS}, "face": set(sensors.FACE_EXTENSIONS), "gaze": {controllers.GAZE}}
    offered = ", ".join(kind for kind, names in kinds.items() if names & system.extensions) or "none"
    yield Finding("ok", f"{system.name}, on {system.runtime_name}", f"Tracking that the runtime offers: {offered}.")


def examine() -> Iterator[tuple[str, Finding]]:
    checks: dict[str, Callable[[], Iterator[Finding]]] = {
        "Cameras": _cameras,
        "Meetings": _virtual_camera,
        "Window": _window,  # before OpenGL, whose hidden window must use the copy of GLFW that the viewer does
        "OpenGL": _opengl,
        "Models": _models,
        "Avatars": _avatars,
        "Engines": _engines,
        "Audio": _audio,
        "OpenXR": _openxr,
        "TensorRT": _tensorrt,
    }
    for topic, check in checks.items():
        try:
            for finding in check():
                yield topic, finding
        except VisavisError as error:
            text, _, advice = str(error).partition("\n")
            yield topic, Finding("warn" if topic == "Window" else "FAIL", text, advice)
        except Exception as error:  # a broken library is what this command is run to find
            advice = "Install the library that it names, or reinstall Visavis in a new environment."
            yield topic, Finding("FAIL", f"{type(error).__name__}: {error}", advice)


def report(findings: Iterator[tuple[str, Finding]]) -> int:
    """Print the findings. The status is 1 if any is a failure."""
    failed, encoding = False, sys.stdout.encoding or "ascii"
    for topic, finding in findings:
        failed |= finding.level == "FAIL"
        lines = [f"{finding.level:5}{topic:10}{plain(finding.text)}"]
        lines += [f"{'':15}{plain(finding.advice)}"] * bool(finding.advice)
        print("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    return int(failed)


def _cameras() -> Iterator[Finding]:
    from ...capture.sources import list_cameras

    cameras = list_cameras()
    for camera in cameras:
        if sys.platform == "linux" and not os.access(camera.path, os.R_OK | os.W_OK):
            yield Finding("warn", f"{camera.index}: {camera.name}: no permission", "Join the `video` group.")
        else:
            yield Finding("ok", f"{camera.index}: {camera.name}")
    if not cameras:
        advice = "Plug one in and allow access to it, or give --source a video or a stream."
        yield Finding("warn", "None found.", advice)


def _virtual_camera() -> Iterator[Finding]:
    from ..outputs.virtual_camera import examine_camera

    return examine_camera()


def _audio() -> Iterator[Finding]:
    from ...capture.audio.devices import Direction, sound_devices

    directions: dict[Direction, str] = {"input": "microphone", "output": "speakers"}
    try:
        for direction, word in directions.items():
            devices = sound_devices(direction)
            yield from (Finding("ok", f"{word} {number}: {name}") for number, name in devices.items())
            if not devices:
                yield Finding("note", f"No {word} found. Calls go on without.")
    except VisavisError as error:
        yield Finding("warn", *str(error).split("\n", 1))


def _opengl() -> Iterator[Finding]:
    make_headless_current()
    from ...render.gl.canvas import is_software
    from ...render.gl.objects import renderer_name

    advice = "This draws on the CPU. If there is a GPU, install its driver." if is_software() else ""
    yield Finding("ok", f"3.3 core on {renderer_name()}", advice)


def _window() -> Iterator[Finding]:
    from ...render.ui.window import Window

    Window().close()
    yield Finding("ok", "One can be opened.")


def _models() -> Iterator[Finding]:
    from ...capture.tracking.model_files import MODEL_FILES, model_status

    for model in MODEL_FILES:
        path, problem = model_status(model)
        if problem is None:
            yield Finding("ok", str(path))
        elif os.environ.get("VISAVIS_MODELS"):
            yield Finding("warn", f"{path}: {problem}", f"Save {model.url} there, or unset VISAVIS_MODELS.")
        else:
            advice = "It is downloaded when first needed. Offline, set VISAVIS_MODELS to a folder that holds it."
            yield Finding("note", f"{path}: {problem}", advice)


def _avatars() -> Iterator[Finding]:
    from ..library import shipped_avatars
    from ..session.drive import Drive

    with Drive(*shipped_avatars().values(), source=None) as drive:
        next(drive.moments())
    yield Finding("ok", f"{', '.join(shipped_avatars())}: loaded, and driven for one frame of the demo")


def _engines() -> Iterator[Finding]:
    from ...models.engines.cpu import onnx_runtime

    yield Finding("ok", f"ONNX Runtime: {onnx_runtime().__version__}")


def _tensorrt() -> Iterator[Finding]:
    """Builds, checks and races the smallest shipped graph."""
    import numpy as np

    from ...models.engine import open_tensorrt, why_no_tensorrt
    from ...models.engines.cpu import CpuGraph
    from ...models.engines.trials import cause_of, race
    from ...models.ink.sketch import LATENT

    advice = "The CPU runs the networks. For an NVIDIA GPU, see docs/start.md."
    if reason := why_no_tensorrt():
        yield Finding("note", f"Not used: {reason}.", advice)
        return
    try:
        engine = open_tensorrt()
    except Exception as error:  # whatever a missing driver or library raises
        yield Finding("warn", f"Not used: {cause_of(error)}", advice)
        return
    yield Finding("ok", engine.name)
    noise = np.random.default_rng(0).standard_normal((1024, LATENT), np.float32)
    verdict = race(CpuGraph(asset("ink_sketch_prior.onnx"), {}), engine, {"noise": noise})
    yield Finding("ok" if verdict.sound else "warn", f"A sample graph: {verdict.text}", "" if verdict.sound else advice)


def doctor(_: Namespace) -> int:
    return report(examine())
