"""Every parser that we wrote, by name."""

from . import folders, ink, live, page, people

TARGETS = people.TARGETS | ink.TARGETS | live.TARGETS | page.TARGETS | folders.TARGETS
