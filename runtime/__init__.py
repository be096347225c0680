"""The loop, its outputs, the command line and the Python API."""
