"""Enrolment and headset adaptation as the API offers them: the checks before any work, and before torch is loaded."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ...capture.headset.datasets import is_rig
from ...capture.sources import Source, is_stored, open_source
from ...capture.video.photos import HeldPhoto, photo_paths
from ...models.headset.fit import shipped_prior
from ...scene.avatar import Avatar
from ...scene.errors import VisavisError
from ...scene.progress import Guidance, Progress
from ...scene.storage.containers import save_arrays
from ...scene.style import PARTS
from ..inputs.headset import adapted_path
from ..library import open_avatar
from ..options import QUALITIES, check_seconds
from ..paths import check_destinations, check_suffix, make_folder, real_path
from .looks import enrolled

if TYPE_CHECKING:
    from ...training.enrolment.enroll import EnrolmentResult

HEIGHTS_M = (1.0, 2.3)


@dataclass(frozen=True, slots=True)
class Request:
    """What is to be enrolled, and how. Bad values are refused when it is made."""

    sources: list[str]  # several only if they are photos
    out: str
    quality: str = "default"
    seconds: float | None = None
    force: bool = False
    height_m: float | None = None
    part: str | None = None  # the only one to take from the sources
    of: str | None = None  # the avatar that gives the rest

    def __post_init__(self) -> None:
        out = real_path(Path(self.out))
        if not self.sources:
            raise VisavisError("no source was given")
        check_seconds(self.seconds)
        if self.quality not in QUALITIES:
            raise VisavisError(f"quality {self.quality}: must be {' or '.join(QUALITIES)}")
        if self.height_m is not None and not HEIGHTS_M[0] <= self.height_m <= HEIGHTS_M[1]:
            raise VisavisError(f"height {self.height_m:g}: must be in metres, from {HEIGHTS_M[0]} to {HEIGHTS_M[1]}")
        check_suffix(out, ".avatar")
        if not isinstance(source := self.source, str) and self.seconds:
            raise VisavisError(f"seconds {self.seconds:g}: only a camera or a video has a length")
        if (self.part, self.of) != (None, None):
            if self.part not in PARTS or self.of is None:
                raise VisavisError(f"give both --part, which is one of {', '.join(PARTS)}, and --of AVATAR")
            if isinstance(source, Path) or not enrolled(self.of).look.shells:
                cause = "an avatar of version 1 or from a capture rig has no separate parts"
                raise VisavisError(f"{self.of}: {cause}\nEnrol the whole person again.")
        outputs = [out.with_name(out.name + suffix) for suffix in ("", ".png", ".html")]
        check_destinations(outputs, source if isinstance(source, list) else [Path(source)])
        if out.exists() and not self.force:
            raise VisavisError(f"{out}: already exists\nChoose another name, or replace it with --force.")

    @property
    def source(self) -> str | Path | list[Path]:
        """The source as enrolment takes it: a camera's or a video's name, a capture rig's folder, or photos."""
        first, *others = self.sources
        if not others and is_stored(first) and os.path.isdir(first) and is_rig(Path(first)):  # noqa: PTH112
            return Path(first)
        return photo_paths(self.sources) or first

    def run(
        self,
        progress: Progress,
        on_guidance: Callable[[Guidance], object],
        on_draft: Callable[[Avatar], object] | None,
        opener: Callable[[str], Source] = open_source,
    ) -> "EnrolmentResult":
        from ...training.enrolment.enroll import enroll

        rest = progress, on_guidance, on_draft, opener, self.part, enrolled(self.of) if self.of else None
        return enroll(self.source, real_path(Path(self.out)), self.quality, self.seconds, self.height_m, *rest)


def enroll(
    source: str | Path | Sequence[str | Path],
    out: str | Path,
    quality: str = "default",
    seconds: float | None = None,
    force: bool = False,
    progress: Progress = lambda stage, share: None,
    height_m: float | None = None,
    on_guidance: Callable[[Guidance], object] = lambda _: None,
    on_draft: Callable[[Avatar], object] | None = None,
    part: str | None = None,
    of: str | Path | None = None,
) -> "EnrolmentResult":
    """Make the avatar `out`, with a preview and a report beside it. Only `force` replaces an avatar.

    `on_guidance` takes the prompt and the warnings for each frame, and `on_draft` each early, rougher avatar.
    With a `part`, only that is filmed, and the avatar `of` gives the rest.
    """
    sources = [str(source)] if isinstance(source, str | Path) else list(map(str, source))
    request = Request(sources, str(out), quality, seconds, force, height_m, part, str(of) if of else None)
    return request.run(progress, on_guidance, on_draft)


def avatar_of_photo(data: bytes, name: str) -> Avatar:
    """Enrol from a photo that is in memory, and write nothing."""
    from ...training.enrolment.enroll import photo_avatar

    return photo_avatar(HeldPhoto(data, name))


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
