"""Rigged avatars, such as VRM and glTF ones, once they are in our skeleton and units."""
