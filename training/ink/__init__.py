"""Data sets and trainers for the ink models."""
