"""Renders subjects whose true shape and motion are known: the ground truth for benchmarks and the demo's source."""

from .renderer import Studio, film, frames
from .takes import CAMERAS, FPS, LIGHTS, LOOKS, TAKES, Light, Take

__all__ = ["CAMERAS", "FPS", "LIGHTS", "LOOKS", "TAKES", "Light", "Studio", "Take", "film", "frames"]
