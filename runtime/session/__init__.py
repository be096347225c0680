"""A drive, a playback, and the one loop that runs any performance."""
