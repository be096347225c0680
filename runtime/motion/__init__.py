"""Bodies in the loop and on the command line."""
