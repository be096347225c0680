"""`visavis train`: the checks before any work, and which trainer makes each model."""

import math
import shutil
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from ..models.motion import BACKBONES, BEST
from ..scene.errors import VisavisError
from ..scene.storage.files import asset, move_into_place, write_file

TRAINERS = {
    "prediction": "motion.trainers:train_prediction",
    "completion": "motion.trainers:train_completion",
    "continuation": "motion.trainers:train_continuation",
    "handwriting": "ink.handwriting:train_handwriting",
    "cose": "ink.cose:train_cose",
    "sketch": "ink.sketch:train_sketch",
    "headset": "headset.pretrain:train_headset",
}
_WEIGHTS = (".onnx", ".json", ".npz")


def train(
    model: str,
    data: str | Path,
    out: str | Path = "weights",
    minutes: float | None = None,
    force: bool = False,
    progress: Callable[[str, float], None] = lambda stage, share: None,
    backbone: str | None = None,
) -> Path:
    """Train one of `TRAINERS` into the folder `out`, which may hold other models. A stopped run resumes.

    Only `force` replaces the same model, and only once the new one is whole. `backbone` is for motion.
    """
    data, out = Path(data), Path(out)
    if model not in TRAINERS:
        raise VisavisError(f"model {model}: must be one of {', '.join(TRAINERS)}")
    if backbone is not None and (model not in BEST or backbone not in BACKBONES):
        raise VisavisError(f"--model {backbone}: must be {' or '.join(BACKBONES)}, and is only for {', '.join(BEST)}")
    if minutes is not None and not 0 < minutes < math.inf:
        raise VisavisError(f"minutes {minutes:g}: must be more than 0")
    work, mark = out / f"{model}.partial", out / f"{model}.trained"
    stamp = work / "job.txt"  # a checkpoint alone cannot tell what it was trained on
    try:
        if not data.is_dir():
            raise VisavisError(f"{data}: no such folder")
        if out.resolve() == asset(".").resolve():
            raise VisavisError(f"{out}: holds the shipped weights, which training never changes; choose another folder")
        if mark.exists() and not force:
            raise VisavisError(
                f"{out}: already holds a {model} model\nChoose another folder, or replace it with --force."
            )
        options = [f" --minutes {minutes:g}" if minutes else "", f" --model {backbone}" if backbone else ""]
        job = f"--data {data.resolve()}{''.join(options)}".encode(errors="replace")
        if stamp.exists() and (before := stamp.read_bytes()) != job:
            if not force:
                raise VisavisError(
                    f"{work}: holds a stopped run with {before.decode(errors='replace')}\n"
                    "Give the same to go on with it, or start again with --force."
                )
            shutil.rmtree(work)
        work.mkdir(parents=True, exist_ok=True)
        write_file(stamp, job)
        module, function = TRAINERS[model].split(":")
        getattr(import_module(f"..training.{module}", __package__), function)(
            data, work, minutes and 60 * minutes, progress, *[backbone] if backbone else []
        )
        made = [path for path in sorted(work.glob("[!.]*")) if path.suffix in _WEIGHTS]
        for path in made:
            move_into_place(path, out / path.name)
        for path in {*out.glob(f"motion_{model}*.onnx")} - {out / path.name for path in made}:
            path.unlink()  # the model that this one replaces, on another backbone
        write_file(mark, "".join(f"{path.name}\n" for path in made).encode())
        shutil.rmtree(work)
    except OSError as error:
        raise VisavisError(f"{error.filename or out}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            if list(work.iterdir()) == [stamp]:
                shutil.rmtree(work)
    return out
