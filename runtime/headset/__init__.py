"""Driving a face from headset cameras: the input, its commands and its part of the panel."""
