"""Everything in a window: the viewer and its panels, the home screen, and the guided enrolment."""
