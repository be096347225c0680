"""How much work each quality of enrolment does, and so how long its stages take."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Effort:
    keyframes: int
    steps: int
    alignments: int
    paintings: int = 1  # rounds of drawing the keyframes and learning from what the pictures miss
    still_frames: int = 64  # of the keyframes, for the still texture
    fused: int = 0  # other keyframes that each picture of hair and clothes is averaged with; any also settle them

    def costs(self, frames: float) -> dict[str, float]:
        """Roughly how long each stage takes for a source of so many frames, in milliseconds on one core."""
        kept = min(frames, self.keyframes)
        return {
            "Tracking": 9 * frames,
            "Fitting the face": 1200 + 14 * kept + 400 * self.fused,
            "Training": 600 + 2.2 * self.steps,
            "Aligning": (700 + 17 * kept) * self.alignments,
            "Unwrapping": 2400 + 25 * min(kept, self.still_frames),
            "Painting": (800 + 25 * kept) * self.paintings,
            "Settling": 120 * self.fused,
        }


EFFORTS = {
    "draft": Effort(16, steps=0, alignments=0),  # torch's optimisers alone take two seconds to load
    "first": Effort(16, steps=150, alignments=0),
    "default": Effort(300, steps=1200, alignments=1, paintings=2),
    "best": Effort(480, steps=3000, alignments=2, paintings=3, still_frames=160, fused=32),
}
