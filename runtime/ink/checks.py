"""What the `ink` commands check before they work, and how they name the file that was at fault."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...scene.errors import VisavisError
from ...scene.ink.files import WRITABLE
from ..destinations import check_destinations, check_suffix
from .saving import check_not_in_use


def check_out(out: Path, *inputs: Path | None) -> None:
    check_suffix(out, *WRITABLE)
    check_destinations([out], filter(None, inputs))
    check_not_in_use(out)


@contextmanager
def about(source: Path | str) -> Iterator[None]:
    try:
        yield
    except VisavisError as error:
        raise VisavisError(f"{source}: {error}") from error
