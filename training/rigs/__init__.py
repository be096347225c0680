"""Enrolment from a capture rig: many calibrated cameras, and a tracked mesh for each frame."""

from pathlib import Path


def is_rig(path: Path) -> bool:
    """Whether `path` is a folder in the multiface or the ava-256 layout, even if parts of it are missing."""
    return any((path / mark).exists() for mark in ("KRT", "tracked_mesh", "decoder", "kinematic_tracking"))
