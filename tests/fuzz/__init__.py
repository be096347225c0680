"""Fuzzes our own parsers. `python tests/fuzz_parsers.py` runs a campaign, and test_fuzz.py a few cases of each."""
