"""The one error that users are meant to read."""


class VisavisError(Exception):
    """Bad input or a missing facility. The message names the thing and the cause, in one or two lines."""
