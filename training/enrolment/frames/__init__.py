"""Enrolment's first stage: chooses and screens keyframes, and coaches the person who is filmed."""
