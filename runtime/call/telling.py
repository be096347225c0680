"""Tells a call from the other performances without loading WebRTC, as `isinstance` would have to."""

from typing import TYPE_CHECKING, cast

from ..moment import Performance

if TYPE_CHECKING:
    from .call import Call


def as_call(performance: Performance) -> "Call | None":
    return cast("Call", performance) if performance.is_call else None
