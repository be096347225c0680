"""The input of `visavis demo --headset`: three short videos of simulated cameras."""

from collections.abc import Iterator
from dataclasses import replace

from ...capture.headset.rig import CAMERAS, Rig
from ...scene.files import asset
from ..inputs import Pace, Sighting
from ..stats import Stats
from .beside import as_a_face
from .input import HeadsetInput

DEMO_FILES = [asset(f"headset_{camera.replace(' ', '_')}.mp4") for camera in CAMERAS]


class HeadsetDemo(HeadsetInput):
    is_demo = True

    def __init__(self, pace: Pace) -> None:
        super().__init__(Rig.of([str(path) for path in DEMO_FILES]), pace, remembered=None)

    def sightings(self, start_s: float, stats: Stats) -> Iterator[Sighting]:
        for sighting in super().sightings(start_s, stats):
            yield replace(sighting, beside=as_a_face(self.cropped))
