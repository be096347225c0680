"""Data sets and trainers for the motion models."""
