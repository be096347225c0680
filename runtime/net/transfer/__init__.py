"""Carries looks and models between a guest and the host."""
