"""Strokes, their maths and their file formats."""
