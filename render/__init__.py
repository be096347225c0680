"""OpenGL: scene values to pixels, in a window or offscreen."""
