"""Enrolment's second stage: fits the face, head and body to the keyframes."""
