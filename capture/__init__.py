"""Cameras, files and trackers, turned into observations."""
