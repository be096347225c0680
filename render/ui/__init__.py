"""The window, and the interface's theme."""
