"""Simulated headset cameras, and the encoders that learn from them."""
