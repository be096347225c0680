"""Draws enrolled and rigged avatars."""
