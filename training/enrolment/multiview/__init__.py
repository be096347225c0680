"""Enrolment from a capture rig: many calibrated cameras, and a tracked mesh for each frame."""
