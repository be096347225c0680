"""The `visavis motion` commands."""

from argparse import Namespace
from collections.abc import Callable

from ...scene.bvh import load_bvh, save_bvh
from ...scene.errors import VisavisError
from ...scene.retarget import retargeting_of
from ...scene.rig import Clip
from ..destinations import check_destinations, check_suffix, real_path
from ..text import plain
from .arguments import LONGEST_CONTINUATION_S, LONGEST_LEAD_MS
from .clips import complete_clip, continue_clip, predict_clip


def predict(given: Namespace) -> int:
    if not 0 <= given.lead <= LONGEST_LEAD_MS:
        raise VisavisError(f"--lead must be from 0 to {LONGEST_LEAD_MS} ms, not {given.lead:g}")
    return _convert(given, lambda clip: predict_clip(clip, given.lead / 1000, given.weights))


def carry_on(given: Namespace) -> int:
    if not 0 < given.seconds <= LONGEST_CONTINUATION_S:
        raise VisavisError(f"--seconds must be above 0 and at most {LONGEST_CONTINUATION_S}, not {given.seconds:g}")
    return _convert(given, lambda clip: continue_clip(clip, given.seconds, given.weights))


def complete(given: Namespace) -> int:
    return _convert(given, lambda clip: complete_clip(clip, given.weights))


def _convert(given: Namespace, model: Callable[[Clip], Clip]) -> int:
    check_suffix(given.out, ".bvh")
    check_destinations([given.out], [given.file])
    clip = load_bvh(given.file)
    retargeting_of(clip, given.file)  # so that a skeleton's fault is told with the file's name
    clip = model(clip)
    save_bvh(real_path(given.out), clip)
    print(f"Wrote {plain(given.out)}: {len(clip.values)} frames at {clip.fps:.5g} a second")
    return 0
