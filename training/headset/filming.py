"""A take through one simulated headset: the benchmarks' input, and the demo's.

`python -m visavis.training.headset.filming DATA` makes the demo's three videos again.
"""

import argparse
from pathlib import Path

import numpy as np

from ...models.headset.reader import MOUTH_CAMERA, PICTURE_PX, PLACEMENT_SIZE
from ...scene.storage.files import asset
from ..studio import TAKES
from ..studio.renderer import write_video
from .cameras import photographed, random_rig
from .drawing import Darkroom
from .heads import HELD_OUT, Heads
from .patches import Sitter

_HARSHNESS, _DEMO_SEED = 0.6, 3


def film_headset(
    sitters: list[Sitter], seed: int, slips_mm: np.ndarray | None = None, sides_px: tuple[int, ...] = PICTURE_PX
) -> list[np.ndarray]:
    """Each camera's pictures, (N, side, side) uint8, of the sitters' N shapes. `slips_mm`, (N, 3), move the headset."""
    darkroom, films = Darkroom(), []
    slips_mm = np.zeros((len(sitters[0].shapes), 3)) if slips_mm is None else slips_mm
    for camera, (sitter, side_px) in enumerate(zip(sitters, sides_px, strict=True)):
        rng = np.random.default_rng([seed, camera == MOUTH_CAMERA])  # both eyes are of one person, and one headset
        rig = random_rig(camera, sitter, "usual", rng)
        drawn = darkroom.pictures(sitter, [rig.slipped(camera, slip, np.zeros(3)) for slip in slips_mm], side_px, rng)
        unused = np.zeros((len(drawn), PLACEMENT_SIZE))
        pictures = photographed(drawn, unused, side_px, np.random.default_rng([seed, 2 + camera]), _HARSHNESS)[0]
        films.append(np.ascontiguousarray(pictures[..., ::-1]) if camera == 1 else pictures)
    darkroom.release()
    return films


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds studio/ and performances/")
    data = parser.parse_args().data
    take = TAKES["demo"](data / "performances/livelinkface_rom")
    sitters = Heads(data / "studio", HELD_OUT[0]).sitters(take.weights, np.random.default_rng(0))
    films = film_headset(sitters, _DEMO_SEED, sides_px=(144, 144, 192))
    for name, pictures in zip(("left_eye", "right_eye", "mouth"), films, strict=True):
        write_video(pictures, pictures.shape[:0:-1], asset(f"headset_{name}.mp4"), quality=24)


if __name__ == "__main__":
    main()
