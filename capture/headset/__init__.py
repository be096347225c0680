"""A headset's eye and mouth cameras."""
