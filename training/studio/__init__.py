"""Renders subjects whose true shape and motion are known: the ground truth for benchmarks and the demo's source."""

from .renderer import Studio, film, frames
from .setups import CAMERAS, LIGHTS, LOOKS, Light
from .takes import FPS, TAKES, Take

__all__ = ["CAMERAS", "FPS", "LIGHTS", "LOOKS", "TAKES", "Light", "Studio", "Take", "film", "frames"]
