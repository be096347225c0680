"""Draws strokes and the board."""
