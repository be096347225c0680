"""Enrolment's third stage: learns the textures, and guesses what was not filmed."""
