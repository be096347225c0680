"""The sound that goes with a performance: for the lips, for files, and for the speakers."""
