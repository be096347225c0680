"""The one error that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class VisavisError(Exception):
    """Bad input or a missing facility. The message names the thing and the cause, in one or two lines."""


@contextmanager
def naming(where: object) -> Iterator[None]:
    """Start the message of any `VisavisError` from the block with `where`, such as a file's path."""
    try:
        yield
    except VisavisError as error:
        raise VisavisError(f"{where}: {error}") from error


@contextmanager
def refusing(message: str, *kinds: type[BaseException], with_cause: bool = False) -> Iterator[None]:
    """Turn an error of these `kinds` into a `VisavisError`. `with_cause` adds its own words to the `message`."""
    try:
        yield
    except kinds as error:
        cause = getattr(error, "strerror", None) or error
        raise VisavisError(f"{message}: {cause}" if with_cause else message) from error
