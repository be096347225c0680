"""How hard enrolment works."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Effort:
    keyframes: int
    steps: int
    alignments: int

    def costs(self, frames: float) -> dict[str, float]:
        """Roughly how long each stage takes for a source of so many frames, in milliseconds on one core."""
        kept = min(frames, self.keyframes)
        return {
            "Tracking": 9 * frames,
            "Fitting the face": 1200 + 14 * kept,
            "Training": 600 + 2.2 * self.steps,
            "Aligning": (700 + 17 * kept) * self.alignments,
            "Unwrapping": 25 * kept,
            "Painting": 2000 + 18 * kept,
        }


EFFORTS = {
    "first": Effort(16, steps=150, alignments=0),
    "default": Effort(300, steps=1200, alignments=2),
    "best": Effort(480, steps=6000, alignments=4),
}
