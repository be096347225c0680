"""Enrolment as its user sees it: in a window, or as lines in a terminal."""
