"""Drawing for a headset."""
