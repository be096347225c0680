"""The scene in a headset."""
