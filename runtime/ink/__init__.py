"""Ink in the viewer, in calls and on the command line."""
