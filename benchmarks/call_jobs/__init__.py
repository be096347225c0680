"""The jobs of calls.py. Each yields the lines that it prints."""
