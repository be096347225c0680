"""Every parser that we wrote, by name."""

from . import folders, ink, live, people

TARGETS = people.TARGETS | ink.TARGETS | live.TARGETS | folders.TARGETS
