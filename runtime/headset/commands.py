"""`visavis headset`."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from ...models.face.headset_fit import shipped_prior
from ...models.face.prior import save_arrays
from ...scene.avatar import Avatar
from ..commands import say
from ..destinations import check_destinations
from ..library import open_avatar
from ..progress import progress_bar
from ..remembering import make_folder
from .settings import adapted_path


def adapt_to_headset(
    avatar: Avatar | str | Path,
    weights: str | Path | None = None,
    progress: Callable[[str, float], None] = lambda stage, share: None,
) -> Path:
    """Tune the headset encoder to `avatar`. Driving uses the result from then on; it lies at the returned path."""
    avatar, folder = avatar if isinstance(avatar, Avatar) else open_avatar(avatar), Path(weights) if weights else None
    path = adapted_path(avatar, folder)
    make_folder(path)
    check_destinations([path], [])
    from ...training.headset.adapt import Adaptation

    save_arrays(Adaptation(avatar, folder, progress).adapted(shipped_prior(avatar, folder)), path)
    progress("Done", 1.0)
    return path


def adapt(given: Namespace) -> int:
    avatar = open_avatar(given.avatar)
    with progress_bar() as progress:
        path = adapt_to_headset(avatar, given.weights, progress)
    say(f"Adapted the headset encoder to {given.avatar}. Delete {path} to undo that.")
    return 0
