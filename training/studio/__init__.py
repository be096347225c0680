"""Renders subjects whose true shape and motion are known: the ground truth for benchmarks and the demo's source."""

from .film import film, frames
from .renderer import Studio
from .setups import CAMERAS, LIGHTS, LOOKS, Light
from .takes import FPS, TAKES, Take

__all__ = ["CAMERAS", "FPS", "LIGHTS", "LOOKS", "TAKES", "Light", "Studio", "Take", "film", "frames"]
