"""Reads glTF, GLB and VRM files as characters."""
