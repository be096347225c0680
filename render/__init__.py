"""OpenGL: scene values to pixels, in a window or offscreen."""

import os

# Asking the driver for errors after every call costs more than most calls. `Canvas` asks once a picture.
os.environ.setdefault("PYOPENGL_ERROR_CHECKING", "0")
