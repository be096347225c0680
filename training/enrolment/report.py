"""Enrolment's report: one page, with its pictures inside, that needs no network and runs no script."""

import base64
import math
from dataclasses import astuple, dataclass, field
from html import escape
from pathlib import Path

import cv2
import numpy as np

from ...scene.storage.files import PRIVATE, write_file
from ...scene.style import PARTS, Weakness
from .held_out import CELL_PX, TURNTABLE_STEPS, Comparison, Score

_MOST_TESTS_SHOWN, _PAIR_PX = 3, 440
_CLOSE_DB, _LIKE_HAIR = 28, 0.7
_STYLE = f"""
:root {{ color-scheme: light dark; font: 17px/1.5 system-ui, sans-serif }}
body {{ max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }}
h1, p {{ margin: .4rem 0 }} h2 {{ margin: 1.8rem 0 .5rem; font-size: 1.25rem }}
img {{ max-width: 100%; border-radius: 8px; display: block }} figure {{ margin: 0 }} figure img {{ width: 100% }}
figcaption, small {{ opacity: .75; font-size: .9rem }}
header {{ display: flex; flex-wrap: wrap; gap: 0 2rem; align-items: center }} header > section {{ flex: 1 1 22rem }}
.grid {{ display: grid; grid-template-columns: repeat(auto-fill, minmax(min(22rem, 100%), 1fr)); gap: 1rem }}
.covered {{ display: grid; grid-template-columns: repeat(auto-fill, minmax(9rem, 1fr)); gap: .3rem 1.5rem }}
meter {{ display: block; width: 100% }}
.turntable {{ width: {CELL_PX[0]}px; height: {CELL_PX[1]}px; object-fit: none; object-position: 0 0;
  animation: turn 5s steps({TURNTABLE_STEPS}, jump-none) infinite }}
.turntable:hover {{ animation-play-state: paused }} @keyframes turn {{ to {{ object-position: 100% 0 }} }}
@media (prefers-reduced-motion) {{ .turntable {{ animation: none }} }}
"""


@dataclass(frozen=True, slots=True)
class Findings:
    """What the report says of an avatar and its source."""

    comparisons: list[Comparison]
    notes: list[str]  # what was left out, and why
    advice: list[str] = field(default_factory=list)  # what to film again
    covered: dict[str, float] = field(default_factory=dict)  # as in `Guidance`
    lacks: set[Weakness] | None = None  # in the source; None for a capture rig's, which has no parts to film again
    part: str | None = None  # the only one that the source was for

    @property
    def score(self) -> Score | None:
        scores = [astuple(each.score) for each in self.comparisons if each.score]
        return Score(*np.mean(scores, axis=0).tolist()) if scores else None

    @property
    def weaknesses(self) -> tuple[Weakness, ...]:
        if self.lacks is None:
            return ()
        hair, score = [each.hair for each in self.comparisons if each.hair is not None], self.score
        found = self.lacks | ({Weakness.ROUGH_FACE} if score and score.psnr_db < _CLOSE_DB else set())
        found |= {Weakness.UNLIKE_HAIR} if hair and np.median(hair) < _LIKE_HAIR else set()
        return tuple(each for each in Weakness if each in found and self.part in (None, each.part))

    @property
    def all_advice(self) -> list[str]:
        return list(dict.fromkeys([*(each.advice for each in self.weaknesses), *self.advice]))

    @property
    def verdict(self) -> str:
        """The face's score, then each weak part by name."""
        sentences, weaknesses = [self._likeness()] * (self.part in (None, "face")), self.weaknesses
        for part, name in PARTS.items():
            if faults := [each.fault for each in weaknesses if each.part == part]:
                sentences.append(f"Weak in the {name}: {', and '.join(faults)}.")
        if self.lacks is not None and not weaknesses:
            sentences.append(f"Nothing is weak in the {PARTS.get(self.part or '', 'face, hair, sides or top')}.")
        return " ".join(sentences)

    def _likeness(self) -> str:
        if not (score := self.score):
            return "There are no scores for the face: the source had too few pictures to keep some back as a test."
        is_very_close = score.psnr_db >= 33 and score.eyes_mouth_db >= 30
        likeness = "very close" if is_very_close else "close" if score.psnr_db >= _CLOSE_DB else "rough"
        figures = f"face {score.psnr_db:.1f} dB, eyes and mouth {score.eyes_mouth_db:.1f} dB, SSIM {score.ssim:.2f}"
        return f"On pictures that it never learnt from, the face's likeness is {likeness}: {figures}."


def write_report(path: Path, name: str, findings: Findings, sheet: np.ndarray, turntable: np.ndarray) -> None:
    tests = [each for each in findings.comparisons if each.score]
    shown = tests[:: math.ceil(len(tests) / _MOST_TESTS_SHOWN) or 1]
    pairs = "".join(map(_pair, shown + [each for each in findings.comparisons if not each.score]))
    advice = "".join(f"<li>{escape(line)}</li>" for line in findings.all_advice)
    meters = "".join(
        f'<label>{escape(aim)}<meter value="{share:.2f}" low="0.6" optimum="1"></meter></label>'
        for aim, share in findings.covered.items()
    )
    meaning = (
        f"The mean of {len(tests)} picture{'s' * (len(tests) != 1)}. Higher is better: 3 dB more is half the squared "
        "error, and an SSIM of 1 is a perfect match of fine structure. They resemble the rest of the source, so a new "
        "expression or another light scores lower."
    )
    page = f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{escape(name)}: enrolment report</title><style>{_STYLE}</style>
<header>{_picture(turntable, "The avatar, turning", "turntable")}<section><h1><bdi>{escape(name)}</bdi></h1>
<p>{findings.verdict}</p>{f"<p><small>{meaning}</small></p>" if tests else ""}
<p><b>This page holds pictures from your camera. Share it only as you would share those.</b></p></section></header>
<h2>What to film again</h2>{f"<ul>{advice}</ul>" if advice else "<p>Nothing.</p>"}
<div class="covered">{meters}</div><p><small>{escape(" ".join(findings.notes))}</small></p>
<h2>The source beside the avatar</h2><div class="grid">{pairs}</div>
<h2>Views and expressions</h2>{_picture(sheet, "The avatar from several sides, smiling, blinking and surprised")}
</html>
"""
    write_file(path, page.encode(errors="replace"), PRIVATE)


def _pair(comparison: Comparison) -> str:
    both, score = np.hstack([comparison.source, comparison.render]), comparison.score
    zoom = min(_PAIR_PX / len(both), 1)
    both = cv2.resize(both, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    caption = f"Kept back as a test: {score.psnr_db:.1f} dB" if score else "The avatar learnt from this picture"
    return f"<figure>{_picture(both, 'The source, and the avatar')}<figcaption>{caption}</figcaption></figure>"


def _picture(picture: np.ndarray, meaning: str, kind: str = "") -> str:
    jpeg = cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), (cv2.IMWRITE_JPEG_QUALITY, 92))[1]
    source = f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"
    return f'<img class="{kind}" alt="{meaning}" src="{source}">'
