"""OpenGL's contexts, objects and offscreen pictures."""
