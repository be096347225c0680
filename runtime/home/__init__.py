"""The home screen, which `visavis` alone opens."""
