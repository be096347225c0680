"""Ink in a running scene: the page, the pen and its tools, its layer of the picture, and saving."""
